"""Opens result folders as research data: reviewed scans as a cohort, and any scans as predictions."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from mamip.datasets.case import Case, LabelledStudy
from mamip.datasets.cohort import Cohort, file_stamp, is_simulated, patient_name, read_cohort
from mamip.datasets.public import public_patient
from mamip.domain.tracers import tracer_family
from mamip.evaluate.scoring import Prediction, Reference
from mamip.evaluate.sources import Predicted, bare_name, predicted_masks
from mamip.imaging.region import label_map
from mamip.io.masks import read_mask
from mamip.io.tree import File
from mamip.io.volume import stem
from mamip.plumbing.errors import Misuse, Refusal
from mamip.store.findings import Findings
from mamip.store.mask_edits import folder_lesions
from mamip.store.names import FINDINGS, FIRST_FINDINGS, MASK, OUTLINES
from mamip.store.output import SUMMARY, OutputFolder
from mamip.store.state import State


def open_cohort(
    path: str | Path, tracer: str | None = None, structures: str | None = None, *, unreviewed: bool = False
) -> Cohort:
    """Open an output folder's reviewed scans, or a cohort of any other layout.

    With `unreviewed`, the folder's other scans count too, with the findings that no reader has rejected.
    """
    root = Path(path)
    if not (states := OutputFolder(root).results()):
        if unreviewed and root.exists():
            raise Misuse(f"`unreviewed=` takes an output folder of `mamip detect`, and {root} holds no results.")
        return read_cohort(root, tracer, structures)
    sources = [Path(state.findings.source.path) for state in states if not state.findings.is_sample]
    cohort = Cohort(
        "results, reviewed or not" if unreviewed else "reviewed results",
        simulated=all(source.name and is_simulated(source.parent) for source in sources),
    )
    for state in states:
        findings, case = state.findings, _case(state)
        if findings.is_sample:
            cohort.skipped.append(f"{case.name}: it is the worklist's simulated sample.")
        elif findings.is_complete_review:
            cohort.cases.append(case)
        elif unreviewed:
            cohort.cases.append(case)
            cohort.taught_by[case.fingerprint] = findings.model.info()
        elif findings.revision:
            cohort.skipped.append(f"{case.name}: {findings.open_findings} findings are not decided.")
        else:
            cohort.skipped.append(f"{case.name}: no reader has reviewed it.")
    if not cohort.cases:
        cohort.skipped.insert(0, "Review them, or let `mamip train --unreviewed` learn from the model's findings.")
    return cohort.settled(root, tracer)


def _case(state: State) -> Case:
    source, name = state.findings.source, state.scan_folder.name
    public = public_patient(source.patient_id, source.path)
    return Case(
        name,
        patient_name(source.patient_id, public or name),
        partial(_load_labelled, state),
        file_stamp(File(state.file(FINDINGS)), File(state.file(MASK))),
        tracer="psma" if source.radiotracer.family == "psma" else tracer_family(source.tracer),
        aliases=(source.series_uid or source.path or name,),
        public_patient=public,
    )


def _load_labelled(state: State) -> LabelledStudy:
    study = state.study()
    mask = folder_lesions(state, study.grid)
    sites = {lesion.id: lesion.remarks().site for lesion in state.findings.lesions}
    named = {n: site for n, (value, _) in enumerate(mask.lesions, 1) if (site := sites.get(value))}
    return LabelledStudy(study, label_map(study.grid, mask.numbered()), named, mask.notes)


def find_predictions(path: Path, first_answer: bool = False) -> list[Predicted]:
    """Find those of an output folder, or a mask or a folder of masks.

    With `first_answer`, a reviewed scan gives what its model found before any reader saw it.
    """
    if not path.exists():
        raise Refusal(f"{path} does not exist. Check the path.")
    states = OutputFolder(path).results()
    if first_answer:
        if not states:
            raise Misuse(f"`first_answer=` takes an output folder of `mamip detect`, and {path} holds no results.")
        return [_predicted(first) for state in states if (first := _first_answer(state))]
    return list(map(_predicted, states)) if states or (path / SUMMARY).exists() else predicted_masks(path)


def _first_answer(state: State) -> State | None:
    """Give the state before any review, or None where the outlines were given or the model's were not kept."""
    if not state.findings.model.trained_on:
        return None
    if not state.findings.revision:
        return state
    if not state.file(FIRST_FINDINGS).exists():
        return None
    prefix = FIRST_FINDINGS.removesuffix(FINDINGS)
    return replace(state, findings=Findings.read(state.file(FIRST_FINDINGS)), prefix=prefix)


def _predicted(state: State) -> Predicted:
    findings, source, name = state.findings, state.findings.source, state.scan_folder.name
    keys = (source.series_uid or source.path, name, bare_name(name), bare_name(stem(Path(source.path).name)))
    made_by = findings.model.info(), findings.has_readers_work, findings.unlike_training_data
    return Predicted(keys, partial(_load_prediction, state), *made_by)


def _load_prediction(state: State, reference: Reference, structures: str | None) -> Prediction:
    findings = state.findings
    if state.prefix:  # a first answer has no outlines beside its mask, and nobody edits it
        mask = read_mask(state.file(MASK), reference.grid, instances=True)
    else:
        mask = folder_lesions(state, reference.grid)
    if mask.by_value().keys() - {lesion.id for lesion in findings.lesions}:
        raise Refusal(f"{state.file(MASK)} has labels that its findings.json lacks. Score the mask by itself.")
    scores = {x.id: 1.0 if x.score is None else x.score for x in (*findings.lesions, *findings.candidates)}
    candidates = {}
    same_scan = reference.study is not None and reference.study.pet.digest == findings.source.voxels
    if same_scan and not findings.revision and state.file(OUTLINES).exists():
        regions = state.regions(reference.grid)
        candidates = {candidate.id: regions[candidate.id] for candidate in findings.candidates}
    places = {lesion.id: lesion.place for lesion in findings.lesions}
    return Prediction(mask.by_value(), scores, candidates, notes=mask.notes, places=places)
