"""Defines what is asked of a PACS, and what it answers about a study."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, Self

from pydicom import Dataset
from pydicom.multival import MultiValue

from mamip.domain.study import iso_date
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest

_LONGEST_KEY = 64
STUDY_FIELDS = {
    "uid": "StudyInstanceUID",
    "patient_id": "PatientID",
    "patient_name": "PatientName",
    "birth_date": "PatientBirthDate",
    "issuer": "IssuerOfPatientID",
    "date": "StudyDate",
    "accession": "AccessionNumber",
    "description": "StudyDescription",
    "modalities": "ModalitiesInStudy",
}


def text_of(dataset: Dataset, keyword: str) -> str:
    """Give an attribute as text without its padding. It is empty if the attribute is missing."""
    value = dataset.get(keyword)
    values = value if isinstance(value, MultiValue) else [] if value is None else [value]
    return "\\".join(map(str, values)).strip(" \0")


def is_same_id(first: str, second: str) -> bool:
    return _composed(first).strip().casefold() == _composed(second).strip().casefold()


@dataclass(frozen=True)
class FoundStudy:
    """This is a study as the PACS lists it. What that does not say is empty. It is all header text, and not trusted."""

    uid: str
    patient_id: str = ""
    patient_name: str = ""
    """It is as DICOM writes it, with a caret between the family name and the given name."""
    birth_date: str = ""
    issuer: str = ""
    """This hospital gave the patient the ID."""
    date: str = ""
    """It is written as 2025-01-31."""
    accession: str = ""
    description: str = ""
    modalities: str = ""
    """They are parted by spaces, as in "CT PT"."""

    @classmethod
    def of(cls, answer: Dataset) -> Self:
        values = {name: text_of(answer, keyword) for name, keyword in STUDY_FIELDS.items()}
        values |= {name: iso_date(values[name]) for name in ("date", "birth_date")}
        values["modalities"] = " ".join(re.findall(r"\w+", values["modalities"].upper()))
        return cls(**values)

    @property
    def folder_name(self) -> str:
        """This name is safe on any disk, tells nothing of the patient, and is the same each time."""
        return digest(self.patient_id, self.uid)[:12]

    def is_of_same_patient(self, other: "FoundStudy") -> bool:
        """Two hospitals may give one ID to two people, so the issuers and the birth dates must not differ."""
        pairs = (self.issuer, other.issuer), (self.birth_date, other.birth_date)
        is_contradicted = any(first and second and first != second for first, second in pairs)
        return bool(self.patient_id) and is_same_id(self.patient_id, other.patient_id) and not is_contradicted


@dataclass(frozen=True)
class Query:
    """Studies must fit all that is given. An ID or accession number must be whole; a name may be its beginning."""

    patient_id: str = ""
    patient_name: str = ""
    accession: str = ""
    first_date: date | None = None
    last_date: date | None = None
    study_uid: str = ""

    def __post_init__(self) -> None:
        whole = {"patient ID": self.patient_id, "accession number": self.accession, "study UID": self.study_uid}
        for what, value in whole.items():
            if re.search(r"[*?\\]", value):
                raise Refusal(f"the {what} holds *, ? or \\, which would match other patients' too. Give it in full.")
        for what, value in (whole | {"name": self.patient_name}).items():
            if len(value.strip()) > _LONGEST_KEY or re.search(r"[\x00-\x1f]", value.strip()):
                raise Refusal(f"the {what} must be one line of at most {_LONGEST_KEY} characters.")
        if self.patient_name.strip() and not self._name_parts:
            raise Refusal("the name has no letters. Give the beginning of the family name.")
        if self.first_date and self.last_date and self.first_date > self.last_date:
            raise Refusal("the first date is after the last.")
        if not self.matching_keys():
            raise Refusal("give a patient, an accession number or a date to search for.")

    def matching_keys(self) -> dict[str, str]:
        """Give the query as DICOM attributes."""
        first, last = (day.isoformat().replace("-", "") if day else "" for day in (self.first_date, self.last_date))
        keys = {
            "PatientID": self.patient_id.strip(),
            "PatientName": "".join(f"{part}*" for part in self._name_parts),
            "AccessionNumber": self.accession.strip(),
            "StudyDate": first if first == last else f"{first}-{last}",
            "StudyInstanceUID": self.study_uid.strip(),
        }
        return {keyword: _composed(value) for keyword, value in keys.items() if value}

    def fits(self, study: FoundStudy) -> bool:
        """Say whether a study is one that was asked for. A PACS may ignore a key, and answer with others."""
        whole = (self.patient_id, study.patient_id), (self.accession, study.accession), (self.study_uid, study.uid)
        if any(asked.strip() and not is_same_id(asked, found) for asked, found in whole):
            return False
        if self.first_date and study.date < self.first_date.isoformat():
            return False
        if self.last_date and not "" < study.date <= self.last_date.isoformat():
            return False
        name = _without_accents(study.patient_name)
        return all(_without_accents(part) in name for part in self._name_parts)

    @property
    def _name_parts(self) -> list[str]:
        return re.findall(r"[^\s,^*?\\=]+", self.patient_name)


class Matches(NamedTuple):
    studies: list[FoundStudy]
    """The latest comes first."""
    is_cut_short: bool
    """This is true if there may be more, which only a narrower search would show."""


def _composed(text: str) -> str:
    """A Mac may write a letter and its accent as two characters."""
    return unicodedata.normalize("NFC", text)


def _without_accents(text: str) -> str:
    return "".join(
        letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter)
    ).lower()
