"""Reads numbers, dates and times as people type them. What could mean two things is refused."""

import re
from datetime import date, datetime, time

from dateutil import parser

from mamip.plumbing.errors import Refusal

_CLOCK = re.compile(r"(?:^|[\sT,]+)(\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?\s*(?:[ap]m)?|^\d{4}(?:\d\d(?:\.\d+)?)?)$", re.I)


def parse_number(text: str, dot_is_decimal: bool = True) -> float:
    """Takes a decimal point or comma, and grouped thousands."""
    plain = re.sub(r"(?<=\d)[\s'’](?=\d{3})", "", text.strip())
    if re.fullmatch(r"[1-9]\d{0,2}" + ("," if dot_is_decimal else "[.,]") + r"\d{3}", plain):
        raise Refusal(f"{text!r} could be a decimal or thousands. Write it without grouping, or with other decimals.")
    if grouped := re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}(?:(?:\1\d{3})+|(?:\1\d{3})*(?!\1)[.,]\d+)", plain):
        plain = plain.replace(grouped[1], "")
    try:
        return float(plain.replace(",", "."))
    except ValueError:
        raise Refusal(f"{text!r} is not a number.") from None


def parse_date(text: str) -> date:
    year_first = bool(re.match(r"\d{4}", text))
    day_first = [False] if year_first else [True] if re.match(r"\d\d?\.\s?\d\d?\.", text) else [False, True]
    try:
        readings = {
            parser.parse(text, dayfirst=first, default=default).date()
            for first in day_first
            for default in (datetime(1900, 1, 1), datetime(1904, 3, 2))
        }
    except (ValueError, OverflowError):
        raise Refusal(f"{text!r} is not a date. Write it as 2025-01-31.") from None
    if len(readings) > 1:
        raise Refusal(f"the date {text!r} is incomplete or could be read two ways. Write it as 2025-01-31.")
    return readings.pop()


def parse_moment(text: str) -> tuple[date | None, time]:
    """Give a clock time, and the date before it if there is one."""
    text = re.sub(r"^(\d{8})T?(\d\d)(\d\d)(\d\d)?$", lambda m: f"{m[1]} {m[2]}:{m[3]}:{m[4] or '00'}", text.strip())
    problem = Refusal(f"{text!r} is not a time. Write it as 10:35, or 2025-01-31 10:35.")
    if not (clock := _CLOCK.search(text)):
        raise problem
    try:
        moment = parser.parse(clock[1]).time() if ":" in clock[1] else time.fromisoformat(clock[1])
    except ValueError:
        raise problem from None
    return (parse_date(text[: clock.start()]) if clock.start() else None), moment
