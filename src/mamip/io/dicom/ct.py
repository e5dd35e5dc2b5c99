"""Reads the CT that was taken with a PET."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np

from mamip.domain.study import AIR_HU, PREVIEW_MM, Ct
from mamip.imaging.image import Image
from mamip.io.dicom.ct_choice import SAME_SESSION_MINUTES, adds_to, rank_cts
from mamip.io.dicom.extent import Extent
from mamip.io.dicom.frames import WITHOUT_WARNINGS, Frame, tolerant
from mamip.io.dicom.series import Series
from mamip.io.dicom.slices import SliceReader
from mamip.io.dicom.stack import Stack, decode, read_frames, stack, with_pixels
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal
from mamip.plumbing.threads import thread_count, thread_map

_WIDEST_GAP_MM = 12.5
_SAME_SLICE_MM = 0.1
_PADDING_HU = AIR_HU - 24
_DAY_MINUTES = 1440


def find_ct(pet: Extent, study: Iterable[Series], is_given: bool = False) -> tuple[Ct | None, tuple[Notice, ...]]:
    """Read the best CT that can be read, with any that continue it, and say why not any better one."""
    usable, unusable = rank_cts(pet, study, is_given=is_given)
    notices, parts = [], []
    taken: list[Extent] = []
    for series in usable:
        if not taken or adds_to(series.extent, taken, pet):
            try:
                parts += _read(series)
                taken.append(series.extent)
            except Refusal as error:
                notices.append(Notice.of("ct_series_unused", name=series.name, reason=error))
    if not parts:
        notices += [Notice.of("ct_series_unused", name=ct.name, reason=f"{why}.") for ct, why in unusable.items()]
        return None, tuple(notices)
    minutes = abs(taken[0].minutes_after(pet)) % _DAY_MINUTES  # anonymisers shift dates unevenly
    if (minutes := min(minutes, _DAY_MINUTES - minutes)) > SAME_SESSION_MINUTES and not is_given:
        notices.append(Notice.of("ct_taken_apart", minutes=round(minutes)))
    return parts[0] if len(parts) == 1 else Ct(partial(_joined, parts)), tuple(notices)


def _read(series: Series) -> list[Ct]:
    """Read a series as one volume, or as several where its field of view changes along the body."""
    with tolerant("it"):
        by_field = defaultdict(list)
        for frame in _one_at_each_height(read_frames(series.files, pixels=series.first.enhanced)):
            by_field[
                frame.get("Rows"), frame.get("Columns"), *frame.vector("PixelSpacing", 2).round(3).tolist()
            ].append(frame)
        fields = sorted(by_field.values(), key=len, reverse=True)
        stacks = [stack(frames) for frames in fields if frames is fields[0] or len(frames) > 2]
        if (gap := np.diff(np.sort(np.concatenate([slices.heights_mm for slices in stacks]))).max()) > _WIDEST_GAP_MM:
            raise Refusal(f"it has a gap of {gap:.0f} mm between two slices.")
        parts = [Ct(partial(_hounsfield, slices), slices.cited()) for slices in stacks]
        _ = [part.preview for part in parts]  # a damaged slice shows now
        return parts


def _one_at_each_height(frames: list[Frame]) -> list[Frame]:
    """Where a series' acquisitions overlap, keep the one with more slices, so that two breaths are not interleaved."""
    acquisitions = defaultdict(list)
    for frame in frames:
        acquisitions[frame.text("AcquisitionNumber")].append((frame.vector("ImagePositionPatient", 3)[2], frame))
    kept: dict[int, Frame] = {}
    spans: list[tuple[float, float]] = []
    for _, slices in sorted(acquisitions.items(), key=lambda entry: (-len(entry[1]), entry[0])):
        slices.sort(key=lambda entry: (entry[1].text("AcquisitionTime"), entry[1].text("SOPInstanceUID")))
        for height, frame in slices:
            if not any(low - _SAME_SLICE_MM < height < high + _SAME_SLICE_MM for low, high in spans):
                kept.setdefault(round(height / _SAME_SLICE_MM), frame)
        heights = np.sort([height for height, _ in slices])
        runs = np.split(heights, np.flatnonzero(np.diff(heights) > _WIDEST_GAP_MM) + 1)
        spans += [(run[0], run[-1]) for run in runs]
    return list(kept.values())


def _joined(parts: list[Ct], voxel_mm: tuple[float, float]) -> Image:
    """Lay parts on the first one's grid, extended to hold them all. What none of them shows is padding."""
    images = [part.preview if voxel_mm == PREVIEW_MM else part.load(voxel_mm) for part in parts]
    corners = np.rint(images[0].grid.to_index(np.concatenate([image.grid.corners_mm() for image in images])))
    grid = images[0].grid.part(np.ptp(corners, axis=0) + 1, first=corners.min(0))
    values = np.full(grid.shape, _PADDING_HU, np.int16)
    for image in reversed(images):
        if window := grid.window_over(image.grid, margin=1):
            hu = image.resample(grid.cropped(window), "nearest", outside=_PADDING_HU).values
            np.copyto(values[window], hu, where=hu > _PADDING_HU)
    return Image(values, grid)


def _hounsfield(slices: Stack, voxel_mm: tuple[float, float]) -> Image:
    """Read a CT in HU onto evenly spaced planes, each of which takes the nearest slice. Only those slices are read."""
    heights, span = slices.heights_mm, np.ptp(slices.heights_mm)
    slice_mm = max(np.quantile(np.diff(heights), 0.1), 0.3)
    count = round(span / (slice_mm * max(1, round(voxel_mm[1] / slice_mm)))) + 1
    nearest = np.abs(np.linspace(heights[0], heights[-1], count)[:, None] - heights).argmin(1)
    shrink = max(1, round(voxel_mm[0] / slices.grid.spacing_mm[:2].max()))
    values = np.empty((count, *(-(-side // shrink) for side in slices.grid.shape[1::-1])), np.int16).T

    def fill(planes: np.ndarray) -> None:
        reader = SliceReader()
        for number in planes.tolist():
            hu = _plane(with_pixels(slices.frames[nearest[number]], reader))
            values.T[number] = _shrunk(hu, shrink) if shrink > 1 else np.rint(hu, out=hu)

    with WITHOUT_WARNINGS:
        thread_map(fill, np.array_split(np.arange(count), thread_count()))
    step = (shrink, shrink, (len(heights) - 1) / max(count - 1, 1))
    return Image(values, slices.grid.part(values.shape, step, ((shrink - 1) / 2, (shrink - 1) / 2, 0)))


def _shrunk(hu: np.ndarray, times: int) -> np.ndarray:
    """Give the rounded means of squares of pixels."""
    from PIL.Image import fromarray

    return np.rint(np.asarray(fromarray(hu).reduce(times)))


def _plane(frame: Frame) -> np.ndarray:
    """Give a slice in HU, as (rows, columns)."""
    with tolerant(f"the slice {frame.file.name}"):
        slope, intercept = frame.number("RescaleSlope") or 1, frame.number("RescaleIntercept") or 0
        hu = np.multiply(stored := decode(frame), slope, dtype=np.float32)
        hu += intercept
        if isinstance(padding := frame.get("PixelPaddingValue"), int) and hu[0, 0] > _PADDING_HU:
            hu[stored == np.array(padding).astype(stored.dtype)] = _PADDING_HU  # its sign is often written wrongly
        return np.clip(hu, _PADDING_HU, 32767, out=hu)
