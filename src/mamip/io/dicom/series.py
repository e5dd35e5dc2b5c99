"""Groups DICOM files into series, from their headers."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from typing import Literal, NamedTuple

import numpy as np

from mamip.domain.study import iso_date
from mamip.io.dicom.clock import Clock
from mamip.io.dicom.extent import Extent
from mamip.io.dicom.frames import (
    BEFORE_PIXELS,
    Frame,
    attribute,
    decimal,
    decimal_values,
    frames_of,
    read_dataset,
    tolerant,
)
from mamip.io.dicom.slices import SliceReader
from mamip.io.tree import File
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest
from mamip.plumbing.progress import track

_ORIENTATION = 0x00200037
"""This is the last tag that an index needs."""
_DIRECTORY = "1.2.840.10008.1.3.10"
_PICTURES = "1.2.840.10008.5.1.4.1.1.7"
Kind = Literal["pet", "ct", "mask", "other", "unreadable"]


class _Indexed(NamedTuple):
    file: File
    position: tuple[float, ...]
    is_axial: bool
    is_localizer: bool
    acquired: str
    """This is its date and time, as text that sorts."""


@dataclass(eq=False)
class Series:
    """A series holds no header but its first, so that a large archive fits in memory."""

    uid: str
    study: tuple[str, str]
    """These are the patient's ID and the study's UID."""
    files: list[File] = field(default_factory=list)
    positions: list[tuple[float, ...]] = field(default_factory=list)
    timed_files: list[File] = field(default_factory=list)
    """These are the first and the last file to be acquired."""
    shares_number: bool = False
    """This tells whether another series of its study and modality has the same SeriesNumber."""
    unread: dict[File, Refusal] = field(default_factory=dict)
    """These are files in the same folders that may be DICOM and could not be read, with the reason."""
    kind: Kind = "other"
    verdict: str = ""
    used: bool = False
    unwanted: bool = False
    """This tells whether the user asked for another series or tracer."""
    was_rival: bool = False
    """This tells whether it is a CT volume that was weighed against the one that is used."""
    question: str = ""
    """The user must settle this before the series can be read."""
    parts: "tuple[Series, ...]" = ()
    """These are the series that are joined to it."""
    notices: list[Notice] = field(default_factory=list)
    """Its result must say this of the study's other series. `choose` sets all the fields from `kind` on."""

    @cached_property
    def first(self) -> Frame:
        with tolerant(self.files[0]):
            return frames_of(self.files[0], read_dataset(self.files[0], BEFORE_PIXELS))[0]

    @property
    def name(self) -> str:
        return digest(self.uid)[:12]

    @property
    def modality(self) -> str:
        return self.first.text("Modality")

    @property
    def date(self) -> str:
        return iso_date(next(filter(None, map(self.first.text, ("StudyDate", "SeriesDate", "AcquisitionDate"))), ""))

    @property
    def title(self) -> str:
        """Give its name for a sentence. Its description is left out, since that may name the patient."""
        number = self.first.text("SeriesNumber")
        return f"series {number if number.isdigit() and not self.shares_number else self.name}"

    @property
    def selector(self) -> str:
        """Give what `series=` takes to choose it, with its parts."""
        return "+".join(series.title.removeprefix("series ") for series in (self, *self.parts))

    @property
    def shape(self) -> tuple[int, int, int]:
        """Give its columns, rows and slices, as far as the index tells them."""
        slices = len(self.slice_positions) if self.first.enhanced else len(set(self.positions))
        return self.first.get("Columns") or 0, self.first.get("Rows") or 0, slices

    @cached_property
    def slice_positions(self) -> np.ndarray:
        """Give the corner of each image in mm, as (n, 3)."""
        if not self.first.enhanced:
            return np.reshape(self.positions, (-1, 3))
        return np.array([frame.vector("ImagePositionPatient", 3) for frame in self._frames(self.files)])

    @cached_property
    def extent(self) -> Extent:
        heights = self.slice_positions[:, 2] if len(self.slice_positions) else np.zeros(1)
        cosines, spacing = (decimal_values(self.first, name) for name in ("ImageOrientationPatient", "PixelSpacing"))
        reach = np.zeros(2)
        if len(cosines) == 6 and len(spacing) == 2:
            reach = cosines[[2, 5]] * spacing[::-1] * [self.first.get("Columns") or 0, self.first.get("Rows") or 0]
        half_slice = np.ptp(heights) / max(len(np.unique(heights)) - 1, 1) / 2
        low, high = heights.min() + reach.clip(max=0).sum(), heights.max() + reach.clip(min=0).sum()
        times = []
        with suppress(Refusal), tolerant("its times"):  # whether a PET can do without them is settled when it is read
            clock = Clock(self._frames(self.timed_files))
            times = [moment for moment in clock.acquired if moment] or ([clock.series] if clock.series else [])
        frame, began, ended = self.first.text("FrameOfReferenceUID"), min(times, default=None), max(times, default=None)
        return Extent(frame, float(low - half_slice), float(high + half_slice), began, ended)

    @cached_property
    def frame_duration_ms(self) -> float:
        """Give the longer time of its first and its last bed position. It is zero where the header has none."""
        with suppress(Refusal), tolerant("its times"):
            frames = self._frames(self.timed_files)
            return max(x.number("ActualFrameDuration") or x.number("FrameAcquisitionDuration") or 0 for x in frames)
        return 0.0

    @property
    def whole_extent(self) -> Extent:
        return reduce(Extent.joined, (part.extent for part in self.parts), self.extent)

    @property
    def lacks_slices(self) -> bool:
        heights = np.unique(self.slice_positions[:, 2])
        has_gap = len(heights) > 2 and np.diff(heights).max() > 1.5 * np.median(np.diff(heights))
        return bool(
            has_gap or len(np.unique(self.slice_positions, axis=0)) < (self.first.number("NumberOfSlices") or 0)
        )

    @property
    def is_axial(self) -> bool:
        return _is_axial(self.first.text("ImageOrientationPatient"))

    @property
    def timing(self) -> str:
        """It is "dynamic" or "gated" where the header says so, and otherwise empty."""
        kinds = self._types() - {"UNGATED", "NONGATED"}
        return "dynamic" if "DYNAMIC" in kinds else "gated" if any("GATED" in word for word in kinds) else ""

    def matches(self, wanted: str) -> bool:
        """Tell whether the user names it by folder name, UID, number or description.

        Several names are joined by a plus.
        """
        names = {self.name.upper(), self.uid, *map(self.first.text, ("SeriesNumber", "SeriesDescription"))} - {""}
        return bool(names & {wanted.upper(), *map(str.strip, wanted.upper().split("+"))})

    def objection(self) -> str:
        """Say why this series is not a static, attenuation-corrected PET volume. It is empty if the series is one."""
        text = self.first.text
        kind = self._types()
        if self.modality != "PT":
            return f"it is {self.modality or 'of no modality'}, not PET"
        if text("SOPClassUID").startswith(_PICTURES) or kind & {"REPROJECTION", "MIP", "SCREEN SAVE", "LOCALIZER"}:
            return "it is a picture or a projection, not a PET volume"
        corrections = text("CorrectedImage")
        if text("AttenuationCorrected") == "NO" or (corrections and "ATTN" not in corrections):
            return "it has no attenuation correction (CorrectedImage lacks ATTN)"
        if self.timing and self._has_several_frames():
            return f"it is a {self.timing} series with several frames, and a static one is needed"
        return ""

    def states_correction(self) -> bool:
        return "ATTN" in self.first.text("CorrectedImage") or self.first.text("AttenuationCorrected") == "YES"

    def _types(self) -> set[str]:
        return {word for keyword in ("ImageType", "SeriesType") for word in self.first.text(keyword).split("\\")}

    def _has_several_frames(self) -> bool:
        """Tell whether it has several time frames.

        A series that was exported twice has each position twice too, but it counts one frame.
        """
        counts = [self.first.number(f"NumberOf{what}") for what in ("TimeSlices", "TimeSlots", "RRIntervals")]
        is_repeated = len(np.unique(self.slice_positions, axis=0)) < len(self.slice_positions)
        return is_repeated and {*counts} - {None} != {1}

    def _frames(self, files: list[File]) -> list[Frame]:
        datasets = (
            self.first.dataset if file == self.files[0] else read_dataset(file, BEFORE_PIXELS) for file in files
        )
        return [frame for file, dataset in zip(files, datasets) for frame in frames_of(file, dataset)]


