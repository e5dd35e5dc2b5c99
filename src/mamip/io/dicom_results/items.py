"""Sequence items as ready-made bytes, in explicit VR little endian.

The sequences of a whole-body result hold thousands of items. As pydicom or highdicom data sets they take seconds to
build and write, longer than all the rest of the job. pydicom still encodes each value.
"""

import struct
from functools import lru_cache
from typing import Any

from pydicom import DataElement, Dataset
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import Tag

from mamip.domain.study import SliceId


def item(**attributes: Any) -> bytes:
    """A sequence is a list of items; several values are a tuple; None leaves an attribute out. Text is UTF-8."""
    parts = []
    for tag, value in sorted((tag_for_keyword(keyword) or 0, value) for keyword, value in attributes.items()):
        if isinstance(value, list):
            content = b"".join(value)
            parts += [struct.pack("<HH2sHI", tag >> 16, tag & 0xFFFF, b"SQ", 0, len(content)), content]
        elif value is not None:
            parts.append(_encoded(tag, value))
    content = b"".join(parts)
    return struct.pack("<HHI", 0xFFFE, 0xE000, len(content)) + content


@lru_cache(maxsize=4096)
def _encoded(tag: int, value: Any) -> bytes:
    stream = DicomBytesIO()
    stream.is_implicit_VR, stream.is_little_endian = False, True
    element = DataElement(tag, dictionary_VR(tag), list(value) if isinstance(value, tuple) else value)
    write_data_element(stream, element, "ISO_IR 192")
    return stream.getvalue()


def attach(dataset: Dataset, **attributes: Any) -> None:
    """Set attributes that are given as `item` takes them."""
    for keyword, value in attributes.items():
        if isinstance(value, list):
            content = b"".join(value)
            dataset[keyword] = RawDataElement(Tag(keyword), "SQ", len(content), content, 0, False, True)
        else:
            setattr(dataset, keyword, list(value) if isinstance(value, tuple) else value)


def code(value: str, scheme: str, meaning: str) -> list[bytes]:
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def reference(own: SliceId, **more: Any) -> bytes:
    uids = {"ReferencedSOPClassUID": own.sop_class, "ReferencedSOPInstanceUID": own.sop_instance}
    return item(**uids, ReferencedFrameNumber=own.frame, **more)


def decimals(values: Any) -> tuple[str, ...]:
    """Within the 16 characters that a decimal string may have."""
    return tuple(f"{value + 0.0:.9g}" for value in values)
