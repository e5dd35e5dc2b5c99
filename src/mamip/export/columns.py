"""Every column of an export is listed here with its unit and its definition. No other column is written."""

from typing import NamedTuple

from mamip.domain.place import SITES
from mamip.domain.reference import DIAMETERS_MM


class Column(NamedTuple):
    """A column has a name, a unit and a definition, which the study's dictionary repeats."""

    name: str
    unit: str
    definition: str
    identifies: bool = False
    """If this is true, the column is written only where identities are asked for."""


_SITE_WORDS = {
    "local": "the prostate, its bed and the seminal vesicles",
    "regional_node": "the pelvic lymph nodes",
    "distant_node": "the distant lymph nodes",
    "bone": "bone",
    "visceral": "the viscera and other soft tissue",
}
_SUV = "SUV (g/mL)"
_TLA = "SUV × mL"
_PATIENT = Column("patient", "", "The patient's pseudonym. It is the same in every export with the same key.")
_SCAN = Column("scan", "", "The scan's pseudonym.")
_DAY = Column("day", "days", "Since the patient's first scan, even if that is left out.")
_RULE = Column("volume_rule", "", "The rule by which every volume of this table was outlined.")
_LESION = Column("lesion", "", "The lesion's number in its scan's report and mask.")


def _totals(prefix: str, where: str, remark: str = "") -> list[Column]:
    """List the columns of the totals over some lesions."""
    return [
        Column(f"{prefix}lesion_count", "", f"The number of lesions in {where}.{remark}"),
        Column(f"{prefix}volume_ml", "mL", f"The tumour volume in {where}.{remark}"),
        Column(f"{prefix}tla", _TLA, f"Total lesion activity, the volume times its mean SUV, in {where}.{remark}"),
        Column(f"{prefix}suv_max", _SUV, f"The hottest tumour voxel in {where}."),
        Column(f"{prefix}suv_mean", _SUV, f"The mean over all tumour voxels in {where}."),
        Column(f"{prefix}suv_peak", _SUV, f"The highest mean in a sphere of 1 mL, over the lesions in {where}."),
    ]


