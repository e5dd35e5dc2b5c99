from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from mamip.apps.cli import options as shared


def command(
    source: Annotated[Path, Argument(metavar="INPUT", help="A cohort, or any input that `detect` takes.")],
    out: shared.Out,
    labels: Annotated[Path | None, Option(help="The mask, where the input is one scan.")] = None,
    kind: Annotated[Literal["all", "coco", "voc", "yolo"], Option("--format", help="The format of the boxes.")] = "all",
    views: Annotated[int, Option(min=1, max=360, help="The number of MIPs round the body.")] = 36,
    pixel_mm: Annotated[float, Option(min=0.5, max=10, help="The size of a pixel, in mm.")] = 3.0,
    tracer: shared.Tracer = None,
    structures: shared.Structures = None,
) -> None:
    """Write the rotating MIPs as pictures.

    Where the scans have labels, it also writes the lesions' boxes, in the COCO, VOC and YOLO formats.
    """
    from mamip.apps.cli import show
    from mamip.apps.views import export_views
    from mamip.plumbing.progress import say

    formats = ("coco", "voc", "yolo") if kind == "all" else (kind,)
    refusals = export_views(
        source,
        out,
        labels=labels,
        formats=formats,
        count=views,
        pixel_mm=pixel_mm,
        tracer=tracer,
        structures=structures,
    )
    for refusal in refusals:
        say(f"Refused {refusal}", "red")
    if (out / "sheets").exists():
        show.line(f"Wrote the views to {out}. Check them in {out / 'sheets'}")
    raise typer.Exit(int(bool(refusals)))
