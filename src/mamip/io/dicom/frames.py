"""Gives one view of a slice's attributes, for classic and Enhanced objects alike."""

import math
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pydicom
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag

from mamip.io.tree import File
from mamip.plumbing.errors import Refusal, one_line

_PLAIN_VRS = frozenset(("CS", "DA", "DS", "DT", "IS", "TM", "UI", "US"))
"""Values of these types depend on no character set. Most repeat in every slice, and converting them is slow."""
_PLAIN_TEXT = re.compile(rb"[\w .-]*")
"""Such text is the same in every character set."""
_PLAIN_NAMES = {
    "AcquisitionTime": "the scan time",
    "ActualFrameDuration": "the time per bed position",
    "CorrectedImage": "the list of corrections",
    "DecayCorrected": "the decay correction",
    "DecayCorrection": "the decay correction",
    "DecayCorrectionDateTime": "the decay correction's time",
    "ImageOrientationPatient": "the slice orientation",
    "ImagePositionPatient": "the slice position",
    "PixelSpacing": "the pixel size",
    "RescaleIntercept": "the pixel values' offset",
    "RescaleSlope": "the pixel values' scale",
    "Rows": "the image size",
    "SeriesTime": "the series' start",
}
BEFORE_PIXELS, WHOLE = 0x7FE00007, 0xFFFFFFFF
"""A file may be read up to one of these tags."""