def find_series(files: Iterable[File]) -> tuple[list[Series], dict[File, str]]:
    """Find the series among any files.

    Also give the unreadable files that lie beside no series, each with the reason. Files that are not DICOM are passed
    over.
    """
    found: dict[tuple[str, ...], Series] = {}
    indexed: dict[Series, list[_Indexed]] = defaultdict(list)
    labels: dict[Series, tuple[str, str]] = {}
    unread: dict[str, dict[File, Refusal]] = defaultdict(dict)
    reader = SliceReader()
    for file in track(list(files), "Reading headers"):
        try:
            with tolerant(file.name):
                header = _index_header(file, reader)
                if header is not None:
                    study = (str(header.get("PatientID") or ""), str(header.get("StudyInstanceUID") or ""))
                    uid = str(header.get("SeriesInstanceUID"))
                    image = _indexed(header)
                    if not (series := found.get((*study, uid))):
                        label = header.text("Modality"), header.text("SeriesNumber")
                        series = found[*study, uid] = Series(uid, study)
                        labels[series] = label
                    indexed[series].append(image)
        except Refusal as error:
            unread[file.folder][file] = type(error)(str(error))
    beside = set()
    numbers = Counter((series.study, *label) for series, label in labels.items())
    for series, (modality, number) in labels.items():
        images = _without_localizers(indexed[series], is_ct=modality == "CT")
        series.files = [image.file for image in images]
        series.positions = [image.position for image in images if len(image.position) == 3]
        series.timed_files = list(dict.fromkeys(end(images, key=lambda x: x.acquired).file for end in (min, max)))
        series.shares_number = numbers[series.study, modality, number] > 1
        folders = {file.folder for file in series.files}
        series.unread = {file: error for folder in folders for file, error in unread.get(folder, {}).items()}
        beside |= folders
    alone = {file: str(error) for folder in unread.keys() - beside for file, error in unread[folder].items()}
    return list(found.values()), alone


