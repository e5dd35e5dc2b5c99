"""Orders a series' slices, checks that none is missing, and decodes their pixels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.pixels import get_decoder, pixel_array
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian, JPEGExtended12Bit, RLELossless

from mamip.domain.study import DicomSeries, SliceId
from mamip.imaging.grid import Grid, check_size
from mamip.io.dicom.frames import BEFORE_PIXELS, WHOLE, Frame, attribute, frames_of, shared_tag, tag_name, tolerant
from mamip.io.dicom.slices import SliceReader
from mamip.io.tree import File
from mamip.plumbing.errors import Incomplete, Refusal

_PIXEL_TAGS = [shared_tag(int(Tag(name))) for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")]
_NATIVE = (ImplicitVRLittleEndian, ExplicitVRLittleEndian)
_PIXEL_LAYOUT = ("BitsAllocated", "BitsStored", "PixelRepresentation", "SamplesPerPixel", "PhotometricInterpretation")
_SAME_PLACE_MM = 0.02
_MOST_PADDING = 4096
_CITED = (
    *("PatientName", "PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex", "SpecificCharacterSet"),
    *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "StudyDescription", "AccessionNumber"),
    *("ReferringPhysicianName", "FrameOfReferenceUID", "SeriesDate", "SeriesTime", "LossyImageCompression"),
    *("InstitutionName", "Manufacturer", "ManufacturerModelName"),
)
_TIMING = ("AcquisitionTime", "FrameReferenceTime", "TriggerTime", "TemporalPositionIndex", "FrameAcquisitionDateTime")


@dataclass(frozen=True, eq=False)
class Stack:
    """A stack is slices in order along their normal.

    The grid is columns x rows x slices, evenly spaced from the first to the last.
    """

    grid: Grid
    copies: list[list[Frame]]
    """Each slice has the frames that hold it here. There are several where an instance was exported twice."""
    positions_mm: np.ndarray
    expected: int
    """The header counts so many slices. It is 0 if the header has no count."""

    @property
    def counted(self) -> bool:
        """Tell whether the header's own count confirms that no slice is missing at either end."""
        return self.expected == len(self.copies)

    @property
    def lacking(self) -> bool:
        return self.expected > len(self.copies)

    @cached_property
    def normal(self) -> np.ndarray:
        normal = np.cross(*self.grid.affine[:3, :2].T)
        return normal / np.linalg.norm(normal)

    @cached_property
    def heights_mm(self) -> np.ndarray:
        return self.positions_mm @ self.normal

    @cached_property
    def frames(self) -> list[Frame]:
        return [copies[0] for copies in self.copies]

    def pixels(self) -> Iterator[np.ndarray]:
        """Give each slice's stored values as (rows, columns).

        MONOCHROME1 is only a hint for display, and is ignored.
        """
        reader = SliceReader()
        for copies in self.copies:
            first, *others = (with_pixels(frame, reader) for frame in copies)
            values = decode(first)
            for other in others:
                if other.get("RescaleSlope") != first.get("RescaleSlope") or not np.array_equal(decode(other), values):
                    raise Refusal(
                        f"{first.file.name} and {other.file.name} are different images of one slice, as in a "
                        "dynamic or gated series. Give one static series."
                    )
            yield values

    def refuse_gaps(self) -> None:
        heights, steps = self.heights_mm, np.diff(self.heights_mm)
        usual = np.quantile(steps, 0.5, method="lower")
        if steps.max() > 1.5 * usual:
            at = steps.argmax()
            raise Incomplete(
                f"a slice is missing: there is a gap of {steps[at]:.1f} mm between the slices at {heights[at]:.1f} "
                f"and {heights[at + 1]:.1f} mm, where the spacing is {usual:.2f} mm. Export the series again."
            )
        regular = self.grid.to_world(np.outer(np.arange(len(heights)), (0, 0, 1)))
        if np.abs(regular - self.positions_mm).max() > 0.15 * usual:
            raise Incomplete("the slices are unevenly spaced or shifted against each other. Export the series again.")

    def cited(self) -> DicomSeries:
        first = self.frames[0].dataset
        slices = (
            SliceId(f.text("SOPClassUID"), f.text("SOPInstanceUID"), f.index + 1 if f.enhanced else None)
            for f in self.frames
        )
        values = {keyword: first.get(keyword) for keyword in _CITED if first.get(keyword)}
        attributes = {k: "\\".join(map(str, v)) if isinstance(v, MultiValue) else str(v) for k, v in values.items()}
        normal, heights = tuple(self.normal.tolist()), tuple(self.heights_mm.tolist())
        return DicomSeries(str(first.SeriesInstanceUID), tuple(slices), normal, heights, attributes)


def decode(frame: Frame) -> np.ndarray:
    """Give a slice's stored values as (rows, columns)."""
    with tolerant(what := f"the slice {frame.file.name}"):
        count, *size = _size(dataset := frame.dataset)
        if count == 1 and (plain := _plain_pixels(dataset, math.prod(size))) is not None:
            return plain.reshape(size)
        _check_pixels(dataset, what)
        return pixel_array(dataset, index=frame.index, raw=True).reshape(size)


