"""The one rule for what a reader may see of a scan that has a blinded second read."""

from dataclasses import dataclass
from pathlib import Path

from mamip.apps.worklist.identity import Identity
from mamip.store.second_reader import SecondRead, SecondReader, was_signed


@dataclass(frozen=True)
class Visibility:
    """What one reader may see of one scan. The default is that of a scan without a second read."""

    first_read: bool = True
    """This covers all that follows from the first read: its stage, figures, state, reader, log and comparisons."""
    second_read: bool = False
    second_reader: SecondReader | None = None
    is_second_reader: bool = False
    is_second_read_signed: bool = False


def visibility(scan_folder: Path, identity: Identity) -> Visibility:
    """Each of the two reads is hidden from the other's readers until they have signed theirs.

    Everybody but the second reader counts as a reader of the first. Where nobody logs in, all who use the computer
    have one login, and so the first read is hidden from them all while the second is under way.
    """
    second = SecondRead(scan_folder)
    if not (reader := second.reader):
        return Visibility()
    is_second_reader, is_signed = reader.login == identity.login, was_signed(second.folder)
    return Visibility(
        first_read=is_signed or not is_second_reader,
        second_read=is_second_reader or (is_signed and was_signed(scan_folder)),
        second_reader=reader,
        is_second_reader=is_second_reader,
        is_second_read_signed=is_signed,
    )
