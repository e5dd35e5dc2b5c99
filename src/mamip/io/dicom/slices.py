"""Reads slice after slice, without parsing again what they have in common.

Nine in ten of a slice's elements are the last slice's, byte for byte. pydicom parses the rest, and any unusual file.
"""

import io
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydicom import Dataset, FileMetaDataset
from pydicom.charset import convert_encodings
from pydicom.filereader import data_element_generator
from pydicom.uid import UID

from mamip.io.dicom.frames import WHOLE, read_dataset
from mamip.io.tree import File

_META_AT, _LAST_META, _SOP_CLASS, _SYNTAX, _CHARACTER_SET = 132, 0x0002FFFF, 0x00020002, 0x00020010, 0x00080005
_USUAL_HEADER_BYTES = 16384
_Memory = dict[bytes, tuple[bytes, Any]]
"""By its tag's bytes, each element as it last stood in a file, and as it was parsed."""


class SliceReader:
    """Its data sets share elements, so they are only for reading. Their file meta has the SOP class and the syntax."""

    def __init__(self) -> None:
        self._memories: dict[tuple[bool, bytes], _Memory] = defaultdict(dict)

    def read(self, file: File, last_tag: int = WHOLE) -> Dataset:
        with file.open() as stream:
            content = stream.read(-1 if last_tag == WHOLE else _USUAL_HEADER_BYTES)
            while content[_META_AT - 4 : _META_AT] == b"DICM":
                with suppress(Exception):  # reading it whole will name the cause
                    dataset, end = self._parsed(content, last_tag)
                    if end + 8 <= len(content) or (last_tag == WHOLE and end == len(content)):
                        return dataset
                if len(content) > 4 * _USUAL_HEADER_BYTES or not (more := stream.read(3 * len(content))):
                    break
                content += more
        return read_dataset(file, last_tag)

    def _parsed(self, content: bytes, last_tag: int) -> tuple[Dataset, int]:
        meta, start, _ = self._elements(content, _META_AT, False, _LAST_META)
        file_meta = _file_meta(meta[_SOP_CLASS].value, meta[_SYNTAX].value)
        syntax, is_implicit = file_meta.TransferSyntaxUID, not content[start + 4 : start + 6].isalpha()
        if (
            syntax.is_deflated
            or not syntax.is_little_endian
            or syntax.is_implicit_VR != is_implicit
            or not any(content[start : start + 2])
        ):
            raise ValueError("an unusual encoding")
        elements, end, encodings = self._elements(content, start, is_implicit, last_tag)
        dataset = Dataset(elements)
        dataset.file_meta = file_meta
        dataset.set_original_encoding(is_implicit, True, encodings)
        return dataset, end

    def _elements(self, content: bytes, at: int, is_implicit: bool, last_tag: int) -> tuple[dict[Any, Any], int, Any]:
        """Those from `at` up to the last tag, where they end, and their character sets."""
        elements, stream, memory = {}, io.BytesIO(content), self._memories[is_implicit, b""]
        encodings = _encodings(b"")
        while at < len(content):
            key = content[at : at + 4]
            if (tag := int.from_bytes(key[2:] + key[:2], "little")) > last_tag:
                break
            if not (known := memory.get(key)) or not content.startswith(known[0], at):
                stream.seek(at)
                element: Any = next(data_element_generator(stream, is_implicit, True, encoding=encodings))
                if stream.tell() == len(content) and last_tag != WHOLE:  # it may go on beyond what was read
                    raise EOFError
                known = content[at : stream.tell()], element
                if stream.tell() < len(content):
                    memory[key] = known
            elements[known[1].tag] = known[1]
            at += len(known[0])
            if tag == _CHARACTER_SET:
                memory, encodings = self._memories[is_implicit, known[0]], _encodings(known[1].value or b"")
        return elements, at, encodings


@lru_cache(maxsize=16)
def _encodings(character_set: bytes) -> list[str]:
    return convert_encodings(character_set.decode("latin-1").rstrip("\0 ").split("\\"))


@lru_cache(maxsize=16)
def _file_meta(sop_class: bytes, syntax: bytes) -> FileMetaDataset:
    meta = FileMetaDataset()
    meta.MediaStorageSOPClassUID = UID(sop_class.decode().rstrip("\0 "))
    meta.TransferSyntaxUID = UID(syntax.decode().rstrip("\0 "))
    return meta
