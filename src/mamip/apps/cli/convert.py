from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mamip.apps.cli import options as shared


@shared.with_suv_options
def command(
    source: Annotated[Path, Argument(metavar="INPUT", help="A DICOM folder or zip, or an image such as MHA.")],
    out: Annotated[Path, Option("--output", "-o", help="The .nii.gz file to write.")],
    series: shared.Series = None,
    **suv: Any,
) -> None:
    """Convert one scan to a NIfTI image of body-weight SUV."""
    from mamip.apps.api.images import convert
    from mamip.apps.cli import show
    from mamip.domain.tracers import tracer_family
    from mamip.plumbing.progress import working

    with working("Converting"):
        study = convert(source, out, series, **suv)
    show.warnings(study.warnings)
    if tracer_family(study.tracer) == "fdg":
        show.warnings(["The header names the tracer FDG. PSMA scans are often mislabelled so: check which it was."])
    show.line(show.derivation(study.derivation))
    show.line(f"Wrote {out}. The highest SUV is {study.suv.max():.2f}.")
