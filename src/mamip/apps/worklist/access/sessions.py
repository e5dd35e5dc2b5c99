"""The sessions of readers who have signed in. A cookie only names one, so the server can end it at any time."""

import secrets
from dataclasses import dataclass
from time import time

from mamip.apps.worklist.access.accounts import Account, Accounts
from mamip.apps.worklist.access.settings import WorklistSettings


@dataclass
class Session:
    account: Account
    """This is the account as it was when the reader signed in."""
    began_at: float
    active_at: float
    is_signed_out: bool = False

    @classmethod
    def beginning_now(cls, account: Account) -> "Session":
        return cls(account, time(), time())

    def note_activity(self) -> None:
        self.active_at = time()


class Sessions:
    """They are held in memory, so a restart ends them all."""

    def __init__(self, accounts: Accounts, settings: WorklistSettings) -> None:
        self._accounts, self._settings = accounts, settings
        self._by_token: dict[str, Session] = {}

    def begin(self, account: Account) -> str:
        """Give the new session's token."""
        self._by_token = {token: session for token, session in self._by_token.items() if self.is_valid(session)}
        token = secrets.token_urlsafe(32)
        self._by_token[token] = Session.beginning_now(account)
        return token

    def find(self, token: str) -> Session | None:
        session = self._by_token.get(token)
        return session if session and self.is_valid(session) else None

    def end(self, token: str) -> None:
        if session := self._by_token.pop(token, None):
            session.is_signed_out = True

    def is_valid(self, session: Session) -> bool:
        return (
            not session.is_signed_out
            and time() - session.active_at < self._settings.idle_minutes * 60
            and time() - session.began_at < self._settings.session_hours * 3600
            and self._accounts.enabled(session.account.login) == session.account
        )
