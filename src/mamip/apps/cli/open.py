from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mamip.apps.cli.options import ModelName
from mamip.plumbing.errors import Misuse


def _for_department(text: str, metavar: str) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="For a department")


def command(
    out: Annotated[
        Path | None, Argument(help="A results folder, which may be new or empty, or one scan's folder.")
    ] = None,
    browser: Annotated[bool, Option(help="Open the worklist in the browser.")] = True,
    port: Annotated[int | None, Option(min=0, max=65535, help="The port. On a laptop, any that is free.")] = None,
    model: ModelName = None,
    config: Annotated[Path | None, _for_department("The node's TOML file. Options replace its values.", "FILE")] = None,
    host: Annotated[
        str | None, _for_department("The address to listen on. Other machines need accounts and TLS.", "ADDRESS")
    ] = None,
    url: Annotated[str | None, _for_department("The https address that readers type.", "URL")] = None,
    certificate: Annotated[Path | None, _for_department("This server's TLS certificate, as PEM.", "FILE")] = None,
    key: Annotated[Path | None, _for_department("The certificate's private key, as PEM.", "FILE")] = None,
    proxy: Annotated[
        list[str] | None, _for_department("The IP address of a reverse proxy that does the TLS.", "ADDRESS")
    ] = None,
    login_header: Annotated[
        str | None, _for_department("The header in which that proxy's single sign-on gives the login.", "NAME")
    ] = None,
) -> None:
    """Open the worklist of a results folder."""
    from mamip.apps.cli import show
    from mamip.apps.worklist.access.accounts import Accounts
    from mamip.apps.worklist.access.settings import WorklistSettings
    from mamip.apps.worklist.server import Server, check_ready, shown_in_browser
    from mamip.apps.worklist.worklist import Worklist

    settings = WorklistSettings.load(
        config, host=host, port=port, url=url, certificate=certificate, key=key, proxy=proxy, login_header=login_header
    )
    out = out or _results_folder(config)
    accounts = Accounts(out)
    check_ready(settings, accounts)  # before a new folder is made
    worklist = Worklist(out, config, is_shared=settings.needs_login, model=model)
    server = Server(worklist, settings, accounts)
    worklist.warm_up()
    show.line(f"The worklist is at {server.url}")
    if settings.needs_login:
        show.line(f"It listens on {settings.host}, port {server.port}. Ctrl+C stops it.", "dim")
        if warning := settings.certificate_warning(server.url):
            show.line(warning, "yellow")
        _log_sign_ins()
    else:
        show.line("Keep that address to yourself. Ctrl+C stops it.", "dim")
    opens_browser = browser and not settings.needs_login
    with shown_in_browser(server.url) if opens_browser else nullcontext(), suppress(KeyboardInterrupt):
        server.run()


def _results_folder(config: Path | None) -> Path:
    from mamip.apps.node.settings import NodeSettings

    if not config:
        raise Misuse("give the folder for the results, as in `mamip open results`. It may be a new one.")
    return NodeSettings.load(config).output


def _log_sign_ins() -> None:
    """Only mamip's messages are logged, since those of the DICOM libraries can quote a patient's name."""
    import logging

    handler, log = logging.StreamHandler(), logging.getLogger("mamip")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
