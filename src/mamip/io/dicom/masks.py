"""Reads DICOM segmentations and structure sets as named regions."""

from collections import defaultdict
from contextlib import suppress
from functools import cache, partial

import numpy as np
import pydicom

from mamip.domain.study import Study
from mamip.imaging.filling import Filler
from mamip.imaging.grid import Grid, check_size
from mamip.imaging.image import Image
from mamip.imaging.region import Region
from mamip.io.dicom.frames import decimal_values, frames_of, read_dataset, tolerant
from mamip.io.dicom.stack import decode_all
from mamip.io.structure_names import kind_of_category
from mamip.io.structures import Structure, choose_lesions
from mamip.io.tree import File
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal

Segments = list[tuple[int, str, Region]]
"""Each connected part comes with the number and the name of its segment or structure. They may overlap."""
_SHRUNK = 0.1


def read_dicom_mask(
    file: File, grid: Grid, study: Study | None, pattern: str | None
) -> tuple[Grid, Segments, list[Notice]]:
    """Give the grid that the regions lie on, the regions, and notices of what was skipped or changed."""
    with tolerant("it"):
        dataset = read_dataset(file)
        if dataset.get("Modality") not in ("SEG", "RTSTRUCT"):
            raise Refusal("it is neither a volume file, a DICOM SEG nor an RTSTRUCT.")
        if study:
            _check_it_belongs(dataset, study)
        pet = study.pet if study else None
        if dataset.Modality == "SEG":
            return _segments(file, dataset, grid, pattern, pet)
        return _structures(dataset, grid, pattern, pet)


def references(dataset: pydicom.Dataset) -> tuple[set[str], set[str]]:
    """Give the frames of reference, and the series, that a mask says it was drawn on."""
    frames = list(dataset.get("ReferencedFrameOfReferenceSequence") or [])
    studies = [study for frame in frames for study in frame.get("RTReferencedStudySequence") or []]
    series = [one for study in studies for one in study.get("RTReferencedSeriesSequence") or []]
    series += dataset.get("ReferencedSeriesSequence") or []
    uids = [item.get("FrameOfReferenceUID") for item in (dataset, *frames)]
    uids += [item.get("ReferencedFrameOfReferenceUID") for item in dataset.get("StructureSetROISequence") or []]
    return {str(uid) for uid in uids if uid}, {str(item.get("SeriesInstanceUID")) for item in series}


def _check_it_belongs(dataset: pydicom.Dataset, study: Study) -> None:
    if not study.dicom:
        return
    frames, series = references(dataset)
    patient, frame = str(dataset.get("PatientID") or ""), study.dicom.attributes.get("FrameOfReferenceUID")
    differences = {
        "patient": patient and study.patient_id and patient.casefold() != study.patient_id.casefold(),
        "frame of reference": frames and frame and frame not in frames and study.dicom.uid not in series,
    }
    if others := [name for name, differs in differences.items() if differs]:
        raise Refusal(
            f"it belongs to another {' and '.join(others)} than the PET, so its outlines do not fit this scan. "
            "Give the mask that was drawn on this scan."
        )


def _segments(
    file: File, dataset: pydicom.Dataset, scan_grid: Grid, pattern: str | None, pet: Image | None
) -> tuple[Grid, Segments, list[Notice]]:
    """Read a SEG onto the grid that its frames' positions span."""
    frames = frames_of(file, dataset)
    check_size((dataset.Columns, dataset.Rows, len(frames)))
    axes = frames[0].vector("ImageOrientationPatient", 6).reshape(2, 3)
    normal = np.cross(*axes)
    positions = np.array([frame.vector("ImagePositionPatient", 3) for frame in frames])
    heights = positions @ normal
    stated = [frames[0].number("SpacingBetweenSlices"), frames[0].number("SliceThickness")]
    scan_step = float(np.abs(normal @ scan_grid.affine[:3, :3]).max())
    if _is_on_scan_slices(positions, frames[0].vector("PixelSpacing", 2), scan_grid):
        stated = [mm for mm in stated if mm and abs(mm / scan_step - round(mm / scan_step)) < 0.02]
    step = _slice_step(heights, *stated, scan_step)
    affine = np.eye(4)
    affine[:3] = np.c_[axes.T * frames[0].vector("PixelSpacing", 2)[::-1], normal * step, positions[heights.argmin()]]
    slices = np.rint((heights - heights.min()) / step).astype(int)
    grid = Grid((dataset.Columns, dataset.Rows, int(slices.max()) + 1), affine)
    check_size(grid.shape)
    label_map = dataset.SegmentationType == "LABELMAP"
    half = dataset.MaximumFractionalValue / 2 if dataset.SegmentationType == "FRACTIONAL" else 1
    voxels = defaultdict(list)
    for frame, index, plane in zip(frames, slices, decode_all(dataset)):
        rows, columns = np.nonzero(plane >= half)
        numbers = plane[rows, columns] if label_map else np.full(len(rows), frame.get("ReferencedSegmentNumber") or 1)
        for number in np.unique(numbers).tolist():
            voxels[number].append(np.c_[columns, rows, np.full(len(rows), index)][numbers == number])
    described = {int(item.SegmentNumber): _described(item) for item in dataset.SegmentSequence}
    regions = {number: Region.of_voxels(grid, np.concatenate(voxels[number])) for number in sorted(voxels)}
    named = [Structure(*described.get(n, (f"segment {n}", "")), partial(regions.get, n)) for n in regions]
    chosen, notices = choose_lesions(named, pattern, pet)
    notices += [Notice.of("segment_empty", name=name) for n, (name, _) in described.items() if n and n not in regions]
    segments = [
        (number, structure.name, part)
        for (number, region), structure, is_read in zip(regions.items(), named, chosen)
        if is_read
        for part in region.parts()
    ]
    return grid, segments, notices


