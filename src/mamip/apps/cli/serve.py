from pathlib import Path
from typing import Annotated

from typer import Option

from mamip.apps.cli import options as shared


def command(
    out: Annotated[Path | None, Option("--output", "-o", help="The folder for results and the queue.")] = None,
    config: Annotated[Path | None, Option(help="A TOML file of settings. Options replace its values.")] = None,
    port: Annotated[int | None, Option(help="11112 by default.")] = None,
    host: Annotated[str | None, Option(help="The address to listen on; loopback by default.")] = None,
    allow: Annotated[list[str] | None, Option(help="A caller's AE title, or TITLE@ADDRESS. Repeat for each.")] = None,
    quiet_seconds: Annotated[float | None, Option(help="Time without new images before a study is read.")] = None,
    send_to: Annotated[str | None, Option(help="The PACS for the results: TITLE@HOST:PORT, or a DICOMweb URL.")] = None,
    fetch_earlier: Annotated[
        bool, Option("--fetch-earlier", help="Fetch each patient's last PSMA PET from the PACS, to compare with.")
    ] = False,
    model: shared.ModelName = None,
    effort: shared.Effort = None,
    patients: shared.Patients = None,
) -> None:
    """Receive studies by DICOM, and send the results back."""
    import logging
    import signal
    import threading

    from mamip.apps.node.node import serve
    from mamip.apps.node.settings import NodeSettings

    settings = NodeSettings.load(
        config,
        output=out,
        port=port,
        host=host,
        allowed_callers=allow,
        quiet_seconds=quiet_seconds,
        send_to=send_to,
        fetch_earlier=fetch_earlier or None,
        model=model,
        effort=effort,
        patients=patients,
    )
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("mamip").setLevel(logging.INFO)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    serve(settings, stop)
