"""Gives short ways to write the sequence items that every object needs.

A result with 300 lesions has about 50,000 items, and pydicom takes seconds to build and walk so many data sets. So an
item is encoded at once, as explicit VR little endian with defined lengths (PS3.5, section 7.5), and pydicom encodes
each distinct value in it only once.
"""

import struct
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, NewType

from pydicom import DataElement, Dataset
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import BaseTag, Tag

from mamip.domain.study import SliceId

Item = NewType("Item", bytes)
_ITEM_TAG = struct.pack("<HH", 0xFFFE, 0xE000)
_LONGEST_SHORT_VALUE = 0xFFFE


def item(**attributes: Any) -> Item:
    """None leaves an attribute out. Text that is not ASCII needs an object whose character set is UTF-8."""
    content = b"".join(
        [_element(name, attributes[name]) for name in _in_order(tuple(attributes)) if attributes[name] is not None]
    )
    return Item(_ITEM_TAG + len(content).to_bytes(4, "little") + content)


def attach(dataset: Dataset, **attributes: Any) -> None:
    for keyword, value in attributes.items():
        tag, vr = _tag_and_vr(keyword)
        if value is not None and vr == "SQ":
            content = b"".join(value)
            dataset[tag] = RawDataElement(tag, vr, len(content), content, 0, False, True)
        elif value is not None:
            dataset.add(DataElement(tag, vr, value, validation_mode=IGNORE))


def code(value: str, scheme: str, meaning: str, **more: Any) -> list[Item]:
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning, **more)]


def reference(image: SliceId, **more: Any) -> Item:
    uids = {"ReferencedSOPClassUID": image.sop_class, "ReferencedSOPInstanceUID": image.sop_instance}
    return item(**uids, ReferencedFrameNumber=image.frame, **more)


def decimals(values: Iterable[float]) -> list[str]:
    """Write numbers within the 16 characters that a decimal string may have."""
    return [f"{value + 0.0:.9g}" for value in values]


def _element(keyword: str, value: Any) -> bytes:
    tag, vr = _tag_and_vr(keyword)
    if vr == "SQ":
        content = b"".join(value)
        return _header(keyword) + b"\0\0" + len(content).to_bytes(4, "little") + content
    if vr == "DS":  # these hardly ever repeat, and are ASCII already
        content = (value if isinstance(value, str) else "\\".join(value)).encode()
        content += b" " * (len(content) % 2)
        if len(content) <= _LONGEST_SHORT_VALUE:
            return _header(keyword) + len(content).to_bytes(2, "little") + content
    return _by_pydicom(tag, vr, tuple(value) if isinstance(value, list) else value)


@lru_cache(maxsize=20_000, typed=True)
def _by_pydicom(tag: BaseTag, vr: str, value: Any) -> bytes:
    stream = DicomBytesIO()
    stream.is_implicit_VR, stream.is_little_endian = False, True
    element = DataElement(tag, vr, list(value) if isinstance(value, tuple) else value, validation_mode=IGNORE)
    write_data_element(stream, element, "ISO_IR 192")
    return bytes(stream.getvalue())


@cache
def _header(keyword: str) -> bytes:
    tag, vr = _tag_and_vr(keyword)
    return struct.pack("<HH", tag.group, tag.element) + vr.encode()


@cache
def _in_order(keywords: tuple[str, ...]) -> list[str]:
    return sorted(keywords, key=lambda keyword: _tag_and_vr(keyword)[0])


@cache
def _tag_and_vr(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), dictionary_VR(keyword)