_UNSEEN = " Empty where there is none, but the scan cannot rule one out."
_SPHERE_WORDS = {
    "liver": "the liver",
    "spleen": "the spleen",
    "blood_pool": "the blood pool",
    "parotid": "a parotid gland",
}
SCANS = (
    *(_PATIENT, _SCAN, _DAY),
    Column("visit", "", "The scan's number among the patient's exported scans, from 1."),
    Column("age_years", "years", "On the day of the scan. 90 stands for 90 and over."),
    Column("weight_kg", "kg", "The weight that the SUV was worked out with."),
    Column("tracer", "", "The ligand, or psma or fdg where only the family is known. Empty where none is named."),
    Column("tracer_family", "", "psma, fdg, other or unknown. Scans of an unknown tracer are taken as PSMA scans."),
    Column("nuclide", "", "Such as Ga-68."),
    Column("dose_mbq", "MBq", "The injected activity."),
    Column("uptake_minutes", "min", "From the injection to the time that the scan was corrected to."),
    Column("scanner", "", "The maker and the model, as far as they are among the names that mamip knows."),
    Column("scanner_code", "", "A pseudonym of the header's maker and model, which tells unknown ones apart too."),
    Column("psa_ng_ml", "ng/mL", "From the table of patients, or else the report. Empty unless it is one figure."),
    Column("psa_below_limit", "", "Whether the PSA was given as under that figure."),
    Column("state", "", "reviewed (a reader decided on every finding), partly reviewed, or not reviewed."),
    Column("unsaved_edits", "", "Whether a reader has edits that are not saved. They are in no table."),
    Column("reader", "", "A pseudonym of the reader whom the report names, or else of the login that saved last."),
    Column("model", "", "What found the lesions, as its architecture and checksum. Empty where outlines were given."),
    _RULE,
    Column("mitnm", "", "The stage by PROMISE V2. This and the other stage columns are empty for other tracers."),
    Column("t", "", "The T category. miTx is a local tumour without a category, or a prostate that is not in view."),
    Column("local_tumour", "", f"Whether there is a local tumour.{_UNSEEN}"),
    Column("n", "", "The N category: miN0, miN1, miN2, 'miN1 or miN2', or miNx."),
    Column("m", "", "The highest M category: miM0, miM1a, miM1b, miM1c, or miMx."),
    Column("m1a", "", f"Whether there is a distant lymph node metastasis.{_UNSEEN}"),
    Column("m1b", "", f"Whether there is a bone metastasis.{_UNSEEN}"),
    Column("m1c", "", f"Whether there is a visceral metastasis.{_UNSEEN}"),
    Column("bone_pattern", "", "uni, oligo (up to three), diss (more) or dmi (diffuse marrow involvement)."),
    Column("stage_uncertain", "", "Whether a lesion's site is uncertain or unnamed, or the trunk is partly unseen."),
    *_totals("", "the whole scan"),
    Column("dmax_mm", "mm", "The greatest distance between the centres of two lesions. It is 0 for one lesion."),
    *(column for site in SITES for column in _totals(f"{site}_", _SITE_WORDS[site], _UNSEEN)),
    *(
        Column(f"{organ}_suv", _SUV, f"The mean in a sphere of {diameter_mm / 10:g} cm in {_SPHERE_WORDS[organ]}.")
        for organ, diameter_mm in DIAMETERS_MM.items()
    ),
    Column("tumour_to_liver", "", "suv_max over liver_suv."),
    Column("psg", "", "suv_mean over parotid_suv, for PSMA scans."),
    Column("psg_score", "", "high where psg is over 1.5, low where it is under 0.5, and otherwise intermediate."),
    Column("warnings", "", "The codes of the warnings in the scan's report, separated by spaces."),
    Column("patient_id", "", "As the header or the table of patients has it.", True),
    Column("patient_name", "", "As the header has it.", True),
    Column("date", "", "The day of the scan, as 2025-01-31.", True),
    Column("folder", "", "The name of the result's folder.", True),
    Column("reader_name", "", "The reader whom `reader` stands for.", True),
    Column("indication", "", "From the report.", True),
    Column("conclusion", "", "From the report.", True),
)
LESIONS = (
    *(_PATIENT, _SCAN, _DAY, _LESION),
    Column("track", "", "What a lesion keeps from scan to scan. Where lesions merge or split, the largest keeps it."),
    Column("merged_tracks", "", "The other tracks of the scan before that have run into it, separated by spaces."),
    Column("split_from", "", "The track of the scan before that it has split from."),
    Column("change", "", "Since the scan before: new, larger, similar, smaller, was_there (as uptake) or outside."),
    Column("site", "", f"{', '.join(SITES)}. A confluent lesion has the site of its largest part."),
    Column("region", "", "The region by PROMISE V2."),
    Column("side", "", "left, right or midline."),
    Column("structure", "", "The exact bone or organ, where the CT's labels name it."),
    Column("place_uncertain", "", "Whether the proposed site is in doubt."),
    _RULE,
    Column("volume_ml", "mL", "The volume of its outline."),
    Column("tla", _TLA, "The volume times the mean SUV."),
    Column("suv_max", _SUV, "Its hottest voxel."),
    Column("suv_mean", _SUV, "The mean over its voxels."),
    Column("suv_peak", _SUV, "The highest mean in a sphere of 1 mL that is centred in it."),
    Column("long_axis_mm", "mm", "The longest diameter of its largest axial section."),
    Column("short_axis_mm", "mm", "The width at right angles to that."),
    Column("height_mm", "mm", "Its length from head to foot."),
    *(
        Column(f"{x}_mm", "mm", f"Its centre in the scanner, towards the {x}.")
        for x in ("left", "posterior", "superior")
    ),
    Column("expression_score", "", "0 to 3, by PROMISE V2."),
    Column("certainty", "", "The reader's PSMA-RADS 1.0 category. Findings of 1 and 2 are benign, and in no table."),
    Column("score", "", "The model's score, from 0 to 1."),
    Column("origin", "", "Who found it: model, reader or first_read."),
    Column("decision", "", "accepted or unreviewed."),
    Column("drawn_by_reader", "", "Whether a reader drew this outline, which the volume rule then leaves as it is."),
    Column("under_threshold", "", "Whether it does not reach the rule's threshold, and so is kept as one voxel."),
    Column("touches_edge", "", "Whether it reaches the edge of the image."),
    Column("comment", "", "The reader's comment.", True),
)


_COUNTED = " Unlike in scans.csv, a lesion under the threshold, or benign in the other scan, has none."


def _response(suffix: str, which: str, chosen: str) -> list[Column]:
    return [
        Column(f"{suffix.lstrip('_') or 'previous'}_scan", "", chosen),
        Column(f"recip{suffix}", "", f"RECIP 1.0 against {which}: CR, PR, SD or PD."),
        Column(f"withheld{suffix}", "", f"Why recip{suffix} is empty, such as no_disease or no_comparable_scan."),
        Column(f"ppp{suffix}", "", f"PPP against {which}: progression, depends (on clinical data), none or unknown."),
        Column(f"days_between{suffix}", "days", f"Since {which}."),
        Column(f"volume_before_ml{suffix}", "mL", f"The tumour volume of {which}, where both scans cover.{_COUNTED}"),
        Column(
            f"volume_after_ml{suffix}", "mL", f"This scan's tumour volume, where it and {which} both cover.{_COUNTED}"
        ),
        Column(f"volume_change_percent{suffix}", "%", f"Since {which}. Empty where that had no volume."),
        Column(f"tla_change_percent{suffix}", "%", f"Since {which}. Empty where that had no volume."),
        Column(f"new_lesions{suffix}", "", f"The number of lesions that are new since {which}."),
        Column(f"partial{suffix}", "", f"Whether this scan or {which} shows trunk or lesions that the other does not."),
        Column(f"cautions{suffix}", "", f"The codes of the cautions against {which}, separated by spaces."),
    ]


