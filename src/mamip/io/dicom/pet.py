"""Reads one PET series as a study."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mamip.domain.study import DicomSeries, Study
from mamip.imaging.grid import check_size
from mamip.imaging.image import Image
from mamip.imaging.layout import LARGE_VOXELS, SLAB_SLICES, laid_upright
from mamip.io.dicom.ct import find_ct
from mamip.io.dicom.fitness import fitness_notices
from mamip.io.dicom.frames import WITHOUT_WARNINGS, tag_name, tolerant
from mamip.io.dicom.nuclides import tracer_facts, why_not_pet
from mamip.io.dicom.series import Series
from mamip.io.dicom.stack import Stack, read_frames, stack
from mamip.io.dicom.suv import Conversion, conversion
from mamip.io.overrides import Overrides
from mamip.notices import Notice
from mamip.plumbing.errors import Incomplete, Refusal


def plan(
    series: Series, overrides: Overrides, *, pixels: bool = False, uneven: bool = False
) -> tuple[Stack, Conversion]:
    """Give a series' geometry and its conversion to SUV, from the headers.

    With `uneven`, its slices may be unevenly spaced.
    """
    with tolerant("the series' header"):
        check_size(series.shape)
        if not series.states_correction() and not overrides.suv_factor:
            raise Refusal(
                f"{tag_name('CorrectedImage')} is missing, so it may have no attenuation correction. "
                "If it has, give `suv_factor=`."
            )
        if series.question:
            raise Refusal(f"{series.question}.")
        unread = next(iter(series.unread.values()), None)
        try:
            slices = stack(read_frames(series.files, pixels=pixels))
            if not uneven:
                slices.refuse_gaps()
            if slices.lacking and not overrides.cropped:
                raise Incomplete(
                    f"the series is cut off: it has {len(slices.frames)} of the {slices.expected} slices that "
                    f"{tag_name('NumberOfSlices')} gives. Export it again, or if it was cropped on purpose, "
                    "say so with `cropped=`."
                )
            if unread and not slices.counted:
                raise Incomplete()
        except Incomplete:
            if unread:
                raise type(unread)(f"{unread} It may be one of the series' slices.") from None
            raise
        if len({"ATTN" in frame.text("CorrectedImage") for frame in slices.frames}) > 1:
            raise Refusal("some of its slices have no attenuation correction. Export the series again.")
        to_suv = conversion(slices.frames, overrides)
        to_suv.notices.extend((*fitness_notices(series, overrides), *_cautions(series, slices)))
        return slices, to_suv


def _cautions(series: Series, slices: Stack) -> list[Notice]:
    notices = list(series.notices)
    if slices.lacking:
        notices.insert(0, Notice.of("series_cropped", slices=len(slices.frames), expected=slices.expected))
    if any(frame.text("LossyImageCompression") == "01" for frame in slices.frames):
        notices.append(Notice("lossy_compression"))
    if series.unread:
        notices.append(Notice.of("unreadable_files", count=len(series.unread)))
    frames = max(series.first.number(f"NumberOf{what}") or 0 for what in ("TimeSlices", "TimeSlots"))
    if series.timing and frames > 1:
        notices.append(Notice.of("one_frame_of_several", timing=series.timing, frames=round(frames)))
    return notices


class _Part(NamedTuple):
    suv: Image
    cited: DicomSeries
    to_suv: Conversion
    counted: bool


def read_series(series: Series, study: Iterable[Series], overrides: Overrides, uneven: bool = False) -> Study:
    """Read a series, and the parts that are joined to it. Each becomes SUV by its own header."""
    whole = _read_part(series, overrides, uneven)
    for part in sorted(series.parts, key=lambda part: abs(part.extent.low_mm - series.extent.low_mm)):
        try:
            whole = _joined(whole, _read_part(part, overrides))
        except Refusal as error:
            raise type(error)(f"in {part.title}, which continues this one: {error}") from error
    with tolerant("the series' header"):
        return Study.of(
            whole.suv,
            in_place=True,
            patient_id=series.study[0],
            date=series.date,
            **tracer_facts(series.first),
            not_pet=why_not_pet(series.first),
            derivation=whole.to_suv.derivation,
            notices=tuple(dict.fromkeys(whole.to_suv.notices)),
            counted=whole.counted,
            dicom=whole.cited,
            find_ct=partial(find_ct, series.whole_extent, tuple(study)),
        )


def _joined(first: _Part, second: _Part) -> _Part:
    """Join two parts. Where they overlap, each gives the half that is farther from its noisy end."""
    shift = int(first.suv.grid.nearest_voxels(second.suv.grid.to_world((0, 0, 0)))[2])
    ids = tuple(one._replace(series=second.cited.uid) for one in second.cited.slices)
    second = second._replace(cited=replace(second.cited, slices=ids))
    lower, upper = (first, second) if shift > 0 else (second, first)
    overlap = lower.suv.grid.shape[2] - abs(shift)
    below, above = slice(abs(shift) + overlap // 2), slice(overlap // 2, None)
    suv = np.concatenate([lower.suv.values[..., below], upper.suv.values[..., above]], 2)
    cited = replace(
        first.cited,
        slices=lower.cited.slices[below] + upper.cited.slices[above],
        heights_mm=lower.cited.heights_mm[below] + upper.cited.heights_mm[above],
    )
    to_suv = replace(first.to_suv, notices=[*first.to_suv.notices, *second.to_suv.notices])
    return _Part(Image(suv, lower.suv.grid.part(suv.shape)), cited, to_suv, first.counted and second.counted)


def _read_part(series: Series, overrides: Overrides, uneven: bool = False) -> _Part:
    with tolerant("the series' header"):  # a large series' pixels are read later, so that they are never all in memory
        is_small = series.first.enhanced or math.prod(series.shape) <= LARGE_VOXELS
    slices, to_suv = plan(series, overrides, pixels=is_small, uneven=uneven)
    suv = laid_upright(_slabs_in_suv(slices, to_suv), slices.grid, np.float32)
    with tolerant("the series' header"):
        return _Part(Image(suv, slices.grid), slices.cited(), to_suv, slices.counted)


def _slabs_in_suv(slices: Stack, to_suv: Conversion) -> Iterator[np.ndarray]:
    """Give a few slices at a time, each slab until the next is asked for."""
    room = np.empty((SLAB_SLICES, *slices.grid.shape[1::-1]), np.float32)
    scaled = zip(slices.frames, slices.pixels(), to_suv.slopes, to_suv.intercepts)
    for first in range(0, len(slices.frames), SLAB_SLICES):
        slab = room[: len(slices.frames) - first]
        with WITHOUT_WARNINGS:  # also of a value that overflows, which counts as not a number
            for plane, (frame, stored, slope, intercept) in zip(slab, scaled):
                if not math.isfinite(slope + intercept) or (slope <= 0 and stored.any()):
                    problem = f"{tag_name('RescaleSlope')} is zero or impossible in {frame.file.name}"
                    raise Refusal(f"{problem}. Export the series again.")
                plane[:] = stored * slope + intercept if intercept else stored * slope
        yield slab.T