class _Silence:
    """Warnings are ignored while any thread is inside this. The filters are global, so threads must share it."""

    def __init__(self) -> None:
        self._lock, self._users, self._catching = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._catching.enter_context(warnings.catch_warnings(action="ignore"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._catching.close()


WITHOUT_WARNINGS = _Silence()
"""pydicom's warnings quote the header, and with it the patient's name."""


@contextmanager
def tolerant(what: object) -> Iterator[None]:
    """Read DICOM without pydicom's warnings, and turn its failures into refusals that name `what`."""
    with WITHOUT_WARNINGS:
        try:
            yield
        except (Refusal, MemoryError):
            raise
        except Exception as error:
            raise Refusal(
                f"{what} is damaged or cut off ({one_line(error)[:200]}). Export the series again."
            ) from error


def read_dataset(file: File, last_tag: int = WHOLE) -> pydicom.Dataset:
    with file.open() as stream:
        dataset = read_partial(stream, None if last_tag == WHOLE else lambda tag, *_: tag > last_tag, force=True)  # type: ignore[arg-type]
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        syntax = pydicom.uid.ImplicitVRLittleEndian if implicit else pydicom.uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def decimal(value: Any) -> float:
    """Read a number. Some programs write the decimal comma of their locale."""
    return float(value.replace(",", ".") if isinstance(value, str) else value)


def decimal_values(source: "pydicom.Dataset | Frame", keyword: str) -> np.ndarray:
    return np.array([decimal(value) for value in source.get(keyword) or ()])


def tag_name(keyword: str) -> str:
    """Name an attribute in a message: in plain words for the reader, and by its tag for whoever mends the export."""
    return f"{_PLAIN_NAMES.get(keyword, '')} {keyword} {Tag(keyword)}".lstrip()


def attribute(dataset: pydicom.Dataset, keyword: str) -> Any:
    """Give an attribute's value, or None if it is absent or empty."""
    tag, vr = _looked_up(keyword)
    if (stored := dataset.get_item(tag, keep_deferred=True)) is None:
        return None
    if isinstance(stored, RawDataElement):
        if vr in _PLAIN_VRS or (vr == "LO" and _PLAIN_TEXT.fullmatch(stored.value or b"")):
            return _plain_value(keyword, stored.VR, stored.value, stored.is_little_endian)
        stored = dataset[tag]
    return None if stored.is_empty else stored.value


@lru_cache(maxsize=8192)
def shared_tag(number: int) -> BaseTag:
    """Give the same object for a tag each time. Data sets find that faster, since comparing two tags is slow."""
    return BaseTag(number)


@cache
def _looked_up(keyword: str) -> tuple[BaseTag, str]:
    return shared_tag(int(Tag(keyword))), dictionary_VR(keyword)


@lru_cache(maxsize=1024)
def _plain_value(keyword: str, vr: str | None, content: bytes | None, is_little_endian: bool) -> Any:
    # These two differ in each slice, and pydicom is slow to convert them.
    if content and keyword == "SOPInstanceUID":
        return content.decode("latin-1").rstrip("\0 ")
    if content and keyword == "ImagePositionPatient":
        with suppress(ValueError):
            return tuple(map(float, content.split(b"\\")))
    raw = RawDataElement(_looked_up(keyword)[0], vr, len(content or ""), content, 0, vr is None, is_little_endian)
    element = convert_raw_data_element(raw)
    return None if element.is_empty else element.value


@dataclass(frozen=True, eq=False)
class Frame:
    file: File
    dataset: pydicom.Dataset
    index: int
    levels: tuple[pydicom.Dataset, ...]
    """An attribute is looked for in the frame's functional groups, then in the shared ones, then in the data set."""

    @property
    def enhanced(self) -> bool:
        return len(self.levels) > 1

    def get(self, keyword: str) -> Any:
        """Give an attribute's value, or None if it is absent or empty."""
        for level in self.levels:
            if (value := attribute(level, keyword)) is not None:
                return value
        return None

    def text(self, keyword: str) -> str:
        """Give an attribute in upper case, with several values joined by backslashes."""
        value = self.get(keyword)
        if value is None:
            return ""
        return ("\\".join(map(str, value)) if type(value) is MultiValue else str(value)).upper().strip()

    def number(self, keyword: str) -> float | None:
        with suppress(TypeError, ValueError):
            if (value := self.get(keyword)) is None:
                return None
            if math.isfinite(number := decimal(value)):
                return number
        raise Refusal(f"{tag_name(keyword)} is not a number in {self.file.name}. Export the series again.")

    def vector(self, keyword: str, length: int) -> np.ndarray:
        with suppress(TypeError, ValueError):
            values = decimal_values(self, keyword)
            if values.shape == (length,) and math.isfinite(values.sum()):
                return values
        raise Refusal(f"{tag_name(keyword)} is missing or damaged in {self.file.name}. Export the series again.")

    def private(self, group: int, element: int, creator: str) -> str:
        """Give a private attribute as text. Its creator may be missing, and under implicit VR it arrives as bytes."""
        for level in self.levels:
            creators = {
                item.tag.element: _decoded(item.value) for item in level[group << 16 | 0x10 : group << 16 | 0x100]
            }
            blocks = [block for block, name in creators.items() if name.upper().startswith(creator)]
            for block in blocks or ([] if creators.get(0x10) else [0x10]):
                if (group, block << 8 | element) in level:
                    return _decoded(level[group, block << 8 | element].value)
        return ""


def _decoded(value: object) -> str:
    return (value.decode("latin-1") if isinstance(value, bytes) else "" if value is None else str(value)).strip("\0 ")


def frames_of(file: File, dataset: pydicom.Dataset) -> list[Frame]:
    if _looked_up("PerFrameFunctionalGroupsSequence")[0] not in dataset:
        return [Frame(file, dataset, 0, (dataset,))]

    def levels(groups: pydicom.Dataset) -> tuple[pydicom.Dataset, ...]:
        return groups, *(group.value[0] for group in groups if group.VR == "SQ" and group.value)

    shared = levels(dataset.SharedFunctionalGroupsSequence[0]) if dataset.get("SharedFunctionalGroupsSequence") else ()
    return [
        Frame(file, dataset, index, (*levels(groups), *shared, dataset))
        for index, groups in enumerate(dataset.PerFrameFunctionalGroupsSequence)
    ]
