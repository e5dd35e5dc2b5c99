from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mamip.apps.cli import options as shared


def command(
    source: Annotated[Path, Argument(metavar="INPUT", help="A DICOM folder or zip, or a volume file.")],
    out: Annotated[Path, Option("--output", "-o", help="The .nii.gz file to write.")],
    series: shared.Series = None,
    weight: shared.Weight = None,
    height: shared.Height = None,
    sex: shared.Sex = None,
    dose: shared.Dose = None,
    injection_time: shared.InjectionTime = None,
    half_life: shared.HalfLife = None,
    suv_factor: shared.SuvFactor = None,
) -> None:
    """Write one scan as body-weight SUV in NIfTI."""
    from mamip.apps.cli import show
    from mamip.apps.single import convert
    from mamip.domain.tracers import tracer_family

    overrides = shared.overrides_of(weight, height, sex, dose, injection_time, half_life, suv_factor)
    scan = convert(source, out, series, **overrides.given())
    show.warnings(scan.warnings)
    if tracer_family(scan.tracer) == "fdg":
        show.warnings(["The header names the tracer FDG. PSMA scans are often mislabelled so: check which it was."])
    show.line(show.derivation(scan.derivation))
    show.line(f"Wrote {out}. The highest SUV is {scan.suv.max():.2f}.")
