"""This module explains the codes that stand in a study's tables."""

import re
from collections.abc import Sequence

from mamip.export.rows import Row
from mamip.notices import ct, follow_up, masks, readings, reviews, scans

_MEANINGS = {
    **{
        code: words for topic in (scans, ct, masks, readings, reviews, follow_up) for code, words in topic.WORDS.items()
    },
    "no_disease": "Neither scan has a lesion where both cover.",
    "no_comparable_scan": "No scan of an earlier day has a like tracer and shows the same trunk.",
    "not_registered": "The two scans cannot be registered.",
    "scan_left_out": "A scan that is left out may be the one to compare with.",
}


def code_rows(scan_rows: Sequence[Row], responses: Sequence[Row]) -> list[Row]:
    """Give a row for each code that occurs."""
    cells = [row["warnings"] for row in scan_rows]
    cells += [value for row in responses for name, value in row.items() if name.startswith(("cautions", "withheld"))]
    codes = sorted({code for cell in cells if cell for code in cell.split()})
    return [{"code": code, "meaning": re.sub(r"\{.*?\}", "…", _MEANINGS[code])} for code in codes]
