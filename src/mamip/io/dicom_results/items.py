"""Short ways to write the sequence items that every object needs."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from pydicom import DataElement, Dataset
from pydicom.charset import default_encoding
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_VR
from pydicom.tag import BaseTag, Tag

from mamip.domain.study import SliceId


def item(**attributes: Any) -> Dataset:
    """None leaves an attribute out."""
    dataset = Dataset({element.tag: element for element in _elements(attributes)})
    # Told that it has the syntax that it will be written in, pydicom does not search it again at every level.
    dataset.set_original_encoding(False, True, default_encoding)
    return dataset


def attach(dataset: Dataset, **attributes: Any) -> None:
    for element in _elements(attributes):
        dataset.add(element)


def _elements(attributes: dict[str, Any]) -> Iterator[DataElement]:
    for keyword, value in attributes.items():
        if value is not None:
            yield DataElement(*_tag_and_vr(keyword), value, validation_mode=IGNORE)


@cache
def _tag_and_vr(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), dictionary_VR(keyword)


def code(value: str, scheme: str, meaning: str) -> list[Dataset]:
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def reference(own: SliceId, **more: Any) -> Dataset:
    uids = {"ReferencedSOPClassUID": own.sop_class, "ReferencedSOPInstanceUID": own.sop_instance}
    return item(**uids, ReferencedFrameNumber=own.frame, **more)


def decimals(values: Iterable[float]) -> list[str]:
    """Within the 16 characters that a decimal string may have."""
    return [f"{value + 0.0:.9g}" for value in values]
