from mamip.apps.cli import main

main()
