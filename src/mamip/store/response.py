"""Keeps a comparison's signature, which makes it the later scan's signed response, and says when that may be sent.

A comparison's outputs are written again whenever it is opened. So what was signed lies in a folder of its own, with
the only DICOM objects that a comparison has, and it holds for as long as the scans and the links stay the same.
"""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from mamip.domain.comparison import Comparison
from mamip.domain.sign_off import Signature, SignOff
from mamip.editing.link_edits import link_parts, relinkings
from mamip.plumbing.errors import Refusal, first_problem
from mamip.plumbing.files import digest, write_text
from mamip.report.pdf import write_pdf
from mamip.report.referral import Referral
from mamip.store.dependents import compared_folders, comparisons_of, is_out_of_date
from mamip.store.findings import Findings
from mamip.store.folder import ScanFolder
from mamip.store.journal import Journal
from mamip.store.names import DICOM, JOURNAL, LOCK, PDF, SIGN_OFF, SIGNED, TEXT
from mamip.store.review_state import ReviewProgress
from mamip.store.signatures import stamp_of


class StoredSignOff(BaseModel):
    format: Literal[1] = 1
    sign_off: SignOff = SignOff()
    scans: list[str] = []
    """These are the stamps of the scans' findings when the comparison was last signed, the earliest first."""

    @classmethod
    def read(cls, out: Path) -> Self:
        try:
            return cls.model_validate_json((out / SIGN_OFF).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError as error:
            raise Refusal(f"{out / SIGN_OFF} is damaged or from a later mamip: {first_problem(error)}.") from None

    def write(self, out: Path) -> None:
        write_text(out / SIGN_OFF, self.model_dump_json(indent=2))


def response_sign_off(comparisons: Sequence[Comparison], out: Path, scans: Sequence[Findings | None]) -> SignOff:
    """Give the sign-off of outputs that are about to be written. A signature that no longer holds is ended for good.

    A scan is None if its folder does not hold the reading that was compared. The caller holds the folder's lock.
    """
    stored, readers = StoredSignOff.read(out), scans[-1].sign_off.readers if scans[-1] else ()
    if not (signature := stored.sign_off.signature):
        return replace(stored.sign_off, readers=readers)
    stamps = [stamp_of(scan) for scan in scans if scan]
    if stamps == stored.scans and signature.content == _content(comparisons):
        return stored.sign_off
    stored.sign_off = stored.sign_off.after("links_changed" if stamps == stored.scans else "scan_changed")
    if all(scans):  # otherwise a scan is being written just now, and may turn out the same
        stored.write(out)
    return replace(stored.sign_off, readers=readers)


def why_not_signable(scan_folders: Sequence[Path]) -> str:
    """Say what must happen to the scans before their comparison can be signed. It is empty if nothing must."""
    states = [ScanFolder(folder).current() for folder in scan_folders]
    *earlier, later = (state.findings if state else None for state in states)
    if not later or not later.sign_off.signature:
        return "Sign the later scan's report before you sign the response."
    if not all(scan and scan.is_complete_review and not scan.undecided for scan in earlier):
        return "The earlier scan has lesions to check. Decide on them, and save it, before you sign the response."
    if any(scan and scan.sign_off.needs_signature for scan in earlier):
        return "The earlier scan has been amended. Sign its report before you sign the response."
    return ""


def keep_signed_response(
    comparisons: Sequence[Comparison], referral: Referral, out: Path, scans: Sequence[Findings], signature: Signature
) -> None:
    """Write the signed documents, and then the signature, which is what commits them. The caller holds the lock."""
    signed = replace(signature, content=_content(comparisons))
    readers = tuple(dict.fromkeys((*scans[-1].sign_off.readers, signature.name)))
    sign_off = response_sign_off(comparisons, out, scans).signed(signed, readers)
    assert sign_off.signature
    referral, kept = replace(referral, sign_off=sign_off), out / SIGNED.format(sign_off.signature.number)
    shutil.rmtree(kept, ignore_errors=True)
    kept.mkdir()
    write_text(kept / TEXT, referral.text())
    write_pdf(referral, kept / PDF, comparisons)
    if referral.reading.study.dicom:
        _write_dicom(referral, kept, [out / SIGNED.format(n) for n in range(1, sign_off.signature.number)])
    StoredSignOff(sign_off=sign_off, scans=list(map(stamp_of, scans))).write(out)
    Journal(out / JOURNAL).note_signature(sign_off.signature, "the response")


def _write_dicom(referral: Referral, kept: Path, amended: Sequence[Path]) -> None:
    from mamip.io.dicom_results import as_predecessor
    from mamip.io.dicom_results.response import write_response

    reading, predecessors = referral.reading, [as_predecessor(folder / DICOM) for folder in amended]
    texts = [referral.change, *(f"{heading}: {text}" for heading, text in referral.follow_up), reading.model.describe()]
    pdf = (kept / PDF).read_bytes()
    write_response(reading, texts, pdf, kept / DICOM, list(filter(None, predecessors)), referral.sign_off)


def _content(comparisons: Sequence[Comparison]) -> str:
    """Beside the scans' stamps, this says what was signed. It leaves out figures that another computer may round."""
    links = sorted(link_parts(relinkings(list(comparisons))).items())
    results = [
        (
            pair.key,
            pair.later.recipe.volume_rule,
            pair.recip,
            pair.ppp,
            [(x.earlier, x.later, x.change) for x in pair.matches],
        )
        for pair in comparisons
    ]
    return digest(links, results)


@dataclass(frozen=True)
class SignedResponse:
    out: Path
    """This is the comparison's folder."""
    stored: StoredSignOff
    signature: Signature

    @classmethod
    def in_folder(cls, out: Path) -> Self | None:
        stored = StoredSignOff.read(out)
        return cls(out, stored, stored.sign_off.signature) if stored.sign_off.signature else None

    @property
    def objects(self) -> list[Path]:
        return sorted((self.out / SIGNED.format(self.signature.number) / DICOM).glob("*.dcm"), reverse=True)

    @property
    def is_sent(self) -> bool:
        last = Journal(self.out / JOURNAL).latest("sent")
        return last is not None and last.subject == str(self.signature.number)

    @property
    def is_released(self) -> bool:
        """Say whether a person has asked for it to be sent since it was last signed."""
        last = Journal(self.out / JOURNAL).latest("signed", "released")
        return last is not None and last.kind == "released"

    def is_current(self) -> bool:
        """Say whether it still shows the scans and the links as they are saved, and every amendment is signed."""
        with FileLock(self.out / LOCK):
            if is_out_of_date(self.out) or StoredSignOff.read(self.out) != self.stored:
                return False
            states = [ScanFolder(folder).current() if folder else None for folder in compared_folders(self.out)]
        scans = [state.findings for state in states if state and not state.findings.sign_off.needs_signature]
        return sorted(map(stamp_of, scans)) == sorted(self.stored.scans)

    def note_released(self, author: str | None = None) -> None:
        """This lets a restart take the sending up. A signed response may go wherever its scan's result is released."""
        with FileLock(self.out / LOCK):
            Journal(self.out / JOURNAL).append("released", author, words="Asked for the response to be sent")

    def note_sent(self, author: str | None = None) -> None:
        with FileLock(self.out / LOCK):
            if not self.is_sent:
                number = str(self.signature.number)
                Journal(self.out / JOURNAL).append("sent", author, words="Sent the response", subject=number)


def responses_to_send(scan_folder: Path) -> list[SignedResponse]:
    """Give a scan's signed responses that are current and not yet sent. There are none until it is released itself."""
    state = ScanFolder(scan_folder).current()
    if not state or not state.findings.sign_off.signature:
        return []
    if not ReviewProgress.of(scan_folder, state.findings).is_released:
        return []
    signed, stamp = filter(None, map(SignedResponse.in_folder, comparisons_of(scan_folder))), stamp_of(state.findings)
    return [x for x in signed if x.stored.scans[-1] == stamp and x.objects and not x.is_sent and x.is_current()]
