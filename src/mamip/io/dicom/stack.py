"""Orders a series' slices, checks that none is missing, and decodes their pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom.pixels import pixel_array

from mamip.imaging.grid import Grid, check_size
from mamip.io.dicom.frames import Frame, frames_of, read_dataset, tag_name, tolerant
from mamip.io.tree import File
from mamip.plumbing.errors import Incomplete, Refusal

PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_SAME_PLACE_MM = 0.02
_TIMING = ("AcquisitionTime", "FrameReferenceTime", "TriggerTime", "TemporalPositionIndex", "FrameAcquisitionDateTime")


@dataclass(frozen=True, eq=False)
class Stack:
    """Slices along their normal. The grid is columns x rows x slices."""

    grid: Grid
    copies: list[list[Frame]]
    """For each slice, the frames that hold it: more than one where an instance was exported twice."""
    counted: bool
    """Whether the header's own count confirms that no slice is missing at either end."""

    @cached_property
    def frames(self) -> list[Frame]:
        return [copies[0] for copies in self.copies]

    def pixels(self) -> Iterator[np.ndarray]:
        """Each slice's stored values as (rows, columns). MONOCHROME1 is only a hint for display, and is ignored."""
        for first, *others in self.copies:
            values = decode(first)
            for other in others:
                if other.get("RescaleSlope") != first.get("RescaleSlope") or not np.array_equal(decode(other), values):
                    raise Refusal(
                        f"{first.file.name} and {other.file.name} are different images of one slice, as in a "
                        "dynamic or gated series. Give one static series."
                    )
            yield values


def decode(frame: Frame) -> np.ndarray:
    with tolerant(f"the slice {frame.file.name}"):
        dataset = frame.dataset
        if not any(name in dataset for name in PIXEL_KEYWORDS):
            raise Refusal(f"the slice {frame.file.name} is cut off: it has no pixels. Export the series again.")
        if not dataset.file_meta.TransferSyntaxUID.is_compressed and "PixelData" in dataset:
            frames = int(dataset.get("NumberOfFrames") or 1)
            expected = frames * dataset.Rows * dataset.Columns * dataset.BitsAllocated // 8
            if not expected <= len(dataset.PixelData) <= expected + 1:
                raise ValueError(f"it has {len(dataset.PixelData)} bytes of pixels where its header needs {expected}")
        return pixel_array(dataset, index=frame.index, raw=True).reshape(dataset.Rows, dataset.Columns)


def read_frames(files: list[File], *, pixels: bool) -> list[Frame]:
    frames = []
    for file in files:
        with tolerant(f"the slice {file.name}"):
            dataset = read_dataset(file, stop_before_pixels=not pixels)
            count = int(dataset.get("NumberOfFrames") or 1)
            check_size((dataset.Columns, dataset.Rows, count))
            own = frames_of(file, dataset)
            if len(own) != count:
                raise Refusal(f"{file.name} has {count} frames, but positions for {len(own)}. Export the series again.")
            frames += own
    return frames


def stack(frames: list[Frame]) -> Stack:
    """Sort by position along the slice normal. Gaps and missing ends are refused."""
    first = frames[0]
    cosines, spacing = first.vector("ImageOrientationPatient", 6), first.vector("PixelSpacing", 2)
    size = (first.get("Columns"), first.get("Rows"))
    for frame in frames:
        for keyword, same in (
            ("ImageOrientationPatient", np.abs(frame.vector("ImageOrientationPatient", 6) - cosines).max() < 1e-3),
            ("PixelSpacing", np.abs(frame.vector("PixelSpacing", 2) - spacing).max() < 1e-3),
            ("Rows", (frame.get("Columns"), frame.get("Rows")) == size),
        ):
            if not same:
                raise Refusal(f"{tag_name(keyword)} differs between slices, so they are not one volume.")
    axes = cosines.reshape(2, 3)
    if np.abs(axes @ axes.T - np.eye(2)).max() > 0.01 or spacing.min() <= 0:
        raise Refusal(f"{tag_name('ImageOrientationPatient')} or PixelSpacing is impossible. Export the series again.")
    positions = np.array([frame.vector("ImagePositionPatient", 3) for frame in frames])
    heights = positions @ np.cross(*axes)
    order = np.argsort(heights, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE_MM) + 1)
    copies = [[frames[n] for n in group] for group in groups]
    for one, *others in copies:
        if any(other.get(keyword) != one.get(keyword) for other in others for keyword in _TIMING):
            raise Refusal(
                "it is a dynamic or gated series: it has several frames at one position. Give a static series."
            )
    if len(groups) < 2:
        raise Incomplete("the series has only one slice. Give the folder that holds all of them.")
    check_size((*size, len(groups)))
    leaders = [group[0] for group in groups]
    affine = np.eye(4)
    affine[:3, :2] = axes.T * spacing[::-1]
    affine[:3, 2] = (positions[leaders[-1]] - positions[leaders[0]]) / (len(groups) - 1)
    affine[:3, 3] = positions[leaders[0]]
    grid = Grid((*size, len(groups)), affine)
    expected = int(first.number("NumberOfSlices") or (len(groups) if _whole_object(frames) else 0))
    _refuse_gaps(grid, positions[leaders], heights[leaders])
    if len(groups) < expected:
        raise Incomplete(
            f"the series is cut off: it has {len(groups)} of the {expected} slices that "
            f"{tag_name('NumberOfSlices')} gives, so some are missing. Export it again."
        )
    return Stack(grid, copies, expected == len(groups))


def _whole_object(frames: list[Frame]) -> bool:
    return frames[0].enhanced and frames[0].get("ConcatenationUID") is None


def _refuse_gaps(grid: Grid, positions: np.ndarray, heights: np.ndarray) -> None:
    steps = np.diff(heights)
    usual = np.quantile(steps, 0.5, method="lower")
    if steps.max() > 1.5 * usual:
        at = steps.argmax()
        raise Incomplete(
            f"a slice is missing: there is a gap of {steps[at]:.1f} mm between the slices at {heights[at]:.1f} "
            f"and {heights[at + 1]:.1f} mm, where the spacing is {usual:.2f} mm. Export the series again."
        )
    regular = grid.to_world(np.outer(np.arange(len(heights)), (0, 0, 1)))
    if np.abs(regular - positions).max() > 0.15 * usual:
        raise Incomplete("the slices are unevenly spaced or shifted against each other. Export the series again.")
