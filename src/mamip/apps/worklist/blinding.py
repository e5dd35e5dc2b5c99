"""The one rule for what a reader may see of a scan that has a blinded second read."""

from dataclasses import dataclass
from pathlib import Path

from mamip.apps.worklist.identity import Identity
from mamip.store.second_reader import SecondRead, SecondReader, SecondReadStatus, is_second_read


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
    return visibility_by(SecondRead(scan_folder).status(), identity)


def visibility_by(second: SecondReadStatus | None, identity: Identity) -> Visibility:
    """Each of the two reads is hidden from the other's readers until they have signed theirs.

    Everybody but the second reader counts as a reader of the first. Where nobody logs in, all who use the computer
    have one login, and so the first read is hidden from them all while the second is under way.
    """
    if not second:
        return Visibility()
    is_second_reader = second.reader.login == identity.login
    return Visibility(
        first_read=second.is_signed or not is_second_reader,
        second_read=is_second_reader or (second.is_signed and second.is_first_read_signed),
        second_reader=second.reader,
        is_second_reader=is_second_reader,
        is_second_read_signed=second.is_signed,
    )


def why_read_only(folder: Path, identity: Identity) -> str:
    """Say why a reader may only look at the read in a folder. It is empty if they may change and sign it."""
    is_second = is_second_read(folder)
    reader = SecondRead(folder.parents[1] if is_second else folder).reader
    if not reader or not reader.is_verified or is_second == (reader.login == identity.login):
        return ""
    if is_second:
        return f"Only {reader.name} can change the second read."
    return "You made this scan's second read, so you cannot change or sign the first."
