"""Reads slice after slice, without parsing again what they have in common.

Nine in ten of a slice's elements are the last slice's, byte for byte. pydicom parses the rest, and any unusual file.
"""

import io
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from pydicom import Dataset, FileMetaDataset
from pydicom.charset import convert_encodings
from pydicom.filereader import data_element_generator
from pydicom.tag import BaseTag
from pydicom.uid import UID

from mamip.io.dicom.frames import WHOLE, attribute, read_dataset, shared_tag
from mamip.io.tree import File

_META_AT, _LAST_META, _SOP_CLASS, _SYNTAX, _CHARACTER_SET = 132, 0x0002FFFF, 0x00020002, 0x00020010, 0x00080005
_USUAL_HEADER_BYTES = 16384


class _Run(NamedTuple):
    """A run is some elements that follow each other, as they stood in a file and as they were parsed."""

    content: bytes
    elements: dict[BaseTag, Any]
    last_tag: int


class _Memory(NamedTuple):
    """This holds the elements of earlier files in one encoding, by the bytes of their first tag."""

    singles: dict[bytes, _Run]
    runs: dict[bytes, _Run]

    def join(self, repeated: list[_Run]) -> None:
        """Remember elements that were found again one by one, so that the next file needs only one comparison."""
        if len(repeated) > 1:
            content = b"".join(run.content for run in repeated)
            elements = {tag: element for run in repeated for tag, element in run.elements.items()}
            self.runs[content[:4]] = _Run(content, elements, repeated[-1].last_tag)
        repeated.clear()


class SliceReader:
    """This reads files into data sets that share their elements, and so must not be changed.

    Their file meta information has only the SOP class and the transfer syntax.
    """

    def __init__(self) -> None:
        self._memories: dict[tuple[bool, bytes], _Memory] = defaultdict(lambda: _Memory({}, {}))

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
        file_meta = _file_meta(meta[shared_tag(_SOP_CLASS)].value, meta[shared_tag(_SYNTAX)].value)
        is_implicit = not content[start + 4 : start + 6].isalpha()
        if not _is_usual(attribute(file_meta, "TransferSyntaxUID"), is_implicit) or not any(content[start : start + 2]):
            raise ValueError("an unusual encoding")
        elements, end, encodings = self._elements(content, start, is_implicit, last_tag)
        dataset = Dataset(elements)
        dataset.file_meta = file_meta
        dataset.set_original_encoding(is_implicit, True, encodings)
        return dataset, end

    def _elements(self, content: bytes, at: int, is_implicit: bool, last_tag: int) -> tuple[dict[Any, Any], int, Any]:
        """Give the elements from `at` up to the last tag, the offset at which they end, and their character sets."""
        elements: dict[BaseTag, Any] = {}
        repeated: list[_Run] = []
        memory, encodings = self._memories[is_implicit, b""], _encodings(b"")
        parser = data_element_generator(stream := io.BytesIO(content), is_implicit, True, encoding=encodings)
        while at < len(content):
            key = content[at : at + 4]
            if (run := memory.runs.get(key)) and run.last_tag <= last_tag and content.startswith(run.content, at):
                memory.join(repeated)
            elif (tag := int.from_bytes(key[2:] + key[:2], "little")) > last_tag:
                break
            elif (run := memory.singles.get(key)) and content.startswith(run.content, at):
                repeated.append(run)
            else:
                memory.join(repeated)
                stream.seek(at)
                element = next(parser)
                if (end := stream.tell()) == len(content):
                    if last_tag != WHOLE:  # it may go on beyond what was read
                        raise EOFError
                    elements[element.tag] = element  # the pixels, which are not worth remembering
                    return elements, end, encodings
                run = memory.singles[key] = _Run(content[at:end], {shared_tag(tag): element}, tag)
            elements.update(run.elements)
            at += len(run.content)
            if run.last_tag == _CHARACTER_SET:
                memory.join(repeated)
                encodings = _encodings(character_set := elements[shared_tag(_CHARACTER_SET)].value or b"")
                memory = self._memories[is_implicit, b"set " + character_set]
                parser = data_element_generator(stream, is_implicit, True, encoding=encodings)
        memory.join(repeated)
        return elements, at, encodings


@lru_cache(maxsize=16)
def _is_usual(syntax: UID, is_implicit: bool) -> bool:
    return not syntax.is_deflated and syntax.is_little_endian and syntax.is_implicit_VR == is_implicit


@lru_cache(maxsize=16)
def _encodings(character_set: bytes) -> list[str]:
    return convert_encodings(character_set.decode("latin-1").rstrip("\0 ").split("\\"))


@lru_cache(maxsize=16)
def _file_meta(sop_class: bytes, syntax: bytes) -> FileMetaDataset:
    meta = FileMetaDataset()
    meta.MediaStorageSOPClassUID = UID(sop_class.decode().rstrip("\0 "))
    meta.TransferSyntaxUID = UID(syntax.decode().rstrip("\0 "))
    return meta
