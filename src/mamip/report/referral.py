"""What the referrer is told. The text and the PDF both show it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from mamip.domain.lesion import Lesion, is_rated_equivocal
from mamip.domain.reading import Reading
from mamip.domain.sign_off import SignOff
from mamip.domain.stage import EQUIVOCAL_FOCUS
from mamip.notices import numbered
from mamip.report.findings_in_words import SITE_WORDS, findings_by_site

Lines = list[tuple[str, str]]
"""Each line is a heading and its text."""
LESION_COLUMNS = ("#", "Place", "Size, mm", "mL", "SUVmax", "Expression", "PSMA-RADS", "Comment")
_NOT_STATED = "not stated"


@dataclass(frozen=True)
class Referral:
    """The report of one scan, part by part. For example, `Referral.of(reading, "scan 1").text()`."""

    reading: Reading
    patient: str
    """This is the patient's name, ID and birth date, as every page gives them."""
    follow_up: tuple[tuple[str, str], ...] = ()
    """This is the response to treatment since the last scan, as headings and their figures."""
    change: str = ""
    """This tells the change since the last scan in a few sentences. The first page shows these."""
    sign_off: SignOff = field(default_factory=SignOff)
    """This says who read and signed the report. Only the store gives one with a signature."""
    scan_sign_off: SignOff = field(default_factory=SignOff)
    """In a report of the response, this is the sign-off of the later scan, which another reader may have signed."""

    @classmethod
    def of(cls, reading: Reading, title: str) -> Self:
        study = reading.study
        parts = (
            person_name(_attributes(reading).get("PatientName", "")),
            f"ID {study.patient_id}" if study.patient_id else "",
            f"born {study.birth_date}" if study.birth_date else "",
        )
        is_dropped_volume = not (study.origin.path or study.origin.series_uid)
        name = (study.origin.member if is_dropped_volume else "") or title
        return cls(reading, ", ".join(filter(None, parts)) or f"Scan {name}")

    @property
    def title(self) -> str:
        title = "PSMA PET report" if self.reading.stage else "PET report"
        return f"{title}, with the response" if self.follow_up else title

    @property
    def edition(self) -> str:
        """This is the report's date, and the revision of the review that it shows."""
        written_on, revision = self.reading.written_on, self.reading.revision
        return f"{written_on.isoformat()}, revision {revision}" if written_on else f"revision {revision}"

    def examination(self) -> Lines:
        study = self.reading.study
        dose_bq, weight_kg = study.derivation.get("dose_bq"), study.derivation.get("weight_kg")
        lines = {
            "Patient": self.patient,
            "Institution": study.institution,
            "Accession number": study.accession_number,
            "Referred by": person_name(_attributes(self.reading).get("ReferringPhysicianName", "")),
            "Scan date": study.date,
            "Tracer": study.tracer or study.described_tracer,
            "Dose": f"{dose_bq / 1e6:.0f} MBq" if dose_bq else "",
            "Weight": f"{weight_kg:.4g} kg" if weight_kg else "",
            "Uptake time": f"{study.uptake_minutes:.0f} min" if study.uptake_minutes else "",
            "Report": self.edition,
        }
        return [(heading, text or _NOT_STATED) for heading, text in lines.items()]

    def question(self) -> Lines:
        letter = self.reading.letter
        return [("Indication", letter.indication or _NOT_STATED), ("PSA", letter.psa or _NOT_STATED)]

    def cautions(self) -> Lines:
        reading = self.reading
        open_findings = f"The findings are {reading.state} by a physician. This is not a final report."
        status = [] if reading.reviewed else [("Status", open_findings)]
        return [*self.sign_off.cautions(), *status, *(("Warning", warning) for warning in reading.warnings)]

    def stage_in_words(self) -> str:
        stage, tracer = self.reading.stage, self.reading.study.radiotracer
        return stage.describe() if stage else f"No stage is given: PROMISE is for PSMA PET, and this scan has {tracer}."

    def stage_doubts(self) -> str:
        """Say in sentences why the stage may be another. It is empty if nothing speaks for that."""
        if not self.reading.stage:
            return ""
        doubts = [doubt.words for doubt in self.reading.stage.doubts]
        if immaterial := self.reading.stage.immaterial:
            doubts.append(f"Accepting {numbered(immaterial, *EQUIVOCAL_FOCUS)} would change no category")
        if equivocal := [x.id for x in self.reading.lesions if is_rated_equivocal(x.remarks.certainty)]:
            doubts.append(
                f"The stage includes {numbered(equivocal)}, which the reader rates as equivocal (PSMA-RADS 3)"
            )
        return " ".join(f"{doubt}." for doubt in doubts)

    def findings(self) -> Lines:
        return findings_by_site(self.reading)

    def conclusion(self) -> Lines:
        letter = self.reading.letter
        closing = *self.sign_off.closing(letter.reader), *self.scan_sign_off.in_response()
        return [("Conclusion", letter.conclusion or _NOT_STATED), *closing]

    def therapy(self) -> Lines:
        """Say how the scan stands to the PET criteria of the Lu-177 trials. Nothing here says who is eligible.

        The report has these lines only if `Letter.therapy_criteria` asks for them.
        """
        therapy = self.reading.therapy
        if not therapy:
            return [("Lu-177 therapy", "The criteria are for PSMA PET, and do not apply to this tracer.")]
        liver = self.reading.reference_suv.get("liver")
        vision = therapy.vision_in_words(liver[0] if liver else None)
        if unnamed := [lesion.id for lesion in self.reading.lesions if not lesion.site]:
            vision += f" This leaves out {numbered(unnamed)}, for which no site is named."
        if self.reading.study.radiotracer.ligand == "PSMA-1007":
            vision += " The trial used Ga-68 PSMA-11, and the liver takes up more of PSMA-1007."
        lines = [("VISION", vision), ("TheraP", therapy.therap_in_words(self.reading.totals.suv_mean))]
        if foci := [focus.id for focus in self.reading.equivocal]:
            lines.append(("Equivocal", f"These figures leave out {numbered(foci, *EQUIVOCAL_FOCUS)}."))
        return lines

    def figures(self) -> Lines:
        reading, totals = self.reading, self.reading.totals
        uptakes = {name: "{:.1f} ± {:.1f}".format(*suv) for name, suv in reading.reference_suv.items()}
        references = (
            f"{name.replace('_', ' ')} {uptakes.get(name) or f'none ({sphere_or_reason})'}"
            for name, sphere_or_reason in reading.references.items()
        )
        lines = [
            ("Whole body", totals.describe(len(reading.equivocal), in_full=True)),
            *((SITE_WORDS[site], in_site.describe()) for site, in_site in reading.totals_by_site.items()),
            ("Volume rule", reading.volume_rule),
            ("Reference SUV", "; ".join(references) or "none"),
        ]
        if reading.lesions and reading.stage:
            organs = reading.study.radiotracer.reference_organs
            scale = (
                f"A lesion scores 0 with uptake up to that of the blood pool, 1 up to the {' or '.join(organs)}, "
                "2 up to the parotid, and 3 above it."
            )
            unknown = " The ligand is not stated, so there is no score where liver and spleen disagree."
            lines.append(("Expression", scale + unknown if len(organs) > 1 else scale))
        return lines

    def lesions(self) -> list[Lesion]:
        return sorted(self.reading.lesions, key=lambda lesion: lesion.id)

    def benign(self) -> list[Lesion]:
        return sorted(self.reading.benign, key=lambda lesion: lesion.id)

    def row(self, lesion: Lesion) -> tuple[str, ...]:
        """Give a lesion's cells for `LESION_COLUMNS`."""
        size, score = lesion.diameters, self.reading.expression_score(lesion)
        flags = {
            "Not checked.": lesion.status == "proposed",
            "Cut by the scan's edge.": lesion.touches_edge,
            f"Found only by {self.reading.model.name}.": lesion.found_only_by == "proposals",
            "Found only by mamip.": lesion.found_only_by == "second_reader",
        }
        return (
            str(lesion.id),
            lesion.place.describe() or "not named",
            f"{size.long_axis_mm:.0f} × {size.short_axis_mm:.0f} × {size.height_mm:.0f}",
            f"{lesion.measurements.volume_ml:.2f}",
            f"{lesion.suv_max:.1f}",
            "" if score is None else str(score),
            lesion.remarks.certainty or "",
            " ".join([*(flag for flag, applies in flags.items() if applies), lesion.comment]).strip(),
        )

    def text(self) -> str:
        reading = self.reading
        stage = [("Stage", f"{self.stage_in_words()} {self.stage_doubts()}".strip())]
        stage += [("miTNM", reading.mitnm)] if reading.mitnm else []
        change = [*([("Since the last scan", self.change)] if self.change else []), *self.follow_up]
        sections = (
            [*self.examination(), *self.question()],
            [*self.cautions(), *stage],
            self.findings(),
            change,
            self.conclusion(),
            self.therapy() if reading.letter.therapy_criteria else [],
            self.figures(),
        )
        blocks = [[self.title], *([f"{heading}: {text}" for heading, text in lines] for lines in sections)]
        for heading, listed in (
            ("Lesions", self.lesions()),
            ("Benign findings, which are not in the stage or the totals", self.benign()),
        ):
            blocks.append([heading, *map(self._line, listed)] if listed else [])
        blocks.append([reading.model.describe()])
        return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"

    def _line(self, lesion: Lesion) -> str:
        number, place, size, volume, *scores, comment = self.row(lesion)
        figures = [f"{name} {text}" for name, text in zip(LESION_COLUMNS[4:7], scores) if text]
        return f"{number}. {place}: {size} mm, {volume} mL, {', '.join(figures)}. {comment}".strip()


def _attributes(reading: Reading) -> Mapping[str, str]:
    return reading.study.dicom.attributes if reading.study.dicom else {}


def person_name(name: str) -> str:
    """Word a DICOM name. It may stand in letters, in ideographs and by its sound, and each form is kept."""
    forms = []
    for form in name.split("="):
        family, *given = form.split("^")
        is_ideographic = any(ord(letter) >= 0x2E80 for letter in family)
        parts = filter(None, (family.strip(), " ".join(given[:2]).strip()))
        forms.append((" " if is_ideographic else ", ").join(parts))
    first, *others = list(filter(None, forms)) or [""]
    return f"{first} ({', '.join(others)})" if others else first
