"""Result folders as research data: reviewed scans as a cohort, and any scans as predictions."""

from functools import partial
from pathlib import Path

from mamip.datasets.case import Case, LabelledStudy
from mamip.datasets.cohort import Cohort, file_stamp, patient_name, read_cohort
from mamip.domain.tracers import tracer_family
from mamip.evaluate.scoring import Prediction, Reference
from mamip.evaluate.sources import Predicted, bare_name, predicted_masks
from mamip.imaging.region import label_map
from mamip.io.masks import read_mask
from mamip.io.tree import File
from mamip.io.volume import stem
from mamip.plumbing.errors import Refusal
from mamip.store.output import SUMMARY, OutputFolder
from mamip.store.state import FINDINGS, MASK, OUTLINES, State


def open_cohort(path: str | Path, tracer: str | None = None, structures: str | None = None) -> Cohort:
    """An output folder's reviewed scans, or a cohort of any other layout."""
    root = Path(path)
    if not (states := OutputFolder(root).results()):
        return read_cohort(root, tracer, structures)
    cohort = Cohort("reviewed results")
    for state in states:
        findings, source, name = state.findings, state.findings.source, state.scan_folder.name
        if not findings.is_complete_review:
            reason = (
                f"{findings.undecided} findings are not decided" if findings.reviews else "no reader has reviewed it"
            )
            cohort.skipped.append(f"{name}: {reason}.")
            continue
        load, patient = partial(_load_reviewed, state), patient_name(source.patient_id, name)
        stamp, aliases = (
            file_stamp(File(state.file(FINDINGS)), File(state.file(MASK))),
            (source.series_uid or source.path,),
        )
        cohort.cases.append(Case(name, patient, load, stamp, None, tracer_family(source.tracer), aliases))
    return cohort.settled(root, tracer)


def _load_reviewed(state: State) -> LabelledStudy:
    study = state.study()
    mask = read_mask(state.file(MASK), study.grid, instances=True)
    sites = {lesion.id: lesion.remarks().site for lesion in state.findings.lesions}
    named = {n: site for n, (value, _) in enumerate(mask.lesions, 1) if (site := sites.get(value))}
    return LabelledStudy(study, label_map(study.grid, mask.numbered()), named, mask.notes)


def find_predictions(path: Path) -> list[Predicted]:
    """Those of an output folder, or a mask or a folder of masks."""
    if not path.exists():
        raise Refusal(f"{path} does not exist. Check the path.")
    states = OutputFolder(path).results()
    return list(map(_predicted, states)) if states or (path / SUMMARY).exists() else predicted_masks(path)


def _predicted(state: State) -> Predicted:
    findings, source, name = state.findings, state.findings.source, state.scan_folder.name
    keys = (source.series_uid or source.path, name, bare_name(name), bare_name(stem(Path(source.path).name)))
    made_by = findings.model.info(), findings.has_readers_work, findings.unlike_training_data
    return Predicted(keys, partial(_load_prediction, state), *made_by)


def _load_prediction(state: State, reference: Reference, structures: str | None) -> Prediction:
    findings = state.findings
    mask = read_mask(state.file(MASK), reference.grid, instances=True)
    if mask.by_value().keys() - {lesion.id for lesion in findings.lesions}:
        raise Refusal(f"{state.file(MASK)} has labels that its findings.json lacks. Score the mask by itself.")
    scores = {x.id: 1.0 if x.score is None else x.score for x in (*findings.lesions, *findings.candidates)}
    candidates = {}
    same_scan = reference.study is not None and reference.study.pet.digest == findings.source.voxels
    if same_scan and not findings.reviews and state.file(OUTLINES).exists():
        regions = state.regions(reference.grid)
        candidates = {candidate.id: regions[candidate.id] for candidate in findings.candidates}
    places = {lesion.id: lesion.place for lesion in findings.lesions}
    return Prediction(mask.by_value(), scores, candidates, notes=mask.notes, places=places)