RESPONSES = (
    *(_PATIENT, _SCAN, _DAY, _RULE),
    *_response("", "the scan before", "The last comparable scan: of an earlier day, a like tracer and the same trunk."),
    *_response("_baseline", "the baseline", "The first of the comparable scans that lead up to this one."),
    *_response("_nadir", "the nadir", "Of those, the one with the least tumour volume. Of equal ones, the latest."),
)
LEFT_OUT = (
    *(_PATIENT, _SCAN, _DAY),
    Column("reason", "", "A code for why the scan is in no table."),
    Column("explanation", "", "The same in words."),
    Column("folder", "", "The name of the result's folder.", True),
    Column("detail", "", "The message that goes with it.", True),
)
CATEGORIES = ("t", "local_tumour", "n", "m", "mitnm", "recip")
AMOUNTS = ("lesion_count", "volume_ml", "tla", "suv_max", "suv_mean")
"""The agreement of two reads is given by kappa for `CATEGORIES`, and by the ICC for `AMOUNTS`."""
_UNITS = {column.name: column.unit for column in (*SCANS, *RESPONSES)}
AGREEMENT_SCANS = (
    *(_PATIENT, _SCAN, _RULE),
    Column("volume_rule_second", "", "The second read's rule. Where the first's is the default, it keeps its own."),
    Column("matched", "", "The lesions that both reads have."),
    Column("only_first", "", "The lesions that only the first read has."),
    Column("only_second", "", "The lesions that only the second read has."),
    *(
        Column(f"{name}_{read}", _UNITS[name], f"As {name} in the other tables, by the {read} read.")
        for name in (*CATEGORIES, *AMOUNTS)
        for read in ("first", "second")
    ),
)
AGREEMENT_LESIONS = (
    *(_PATIENT, _SCAN, _RULE),
    *(
        Column(f"{name}_{read}", unit, f"The lesion's {words} in the {read} read. Empty if that read lacks it.")
        for name, unit, words in (("lesion", "", "number"), ("site", "", "site"), ("volume_ml", "mL", "volume"))
        for read in ("first", "second")
    ),
    Column("dice", "", "The overlap of the two outlines. Lesions match one to one if they share a voxel."),
)
AGREEMENT = (
    Column("measure", "", "What the reads are compared in."),
    Column("statistic", "", "Cohen's unweighted kappa, ICC(A,1) of absolute agreement, or the lesions' F1."),
    Column("count", "", "The scans or lesions that it rests on."),
    Column("value", "", "Empty where it is undefined, as when every scan is of one category."),
    Column("low", "", "The lower end of its 95% interval, by a bootstrap over patients."),
    Column("high", "", "The upper end of that interval."),
    Column("same_percent", "%", "For a category, how often the reads agree."),
    Column("bias", "", "For an amount, the mean of the second read less the first, in that amount's unit."),
    Column("lower_limit", "", "The bias less 1.96 standard deviations of the differences."),
    Column("upper_limit", "", "The bias plus 1.96 standard deviations of the differences."),
)
RADIOMICS = (_PATIENT, _SCAN, _LESION, _RULE)
CODES = (
    Column("code", "", "A code that stands among the warnings, the cautions, or the reasons for no response."),
    Column("meaning", "", "Its sentence in the reports, without the figures and the names."),
)
DICTIONARY = (
    Column("table", "", "The name of the file or sheet."),
    Column("column", "", "The name of the column."),
    Column("unit", "", "Empty for counts, ratios and text."),
    Column("definition", "", "What it holds. An empty cell always means unknown or undefined, and never no or 0."),
)
TABLES = {
    "scans": SCANS,
    "lesions": LESIONS,
    "responses": RESPONSES,
    "left_out": LEFT_OUT,
    "agreement": AGREEMENT,
    "agreement_scans": AGREEMENT_SCANS,
    "agreement_lesions": AGREEMENT_LESIONS,
    "radiomics": RADIOMICS,
    "codes": CODES,
    "dictionary": DICTIONARY,
}
