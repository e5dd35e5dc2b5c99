"""Matches what a reader types into the search box, whatever its letter case, accents and way of writing a date."""

import re
import unicodedata

_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"})
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe"})
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY = r"(\d\d?)(?:st|nd|rd|th|\.)?"
_DATE_IN_WORDS = re.compile(rf"(?:{_DAY}[ -]?)?({'|'.join(_MONTHS)})[a-z]*\.?[ -]?(?:{_DAY}[ -])?(\d{{4}})")
_DATE_IN_DIGITS = re.compile(r"(\d{1,4})[./-] ?(\d{1,4})(?:[./-] ?(\d{1,4}))?\.?|(\d{4})(\d\d)(\d\d)")
_TERM = re.compile(rf"(?:{_DATE_IN_WORDS.pattern}|{_DATE_IN_DIGITS.pattern})(?!\S)|\S+")


def folded(text: str) -> str:
    """Give text in lower case, without accents and apostrophes, and with single spaces between its words."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text.casefold())
        text = "".join(letter for letter in letters if not unicodedata.combining(letter)).translate(_PLAIN_LETTERS)
    return " ".join(re.sub(r"['’]", "", re.sub(r"[,^=]", " ", text.lower())).split())


def searchable(*parts: str) -> str:
    """Join the parts of a row into the text that is searched. Müller is found both as Muller and as Mueller."""
    text = " ".join(parts)
    if text.isascii():
        return folded(text)
    return f"{folded(text)} {folded(unicodedata.normalize('NFC', text).lower().translate(_SPELT_OUT))}"


def terms_of(search: str) -> list[re.Pattern[str]]:
    """Give a pattern for each word or date of a search. A row matches if its searchable text has them all."""
    terms = [found[0] for found in _TERM.finditer(folded(search))]
    return [re.compile("|".join(map(re.escape, _spellings(term)))) for term in terms]


def _spellings(term: str) -> list[str]:
    """Give a term as it was typed, and each date that it may mean, written as in 2025-01-31."""
    if date := _DATE_IN_WORDS.fullmatch(term):
        day_before, month, day_after, year = date.groups()
        return [term, _iso(year, str(_MONTHS.index(month) + 1), day_before or day_after)]
    if not (date := _DATE_IN_DIGITS.fullmatch(term)):
        return [term]
    first, second, *rest = filter(None, date.groups())
    if len(first) == 4:
        return [term, _iso(first, second, *rest)]
    if not rest:
        return [term, _iso(second, first)] if len(second) == 4 else [term]
    day_first = [term, _iso(rest[0], second, first)]
    return day_first if "." in term else [*day_first, _iso(rest[0], first, second)]


def _iso(year: str, month: str, day: str | None = None) -> str:
    return f"{year}-{month:0>2}-{day:0>2}" if day else f"{year}-{month:0>2}-"
