"""Tells whose a scan's second read is, and where it lies. This is quick to ask, even for every scan of a worklist."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ValidationError

from mamip.plumbing.errors import Refusal, first_problem
from mamip.store.names import SECOND_READ, SIGNED

_READER, _RESULT = "reader.json", "read"


class SecondReader(BaseModel):
    format: Literal[1] = 1
    login: str
    name: str
    is_verified: bool
    given_by: str
    """This is the login of whoever asked for the read."""
    time: AwareDatetime


class SecondReadStatus(BaseModel):
    """This is all that decides who may see which read. A read counts as signed even if it was amended since."""

    reader: SecondReader
    is_signed: bool
    is_first_read_signed: bool


@dataclass(frozen=True)
class SecondRead:
    """This is where a scan's second read lies, whether it has one or not."""

    scan_folder: Path

    @property
    def folder(self) -> Path:
        """It is a result folder like the scan's, with its own journal, outputs and signature."""
        return self.scan_folder / SECOND_READ / _RESULT

    @property
    def reader_file(self) -> Path:
        return self.scan_folder / SECOND_READ / _READER

    @property
    def reader(self) -> SecondReader | None:
        try:
            return SecondReader.model_validate_json(self.reader_file.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValidationError as error:
            raise Refusal(f"{self.reader_file} is damaged or from a later mamip: {first_problem(error)}.") from None

    def status(self) -> SecondReadStatus | None:
        if not (reader := self.reader):
            return None
        is_signed, is_first_read_signed = was_signed(self.folder), was_signed(self.scan_folder)
        return SecondReadStatus(reader=reader, is_signed=is_signed, is_first_read_signed=is_first_read_signed)


def is_second_read(folder: Path) -> bool:
    return (folder.parent.name, folder.name) == (SECOND_READ, _RESULT)


def was_signed(folder: Path) -> bool:
    """Say whether a read has ever been signed. It may have been amended since."""
    return (folder / SIGNED.format(1)).exists()
