"""Tells whether a PET series is fit for staging, by when it was acquired and how it was reconstructed."""

import re
from contextlib import suppress
from datetime import datetime

from mamip.io.dicom.clock import on_day_of
from mamip.io.dicom.facts import SuvFacts
from mamip.io.dicom.frames import tolerant
from mamip.io.dicom.nuclides import injection_of
from mamip.io.dicom.series import Series
from mamip.io.overrides import Overrides
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal

_STANDARD_MINUTES = 40, 120
"""A standard scan begins between these times after the injection."""
_TOO_EARLY_MINUTES = 5, 30
"""A scan between these times is too early.

Before the first, the injection's time is in doubt, and the SUV's rules deal with that.
"""
_SHORT_LIVED_S = 3 * 3600
_FEW_COUNTS = 0.7
"""A reconstruction with less than this share of another's time per bed position has thrown counts away."""
_NOT = r"(?:NON|NOT?|NICHT|OHNE|SANS|SIN|WITHOUT|W/O)[\W_]*"
_UNCORRECTED = re.compile(
    rf"(?<![A-Z])(?:NAC|{_NOT}(?:AC|CTAC|MRAC|ATTN?)|{_NOT}ATTENUATION|UN[CK]ORR[A-Z]*)(?![A-Z])",
)
_CORRECTED = re.compile(r"(?<![A-Z])(?:CT|MR)?AC(?![A-Z])")
_EARL = re.compile(rf"(?<![A-Z])({_NOT})?EARL(?![A-Z])")


def injected(series: Series, overrides: Overrides | None = None) -> datetime | None:
    """Give the moment of the injection, if it is known. A short-lived nuclide's is on the day of the scan."""
    with suppress(Refusal), tolerant("its header"):
        if began := series.extent.began:
            day, clock = SuvFacts([series.first], overrides or Overrides()).injection()
            if day and (injection_of(series.first).number("RadionuclideHalfLife") or 0) > _SHORT_LIVED_S:
                return datetime.combine(day, clock)
            return on_day_of(datetime.combine(began.date(), clock), began)
    return None


def uptake_minutes(series: Series, overrides: Overrides | None = None) -> float | None:
    """Give the time from the injection to the first bed position, if it is known."""
    began, injection = series.extent.began, injected(series, overrides)
    return (began - injection).total_seconds() / 60 if began and injection and began >= injection else None


def mistiming(series: Series) -> float:
    """Give 1 for a scan at the standard time or an unknown one, and more the further off it is.

    An early scan is worse than a late one, since lesions have not yet taken up the tracer.
    """
    if (minutes := uptake_minutes(series)) is None:
        return 1.0
    earliest, latest = _STANDARD_MINUTES
    return max(1.0, (earliest / max(minutes, 1)) ** 2, minutes / latest)


def is_harmonised(series: Series) -> bool:
    """Tell whether it is described as EARL, and not as "non-EARL"."""
    return any(not match[1] for match in _EARL.finditer(series.first.text("SeriesDescription")))


def is_described_as_uncorrected(series: Series) -> bool:
    """Tell whether it is described as having no attenuation correction, as by "NAC" but not by "AC and NAC"."""
    rest, mentions = _UNCORRECTED.subn(" ", series.first.text("SeriesDescription"))
    return bool(mentions) and not _CORRECTED.search(rest)


def lacks_scatter_correction(series: Series) -> bool:
    corrections = series.first.text("CorrectedImage")
    return series.first.text("ScatterCorrected") == "NO" or bool(corrections and "SCAT" not in corrections)


def has_few_counts(series: Series, peers: list[Series]) -> bool:
    """Tell whether it is a preview, or was made from less of the acquisition's time than one of its peers."""
    if "PREVIEW" in series.first.text("SeriesDescription"):
        return True
    return bool(peers) and 0 < series.frame_duration_ms < _FEW_COUNTS * max(peer.frame_duration_ms for peer in peers)


def fitness_notices(series: Series, overrides: Overrides) -> list[Notice]:
    """Say what makes the series that is read unfit for staging or measuring."""
    notices = []
    minutes = uptake_minutes(series, overrides)
    if minutes and _TOO_EARLY_MINUTES[0] <= minutes < _TOO_EARLY_MINUTES[1]:
        notices.append(Notice.of("early_scan", minutes=round(minutes)))
    if is_described_as_uncorrected(series):
        notices.append(Notice("described_as_uncorrected"))
    if lacks_scatter_correction(series):
        notices.append(Notice("no_scatter_correction"))
    return notices
