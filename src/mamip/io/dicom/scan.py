"""Reads one PET series as a scan."""

import numpy as np

from mamip.domain.study import Scan
from mamip.imaging.grid import check_size
from mamip.io.dicom.facts import tracer_name
from mamip.io.dicom.frames import tag_name, tolerant
from mamip.io.dicom.series import Series
from mamip.io.dicom.stack import PIXEL_KEYWORDS, Stack, read_frames, stack
from mamip.io.dicom.suv import Conversion, conversion
from mamip.io.overrides import Overrides
from mamip.plumbing.errors import Refusal


def plan(series: Series, overrides: Overrides, *, pixels: bool = False) -> tuple[Stack, Conversion]:
    """The series' geometry and the way to its SUV, from the headers."""
    with tolerant("the series' header"):
        check_size((series.first.get("Columns") or 0, series.first.get("Rows") or 0, len(set(series.positions))))
        if not series.states_correction() and not overrides.suv_factor:
            raise Refusal(
                f"{tag_name('CorrectedImage')} is missing, so it may have no attenuation correction. "
                "If it has, give --suv-factor."
            )
        slices = stack(read_frames(series.files, pixels=pixels))
        if series.damaged and not slices.counted:
            raise Refusal(
                f"{series.damaged[0].name} is damaged or cut off, and may be one of its slices. "
                "Export the series again."
            )
        if len({frame.text("CorrectedImage").count("ATTN") > 0 for frame in slices.frames}) > 1:
            raise Refusal("some of its slices have no attenuation correction. Export the series again.")
        return slices, conversion(slices.frames, overrides)


def read_series(series: Series, overrides: Overrides) -> Scan:
    slices, to_suv = plan(series, overrides, pixels=True)
    frames = slices.frames
    suv = np.empty(slices.grid.shape[::-1], np.float32)
    for plane, frame, stored, slope, intercept in zip(suv, frames, slices.pixels(), to_suv.slopes, to_suv.intercepts):
        if not np.isfinite(slope + intercept) or (slope <= 0 and stored.any()):
            raise Refusal(f"{tag_name('RescaleSlope')} is zero or impossible in {frame.file.name}. Export it again.")
        with np.errstate(over="ignore"):
            plane[:] = stored * slope + intercept
    for header in {id(frame.dataset): frame.dataset for frame in frames}.values():
        for keyword in PIXEL_KEYWORDS:
            header.pop(keyword, None)
    with tolerant("the series' header"):
        warnings = list(to_suv.warnings)
        if series.first.text("LossyImageCompression") == "01":
            warnings.append("The images were compressed with loss, which changes SUVs.")
        if series.contested:
            warnings.append(f"This is {series.verdict}.")
        return Scan.from_array(
            suv.T,
            slices.grid,
            derivation=to_suv.derivation,
            warnings=tuple(warnings),
            patient_id=series.study[0],
            date=series.date,
            tracer=tracer_name(series.first),
            counted=slices.counted,
            dicom_frames=tuple(frames),
        )
