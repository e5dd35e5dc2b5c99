"""Tells tracers apart by the names that headers give them."""

import re

_PSMA_NAMES = re.compile(r"psma|dcfpyl|\bpyl|flufolastat|gozetotide|illuccix|locametz|posluma|mip-?1404|dcfbc", re.I)
_OTHER_NAMES = re.compile(
    r"fdg|deoxy-?glucose|dota|choline|fluciclovine|facbc|axumin|fapi|\bnaf\b|fluoride|dopa\b|\bfe[ts]\b|\bflt\b|florbet"
    r"|flutemet|methionine|ammonia|rubidium|acetate|miso",
    re.I,
)


def tracer_family(name: str) -> str:
    """One of "psma", "fdg" and other tracers' short names; empty where the name says nothing."""
    if _PSMA_NAMES.search(name):
        return "psma"
    match = _OTHER_NAMES.search(name)
    return "" if not match else "fdg" if re.search("fdg|glucose", match[0], re.I) else match[0].lower()


def is_wanted(family: str, wanted: str | None) -> bool:
    """A scan whose tracer is unknown is always taken."""
    return wanted in (None, "all") or family in (str(wanted).lower(), "")
