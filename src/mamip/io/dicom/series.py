"""Groups DICOM files into series from their headers, and chooses each study's PET."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from mamip.domain.tracers import is_wanted
from mamip.io.dicom.frames import BEFORE_PIXELS, Frame, decimal_values, frames_of, read_dataset, tolerant
from mamip.io.dicom.nuclides import likely_tracer, why_not_pet
from mamip.io.dicom.slices import SliceReader
from mamip.io.dicom.suv import UNITS
from mamip.io.tree import File
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest
from mamip.plumbing.progress import track

_POSITION = 0x00200032
"""The last tag that an index needs."""
_DIRECTORY = "1.2.840.10008.1.3.10"
_PICTURES = "1.2.840.10008.5.1.4.1.1.7"
Kind = Literal["pet", "ct", "mask", "other", "unreadable"]
_KINDS: dict[str, Kind] = {"PT": "pet", "CT": "ct", "SEG": "mask", "RTSTRUCT": "mask"}


@dataclass(eq=False)
class Series:
    """Holds no headers but the first, so that a large archive fits in memory."""

    uid: str
    study: tuple[str, str]
    """Patient ID and study UID."""
    files: list[File] = field(default_factory=list)
    positions: list[tuple[float, ...]] = field(default_factory=list)
    unread: dict[File, Refusal] = field(default_factory=dict)
    """Files in the same folders that may be DICOM and could not be read, with the reason."""
    kind: Kind = "other"
    verdict: str = ""
    used: bool = False
    unwanted: bool = False
    """Whether the user asked for another series or tracer."""
    rivals: int = 0
    """If it is used, how many other series of the study could have been. `choose` sets these five."""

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
        day = self.first.text("StudyDate") or self.first.text("SeriesDate") or self.first.text("AcquisitionDate")
        return re.sub(r"^(\d{4})\D?(\d\d)\D?(\d\d)$", r"\1-\2-\3", day)

    @property
    def coverage_mm(self) -> float:
        """How far the series reaches from head to foot."""
        positions = self.positions
        if self.first.enhanced:
            frames = frames_of(self.files[0], self.first.dataset)
            positions = [tuple(frame.vector("ImagePositionPatient", 3)) for frame in frames]
        cosines, spacing = (decimal_values(self.first, name) for name in ("ImageOrientationPatient", "PixelSpacing"))
        if not positions or not len(cosines) or not len(spacing):
            return 0.0
        in_plane = abs(cosines[5]) * spacing[0] * self.first.get("Rows")
        return float(np.ptp(np.array(positions, float)[:, 2]) + in_plane)

    def matches(self, wanted: str) -> bool:
        """By folder name, UID, number or description."""
        return wanted.upper() in (
            self.name.upper(),
            self.uid,
            *map(self.first.text, ("SeriesNumber", "SeriesDescription")),
        )

    def objection(self) -> str:
        """Why this series is not a static, attenuation-corrected PET volume; empty if it is one."""
        text = self.first.text
        kind = set(f"{text('ImageType')}\\{text('SeriesType')}".split("\\"))
        if self.modality != "PT":
            return f"it is {self.modality or 'of no modality'}, not PET"
        if text("SOPClassUID").startswith(_PICTURES) or kind & {"REPROJECTION", "MIP", "SCREEN SAVE", "LOCALIZER"}:
            return "it is a picture or a projection, not a PET volume"
        corrections = text("CorrectedImage")
        if text("AttenuationCorrected") == "NO" or (corrections and "ATTN" not in corrections):
            return "it has no attenuation correction (CorrectedImage lacks ATTN)"
        if kind & {"DYNAMIC", "GATED"} or any("GATED" in word for word in kind - {"UNGATED", "NONGATED"}):
            return f"it is a {'dynamic' if 'DYNAMIC' in kind else 'gated'} series, and a static one is needed"
        return ""

    def states_correction(self) -> bool:
        return "ATTN" in self.first.text("CorrectedImage") or self.first.text("AttenuationCorrected") == "YES"


def find_series(files: Iterable[File]) -> tuple[list[Series], dict[File, str]]:
    """The series among any files, and why each file that lies beside none is unreadable. Others are passed over."""
    found: dict[tuple[str, ...], Series] = {}
    unread: dict[str, dict[File, Refusal]] = defaultdict(dict)
    reader = SliceReader()
    for file in track(list(files), "Reading headers"):
        try:
            with tolerant(file.name):
                header = _index_header(file, reader)
                if header is not None:
                    study = (str(header.get("PatientID") or ""), str(header.get("StudyInstanceUID") or ""))
                    uid = str(header.get("SeriesInstanceUID"))
                    series = found.setdefault((*study, uid), Series(uid, study))
                    series.files.append(file)
                    if len(position := decimal_values(header, "ImagePositionPatient")) == 3:
                        series.positions.append(tuple(position.tolist()))
        except Refusal as error:
            unread[file.folder][file] = type(error)(str(error))
    beside = set()
    for series in found.values():
        folders = {file.folder for file in series.files}
        series.unread = {file: error for folder in folders for file, error in unread.get(folder, {}).items()}
        beside |= folders
    alone = {file: str(error) for folder in unread.keys() - beside for file, error in unread[folder].items()}
    return list(found.values()), alone


def _index_header(file: File, reader: SliceReader) -> Frame | None:
    with file.open() as stream:
        start = stream.read(132)
        marked = start[128:] == b"DICM"
        bare = start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\0"
        if not marked and not bare and not file.name.lower().endswith((".dcm", ".ima")):
            return None
    dataset = reader.read(file, _POSITION)
    header = Frame(file, dataset, 0, (dataset,))
    if dataset.file_meta.get("MediaStorageSOPClassUID") == _DIRECTORY:
        return None
    if not header.get("SeriesInstanceUID") and (marked or not bare):
        raise ValueError("it names no series")
    return header if header.get("SeriesInstanceUID") else None


def choose(study: list[Series], wanted: str | None = None, tracer: str | None = None) -> Series | None:
    """Pick one study's PET, and give every series its verdict. Series are never merged."""
    ranks = {}
    for series in study:
        try:
            with tolerant(series.files[0]):
                series.kind, series.verdict = _KINDS.get(series.modality, "other"), series.objection()
                if series.kind == "pet" and wanted and not series.matches(wanted):
                    series.unwanted, series.verdict = True, series.verdict or "`series=` names another"
                if series.kind == "pet" and not is_wanted(likely_tracer(series.first), tracer):
                    series.unwanted, series.verdict = True, series.verdict or "`tracer=` names another tracer"
                if not series.verdict:
                    units = series.first.enhanced or series.first.text("Units") in UNITS
                    original = "ORIGINAL" in series.first.text("ImageType")
                    number = series.first.number("SeriesNumber") or 0
                    coverage = round(series.coverage_mm / 10)
                    usable = units and series.states_correction() and not why_not_pet(series.first)
                    ranks[series] = (usable, coverage, original, -number, series.uid)
        except Refusal as error:
            series.kind, series.verdict = "unreadable", str(error).rstrip(".")
    if not ranks:
        return None
    best = max(ranks, key=ranks.__getitem__)
    for series, rank in ranks.items():
        shorter = "another PET series of the study covers as much or more"
        series.verdict = (
            shorter if rank[0] == ranks[best][0] else "it is not stated to be a corrected PET in usable units"
        )
    best.used, best.rivals = True, len(ranks) - 1
    best.verdict = "the study's attenuation-corrected PET"
    if best.rivals:
        best.verdict = f"the longest of the study's {len(ranks)} PET series; `series=` chooses another"
    return best
