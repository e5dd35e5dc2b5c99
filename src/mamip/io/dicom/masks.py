"""Reads DICOM segmentations and structure sets as label volumes."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pydicom
from scipy import ndimage

from mamip.imaging.grid import Grid, check_size
from mamip.imaging.region import NEIGHBOURS_18
from mamip.io.dicom.frames import frames_of, read_dataset, tolerant
from mamip.io.tree import File
from mamip.io.volume import Volume
from mamip.plumbing.errors import Refusal

_ORGANS = re.compile(
    r"(body|external|skin|couch\w*|table|bladder|rectum|bowel|sigmoid|liver|spleen|kidneys?|lungs?|heart|brain|parotids?"
    r"|femur|femoral.?head|spinal.?cord|aorta|blood.?pool|mediastinum|background|reference)"
    r"([ _-]*(l|r|left|right|ref))?",
    re.I,
)


def read_dicom_mask(file: File, scan_grid: Grid, structures: str | None = None) -> Volume:
    """Each connected part of each segment or structure gets a value of its own, unless it overlaps an earlier one."""
    if not file.path.exists():
        raise Refusal("the file does not exist. Check the path.")
    with tolerant("it"):
        dataset = read_dataset(file)
        notes: list[str] = []
        if dataset.get("Modality") == "SEG":
            grid, parts = _segments(file, dataset, scan_grid, structures, notes)
        elif dataset.get("Modality") == "RTSTRUCT":
            grid, parts = scan_grid, list(_structures(dataset, scan_grid, structures, notes))
        else:
            raise Refusal("it is neither a volume file, a DICOM SEG nor an RTSTRUCT.")
        labels, count = np.zeros(grid.shape, np.int32), 0
        for voxels in parts:
            low = voxels.min(0)
            inside = np.zeros(np.ptp(voxels, axis=0) + 1, bool)
            inside[tuple((voxels - low).T)] = True
            components, found = ndimage.label(inside, NEIGHBOURS_18)
            component, earlier = components[tuple((voxels - low).T)], labels[tuple(voxels.T)]
            value = np.arange(found + 1) + count
            value[component[earlier > 0]] = earlier[earlier > 0]
            labels[tuple(voxels.T)] = np.where(earlier > 0, earlier, value[component])
            count += found
    return Volume(labels, grid, warnings=tuple(notes))


def _wanted(name: str, pattern: str | None, notes: list[str]) -> bool:
    if pattern is None and _ORGANS.fullmatch(name.strip()):
        notes.append(f"The structure {name!r} is named as an organ, and is skipped.")
        return False
    return pattern is None or bool(re.search(pattern, name, re.I))


def _segments(
    file: File, dataset: pydicom.Dataset, scan_grid: Grid, pattern: str | None, notes: list[str]
) -> tuple[Grid, list[np.ndarray]]:
    """The grid that the frames' own positions span, and each segment's (n, 3) voxels on it."""
    frames = frames_of(file, dataset)
    check_size((dataset.Columns, dataset.Rows, len(frames)))
    axes = frames[0].vector("ImageOrientationPatient", 6).reshape(2, 3)
    normal = np.cross(*axes)
    positions = np.array([frame.vector("ImagePositionPatient", 3) for frame in frames])
    heights = positions @ normal
    step = _slice_step(
        heights,
        frames[0].number("SpacingBetweenSlices"),
        frames[0].number("SliceThickness"),
        float(np.abs(normal @ scan_grid.affine[:3, :3]).max()),
    )
    affine = np.eye(4)
    affine[:3] = np.c_[axes.T * frames[0].vector("PixelSpacing", 2)[::-1], normal * step, positions[heights.argmin()]]
    slices = np.rint((heights - heights.min()) / step).astype(int)
    grid = Grid((dataset.Columns, dataset.Rows, int(slices.max()) + 1), affine)
    check_size(grid.shape)
    names = {int(item.SegmentNumber): str(item.get("SegmentLabel", "")) for item in dataset.SegmentSequence}
    label_map = dataset.SegmentationType == "LABELMAP"
    half = dataset.MaximumFractionalValue / 2 if dataset.SegmentationType == "FRACTIONAL" else 1
    voxels = defaultdict(list)
    for frame, index, plane in zip(frames, slices, dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)):
        rows, columns = np.nonzero(plane >= half)
        numbers = plane[rows, columns] if label_map else np.full(len(rows), frame.get("ReferencedSegmentNumber") or 1)
        for number in np.unique(numbers).tolist():
            voxels[number].append(np.c_[columns, rows, np.full(len(rows), index)][numbers == number])
    return grid, [np.concatenate(voxels[n]) for n in sorted(voxels) if _wanted(names.get(n, ""), pattern, notes)]


def _slice_step(heights: np.ndarray, *guesses: float | None) -> float:
    """Empty frames may be left out, so the step is the first guess of which every gap is a multiple."""
    span = np.unique(np.round(heights - heights.min(), 2))
    for guess in (*guesses, np.diff(span).min() if len(span) > 1 else None):
        if guess and guess > 0:
            step = span[-1] / max(round(span[-1] / guess), 1) if span[-1] else guess
            if abs(step - guess) < 0.02 * guess and np.abs(span / step - np.rint(span / step)).max() < 0.1:
                return float(step)
    raise Refusal("its frames are unevenly spaced.")


def _structures(dataset: pydicom.Dataset, grid: Grid, pattern: str | None, notes: list[str]) -> Iterator[np.ndarray]:
    """Each structure's (n, 3) voxels on the scan's grid: those whose centres lie inside an odd number of contours."""
    names = {int(item.ROINumber): str(item.get("ROIName", "")) for item in dataset.get("StructureSetROISequence") or []}
    drawn: dict[int, list[np.ndarray]] = {number: [] for number in names}
    for item in dataset.get("ROIContourSequence") or []:
        for contour in item.get("ContourSequence") or []:
            points = np.array(contour.get("ContourData") or (), float).reshape(-1, 3)
            if len(points) > 2 and str(contour.ContourGeometricType).startswith("CLOSED"):
                drawn.setdefault(int(item.ReferencedROINumber), []).append(grid.to_index(points))
    for number, contours in drawn.items():
        name = names.get(number, str(number))
        if not _wanted(name, pattern, notes):
            continue
        if not contours:
            notes.append(f"The structure {name!r} has no area, and is skipped.")
            continue
        voxels = _fill(contours, grid, name)
        if not len(voxels):
            middle = np.rint(np.concatenate(contours).mean(0)).astype(int)
            if (middle < 0).any() or (middle >= grid.shape).any():
                raise Refusal(f"it is misplaced: the structure {name!r} lies outside the image.")
            notes.append(f"The structure {name!r} would vanish on the PET's grid, and is kept as one voxel.")
            voxels = middle[None]
        yield voxels


def _fill(contours: list[np.ndarray], grid: Grid, name: str) -> np.ndarray:
    flatness = np.max([np.ptp(contour, axis=0) for contour in contours], axis=0)
    axis = 2 if flatness[2] < 0.5 else int(flatness.argmin())
    if flatness[axis] > 1:
        raise Refusal(f"the contours of {name!r} are tilted against the PET's slices. Export it as SEG or NIfTI.")
    planes = defaultdict(list)
    for contour in contours:
        planes[round(float(contour[:, axis].mean()), 2)].append(np.delete(contour, axis, 1))
    heights = np.array(sorted(planes))
    # Contours drawn on another grid: each slice takes the nearest plane, out to half of the planes' own spacing.
    step = np.diff(heights).min() if len(heights) > 1 else 1.0
    on_slices = np.abs(heights - np.rint(heights)).max() < 0.05
    reach = 0.5 if on_slices else min(step, 10 / grid.spacing_mm[axis]) / 2 + 1e-3
    found = [np.empty((0, 3), int)]
    for index in range(max(0, int(np.ceil(heights[0] - reach))), min(grid.shape[axis], int(heights[-1] + reach) + 1)):
        nearest = heights[np.abs(heights - index).argmin()]
        if abs(nearest - index) <= reach:
            inside = _even_odd(planes[nearest], np.delete(grid.shape, axis))
            found.append(np.insert(inside, axis, index, axis=1))
    return np.concatenate(found)


def _even_odd(polygons: list[np.ndarray], shape: np.ndarray) -> np.ndarray:
    """The (n, 2) pixels whose centres an odd number of edges lie to the left of."""
    start = np.concatenate(polygons)
    end = np.concatenate([np.roll(polygon, -1, 0) for polygon in polygons])
    rows = np.arange(max(0, int(np.ceil(start[:, 1].min()))), min(shape[1], int(start[:, 1].max()) + 1))
    edge, row = np.nonzero((start[:, 1:] <= rows) != (end[:, 1:] <= rows))
    a, b = start[edge], end[edge]
    crossing = a[:, 0] + (rows[row] - a[:, 1]) * (b[:, 0] - a[:, 0]) / (b[:, 1] - a[:, 1])
    flips = np.zeros((shape[0] + 1, len(rows)), int)
    np.add.at(flips, (np.clip(np.ceil(crossing), 0, shape[0]).astype(int), row), 1)
    columns, row = np.nonzero(flips.cumsum(0)[:-1] % 2)
    return np.c_[columns, rows[row]]
