"""The states of a review, which the worklist, the commands and the node all go by.

    unread ── an edit ──▶ open ── Save ──▶ saved ── Sign ──▶ signed ── Send ──▶ released ── the PACS has it ──▶ sent
                           ▲                 ▲                                                                   │
                           └─── an edit ─────┴───────────────────── the result changes ──────────────────────────┘

A review that was never signed may be sent as it is saved. Once it has been signed, every change is an amendment, which
is sent only with a signature of its own.

The state is never stored. It follows from findings.json and the journal, so no kill can leave the three at odds.
Only a person saves, signs or releases, and a release holds for one edition of the result alone.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from mamip.domain.sign_off import Signature
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import Version, version_of
from mamip.store.findings import Findings
from mamip.store.journal import Journal, Kind, changes_anything, readers_of
from mamip.store.migrations import old_drafts
from mamip.store.names import FINDINGS, JOURNAL

ReviewState = Literal["unread", "open", "saved", "signed", "released", "sent"]


@dataclass(frozen=True)
class ReviewProgress:
    findings: Findings
    journal: Journal

    @classmethod
    def of(cls, scan_folder: Path, findings: Findings) -> Self:
        return cls(findings, Journal(scan_folder / JOURNAL))

    @property
    def state(self) -> ReviewState:
        if self.has_unsaved_edits:
            return "open"
        if not self.needs_release:
            return "unread"
        if self.is_sent:
            return "sent"
        if self.is_released:
            return "released"
        return "signed" if self.signature else "saved"

    @property
    def readers(self) -> tuple[str, ...]:
        """These are the names of all who changed or saved it, and it is empty if no name is known."""
        if self.signature and not self.has_unsaved_edits:  # an edit that was undone leaves the signed report as it is
            return self.findings.sign_off.readers
        return readers_of(self.journal.entries, self.findings.letter.reader)

    @property
    def signature(self) -> Signature | None:
        """This is the signature of the saved outputs. It does not cover edits that are not saved."""
        return self.findings.sign_off.signature

    @property
    def is_amendment(self) -> bool:
        """Say whether it changes a report that was signed, be the change unsaved, saved or signed itself."""
        return bool(self.findings.sign_off.amendment or (self.signature and self.has_unsaved_edits))

    @property
    def needs_signature(self) -> bool:
        """Say whether the saved outputs are an amendment that nobody has signed, and so cannot be released."""
        return self.findings.sign_off.needs_signature

    @property
    def has_unsaved_edits(self) -> bool:
        unsaved = self.journal.changes_after(self.findings.saved_through, self.findings.run)
        return changes_anything(unsaved) or bool(old_drafts(self.journal.path.parent))

    @property
    def needs_release(self) -> bool:
        """Say whether the outputs are a person's to send. Those of the model alone are the node's."""
        return self.findings.revision > 0 or self.awaits_reader or self.needs_signature

    @property
    def awaits_reader(self) -> bool:
        """Say whether a reader had worked on it under another patient, and nobody has released it since."""
        last = self.journal.latest("held", "released")
        return last is not None and last.kind == "held"

    @property
    def is_released(self) -> bool:
        return self._happened("released") and not self.awaits_reader and not self.needs_signature

    @property
    def is_sent(self) -> bool:
        """Say whether the PACS has the saved outputs, whatever has been edited since."""
        return self._happened("sent")

    @property
    def may_be_sent(self) -> bool:
        """This is the one gate before the PACS. Edits that are not saved are in none of the outputs."""
        return self.is_released or not self.needs_release

    def note(self, kind: Literal["released", "sent"], author: str | None = None) -> None:
        """Journal that this edition has moved on. The caller holds the folder's lock."""
        if kind == "released" and self.needs_signature:
            raise Refusal("this result amends a signed report, so it must be signed before it is sent.")
        if not (self.is_released if kind == "released" else self._happened(kind)):
            revision = f"{'the signed ' if self.signature else ''}revision {self.findings.revision}"
            words = f"Sent {revision} to the PACS" if kind == "sent" else f"Asked for {revision} to be sent"
            self.journal.append(kind, author, self.findings.saved_through, words=words, subject=self._edition)

    @property
    def _edition(self) -> str:
        return self.findings.dicom.content if self.findings.dicom else ""

    def _happened(self, kind: Kind) -> bool:
        return any(entry.kind == kind and entry.subject == self._edition for entry in self.journal.entries)


class UnsavedEdits:
    """This tells whether scan folders have edits that are not saved, and reads each again only once it changes."""

    def __init__(self) -> None:
        self._known: dict[Path, tuple[tuple[Version, Version], bool]] = {}

    def __call__(self, scan_folder: Path) -> bool:
        if not (journal := version_of(scan_folder / JOURNAL)):
            return bool(old_drafts(scan_folder))
        versions = journal, version_of(scan_folder / FINDINGS)
        if scan_folder not in self._known or self._known[scan_folder][0] != versions:
            try:
                progress = ReviewProgress.of(scan_folder, Findings.read(scan_folder / FINDINGS))
            except (Refusal, FileNotFoundError):  # the folder is being written, or opening it will name its fault
                return False
            self._known[scan_folder] = versions, progress.has_unsaved_edits
        return self._known[scan_folder][1]
