"""Retrieves one study so that a part of it can never pass for the whole.

Images gather in a hidden folder beside the study's, which no search for scans enters. They move into the study's
folder only once every series is whole. Folders and files are named by hashes, since a UID may hold anything.
"""

import io
import json
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pydicom
from filelock import FileLock
from pydicom.pixels.utils import get_expected_length

from mamip.apps.pacs.series import FoundSeries, ImageList, Sample, list_images, list_series, needed_series, usable_pets
from mamip.apps.pacs.studies import FoundStudy, is_same_id, text_of
from mamip.apps.pacs.transport import VOLUME_CLASSES, PacsError, PartialAnswer, Selection, Transport, is_outage
from mamip.domain.tracers import Tracer
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest, make_private_folder, replacing, write_text

Progress = Callable[[int, int], None]
"""This is told how many images have come, and how many are expected. It may be called from any thread."""
_UNFINISHED, _RECORD, _WHOLE, _WITHDRAWN = ".retrieving", ".retrieved.json", ".whole", ".withdrawn"
_PIXEL_TAGS = {0x7FE00008, 0x7FE00009, 0x7FE00010}


class NoUsablePet(Refusal):
    """The study has no attenuation-corrected PET volume."""


class WrongPatient(PacsError):
    """The images of a study name another patient than the PACS lists it under."""


@dataclass(frozen=True)
class Retrieved:
    folder: Path
    images: int
    is_new: bool
    """This is true if the call has changed the folder."""


