"""The readers' accounts of one results folder. `mamip users` changes them, also while the worklist runs."""

import os
import re
import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Literal

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError
from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mamip.apps.worklist.identity import Identity
from mamip.plumbing.errors import Refusal, first_problem
from mamip.plumbing.files import Version, make_private_folder, version_of, write_text

SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 256
_FEWEST_DIFFERENT_CHARACTERS = 5
_LONGEST_NAME = 64
"""DICOM allows a person's name no more."""
_LOGIN = re.compile(r"\w[\w.@\\-]{0,63}")
_HASHER = PasswordHasher()


def _new_stamp() -> str:
    return secrets.token_hex(16)


class Account(BaseModel):
    model_config = ConfigDict(frozen=True)

    login: str
    name: str
    password_hash: str | None = None
    """An account that is only for single sign-on has none."""
    is_disabled: bool = False
    stamp: str = Field(default_factory=_new_stamp)
    """This secret is replaced at every change, which ends the sessions that began before."""

    @property
    def identity(self) -> Identity:
        return Identity(self.login, self.name, is_verified=True)


class _Stored(BaseModel):
    format: Literal[1] = 1
    accounts: list[Account]


class Accounts:
    def __init__(self, out: Path) -> None:
        self.out, self.path = out, out / ".accounts" / "accounts.json"
        self._loaded: tuple[Version, dict[str, Account]] = (None, {})

    def all(self) -> dict[str, Account]:
        """Give the accounts by login, as the file has them now."""
        version = version_of(self.path)
        if version != self._loaded[0]:
            self._loaded = version, self._read()
        return self._loaded[1]

    def readers(self) -> list[Identity]:
        return [account.identity for account in self.all().values() if not account.is_disabled]

    def enabled(self, login: str) -> Account | None:
        account = self.all().get(normal_login(login))
        return account if account and not account.is_disabled else None

    def named(self, login: str) -> Account:
        if account := self.all().get(normal_login(login)):
            return account
        raise Refusal(f"{self.out} has no account {login!r}. `mamip users list` shows those that it has.")

    def verified(self, login: str, password: str) -> Account | None:
        """Give the account that has this password. It takes as long where there is no such account."""
        account = self.enabled(login)
        decoy = _hash_of_no_password()
        try:
            _HASHER.verify((account and account.password_hash) or decoy, _password_bytes(password))
        except (VerificationError, InvalidHashError):
            return None
        return account

    def check_new(self, login: str, name: str) -> None:
        """Refuse an account that could not be added, so that nobody types a password in vain."""
        if not _LOGIN.fullmatch(normal_login(login)):
            raise Refusal(f"{login!r} cannot be a login. Use up to 64 letters, digits and . _ - @ \\, without spaces.")
        if normal_login(login) in self.all():
            raise Refusal(f"there is an account {normal_login(login)} already. Give each reader another login.")
        _checked_name(name)
        self._check_folder()

    def add(self, login: str, name: str, password: str | None) -> Account:
        password_hash = None if password is None else _checked_hash(login, password)
        self.check_new(login, name)
        with self._changing() as accounts:
            self.check_new(login, name)  # another process may have added it meanwhile
            account = Account(login=normal_login(login), name=_checked_name(name), password_hash=password_hash)
            accounts[account.login] = account
        return account

    def set_password(self, login: str, password: str) -> Account:
        return self._change(login, password_hash=_checked_hash(login, password))

    def set_name(self, login: str, name: str) -> Account:
        return self._change(login, name=_checked_name(name))

    def set_disabled(self, login: str, is_disabled: bool) -> Account:
        return self._change(login, is_disabled=is_disabled)

    def remove(self, login: str) -> None:
        login = self.named(login).login
        with self._changing() as accounts:
            accounts.pop(login, None)

    def _change(self, login: str, **values: Any) -> Account:
        login = self.named(login).login
        with self._changing() as accounts:
            accounts[login] = self.named(login).model_copy(update={**values, "stamp": _new_stamp()})
        return accounts[login]

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Account]]:
        self._check_folder()
        make_private_folder(self.out)
        make_private_folder(self.path.parent)
        with FileLock(self.path.with_suffix(".lock")):
            accounts = self._read()
            yield accounts
            write_text(self.path, _Stored(accounts=list(accounts.values())).model_dump_json(indent=1))

    def _check_folder(self) -> None:
        if not self.out.is_dir():
            if self.out.exists() or not self.out.absolute().parent.is_dir():
                raise Refusal(f"{self.out} is not a folder. Give the results folder that the worklist opens.")
        elif os.name == "posix" and os.geteuid() == 0 and (owner := self.out.stat().st_uid):
            raise Refusal(
                f"{self.out} belongs to another user, who could not read accounts that root has written. "
                f"Run the command as that user: sudo -u '#{owner}' mamip users …"
            )

    def _read(self) -> dict[str, Account]:
        try:
            return {account.login: account for account in _Stored.model_validate_json(self.path.read_bytes()).accounts}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except ValidationError as error:
            raise Refusal(
                f"{self.path} is damaged ({first_problem(error)}). Restore it, or delete it and add the readers again."
            ) from None


def normal_login(login: str) -> str:
    """Neither capitals nor the spaces around a login count."""
    return unicodedata.normalize("NFKC", login).strip().lower()


def _password_bytes(password: str) -> bytes:
    """A letter with an accent is the same letter on every keyboard."""
    return unicodedata.normalize("NFKC", password).encode(errors="backslashreplace")


def _checked_hash(login: str, password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise Refusal(f"a password has {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters. A few words will do.")
    if not password.isprintable():
        raise Refusal("the password has a character that cannot be typed, such as a tab or a line break.")
    if len(set(password)) < _FEWEST_DIFFERENT_CHARACTERS or normal_login(password) == normal_login(login):
        raise Refusal("that password is too easy to guess. Take a few words that do not belong together.")
    return _HASHER.hash(_password_bytes(password))


def _checked_name(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", name).split())
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable() or set(name) & set("\\="):
        raise Refusal(f"the full name, which signatures show, needs 1 to {_LONGEST_NAME} characters, and no \\ or =.")
    return name


@cache
def _hash_of_no_password() -> str:
    return _HASHER.hash(secrets.token_bytes())
