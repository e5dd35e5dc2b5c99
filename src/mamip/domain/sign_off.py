"""The sign-off says who answers for a report: its readers, its signature, and the signed report that it amends."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from mamip.plumbing.errors import Refusal

Cause = Literal["edited", "other_suvs", "other_patient", "other_run", "rewritten", "scan_changed", "links_changed"]
_CAUSE_WORDS: dict[Cause, str] = {
    "edited": "the review was changed",
    "other_suvs": "the series came again with other SUVs or slices",
    "other_patient": "the scan has been given another patient ID",
    "other_run": "another run of the model took the place of the signed one",
    "rewritten": "the scan's header or its CT was corrected, or another release of mamip wrote the result again",
    "scan_changed": "one of the compared scans has changed",
    "links_changed": "the links between the lesions, or the way that they are measured, were changed",
}


@dataclass(frozen=True)
class Signature:
    """This is a reader's signature under one content of a report."""

    name: str
    login: str
    is_verified: bool
    """This is true if the name is that of an account, and false if the reader typed it."""
    time: datetime
    number: int = 1
    """This is 1 for the first signed report, 2 for its first amendment, and so on."""
    reason: str = ""
    """For an amendment, this is the signer's own account of why the report was changed."""
    content: str = ""
    """This is a hash of what was signed. No other content is ever written with this signature."""
    summary: str = ""
    """This names the stage or the response that was signed, so that an amendment can say what it replaces."""

    @property
    def when(self) -> str:
        """This is the time on the signer's clock, such as "2027-01-02 16:45 UTC+01:00"."""
        zone = f"{self.time:%z}"
        return f"{self.time:%Y-%m-%d %H:%M} UTC{zone[:3]}:{zone[3:5]}"


@dataclass(frozen=True)
class Amendment:
    """An amendment tells which signed report a later one changes, and what led to that."""

    amends: Signature
    causes: tuple[Cause, ...] = ()


@dataclass(frozen=True)
class SignOff:
    """A sign-off says who read and signed a report. The default is for one that nobody has read or signed."""

    readers: tuple[str, ...] = ()
    """These are the names of all who changed or saved the review, in the order in which they began."""
    signature: Signature | None = None
    amendment: Amendment | None = None
    is_second_read: bool = False

    @property
    def last_signature(self) -> Signature | None:
        """This is the report's signature, or else that of the report which it amends."""
        return self.signature or (self.amendment.amends if self.amendment else None)

    @property
    def needs_signature(self) -> bool:
        """This is true for an unsigned amendment. A signed report may only be followed by another signed one."""
        return bool(self.amendment and not self.signature)

    @property
    def state(self) -> str:
        if self.amendment:
            return "signed amendment" if self.signature else "unsigned amendment"
        return "signed" if self.signature else "not signed"

    def after(self, *causes: Cause) -> "SignOff":
        """Give the sign-off of the report once it has changed. It has no signature, and amends any signed one."""
        if not (signed := self.last_signature):
            return self
        earlier_causes = self.amendment.causes if self.amendment and not self.signature else ()
        amendment = Amendment(signed, tuple(dict.fromkeys((*earlier_causes, *causes))))
        return SignOff(self.readers, None, amendment, self.is_second_read)

    def signed(self, signature: Signature, readers: tuple[str, ...]) -> "SignOff":
        """Give the sign-off with a signature, which is numbered after that of the report which it amends."""
        if self.signature:
            raise Refusal(f"this report is signed already, by {self.signature.name}.")
        if self.amendment and not signature.reason:
            raise Refusal("this amends a signed report. Say why it was changed.")
        number = self.amendment.amends.number + 1 if self.amendment else 1
        numbered = replace(signature, number=number, reason=signature.reason if self.amendment else "")
        return replace(self, readers=readers, signature=numbered)

    def signature_in_words(self) -> str:
        if not self.signature:
            return "This report is not signed."
        typed = "" if self.signature.is_verified else " The name was typed, without a login."
        return f"Signed by {self.signature.name} on {self.signature.when}.{typed}"

    def amendment_in_words(self) -> str:
        """Say which report this one amends, and why. It is empty for a report that amends none."""
        if not self.amendment:
            return ""
        earlier, causes = self.amendment.amends, "; ".join(_CAUSE_WORDS[cause] for cause in self.amendment.causes)
        gave = f" That report gave {earlier.summary}." if earlier.summary else ""
        words = f"This amends the report that {earlier.name} signed on {earlier.when}.{gave} Since then, {causes}."
        if not self.signature:
            return f"{words} It needs a new signature."
        return f"{words} The signer's reason: {self.signature.reason}"

    def in_response(self) -> list[tuple[str, str]]:
        """Give the line by which a response says who answers for the scan's findings that it repeats."""
        if not (signature := self.signature):
            return []
        reason = f", as an amendment: {signature.reason}" if self.amendment else "."
        return [("Scan's report", f"{signature.name} signed it on {signature.when}{reason}")]

    def cautions(self) -> list[tuple[str, str]]:
        """Give what a report must say before its findings, as headings with their texts."""
        second_read = "This is a second read of the scan. It does not take the place of the first reader's report."
        lines = {"Second read": second_read if self.is_second_read else "", "Amendment": self.amendment_in_words()}
        return [(heading, text) for heading, text in lines.items() if text]

    def closing(self, typed_reader: str) -> list[tuple[str, str]]:
        """Give the last lines of a report. `typed_reader` serves for a review whose readers were not recorded."""
        readers = "; ".join(self.readers) or typed_reader or "not stated"
        return [("Read by", readers), ("Signature", self.signature_in_words())]


UNSIGNED = SignOff()
