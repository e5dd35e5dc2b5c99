from pathlib import Path
from typing import Annotated

from typer import Option


def command(
    inputs: Annotated[Path, Option("--input", help="The folder that holds images/.")] = Path("/input"),
    out: Annotated[Path, Option("--output", "-o", help="The folder in which images/ is written.")] = Path("/output"),
    model: Annotated[str | None, Option(help="A model folder. By default, the bundled model.")] = None,
    pet_socket: Annotated[str, Option(help="The folder of the PET in SUV, under images/.")] = "pet",
    ct_socket: Annotated[str, Option(help="The folder of the CT, under images/.")] = "ct",
    mask_socket: Annotated[
        str | None, Option(help="The folder for the mask. By default it is written for every autoPET.")
    ] = None,
) -> None:
    """Run as an algorithm on grand-challenge.org.

    The defaults suit autoPET I to V.
    """
    from mamip.apps.challenge import MASK_SOCKETS, run_entry
    from mamip.apps.cli import show
    from mamip.detection.pipeline import Pipeline

    masks = [mask_socket] if mask_socket else MASK_SOCKETS
    for path in run_entry(Pipeline(model), inputs, out, pet_socket, ct_socket, masks):
        show.line(f"Wrote {path}")
