"""What the referrer is told. The text and the PDF both show it."""

from dataclasses import dataclass
from typing import Self

from mamip.domain.lesion import Lesion
from mamip.domain.reading import Reading
from mamip.domain.therapy import CRITERIA

Lines = list[tuple[str, str]]
"""Each with its heading."""
LESION_COLUMNS = ("#", "Place", "Size, mm", "mL", "SUVmax", "Expression", "PSMA-RADS", "Comment")
SITE_WORDS = {
    "local": "Local",
    "regional_node": "Regional nodes",
    "distant_node": "Distant nodes",
    "bone": "Bone",
    "visceral": "Visceral",
}


@dataclass(frozen=True)
class Referral:
    reading: Reading
    patient: str
    """As every page names them."""
    follow_up: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, reading: Reading, title: str) -> Self:
        study = reading.study
        stated = study.dicom.attributes if study.dicom else {}
        family, *given = stated.get("PatientName", "").partition("=")[0].split("^")
        name, born = ", ".join(filter(None, (family, " ".join(given[:2]).strip()))), stated.get("PatientBirthDate")
        parts = name, f"ID {study.patient_id}" if study.patient_id else "", born and f"born {_day(born)}"
        return cls(reading, ", ".join(filter(None, parts)) or f"Scan {title}")

    def examination(self) -> Lines:
        study, letter = self.reading.study, self.reading.letter
        dose_bq = study.derivation.get("dose_bq")
        lines = {
            "Patient": self.patient,
            "Date": study.date,
            "Tracer": study.tracer,
            "Dose": f"{dose_bq / 1e6:.0f} MBq" if dose_bq else "",
            "Uptake time": f"{study.uptake_minutes:.0f} min" if study.uptake_minutes else "",
            "Indication": letter.indication,
            "PSA": letter.psa,
        }
        return [(heading, text or "not stated") for heading, text in lines.items()]

    def result(self) -> Lines:
        reading = self.reading
        open_findings = f"The findings are {reading.state} by a physician. This is not a final report."
        return [
            *([] if reading.reviewed else [("Status", open_findings)]),
            *(("Warning", warning) for warning in reading.warnings),
            ("Stage", reading.mitnm),
            *self.follow_up,
            ("Conclusion", reading.letter.conclusion or "not stated"),
            ("Read by", reading.letter.reader or "not stated"),
        ]

    def figures(self) -> Lines:
        reading, totals, therapy = self.reading, self.reading.totals, self.reading.therapy
        spread = f", SUVmean {totals.suv_mean:.1f}, Dmax {totals.dmax_mm:.0f} mm" if totals.lesion_count else ""
        references = (
            f"{name.replace('_', ' ')} "
            + (f"none ({own})" if isinstance(own, str) else "{:.1f} ± {:.1f}".format(*reading.reference_suv[name]))
            for name, own in reading.references.items()
        )
        lines = [
            ("Whole body", totals.describe() + spread),
            *((SITE_WORDS[site], own.describe()) for site, own in reading.totals_by_site.items()),
            ("Volume rule", reading.volume_rule),
            ("Reference SUV", "; ".join(references) or "none"),
        ]
        if therapy.metastases:
            above = "An unknown number" if therapy.metastases_above_liver is None else therapy.metastases_above_liver
            extremes = f"SUVmax from {therapy.lowest_suv_max:.1f} to {therapy.highest_suv_max:.1f}"
            lines += [
                (
                    "VISION",
                    f"{above} of {therapy.metastases} metastases above the liver. It asks for {CRITERIA['VISION']}",
                ),
                (
                    "TheraP",
                    f"{extremes}; {therapy.lesions_up_to_suv_10} at 10 or less. It asks for {CRITERIA['TheraP']}",
                ),
            ]
        return lines

    def lesions(self) -> list[Lesion]:
        return sorted(self.reading.lesions, key=lambda lesion: lesion.id)

    def row(self, lesion: Lesion) -> tuple[str, ...]:
        """With `LESION_COLUMNS`."""
        size, score = lesion.diameters, self.reading.expression_score(lesion)
        flags = "Not checked." * (lesion.status == "proposed"), "Cut by the scan's edge." * lesion.touches_edge
        return (
            str(lesion.id),
            lesion.place.describe() or "not named",
            f"{size.long_axis_mm:.0f} × {size.short_axis_mm:.0f} × {size.height_mm:.0f}",
            f"{lesion.volume_ml:.2f}",
            f"{lesion.suv_max:.1f}",
            "" if score is None else str(score),
            lesion.remarks.certainty or "",
            " ".join(filter(None, (*flags, lesion.comment))),
        )

    def text(self) -> str:
        def lesion_line(row: tuple[str, ...]) -> str:
            figures = (f"{name} {text}" for name, text in zip(LESION_COLUMNS[4:7], row[4:7]) if text)
            return f"{row[0]}. {row[1]}: {row[2]} mm, {row[3]} mL, {', '.join(figures)}. {row[7]}".strip()

        blocks = [
            [f"{heading}: {text}" for heading, text in own]
            for own in (self.examination(), self.result(), self.figures())
        ]
        blocks += [[lesion_line(self.row(lesion)) for lesion in self.lesions()], [self.reading.model.describe()]]
        return "\n\n".join("\n".join(block) for block in [["PSMA PET report"], *blocks] if block) + "\n"


def _day(text: str) -> str:
    return f"{text[:4]}-{text[4:6]}-{text[6:]}" if len(text) == 8 else text
