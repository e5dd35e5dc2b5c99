"""A paper opens with this table: the patients at their first PSMA scan, and their responses at their last."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from mamip.domain.response import RECIP_WORDS
from mamip.export.rows import Row

_AT_FIRST_SCAN = {
    "age_years": "Age, years",
    "weight_kg": "Weight, kg",
    "psa_ng_ml": "PSA, ng/mL",
    "tracer": "Tracer",
    "dose_mbq": "Injected activity, MBq",
    "uptake_minutes": "Uptake time, min",
    "scanner": "Scanner",
    "state": "Review",
    "local_tumour": "Local tumour",
    "n": "Pelvic nodes",
    "m": "Distant metastases",
    "lesion_count": "Lesions",
    "volume_ml": "Tumour volume, mL",
    "tla": "Total lesion activity, SUV × mL",
    "suv_max": "SUVmax",
    "suv_mean": "SUVmean",
    "dmax_mm": "Dmax, mm",
    "psg_score": "PSG score",
}
_AT_LAST_SCAN = {"days_between_baseline": "Follow-up, days", "recip_baseline": "RECIP 1.0 against the baseline"}


def first_table(scans: Sequence[Row], last_responses: Sequence[Row]) -> list[Row]:
    """Give rows of a `characteristic`, a `category`, the `value` in words, and for how many patients it is `known`."""
    firsts = list({row["patient"]: row for row in reversed(scans)}.values())
    visits = [{"scans": count} for count in Counter(row["patient"] for row in scans).values()]
    sections = (visits, {"scans": "Scans per patient"}), (firsts, _AT_FIRST_SCAN), (last_responses, _AT_LAST_SCAN)
    table = []
    for rows, headings in sections:
        for column, heading in headings.items():
            if values := [row[column] for row in rows if row[column] is not None]:
                lines = _shares(values) if isinstance(values[0], str | bool) else {"": _median(values)}
                known = {"characteristic": heading, "known": len(values)}
                table += [known | {"category": category, "value": value} for category, value in lines.items()]
    return table


def _median(values: Sequence[float]) -> str:
    quartiles = np.percentile(values, (50, 25, 75))
    return "{} ({} to {})".format(*(f"{x:.0f}" if x >= 100 else f"{x:.3g}" for x in quartiles))


def _shares(values: Sequence[object]) -> dict[str, str]:
    counts = Counter(("yes" if value else "no") if isinstance(value, bool) else str(value) for value in values)
    names = [name for name in RECIP_WORDS if name in counts] or sorted(counts)
    return {name: f"{counts[name]} ({counts[name] / len(values):.0%})" for name in names}
