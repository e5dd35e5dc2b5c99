"""This module exports an output folder. It plans the study, gathers each patient's rows, and writes them."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path

from mamip.domain.outline import DEFAULT_RULE
from mamip.domain.recipe import Recipe
from mamip.domain.volume_rule import VolumeRule
from mamip.export.agreement import statistics
from mamip.export.codes import code_rows
from mamip.export.folder import claim_folder, others_in, published, write_folder
from mamip.export.images import FACES
from mamip.export.patient import Job, Tables, failed
from mamip.export.patient_table import PatientTable
from mamip.export.plan import REASONS, LeftOut, Patient, Plan, plan_study
from mamip.export.pseudonyms import KEY, add_names, names_beside
from mamip.export.reads import Rules
from mamip.export.rows import Row
from mamip.plumbing.errors import Refusal, spelled
from mamip.plumbing.progress import progress_bar, say
from mamip.plumbing.threads import thread_count
from mamip.plumbing.workers import Workers
from mamip.store.export_cache import ExportCache
from mamip.store.findings import Findings
from mamip.store.names import FINDINGS
from mamip.store.output import OutputFolder

_COMMON_RULE = "suv4"
"""This rule is taken where the scans have none in common, and for responses where theirs is a share of SUVmax."""
_SCANS_FOR_A_PROCESS = 12
"""Fewer scans than this are done sooner than a process has started."""
_MOST_PROCESSES = 8


@dataclass(frozen=True)
class Request:
    """A request holds the arguments of `mamip.export`."""

    out: Path
    folder: Path
    volume_rule: str | None = None
    patients: Path | None = None
    key: Path | None = None
    reviewed_only: bool = False
    second_read: Path | None = None
    first_answer: bool = False
    images: bool = False
    radiomics: bool = False
    identities: bool = False
    workers: int | None = None


@dataclass(frozen=True)
class Export:
    """An export holds what was written. For example, `pandas.DataFrame(export.tables["scans"])` is scans.csv."""

    folder: Path
    tables: Tables = field(repr=False)
    """Each table's rows are listed under its file's name without the ending."""
    key_table: Path
    """This file says whom each pseudonym stands for."""
    left_out: list[LeftOut]
    notes: list[str]
    """The notes say what a user of the tables should know."""


def export_study(request: Request) -> Export:
    out, key_file = request.out, request.key or request.out / KEY
    if not out.is_dir() or not any(entry.is_result for entry in OutputFolder(out).index.refreshed().values()):
        raise Refusal(f"{out} holds no results. Give the output folder of `mamip detect`, with a folder for each scan.")
    table = PatientTable(request.patients) if request.patients else None
    key = claim_folder(request.folder, key_file, filter(None, (out, request.patients, request.second_read)))
    takes_blinded_reads = not request.second_read and not request.first_answer
    plan = plan_study(out, key, table, request.reviewed_only, request.second_read, takes_blinded_reads)
    rules = _rules(plan, request.volume_rule)
    job = Job(out, key, rules, request.first_answer, request.radiomics, request.folder if request.images else None)
    gathered = _gathered(job, plan.patients, request.workers)
    left_out = sorted([*plan.left_out, *(LeftOut(**row) for row in gathered["left_out"])], key=lambda x: x.scan)
    _check(gathered["scans"], left_out, rules)
    tables = {name: gathered[name] for name in ("scans", "lesions", "responses")}
    tables["left_out"] = [x._asdict() | {"explanation": REASONS[x.reason]} for x in left_out]
    if _second_read_in_words(request, plan):
        tables |= {name: gathered[name] for name in ("agreement_scans", "agreement_lesions")}
        tables["agreement"] = statistics(gathered["agreement_scans"], gathered["agreement_lesions"])
    if request.radiomics:
        tables["radiomics"] = gathered["radiomics"]
    notes = [*_notes_on_findings(gathered), *map(spelled, _notes_on_request(request, plan, table, gathered))]
    tables["codes"] = code_rows(tables["scans"], tables["responses"])
    named = [*gathered["scans"], *(x._asdict() | {"left_out": x.detail or REASONS[x.reason]} for x in left_out)]
    add_names(key_file, named)
    tables = published(tables, request.identities)
    write_folder(request.folder, tables, gathered["cohort"], notes, key, request.identities)
    if others := others_in(request.folder):
        say(f"Before you share {request.folder}, check what no export wrote: {', '.join(others)}.", "yellow")
    return Export(request.folder, tables, names_beside(key_file), left_out, notes)


def _second_read_in_words(request: Request, plan: Plan) -> str:
    """Say what the scans are compared with for the agreement. It is empty if there is nothing."""
    if request.first_answer:
        return "the model's first answer to the reviewed scans"
    if request.second_read:
        return "another output folder's"
    return "the blinded one, as it was first signed" if any(scan.second_read for scan in plan.scans) else ""


def _rules(plan: Plan, asked: str | None) -> Rules:
    if asked:
        return Rules(asked, asked)
    if len(plan.rules) != 1 or not plan.scans:
        return Rules(_COMMON_RULE, _COMMON_RULE)
    theirs = Recipe(**Findings.read(plan.scans[0].folder / FINDINGS).settings).volume_rule or DEFAULT_RULE
    rule = VolumeRule.named(theirs)
    return Rules(theirs, theirs if rule and rule.kind != "percent" else _COMMON_RULE)


def _gathered(job: Job, patients: list[Patient], workers: int | None) -> Tables:
    """Give all patients' rows, in the order of their pseudonyms."""
    done = {patient.pseudonym: job.kept_tables(patient) for patient in patients}
    waiting = [patient for patient in patients if done[patient.pseudonym] is None]
    useful = sum(len(patient.scans) for patient in waiting) // _SCANS_FOR_A_PROCESS
    count = workers or min(useful, thread_count(), _MOST_PROCESSES)
    with progress_bar() as bar:
        done |= dict(bar.track(Workers(count).map(job, waiting, failed), len(waiting), description="Measuring"))
    ExportCache(job.out).forget_all_but(done)
    names = ("scans", "lesions", "responses", "left_out", "agreement_scans", "agreement_lesions", "radiomics")
    each = list(filter(None, done.values()))
    return {name: [row for x in each for row in x.get(name, [])] for name in (*names, "cohort", "unsaved_links")}


