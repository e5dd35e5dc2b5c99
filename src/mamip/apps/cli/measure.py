from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from mamip.apps.cli import options as shared


@shared.with_suv_options
def command(
    pet: Annotated[Path, Argument(help="The scan: a DICOM folder or zip, or an image such as NIfTI.")],
    mask: Annotated[Path, Argument(help="Your segmentation of the lesions: NIfTI, MHA, NRRD, SEG or RTSTRUCT.")],
    out: shared.Out,
    structures: shared.Structures = None,
    volume_rule: shared.VolumeRule = None,
    ct: shared.Ct = None,
    anatomy: shared.Anatomy = None,
    series: shared.Series = None,
    **suv: Any,
) -> None:
    """Measure and stage lesions that you outlined elsewhere.

    It writes the same results as `mamip detect`. A lesion's number is its value in the segmentation.
    """
    from mamip.apps.api.readings import measure
    from mamip.apps.cli import show
    from mamip.plumbing.progress import say, working

    with working("Measuring"):
        reading = measure(
            pet, mask, structures=structures, volume_rule=volume_rule, ct=ct, anatomy=anatomy, series=series, **suv
        )
        folder = reading.save(out)
    show.reading(reading, folder)
    if reading.reviewed:
        say("These outlines count as reviewed. If a program drew them, use `mamip detect --proposals` instead.", "dim")
