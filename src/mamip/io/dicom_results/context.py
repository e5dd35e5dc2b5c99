"""What all the DICOM objects of one result share."""

import colorsys
import copy
import hashlib
from collections.abc import Iterable
from datetime import datetime

import pydicom
from pydicom.charset import convert_encodings, default_encoding
from pydicom.uid import ExplicitVRLittleEndian
from scipy.ndimage import find_objects

from mamip.domain.reading import Result
from mamip.io.dicom.frames import Frame
from mamip.io.dicom_results.items import attach
from mamip.store.findings import Lesion
from mamip.version import __version__

Slices = list[tuple[pydicom.Dataset, int | None]]
"""For each slice, its instance and, in an Enhanced object, its frame number."""
_PATIENT_AND_STUDY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate", "StudyTime"),
    *("StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
_COPIED_IF_THERE = ("IssuerOfPatientID", "StudyDescription", "SpecificCharacterSet")


def plain(text: str, length: int) -> str:
    """Text that fits any character set and a value of limited length."""
    return "".join(c if " " <= c <= "~" and c != "\\" else "?" for c in text)[:length].strip()


def colour(lesion_id: int) -> tuple[int, ...]:
    """Hues a golden angle apart, beginning with red."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((lesion_id - 1) * 0.618 % 1, 0.8, 0.95))


def lesion_name(lesion: Lesion | None) -> str:
    return f"Lesion {lesion.id}" if lesion else "No lesion found"


def slices_of(frames: Iterable[Frame]) -> Slices:
    return [(frame.dataset, frame.index + 1 if frame.enhanced else None) for frame in frames]


def instances(slices: Slices) -> list[pydicom.Dataset]:
    return list({id(header): header for header, _ in slices}.values())


class Context:
    def __init__(self, result: Result) -> None:
        self.result, self.findings = result, result.findings
        self.slices = slices_of(result.scan.dicom_frames)
        self.sources = instances(self.slices)
        self._identity = f"{self.sources[0].SeriesInstanceUID} {self.findings.run}"
        self._content = self._identity + self.findings.model_dump_json(include={"lesions", "reviewed", "warnings"})
        self.sources[0] = self._completed(self.sources[0])
        self.lesions: list[Lesion | None] = [*result.lesions] or [None]
        """The formats need at least one segment, group and structure. None stands for an empty one."""
        self.grid, self.mask = result.scan.stored_grid, result.mask()
        self.windows = [window and window[::-1] for window in find_objects(self.mask.T)]

    def uid(self, *what: object) -> str:
        """The same result gives the same UIDs, so that an archive which gets it twice keeps it once."""
        return _uid(self._content, *what)

    def tracking_uid(self, lesion: Lesion | None) -> str:
        """Stays the same through a review."""
        return _uid(self._identity, lesion and (lesion.id, lesion.peak_mm))

    def remarks(self) -> list[str]:
        return [self.findings.model.describe(), *self.findings.warnings]

    def new_object(self, sop_class: str, modality: str, series_number: int, instance: int = 1) -> pydicom.Dataset:
        state = "reviewed" if self.findings.reviewed else "automatic"
        flag = " UNLIKE TRAINING DATA" if self.findings.unlike_training_data else ""
        now, dataset = datetime.now(), pydicom.Dataset()
        dataset.file_meta = pydicom.FileMetaDataset()
        attach(
            dataset,
            SOPClassUID=sop_class,
            SOPInstanceUID=self.uid(modality, instance),
            InstanceNumber=instance,
            Modality=modality,
            SeriesInstanceUID=self.uid(modality),
            SeriesNumber=series_number,
            SeriesDescription=f"mamip {modality.replace('OT', 'pictures')} {state}, research use{flag}",
            Manufacturer="mamip",
            ManufacturerModelName="mamip",
            SoftwareVersions=__version__,
            DeviceSerialNumber=self.findings.model.digest,
            ContentDate=f"{now:%Y%m%d}",
            ContentTime=f"{now:%H%M%S}",
        )
        return dataset

    def finish(self, dataset: pydicom.Dataset) -> None:
        """Give an object the source's patient and study, in the source's character set unless it has its own."""
        source = self.sources[0]
        for keyword in _PATIENT_AND_STUDY + _COPIED_IF_THERE:
            if keyword in source and not (keyword == "SpecificCharacterSet" and dataset.get(keyword)):
                setattr(dataset, keyword, str(source.get(keyword)) if keyword.endswith("Name") else source.get(keyword))
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        # Told that its encoding is unchanged, pydicom writes the ready-made sequences as they are.
        own = dataset.get("SpecificCharacterSet")
        dataset.set_original_encoding(False, True, convert_encodings(own) if own else default_encoding)

    def _completed(self, header: pydicom.Dataset) -> pydicom.Dataset:
        """A copy with the attributes that results must have, and that exports often lack."""
        source = copy.deepcopy(header)
        for keyword in _PATIENT_AND_STUDY:
            setattr(source, keyword, source.get(keyword) or "")
        if source.PatientSex not in ("M", "F", "O"):
            source.PatientSex = ""
        for keyword in ("StudyInstanceUID", "FrameOfReferenceUID"):
            setattr(source, keyword, source.get(keyword) or _uid(self._identity, keyword))
        return source


def _uid(*parts: object) -> str:
    return f"2.25.{int(hashlib.sha256(repr(parts).encode()).hexdigest()[:32], 16)}"
