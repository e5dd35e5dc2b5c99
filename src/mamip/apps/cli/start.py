from typing import Annotated

from typer import Option

_SECONDS_TO_OPEN_A_BROWSER = 5


def command(browser: Annotated[bool, Option(help="Show the worklist in the browser.")] = True) -> None:
    """Open your personal worklist.

    It keeps the results in the folder mamip-results of your home folder. If it is running already, it is shown again.
    """
    import time
    from contextlib import nullcontext, suppress

    from mamip.apps.cli import show
    from mamip.apps.worklist.personal import personal_worklist, results_folder
    from mamip.apps.worklist.server import shown_in_browser

    with personal_worklist() as worklist, suppress(KeyboardInterrupt):
        show.line(f"Your worklist is at {worklist.url}")
        with shown_in_browser(worklist.url) if browser else nullcontext():
            if worklist.server:
                show.line(f"Keep that address to yourself. The results are kept in {results_folder()}")
                show.line("Leave this window open while you work. Closing it stops mamip.", "bold")
                worklist.server.run()
            else:
                show.line("It was running already, in another window.")
                time.sleep(_SECONDS_TO_OPEN_A_BROWSER if browser else 0)
