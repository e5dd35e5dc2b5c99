"""Holds what all the DICOM objects of one result share."""

import colorsys
import hashlib
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import pydicom
from pydicom.charset import convert_encodings, default_encoding
from pydicom.uid import ExplicitVRLittleEndian

from mamip.domain.lesion import Lesion
from mamip.domain.reading import Reading
from mamip.domain.sign_off import UNSIGNED, SignOff
from mamip.domain.study import DicomSeries, SliceId
from mamip.io.dicom.clock import parse_stamp
from mamip.io.dicom_results.items import attach
from mamip.notices import Notice
from mamip.version import __version__

_REQUIRED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate", "StudyTime"),
    *("StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription")


def uid_of(*parts: object) -> str:
    """These UIDs all have one length, so that one can take another's place in an encoded object."""
    return f"2.25.{int(hashlib.sha256(repr(parts).encode()).hexdigest()[:32], 16) | 1 << 127}"


_SERIES, _INSTANCE, DIMENSIONS = map(uid_of, ("series", "instance", "dimensions"))
"""They stand in an object until it is encoded, and its UIDs can be made from all that it holds."""


@dataclass(frozen=True)
class Predecessor:
    """This is an earlier result of the same series."""

    study_uid: str
    report_series_uid: str
    report_uid: str
    structure_set_uid: str


@dataclass(frozen=True)
class Encoded:
    series_uid: str
    uid: str
    content: bytes


def plain(text: str, length: int) -> str:
    """Make a text fit any character set, and a value of limited length."""
    return re.sub(r"[^ -\[\]-~]", "?", text[:length]).strip()


def colour(lesion_id: int) -> tuple[int, ...]:
    """Give hues that lie a golden angle apart, beginning with red."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((lesion_id - 1) * 0.618 % 1, 0.8, 0.95))


def algorithm_type(lesion: Lesion | None) -> str:
    return "SEMIAUTOMATIC" if lesion and (lesion.origin != "model" or lesion.redrawn) else "AUTOMATIC"


def instances(volume: DicomSeries) -> dict[str, list[SliceId]]:
    """Give a volume's objects by the UID of their series. It has several series where parts were joined."""
    by_series: dict[str, dict[str, SliceId]] = defaultdict(dict)
    for one in volume.slices:
        by_series[one.series or volume.uid][one.sop_instance] = one._replace(frame=None)
    return {uid: list(objects.values()) for uid, objects in by_series.items()}


class Context:
    """`made` is when a result that supersedes others was made. A first one bears its scan's time, and no other."""

    def __init__(
        self,
        reading: Reading,
        predecessors: Sequence[Predecessor] = (),
        made: datetime | None = None,
        sign_off: SignOff = UNSIGNED,
    ) -> None:
        assert reading.study.dicom
        self.reading, self.pet, self.predecessors = reading, reading.study.dicom, predecessors
        self.sign_off, stated = sign_off, self.pet.attributes
        self.attributes = {name: uid_of(self.pet.uid, name) for name in ("StudyInstanceUID", "FrameOfReferenceUID")}
        self.attributes |= {name: value for name, value in stated.items() if name != "PatientSex" or value in "MFO"}
        scanned = (parse_stamp(stated.get(f"{of}Date", "") + stated.get(f"{of}Time", "")) for of in ("Series", "Study"))
        self.made = made or next(filter(None, scanned), datetime(1900, 1, 1))
        self.lesions: list[Lesion | None] = [*reading.lesions] or [None]
        """The formats need at least one segment, group and structure. None stands for an empty one."""

    def lesion_name(self, lesion: Lesion | None) -> str:
        if lesion:
            return f"Lesion {lesion.id}"
        return "Only equivocal" if self.reading.equivocal else "No lesion found"

    def tracking_uid(self, lesion: Lesion | None) -> str:
        """It stays the same through a review."""
        return uid_of(self.reading.study.patient_id, self.pet.uid, self.reading.run, lesion and lesion.id)

    @cached_property
    def remarks(self) -> list[str]:
        rule = f"Volume rule: {self.reading.volume_rule}."
        supersedes = [str(Notice("supersedes"))] if self.predecessors else []
        unsigned = [] if self.sign_off.signature else [self.sign_off.signature_in_words()]
        return list(
            dict.fromkeys([*supersedes, *unsigned, self.reading.model.describe(), *self.reading.warnings, rule])
        )

    @property
    def state(self) -> str:
        if self.sign_off.last_signature:
            return self.sign_off.state
        return self.reading.state if self.reading.revision else "automatic"

    def new_object(
        self, sop_class: str, modality: str, series_number: int, instance: int = 1, kind: str = ""
    ) -> pydicom.Dataset:
        """`kind` is what the series' description calls the object, and by default its modality."""
        version = f" v{len(self.predecessors) + 1}" if self.predecessors else ""
        flag = "UNLIKE TRAINING DATA" if self.reading.unlike_training_data else ""
        description = f"mamip {kind or modality}{version} {self.state}, research use {flag}"
        dataset = pydicom.Dataset()
        dataset.file_meta = pydicom.FileMetaDataset()
        attach(
            dataset,
            SOPClassUID=sop_class,
            SOPInstanceUID=_INSTANCE,
            InstanceNumber=instance,
            Modality=modality,
            SeriesInstanceUID=_SERIES,
            SeriesNumber=series_number + 10 * len(self.predecessors),
            SeriesDescription=plain(description, 64),
            Manufacturer="mamip",
            ManufacturerModelName="mamip",
            SoftwareVersions=__version__,
            DeviceSerialNumber=self.reading.model.digest or "none",
            ContentDate=f"{self.made:%Y%m%d}",
            ContentTime=f"{self.made:%H%M%S}",
        )
        return dataset

    def encode(self, *series: pydicom.Dataset) -> list[Encoded]:
        """Encode the objects of one series. Each of their new UIDs is a hash of all their bytes."""
        drafts = list(map(self._bytes, series))
        whole = [hashlib.sha256(draft).digest() for draft in drafts]
        encoded = []
        for number, content in enumerate(drafts):
            uids = {
                draft: uid_of(whole, draft, number * (draft == _INSTANCE)) for draft in (_SERIES, _INSTANCE, DIMENSIONS)
            }
            for draft, uid in uids.items():
                content = content.replace(draft.encode(), uid.encode())
            encoded.append(Encoded(uids[_SERIES], uids[_INSTANCE], content))
        return encoded

    def _bytes(self, dataset: pydicom.Dataset) -> bytes:
        """Encode an object with the source's patient and study, and with its character set unless it names one."""
        character_set = dataset.get("SpecificCharacterSet") or self.attributes.get("SpecificCharacterSet")
        if character_set:
            dataset.SpecificCharacterSet = character_set
        for keyword in (*_REQUIRED, *(keyword for keyword in _OPTIONAL if keyword in self.attributes)):
            setattr(dataset, keyword, self.attributes.get(keyword, ""))
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        # Told that it has this syntax already, pydicom leaves its sequences as they were encoded.
        dataset.set_original_encoding(
            False, True, convert_encodings(character_set) if character_set else default_encoding
        )
        dataset.save_as(content := io.BytesIO(), enforce_file_format=True)
        return content.getvalue()