def _indexed(header: Frame) -> _Indexed:
    position = tuple(decimal_values(header, "ImagePositionPatient").tolist())
    acquired = header.text("AcquisitionDate") + header.text("AcquisitionTime") or header.text("AcquisitionDateTime")
    is_localizer = "LOCALIZER" in header.text("ImageType")
    return _Indexed(header.file, position, _is_axial(header.text("ImageOrientationPatient")), is_localizer, acquired)


@lru_cache(maxsize=64)
def _is_axial(orientation: str) -> bool:
    with suppress(ValueError, IndexError):
        cosines = list(map(decimal, orientation.split("\\")))
        return max(abs(cosines[2]), abs(cosines[5])) < 0.5
    return False


def _without_localizers(images: list[_Indexed], is_ct: bool) -> list[_Indexed]:
    """Leave out the localizers that a scanner has put into a volume's series. A CT's may not say what they are."""
    images = [image for image in images if not image.is_localizer] or images
    usual = Counter(image.is_axial for image in images).most_common(1)[0][0]
    return [image for image in images if image.is_axial == usual or not is_ct]


def _index_header(file: File, reader: SliceReader) -> Frame | None:
    """Read the start of a file's header. It is None for a file that is not DICOM, or is a DICOMDIR."""
    if not file.name.lower().endswith((".dcm", ".ima")) and not _dicom_start(file):
        return None
    dataset = reader.read(file, _ORIENTATION)
    header = Frame(file, dataset, 0, (dataset,))
    if attribute(dataset.file_meta, "MediaStorageSOPClassUID") == _DIRECTORY:
        return None
    if header.get("SeriesInstanceUID"):
        return header
    if _dicom_start(file) == "bare":  # any file may begin so by chance
        return None
    raise ValueError("it names no series")


def _dicom_start(file: File) -> Literal["marked", "bare"] | None:
    """Tell whether a file begins with DICOM's mark, or without a preamble with one of the first groups."""
    with file.open() as stream:
        start = stream.read(132)
    if start[128:] == b"DICM":
        return "marked"
    return "bare" if start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\0" else None