def _plain_pixels(dataset: Dataset, count: int) -> np.ndarray | None:
    """Give the pixels of the usual slice, with 16 bits and no compression, in a tenth of pydicom's time."""
    allocated, stored, is_signed, samples, colours = (attribute(dataset, keyword) for keyword in _PIXEL_LAYOUT)
    pixels = dataset.get_item(_PIXEL_TAGS[0])
    if (
        attribute(dataset.file_meta, "TransferSyntaxUID") not in _NATIVE
        or (allocated, samples, colours) != (16, 1, "MONOCHROME2")
        or stored not in range(1, 17)
        or is_signed not in (0, 1)
        or pixels is None
        or len(pixels.value or b"") != 2 * count
    ):
        return None
    values = np.frombuffer(pixels.value, "<i2" if is_signed else "<u2")
    unused_bits = 16 - stored
    return values << unused_bits >> unused_bits if unused_bits else values


def with_pixels(frame: Frame, reader: SliceReader) -> Frame:
    """Give a frame with its pixels, which are read now if only its header was."""
    if _has_pixels(frame.dataset):
        return frame
    with tolerant(f"the slice {frame.file.name}"):
        return frames_of(frame.file, reader.read(frame.file))[frame.index]


def _has_pixels(dataset: Dataset) -> bool:
    return any(tag in dataset for tag in _PIXEL_TAGS)


def _size(dataset: Dataset) -> tuple[int, int, int]:
    """Give the number of frames, rows and columns."""
    rows, columns = (attribute(dataset, keyword) or getattr(dataset, keyword) for keyword in ("Rows", "Columns"))
    return int(attribute(dataset, "NumberOfFrames") or 1), rows, columns


def decode_all(dataset: Dataset) -> np.ndarray:
    """Give the stored values of all frames, as (frames, rows, columns)."""
    _check_pixels(dataset, "it")
    return pixel_array(dataset, raw=True).reshape(-1, dataset.Rows, dataset.Columns)


def _check_pixels(dataset: Dataset, what: str) -> None:
    """Refuse pixels that pydicom would fail on, and name the cause. Padding after the last pixel is dropped."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if not _has_pixels(dataset):
        raise Refusal(f"{what} is cut off: it has no pixels. Export the series again.")
    try:
        decodable = get_decoder(syntax).is_available and not (syntax == RLELossless and dataset.BitsAllocated == 1)
    except NotImplementedError:
        decodable = False
    if not decodable or (syntax == JPEGExtended12Bit and dataset.BitsStored > 8):
        raise Refusal(
            f"{what} has {dataset.BitsStored}-bit pixels in {syntax.name}, which mamip cannot decode. "
            "Export it uncompressed."
        )
    if not syntax.is_compressed and "PixelData" in dataset:
        bits = math.prod(_size(dataset)) * attribute(dataset, "BitsAllocated")
        held, needed = len(dataset.PixelData), -(-bits // 8)
        blank = not any(dataset.PixelData[needed : needed + _MOST_PADDING])
        if not needed <= held <= needed + (_MOST_PADDING if blank else dataset.Rows):
            raise ValueError(f"it has {held} bytes of pixels where its header needs {needed}")
        if held > needed + 1:
            dataset.PixelData = dataset.PixelData[:needed]


def read_frames(files: list[File], *, pixels: bool) -> list[Frame]:
    frames, reader = [], SliceReader()
    for file in files:
        with tolerant(f"the slice {file.name}"):
            dataset = reader.read(file, WHOLE if pixels else BEFORE_PIXELS)
            count, *size = _size(dataset)
            check_size((*size[::-1], count))
            placed = frames_of(file, dataset)
            if len(placed) != count:
                raise Refusal(
                    f"{file.name} has {count} frames, but positions for {len(placed)}. Export the series again."
                )
            frames += placed
    return frames


def stack(frames: list[Frame]) -> Stack:
    """Sort by position along the slice normal."""
    first = frames[0]
    cosines, spacing = first.vector("ImageOrientationPatient", 6), first.vector("PixelSpacing", 2)
    size = (first.get("Columns"), first.get("Rows"))
    for keyword, value in (("ImageOrientationPatient", cosines), ("PixelSpacing", spacing)):
        # Slices with the same bytes share one value, which is checked once.
        values = [frame.get(keyword) for frame in frames]
        for frame in dict(zip(map(id, values), frames)).values():
            if np.abs(frame.vector(keyword, len(value)) - value).max() >= 1e-3:
                raise _not_one_volume(keyword)
    if any((frame.get("Columns"), frame.get("Rows")) != size for frame in frames):
        raise _not_one_volume("Rows")
    axes = cosines.reshape(2, 3)
    if np.abs(axes @ axes.T - np.eye(2)).max() > 0.01 or spacing.min() <= 0:
        raise Refusal(
            f"{tag_name('ImageOrientationPatient')} or {tag_name('PixelSpacing')} is impossible. "
            "Export the series again."
        )
    positions = np.array([frame.vector("ImagePositionPatient", 3) for frame in frames])
    heights = positions @ np.cross(*axes)
    order = np.argsort(heights, kind="stable")
    starts = (np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE_MM) + 1).tolist()
    groups = [order[start:stop].tolist() for start, stop in pairwise([0, *starts, len(order)])]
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
    expected = int(first.number("NumberOfSlices") or (len(groups) if _whole_object(frames) else 0))
    return Stack(Grid((*size, len(groups)), affine), copies, positions[leaders], expected)


def _not_one_volume(keyword: str) -> Refusal:
    return Refusal(f"{tag_name(keyword)} differs between slices, so they are not one volume. Export the series again.")


def _whole_object(frames: list[Frame]) -> bool:
    return frames[0].enhanced and frames[0].get("ConcatenationUID") is None
