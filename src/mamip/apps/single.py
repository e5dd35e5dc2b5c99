"""One scan, from Python."""

from pathlib import Path
from typing import Any

from mamip.domain.reading import Result
from mamip.domain.study import Scan
from mamip.io.inputs import read_scan
from mamip.io.overrides import NAMES
from mamip.plumbing.errors import Refusal
from mamip.store.findings import Recipe


def detect(
    scan: str | Path | Scan, model: str | Path | None = None, *, series: str | None = None, **options: Any
) -> Result:
    """Find the lesions in a scan, or in the one scan at a path. Nothing is written.

    `options` are the fields of `Recipe`, such as `min_score`, and the SUV options, such as `weight`.
    """
    from mamip.detection.pipeline import Pipeline

    overrides = {name: options.pop(name) for name in NAMES if name in options}
    if not isinstance(scan, Scan):
        scan = read_scan(scan, series, **overrides)
    elif overrides:
        raise TypeError(f"{', '.join(overrides)} cannot apply to a Scan, which is in SUV already")
    return Pipeline(model, Recipe.named(options.pop("recipe", "fast"), **options))(scan)


def convert(path: str | Path, out: str | Path, series: str | None = None, **overrides: Any) -> Scan:
    """Write the one scan at a path as body-weight SUV in NIfTI, on its own grid."""
    from mamip.io.nifti import write_suv

    if Path(out).exists() and Path(path).exists() and Path(out).samefile(path):
        raise Refusal(f"{out} is the input itself. Choose another name for the output.")
    scan = read_scan(path, series, strict=False, **overrides)
    write_suv(scan, Path(out))
    return scan
