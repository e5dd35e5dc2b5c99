"""Lists the series of a study in the PACS, and chooses those that a reading needs."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from pydicom import Dataset

from mamip.apps.pacs.studies import FoundStudy, text_of
from mamip.apps.pacs.transport import VOLUME_CLASSES, PacsError, PartialAnswer, Transport, is_outage
from mamip.domain.tracers import Tracer
from mamip.io.dicom.frames import tolerant
from mamip.io.dicom.nuclides import tracer_facts
from mamip.io.dicom.series import Series
from mamip.io.tree import File
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest

_SERIES_FIELDS = ("SeriesInstanceUID", "Modality", "SeriesNumber", "NumberOfSeriesRelatedInstances")
_IMAGE_FIELDS = ("SOPInstanceUID", "SOPClassUID", "InstanceNumber")


@dataclass(frozen=True)
class FoundSeries:
    uid: str
    modality: str
    number: int | None
    count: int | None
    """The PACS counts so many objects in it. This is None if it gives no count."""

    @property
    def folder_name(self) -> str:
        return digest(self.uid)[:12]

    @property
    def title(self) -> str:
        """Give its name for a sentence. Its description is left out, since that may name the patient."""
        kind = {"PT": "PET series", "CT": "CT series"}.get(self.modality, "series")
        return f"{kind} {self.folder_name if self.number is None else self.number}"


class ImageList(NamedTuple):
    uids: list[str]
    """These are the PET or CT images, in the order of their numbers."""
    others: int
    """There are so many other objects, such as screen captures."""


@dataclass(frozen=True)
class Sample:
    """A sample is what one image tells of its series."""

    modality: str
    frame_of_reference: str
    objection: str
    """This says why the series is of no use. It is empty for a usable one."""
    tracer: Tracer

    @classmethod
    def of(cls, path: Path) -> Self | None:
        """Give None for a header that cannot be judged."""
        with suppress(Refusal), tolerant("an image"):
            series = Series("", ("", ""), [File(path)])
            header, objection = series.first, series.objection()
            if series.modality == "CT":
                is_volume = series.is_axial and "LOCALIZER" not in header.text("ImageType")
                objection = "" if is_volume else "it is a localizer, or not axial"
            facts = tracer_facts(header)
            tracer = Tracer.of(facts["tracer"], facts["nuclide"], facts["described_tracer"])
            return cls(series.modality, header.text("FrameOfReferenceUID"), objection, tracer)
        return None


def list_series(transport: Transport, study: FoundStudy, cancel: threading.Event) -> list[FoundSeries]:
    """List the series that are PET or CT, or do not say what they are."""
    try:
        answers = list(transport.find("SERIES", {"StudyInstanceUID": study.uid}, _SERIES_FIELDS, cancel))
    except PartialAnswer as error:
        raise PacsError(f"not all the study's series are listed: {error} Have its limit raised.") from None
    found = {}
    for answer in answers:
        uid, modality = text_of(answer, "SeriesInstanceUID"), text_of(answer, "Modality").upper()
        if uid and modality in ("PT", "CT", "") and text_of(answer, "StudyInstanceUID") in (study.uid, ""):
            count = _whole_number(answer, "NumberOfSeriesRelatedInstances") or None
            found[uid] = FoundSeries(uid, modality, _whole_number(answer, "SeriesNumber"), count)
    return [found[uid] for uid in sorted(found)]


def list_images(transport: Transport, study: FoundStudy, series: FoundSeries, cancel: threading.Event) -> ImageList:
    """The list is empty where the PACS will not list single images, or not all of them."""
    keys = {"StudyInstanceUID": study.uid, "SeriesInstanceUID": series.uid}
    try:
        answers = list(transport.find("IMAGE", keys, _IMAGE_FIELDS, cancel))
    except PacsError as error:
        if is_outage(error):
            raise
        return ImageList([], 0)
    answers = [answer for answer in answers if text_of(answer, "SeriesInstanceUID") in (series.uid, "")]
    answers.sort(key=lambda answer: _whole_number(answer, "InstanceNumber") or 0)
    classes = {text_of(answer, "SOPInstanceUID"): text_of(answer, "SOPClassUID") for answer in answers}
    classes.pop("", None)
    uids = [uid for uid, sop_class in classes.items() if sop_class in (*VOLUME_CLASSES, "")]
    return ImageList(uids, len(classes) - len(uids))


def usable_pets(samples: dict[FoundSeries, Sample | None]) -> dict[FoundSeries, Sample | None]:
    return _usable(samples, "PT")


def needed_series(samples: dict[FoundSeries, Sample | None]) -> list[FoundSeries]:
    """Choose the usable PET series, and the axial CTs in their frames of reference. A series without a sample is taken.

    If no CT shares a PET's frame, as after some anonymisers, all axial CTs are taken, so that a reader can choose.
    """
    pets, cts = usable_pets(samples), _usable(samples, "CT")
    frames = {sample.frame_of_reference if sample else None for sample in pets.values()}
    matching = [series for series, sample in cts.items() if sample and sample.frame_of_reference in frames]
    if matching and None not in frames:
        cts = {series: sample for series, sample in cts.items() if series in matching or not sample}
    return list(pets | cts) if pets else []


def _usable(samples: dict[FoundSeries, Sample | None], modality: str) -> dict[FoundSeries, Sample | None]:
    return {
        series: sample
        for series, sample in samples.items()
        if (sample.modality == modality and not sample.objection if sample else series.modality in (modality, ""))
    }


def _whole_number(answer: Dataset, keyword: str) -> int | None:
    with suppress(ValueError, TypeError):
        return int(text_of(answer, keyword))
    return None
