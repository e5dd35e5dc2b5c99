"""Makes the signature of the reader who has a page open."""

import json
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from mamip.apps.worklist.identity import Identity
from mamip.domain.sign_off import Signature, SignOff
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import write_text
from mamip.report.scan_view import View

_TYPED_NAMES = ".typed-names.json"
"""It holds the name that each login last signed with. A browser would forget it, since the address keeps changing."""
_LONGEST_NAME, _LONGEST_REASON = 63, 1000


class Signing(BaseModel):
    """This is what a page sends with the action "sign"."""

    shown: str = ""
    """This repeats the update's `shown`, as it was when the reader began to sign."""
    name: str = ""
    reason: str = ""


class Signer:
    def __init__(self, identity: Identity, folder: Path) -> None:
        """A typed name is remembered in `folder`."""
        self.identity, self._folder = identity, folder
        self._name = identity.name if identity.is_verified else _typed_names(folder).get(identity.login, "")

    def view(self, sign_off: SignOff, shown: str, obstacle: str) -> View:
        """`shown` changes with every result that could be signed, and `obstacle` says why this one cannot be yet."""
        return {
            "shown": shown,
            "obstacle": obstacle,
            "signature": sign_off.signature_in_words() if sign_off.signature else "",
            "amendment": sign_off.amendment_in_words(),
            "name": self._name,
            "has_account": self.identity.is_verified,
            "is_second_read": sign_off.is_second_read,
        }

    def signature(self, signing: Signing, shown: str) -> Signature:
        if signing.shown != shown:
            raise Refusal("Not signed, since the report has changed since you began. Check it, and sign again.")
        if len(reason := _one_line(signing.reason)) > _LONGEST_REASON:
            raise Refusal(f"The reason may have up to {_LONGEST_REASON} letters.")
        identity, now = self.identity, datetime.now().astimezone().replace(microsecond=0)
        name = identity.name if identity.is_verified else typed_name(signing.name)
        return Signature(name, identity.login, identity.is_verified, now, reason=reason)

    def remember(self, signature: Signature) -> None:
        """Offer the name of a signature that has been given for the next one."""
        if not signature.is_verified:
            self._name = signature.name
            remember_name(self._folder, signature.login, signature.name)


def typed_name(text: str) -> str:
    name = _one_line(text)
    if not any(letter.isalpha() for letter in name):
        raise Refusal("Type the reader's full name.")
    if len(name) > _LONGEST_NAME:
        raise Refusal(f"A name may have up to {_LONGEST_NAME} letters.")
    return name


def remember_name(folder: Path, login: str, name: str) -> None:
    with suppress(OSError):  # the reader then types it again
        write_text(folder / _TYPED_NAMES, json.dumps(_typed_names(folder) | {login: name}))


def _typed_names(folder: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / _TYPED_NAMES).read_bytes()))
    return {}


def _one_line(text: str) -> str:
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