def _check(scans: list[Row], left_out: list[LeftOut], rules: Rules) -> None:
    if not scans:
        first = left_out[0]
        raise Refusal(f"every scan is left out. The first is {first.folder}: {REASONS[first.reason]} {first.detail}")
    if rules.tables == DEFAULT_RULE and len(ways := dict.fromkeys(row["default_rule"] for row in scans)) > 1:
        raise Refusal(
            f"the default is not one rule for these scans: it is {', and '.join(ways)}. "
            "Choose a published rule with `volume_rule=`."
        )


def _notes_on_findings(gathered: Tables) -> Iterator[str]:
    scans = gathered["scans"]
    yield from sorted({row["caveat"] for row in scans} - {""})
    counted: dict[str, Callable[[Row], bool]] = {
        "Scans with findings that no reader has decided on: {} of {}.": lambda row: row["state"] != "reviewed",
        "Scans with edits that are not saved, and so are in no table: {} of {}.": itemgetter("unsaved_edits"),
        "Scans whose report has another PSA than the table of patients, which holds: {} of {}.": itemgetter(
            "has_two_psas"
        ),
        "Scans whose report has a PSA that is not one figure in ng/mL: {} of {}.": itemgetter("has_unread_psa"),
    }
    for words, applies in counted.items():
        if count := sum(map(applies, scans)):
            yield words.format(count, len(scans))
    if count := len(gathered["unsaved_links"]):
        yield f"Comparisons with links that are not saved, and so are in no table: {count}."


def _header_ids(patient: Patient) -> set[str]:
    return {scan.header_id for scan in patient.scans} - {""}


def _notes_on_request(request: Request, plan: Plan, table: PatientTable | None, gathered: Tables) -> Iterator[str]:
    scans = len(gathered["scans"])
    if len(plan.rules) > 1 and not request.volume_rule:
        yield f"The scans were read under different volume rules, so all are measured again by {_COMMON_RULE}."
    if count := sum(not row["patient_id"] for row in gathered["scans"]):
        yield f"Scans that name no patient, and so count as one each: {count}. Join them with `patients=`."
    if count := sum(len({scan.facts.birth_date for scan in x.scans} - {""}) > 1 for x in plan.patients):
        yield f"Patient IDs whose scans differ in the date of birth, and so are not compared: {count}. See `patients=`."
    patients_of_id = Counter(header_id for patient in plan.patients for header_id in _header_ids(patient))
    overruled = {
        "Patients whom the table of patients joins from several IDs: {}.": sum(
            len(_header_ids(x)) > 1 for x in plan.patients
        ),
        "IDs that the table of patients splits among several patients: {}.": sum(
            n > 1 for n in patients_of_id.values()
        ),
        "Scans that the table of patients dates otherwise than their headers: {}.": sum(
            x.is_redated for x in plan.scans
        ),
    }
    yield from (words.format(count) for words, count in overruled.items() if count)
    if table and (lines := table.unused_lines()):
        yield f"Lines of the table of patients that fit no scan: {', '.join(map(str, lines))}."
    if second := _second_read_in_words(request, plan):
        if (rule := gathered["scans"][0]["volume_rule"]) != DEFAULT_RULE:
            yield f"Both reads are outlined by {rule}, so their volumes differ only by the lesions and what was drawn."
        yield f"The second read is {second}. Scans that have one: {len(gathered['agreement_scans'])} of {scans}."
    if request.images:
        yield f"The images are those of the reviewed scans: {len(gathered['cohort'])} of {scans}. {FACES}"
    if request.identities:
        yield "These tables name patients and readers."
