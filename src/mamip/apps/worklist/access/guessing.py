"""Slows the guessing of passwords, without letting a guesser keep a colleague out."""

import math
from time import time

from itsdangerous import Signer
from limits import RateLimitItem, RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from mamip.apps.worklist.access.accounts import Account

_WINDOW_MINUTES = 5
_AT_ONE_PLACE = RateLimitItemPerMinute(5, _WINDOW_MINUTES)
"""This limits the wrong passwords for one login, from one address or one known browser."""
_FOR_ONE_LOGIN = RateLimitItemPerMinute(15, _WINDOW_MINUTES)
_FROM_ONE_ADDRESS = RateLimitItemPerMinute(30, _WINDOW_MINUTES)

Counter = tuple[RateLimitItem, str, str, str]
"""A limit, with the kind of counter, the login and the place that it counts for."""


class Guesses:
    """Counts wrong passwords. A login that does not exist is counted like any other."""

    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def seconds_to_wait(self, counters: list[Counter]) -> int:
        windows = [self._limiter.get_window_stats(*counter) for counter in counters]
        return max((math.ceil(window.reset_time - time()) for window in windows if not window.remaining), default=0)

    def count_wrong(self, counters: list[Counter]) -> None:
        for counter in counters:
            self._limiter.hit(*counter)


def counters_for(login: str, address: str, known_browser: str | None) -> list[Counter]:
    """A browser in which the reader has signed in before is counted apart, so no guesser elsewhere can block it."""
    if known_browser:
        return [(_AT_ONE_PLACE, "browser", login, known_browser)]
    return [
        (_AT_ONE_PLACE, "login and address", login, address),
        (_FOR_ONE_LOGIN, "login", login, ""),
        (_FROM_ONE_ADDRESS, "address", "", address),
    ]


def browser_signer(account: Account) -> Signer:
    """It signs the cookie by which a browser is known. That holds through a restart, until the account is changed."""
    return Signer(account.stamp, salt="known browser")