class Retrieval:
    def __init__(self, transport: Transport, study: FoundStudy, folder: Path, cancel: threading.Event) -> None:
        self._transport, self._study, self._folder, self._cancel = transport, study, folder, cancel
        self._unfinished = folder.parent / _UNFINISHED / folder.name
        self._lists: dict[FoundSeries, ImageList] = {}

    def tracers(self) -> list[Tracer]:
        """Give the tracer of each usable PET series. The images that tell are left beside the folder."""
        found = [
            series for series in list_series(self._transport, self._study, self._cancel) if series.modality != "CT"
        ]
        return [sample.tracer if sample else Tracer() for sample in usable_pets(self._samples(found)).values()]

    def run(self, progress: Progress | None) -> Retrieved:
        make_private_folder(self._folder.parent)
        make_private_folder(self._unfinished.parent)
        with FileLock(self._unfinished.with_name(f"{self._folder.name}.lock")):
            found = list_series(self._transport, self._study, self._cancel)
            listing = digest(self._study.patient_id, self._study.uid, [(series.uid, series.count) for series in found])
            if is_new := listing != self._recorded_listing() or not all(series.count for series in found):
                is_new = self._retrieve(found, listing, progress or (lambda *_: None))
            return Retrieved(self._folder, len(list(self._folder.glob("*/*.dcm"))), is_new)

    def _recorded_listing(self) -> str:
        """Give the hash of what the PACS listed when the folder was filled, unless images have been deleted since."""
        with suppress(OSError, ValueError, KeyError):
            record = json.loads((self._folder / _RECORD).read_bytes())
            if record["images"] == len(list(self._folder.glob("*/*.dcm"))):
                return str(record["listing"])
        return ""

    def _retrieve(self, found: list[FoundSeries], listing: str, progress: Progress) -> bool:
        try:
            samples = self._samples(found)
            if not (needed := needed_series(samples)):
                reasons = {sample.objection for sample in samples.values() if sample and sample.modality == "PT"}
                raise NoUsablePet(
                    f"the study has no PET to read: {'; '.join(sorted(reasons)) or 'it has no PET series'}."
                )
            missing = [series for series in needed if not self._is_at_hand(series)]
            done, total = 0, sum(map(self._expected_count, missing))

            def count_image() -> None:
                nonlocal done
                done += 1
                progress(done, max(done, total))

            for series in missing:
                self._complete(series, count_image)
        except (NoUsablePet, WrongPatient):
            shutil.rmtree(self._unfinished, ignore_errors=True)
            raise
        has_withdrawn = self._set_aside_withdrawn(found)
        self._publish(missing, listing)
        return bool(missing) or has_withdrawn

    def _samples(self, found: list[FoundSeries]) -> dict[FoundSeries, Sample | None]:
        """Look at one image of each series. It is from the middle, since a localizer may stand at either end."""
        samples: dict[FoundSeries, Sample | None] = {}
        for series in found:
            images = self._lists[series] = list_images(self._transport, self._study, series, self._cancel)
            if images.uids:
                samples[series] = self._sample(series, images.uids[len(images.uids) // 2])
            elif not images.others:
                samples[series] = None
        return samples

    def _sample(self, series: FoundSeries, uid: str) -> Sample | None:
        paths = [folder / series.folder_name / _file_name(uid) for folder in (self._folder, self._unfinished)]
        if not any(path.exists() for path in paths):
            try:
                self._fetch(series, uid, lambda: None)
            except PacsError as error:  # not every PACS sends single images
                if is_outage(error) or isinstance(error, WrongPatient):
                    raise
                return None
        return next((Sample.of(path) for path in paths if path.exists()), None)

    def _expected_count(self, series: FoundSeries) -> int:
        images = self._lists[series]
        return max(len(images.uids), (series.count or 0) - images.others)

    def _shortfall(self, series: FoundSeries, folder: Path) -> int:
        """Count the images that the PACS has listed or counted, and that the folder lacks."""
        present = {path.name for path in (folder / series.folder_name).glob("[!.]*.dcm")}
        lacking = {_file_name(uid) for uid in self._lists[series].uids} - present
        return max(len(lacking), max(self._expected_count(series), 1) - len(present))

    def _is_at_hand(self, series: FoundSeries) -> bool:
        return not self._shortfall(series, self._folder)

    def _complete(self, series: FoundSeries, count_image: Callable[[], None]) -> None:
        """Retrieve a series, unless an earlier try has. Raise `PacsError` unless it is whole."""
        mark, expected = self._unfinished / series.folder_name / _WHOLE, self._expected_count(series)
        if (mark.exists() or series.count == 1) and not self._shortfall(series, self._unfinished):
            for _ in range(expected):
                count_image()
            return
        complaint = ""
        try:
            complaint = self._fetch(series, "", count_image)
        except PartialAnswer as error:
            images = self._lists[series]
            is_fully_listed = series.count == len(images.uids) + images.others  # then it may be others that failed
            if not is_fully_listed or self._shortfall(series, self._unfinished):
                complaint = str(error)
        if (shortfall := self._shortfall(series, self._unfinished)) or complaint:
            lacking = f"lacks {shortfall} of its {expected} images" if shortfall and expected else "is not whole"
            raise PacsError(f"{series.title} {lacking}, so the study is not used. {complaint}".strip())
        mark.touch()

    def _fetch(self, series: FoundSeries, uid: str, count_image: Callable[[], None]) -> str:
        """Keep the images that belong to the series, and say what was wrong with any of them."""
        complaints, names = list[str](), set[str]()

        def receive(content: bytes) -> None:
            if not (image := _intact_image(content)):
                complaints.append("The PACS sent an image that is damaged or cut off.")
                return
            if (text_of(image, "StudyInstanceUID"), text_of(image, "SeriesInstanceUID")) != (
                self._study.uid,
                series.uid,
            ):
                return
            if not is_same_id(text_of(image, "PatientID"), self._study.patient_id):
                raise WrongPatient(
                    "the PACS sent images with another patient ID than it lists the study under, and none was kept. "
                    "Have the study corrected in the PACS."
                )
            name = _file_name(text_of(image, "SOPInstanceUID"))
            with replacing(self._unfinished / series.folder_name / name) as partial:
                partial.write_bytes(content)
            if name not in names:
                names.add(name)
                count_image()

        self._transport.fetch(Selection(self._study.uid, series.uid, uid), receive, self._cancel)
        return next(iter(complaints), "")

    def _set_aside_withdrawn(self, found: list[FoundSeries]) -> bool:
        """Hide the series that the PACS no longer lists, as when a corrected one has taken the place of another."""
        listed = {series.folder_name for series in found}
        withdrawn = [path for path in self._folder.glob("[0-9a-f]" * 12) if path.name not in listed]
        for path in withdrawn:
            (self._folder / _WITHDRAWN).mkdir(exist_ok=True)
            path.rename(self._folder / _WITHDRAWN / f"{path.name}-{time.time_ns()}")
        return bool(withdrawn)

    def _publish(self, arrived: list[FoundSeries], listing: str) -> None:
        """Give the hidden folder the study's name, once it holds the needed series and nothing else."""
        names = {series.folder_name for series in arrived}
        self._unfinished.mkdir(exist_ok=True)
        for path in self._unfinished.iterdir():
            if path.is_dir() and path.name not in names:
                shutil.rmtree(path)
        if self._folder.exists():
            for name in names:
                if (self._folder / name).exists():
                    (self._folder / name).rename(self._unfinished / f"replaced-{name}")
                (self._unfinished / name).rename(self._folder / name)
            shutil.rmtree(self._unfinished)
        else:
            self._unfinished.rename(self._folder)
        for hidden in [path for name in names for path in (self._folder / name).glob(".*")]:
            hidden.unlink()
        record = {"listing": listing, "images": len(list(self._folder.glob("*/*.dcm")))}
        write_text(self._folder / _RECORD, json.dumps(record))


def _file_name(uid: str) -> str:
    return f"{digest(uid)}.dcm"


def _intact_image(content: bytes) -> pydicom.Dataset | None:
    """Read an object, unless it is damaged. pydicom itself does not notice pixels that are cut off."""
    try:
        image = pydicom.dcmread(io.BytesIO(content))
        if not text_of(image, "SOPInstanceUID") or not text_of(image, "SeriesInstanceUID"):
            return None
        if image.SOPClassUID in VOLUME_CLASSES and not image.keys() & _PIXEL_TAGS:
            return None
        is_native = "PixelData" in image and not image.file_meta.TransferSyntaxUID.is_compressed
        return None if is_native and len(image.PixelData) < get_expected_length(image) else image
    except Exception:
        return None
