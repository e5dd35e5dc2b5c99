"""A scan's two reads side by side. Their lesions are paired as in the export's agreement."""

import base64
from collections.abc import Callable
from typing import NamedTuple

from mamip.domain.lesion import Lesion
from mamip.domain.reading import Reading
from mamip.domain.sign_off import SignOff
from mamip.export.agreement import paired_rows
from mamip.plumbing.errors import Refusal
from mamip.report.picture import jpeg, overview
from mamip.store.folder import ScanFolder

_SAME_OUTLINE_DICE = 0.9
_OF_A_SCAN: dict[str, Callable[[Reading], str]] = {
    "Stage (miTNM)": lambda reading: reading.mitnm,
    "Lesions": lambda reading: str(reading.totals.lesion_count),
    "Tumour volume": lambda reading: f"{reading.totals.volume_ml:.1f} mL",
    "Highest SUVmax": lambda reading: f"{reading.totals.suv_max:.1f}" if reading.totals.suv_max else "",
    "Volume rule": lambda reading: reading.volume_rule.partition(";")[0],
}
_OF_A_LESION: dict[str, Callable[[Lesion, Reading], object]] = {
    "place": lambda lesion, _: (lesion.place.site, lesion.place.region, lesion.place.side),
    "PSMA-RADS": lambda lesion, _: lesion.remarks.certainty,
    "expression score": lambda lesion, reading: reading.expression_score(lesion),
}


class Row(NamedTuple):
    heading: str
    first: str
    second: str
    differs: bool


class SideBySide(NamedTuple):
    scan: list[Row]
    lesions: list[Row]
    """Those on which the reads differ come first. A row's heading says how."""
    pictures: list[str]


def side_by_side(first_folder: ScanFolder, second_folder: ScanFolder) -> SideBySide:
    """Compare the reads as they are saved."""
    first, second = first_folder.reading(), second_folder.reading()
    if not first.study.grid.matches(second.study.grid):
        raise Refusal("the scan has just been corrected. Load the page again.")
    figures = [(heading, words(first), words(second)) for heading, words in _OF_A_SCAN.items()]
    scan = [
        Row("Reader", _signed_by(first_folder), _signed_by(second_folder), differs=False),
        *(Row(heading, one, other, differs=one != other) for heading, one, other in figures),
        Row("Conclusion", first.letter.conclusion, second.letter.conclusion, differs=False),
    ]
    lesions = [
        _lesion_row(first, pair.get("lesion_first"), second, pair.get("lesion_second"), pair["dice"])
        for pair in paired_rows(first, second)[1]
    ]
    pictures = [base64.b64encode(jpeg(overview(reading)).getvalue()).decode() for reading in (first, second)]
    return SideBySide(scan, sorted(lesions, key=lambda row: not row.differs), pictures)


def _signed_by(folder: ScanFolder) -> str:
    sign_off = findings.sign_off if (findings := folder.last_findings()) else SignOff()
    return f"{sign_off.signature_in_words()} {sign_off.amendment_in_words()}".strip()


def _lesion_row(first: Reading, first_id: int | None, second: Reading, second_id: int | None, dice: float) -> Row:
    cells = _in_words(first, first_id), _in_words(second, second_id)
    if first_id is None or second_id is None:
        return Row(f"Only in the {'second' if first_id is None else 'first'} read", *cells, differs=True)
    one, other = first[first_id], second[second_id]
    differences = [name for name, value in _OF_A_LESION.items() if value(one, first) != value(other, second)]
    if dice < _SAME_OUTLINE_DICE:
        differences.append(f"segmentation (Dice {dice:.2f})")
    return Row(f"Another {', '.join(differences)}" if differences else "The same", *cells, differs=bool(differences))


def _in_words(reading: Reading, lesion_id: int | None) -> str:
    if lesion_id is None:
        return ""
    lesion, score = reading[lesion_id], reading.expression_score(reading[lesion_id])
    parts = (
        f"{lesion.id}. {lesion.place.describe() or 'no place named'}",
        f"{lesion.volume_ml:.1f} mL",
        f"SUVmax {lesion.suv_max:.1f}",
        "" if score is None else f"expression score {score}",
        f"PSMA-RADS {lesion.remarks.certainty}" if lesion.remarks.certainty else "",
    )
    return ", ".join(filter(None, parts))
