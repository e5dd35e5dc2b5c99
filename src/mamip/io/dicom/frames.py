"""One view of a slice's attributes, for classic and Enhanced objects alike."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pydicom
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.tag import Tag

from mamip.io.tree import File
from mamip.plumbing.errors import Refusal, one_line

_PLAIN_VRS = frozenset(("CS", "DA", "DS", "DT", "IS", "TM", "UI", "US"))
"""Their values depend on no character set. Most repeat in every slice, and converting them is slow."""
_converted = lru_cache(maxsize=1024)(convert_raw_data_element)


@contextmanager
def tolerant(what: object) -> Iterator[None]:
    """Read DICOM without pydicom's warnings, which quote header text, and turn its failures into refusals."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            yield
        except (Refusal, MemoryError):
            raise
        except Exception as error:
            raise Refusal(
                f"{what} is damaged or cut off ({one_line(error)[:200]}). Export the series again."
            ) from error


def read_dataset(file: File, **options: Any) -> pydicom.Dataset:
    with file.open() as stream:
        dataset = pydicom.dcmread(stream, force=True, **options)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        syntax = pydicom.uid.ImplicitVRLittleEndian if implicit else pydicom.uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def decimal(value: Any) -> float:
    """Some programs write the decimal comma of their locale."""
    return float(value.replace(",", ".") if isinstance(value, str) else value)


def decimal_values(source: "pydicom.Dataset | Frame", keyword: str) -> np.ndarray:
    return np.array([decimal(value) for value in source.get(keyword) or ()])


def tag_name(keyword: str) -> str:
    return f"{keyword} {Tag(keyword)}"


@dataclass(frozen=True, eq=False)
class Frame:
    file: File
    dataset: pydicom.Dataset
    index: int
    levels: tuple[pydicom.Dataset, ...]
    """Where an attribute is looked for: this frame's functional groups, the shared ones, and the data set."""

    @property
    def enhanced(self) -> bool:
        return len(self.levels) > 1

    def get(self, keyword: str) -> Any:
        """An attribute's value, or None if it is absent or empty."""
        tag = tag_for_keyword(keyword) or 0
        for level in self.levels:
            if (stored := level.get_item(tag)) is None:
                continue
            is_plain = isinstance(stored, RawDataElement) and dictionary_VR(tag) in _PLAIN_VRS
            element = _converted(stored._replace(value_tell=0)) if is_plain else level[tag]  # type: ignore[attr-defined]
            if not element.is_empty:
                return element.value
        return None

    def text(self, keyword: str) -> str:
        """Upper case, with several values joined by backslashes."""
        value = self.get(keyword)
        return (
            ("\\".join(map(str, value)) if isinstance(value, pydicom.multival.MultiValue) else str(value or ""))
            .upper()
            .strip()
        )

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
            if values.shape == (length,) and np.isfinite(values).all():
                return values
        raise Refusal(f"{tag_name(keyword)} is missing or damaged in {self.file.name}. Export the series again.")

    def private(self, group: int, element: int, creator: str) -> str:
        """A private attribute as text. Its creator may be missing, and under implicit VR it arrives as bytes."""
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
    if "PerFrameFunctionalGroupsSequence" not in dataset:
        return [Frame(file, dataset, 0, (dataset,))]

    def levels(groups: pydicom.Dataset) -> tuple[pydicom.Dataset, ...]:
        return groups, *(group.value[0] for group in groups if group.VR == "SQ" and group.value)

    shared = levels(dataset.SharedFunctionalGroupsSequence[0]) if dataset.get("SharedFunctionalGroupsSequence") else ()
    return [
        Frame(file, dataset, index, (*levels(own), *shared, dataset))
        for index, own in enumerate(dataset.PerFrameFunctionalGroupsSequence)
    ]