def _described(segment: pydicom.Dataset) -> tuple[str, str]:
    """Give a segment's name and type."""
    category = (segment.get("SegmentedPropertyCategoryCodeSequence") or [{}])[0].get("CodeValue")
    return str(segment.get("SegmentLabel", "")), kind_of_category(str(category))


def _is_on_scan_slices(positions: np.ndarray, pixel_mm: np.ndarray, scan_grid: Grid) -> bool:
    """Tell whether frames were drawn on the scan's own slices. They may then state its thickness, and not its step."""
    indices = scan_grid.to_index(positions)
    has_its_pixels = np.isclose(pixel_mm[:, None], scan_grid.spacing_mm, rtol=0.01).any(1).all()
    return bool(has_its_pixels and np.abs(indices - np.rint(indices)).max() < 0.05)


def _slice_step(heights: np.ndarray, *guesses: float | None) -> float:
    """Give the first guess of which every gap is a multiple, since empty frames may be left out."""
    span = np.unique(np.round(heights - heights.min(), 2))
    for guess in (*guesses, np.diff(span).min() if len(span) > 1 else None):
        if guess and guess > 0:
            step = span[-1] / max(round(span[-1] / guess), 1) if span[-1] else guess
            if abs(step - guess) < 0.02 * guess and np.abs(span / step - np.rint(span / step)).max() < 0.1:
                return float(step)
    raise Refusal("its frames are unevenly spaced. Export it again, as a SEG or as NIfTI.")


def _structures(
    dataset: pydicom.Dataset, grid: Grid, pattern: str | None, pet: Image | None
) -> tuple[Grid, Segments, list[Notice]]:
    """Read an RTSTRUCT onto the scan's grid."""
    names = {int(item.ROINumber): str(item.get("ROIName", "")) for item in dataset.get("StructureSetROISequence") or []}
    kinds = {
        int(item.ReferencedROINumber): str(item.get("RTROIInterpretedType") or "").upper()
        for item in dataset.get("RTROIObservationsSequence") or []
    }
    drawn = _contours(dataset)
    on_planes = np.array([contour.mean(0) for contours in drawn.values() for contour in contours])

    @cache
    def filled(number: int) -> tuple[list[Region], float]:
        return Filler(drawn[number], grid, on_planes).fill()

    def voxels(number: int) -> Region | None:
        with suppress(Refusal):
            return Region.union(grid, filled(number)[0])
        return None

    named = {n: Structure(names.get(n, str(n)), kinds.get(n, ""), partial(voxels, n)) for n in drawn}
    chosen, skipped = choose_lesions(list(named.values()), pattern, pet)
    notices = [Notice.of("structure_without_area", name=name) for n, name in names.items() if n not in drawn]
    segments: Segments = []
    for number in (number for number, is_read in zip(drawn, chosen) if is_read):
        name = named[number].name
        try:
            parts, beyond = filled(number)
        except Refusal as error:
            raise Refusal(f"the structure {name!r} cannot be read: {error}. Export it as SEG or NIfTI.") from None
        if not parts:
            notices.append(Notice.of("structure_outside", name=name))
        elif beyond > _SHRUNK:
            notices.append(Notice.of("structure_partly_outside", name=name, share=beyond))
        if any(len(part) == 1 for part in parts):
            notices.append(Notice.of("structure_one_voxel", name=name))
        segments += [(number, name, part) for part in parts]
    if drawn and not segments and (any(chosen) or not any(map(voxels, drawn))):
        raise Refusal("it is misplaced: its structures lie outside the image. Check that the two belong together.")
    return grid, segments, notices + skipped


def _contours(dataset: pydicom.Dataset) -> dict[int, list[np.ndarray]]:
    """Give the closed contours of each structure that has any."""
    drawn = defaultdict(list)
    for item in dataset.get("ROIContourSequence") or []:
        for contour in item.get("ContourSequence") or []:
            points = decimal_values(contour, "ContourData").reshape(-1, 3)
            if len(points) > 2 and str(contour.ContourGeometricType).startswith("CLOSED"):
                drawn[int(item.ReferencedROINumber)].append(points)
    return dict(drawn)
