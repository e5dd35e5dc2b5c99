"""Chooses a PET's CT from the headers: the one that overlaps it, and was taken with it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from mamip.io.dicom.extent import Extent
from mamip.io.dicom.frames import decimal_values, tolerant
from mamip.io.dicom.series import Series
from mamip.plumbing.errors import Refusal

SAME_SESSION_MINUTES = 45
_FULL_FIELD_MM = 450
_LEAST_SHARE = 0.1
"""A CT and a PET of one part of the body overlap by this share of the shorter one."""


class CtRanking(NamedTuple):
    usable: list[Series]
    """The best CT comes first."""
    unusable: dict[Series, str]
    """These are the other CT volumes, each with the reason. Localizers are in neither."""


def rank_cts(pet: Extent, study: Iterable[Series], *, is_given: bool = False) -> CtRanking:
    """Rank a study's CTs for a PET. If the user has given them, their frames of reference need not be the PET's."""
    study, ranks, unusable = list(study), {}, {}
    other_pets = []
    for series in (series for series in study if series.kind == "pet"):
        with suppress(Refusal), tolerant("its header"):
            other_pets += [] if series.objection() else [series.extent]
    for series in (series for series in study if series.kind == "ct"):
        try:
            with tolerant("its header"):
                if (
                    "LOCALIZER" in series.first.text("ImageType")
                    or max(len(series.files), len(series.slice_positions)) < 3
                ):
                    continue
                if objection := _objection(series, pet, [] if is_given else other_pets, is_given):
                    unusable[series] = objection
                else:
                    ranks[series] = _rank(series, pet)
        except Refusal as error:
            unusable[series] = str(error).rstrip(".")
    return CtRanking(sorted(ranks, key=ranks.__getitem__), unusable)


def adds_to(ct: Extent, taken: list[Extent], pet: Extent) -> bool:
    """Tell whether a further CT of the same session mostly shows a part of the PET that the others do not."""
    if ct.frame_uid != taken[0].frame_uid or abs(ct.minutes_after(taken[0])) > SAME_SESSION_MINUTES:
        return False
    return sum(map(ct.shared_mm, taken)) < ct.shared_mm(pet) / 2


def explain_cts(scans: list[Series], study: list[Series]) -> None:
    """Give each CT volume of a study its verdict."""
    verdicts: dict[Series, str] = {}
    for scan in scans:
        usable, unusable = rank_cts(scan.whole_extent, study)
        taken: list[Extent] = []
        for ct in usable:
            if not taken or adds_to(ct.extent, taken, scan.whole_extent):
                taken.append(ct.extent)
                ct.used, ct.verdict = True, f"it is CT, and the nearest to {scan.title} in place and time"
            else:
                verdicts[ct] = f"it is CT, and {usable[0].title} fits the PET as well or better in place and time"
        verdicts = {ct: f"it is CT, but {reason}" for ct, reason in unusable.items()} | verdicts
    has_ct = any(series.used for series in study if series.kind == "ct")  # without one, the result itself says why
    for ct, verdict in verdicts.items():
        ct.was_rival = has_ct
        if not ct.used:
            ct.verdict = verdict


def _objection(series: Series, pet: Extent, other_pets: list[Extent], is_given: bool) -> str:
    ct = series.extent
    if not series.is_axial:
        return "it is not axial"
    if not _overlaps(ct, pet):
        return "it shows another part of the body than the PET"
    if not is_given and (not ct.frame_uid or ct.frame_uid != pet.frame_uid):
        return "it is not in the PET's frame of reference. If the two belong together, give its folder with --ct"
    if abs(ct.minutes_after(pet)) > SAME_SESSION_MINUTES and any(
        _overlaps(ct, other) and other.began and abs(ct.minutes_after(other)) < SAME_SESSION_MINUTES / 3
        for other in other_pets
    ):
        return f"it was taken with another PET, {abs(ct.minutes_after(pet)):.0f} minutes from this one"
    return ""


def _overlaps(ct: Extent, pet: Extent) -> bool:
    return ct.shared_mm(pet) > _LEAST_SHARE * min(ct.length_mm, pet.length_mm)


def _rank(series: Series, pet: Extent) -> tuple[Any, ...]:
    """Rank a CT, with the best lowest. Among equals, the one with fewer slices is quicker to read and less noisy."""
    ct, first = series.extent, series.first
    minutes, share = abs(ct.minutes_after(pet)), ct.shared_mm(pet) / pet.length_mm
    field_mm = min(decimal_values(first, "PixelSpacing")[1] * first.get("Columns"), _FULL_FIELD_MM)
    is_apart = ct.frame_uid != pet.frame_uid, minutes > SAME_SESSION_MINUTES
    return *is_apart, -round(10 * share), round(minutes / 5), -round(field_mm / 50), len(series.files), series.uid
