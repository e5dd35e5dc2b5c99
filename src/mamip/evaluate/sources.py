"""Finds the references to score, and the prediction that belongs to each."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mamip.datasets.case import Case
from mamip.datasets.cohort import Cohort, read_cohort
from mamip.evaluate.scoring import Prediction, Reference
from mamip.imaging.region import flat_lesions
from mamip.io.inputs import read_scan
from mamip.io.masks import read_mask, read_own_grid
from mamip.io.tree import File, walk
from mamip.io.volume import is_volume, stem
from mamip.plumbing.errors import Refusal
from mamip.store.findings import Findings
from mamip.store.results import FINDINGS, OUTLINES, read_findings, read_outlines


@dataclass(frozen=True)
class Expected:
    """A reference that is not loaded yet. `keys` are the names that its prediction may go by, the surest first."""

    name: str
    patient: str
    keys: tuple[str, ...]
    load: Callable[[], Reference]

    @classmethod
    def of(cls, case: Case) -> "Expected":
        return cls(case.name, case.patient, (*case.aliases[:1], case.name, *case.aliases), partial(reference_of, case))


@dataclass(frozen=True)
class Predicted:
    mask: File
    keys: tuple[str, ...]
    findings: Findings | None = None

    def load(self, reference: Reference, structures: str | None = None) -> Prediction:
        findings = self.findings
        if not findings:
            return Prediction(flat_lesions(read_mask(self.mask, reference.grid, structures=structures).labels))
        ids = [lesion.id for lesion in findings.lesions]
        mask = read_mask(self.mask, reference.grid, instances=True)
        lesions = {mask.values[label]: flat for label, flat in flat_lesions(mask.labels).items()}
        if set(lesions) - set(ids):
            raise Refusal(f"{self.mask} has labels that its findings.json lacks. Score the mask by itself.")
        scores = {x.id: 1.0 if x.score is None else x.score for x in (*findings.lesions, *findings.candidates)}
        candidates = {}
        same_scan = reference.scan is not None and reference.scan.digest == findings.source.voxels
        if same_scan and not findings.reviewed and self.mask.path.with_name(OUTLINES).exists():
            outlines = read_outlines(self.mask.path.parent)
            candidates = {candidate.id: outlines[candidate.id] for candidate in findings.candidates}
        return Prediction(lesions, scores, candidates)


def reference_of(case: Case) -> Reference:
    labelled = case.load()
    return Reference(
        case.name, case.patient, labelled.scan.grid, flat_lesions(labelled.labels), labelled.scan, labelled.sites
    )


def _bare(name: str) -> str:
    """Without nnU-Net's channel number, or the folder that `detect` puts in front."""
    return re.sub(r"^images(T[rs])?_", "", name)[:-5] if re.search(r"_000\d$", name) else name


def _masks(path: Path) -> dict[str, File]:
    if path.is_file() and path.suffix.lower() != ".zip":
        return {stem(path.name): File(path)}
    files = [file for file in walk(path, []) if is_volume(file.name)]
    return {stem("_".join(Path(str(file)).relative_to(path).parts)): file for file in files}


def _load_mask(name: str, file: File, image: Path | None, structures: str | None) -> Reference:
    if image:
        scan = read_scan(image)
        return Reference(
            name, name, scan.grid, flat_lesions(read_mask(file, scan.grid, structures=structures).labels), scan
        )
    if not is_volume(file.name):
        raise Refusal(f"{file} is not a volume file. For a SEG or an RTSTRUCT, give its PET with --images.")
    mask, grid = read_own_grid(file)
    return Reference(name, name, grid, flat_lesions(mask.labels))


def find_references(
    path: Path, images: Path | None, tracer: str | None, structures: str | None
) -> tuple[list[Expected], Cohort | None]:
    try:
        cohort = read_cohort(path, tracer, structures)
    except Refusal:
        masks = _masks(path) if path.exists() and path.suffix.lower() not in (".csv", ".tsv", ".txt", ".xlsx") else {}
        if not masks or (path / "dataset.json").exists():
            raise
    else:
        return list(map(Expected.of, cohort.cases)), cohort
    pets = dict.fromkeys(masks, images)
    if images and path.is_dir():
        known = {key: file.path for name, file in _masks(images).items() for key in (_bare(name), name)}
        if lacking := [name for name in masks if name not in known]:
            raise Refusal(f"{images} has no PET named like the mask {lacking[0]}.")
        pets = {name: known[name] for name in masks}
    return [Expected(n, n, (n,), partial(_load_mask, n, file, pets[n], structures)) for n, file in masks.items()], None


def find_predictions(path: Path) -> list[Predicted]:
    if not path.exists():
        raise Refusal(f"{path} does not exist. Check the path.")
    results = sorted([*path.glob(FINDINGS), *path.glob(f"[!.]*/{FINDINGS}")]) if path.is_dir() else []
    if not results and not (path / "summary.csv").exists():
        return [Predicted(file, (name, _bare(name))) for name, file in _masks(path).items()]
    predictions = []
    for result in results:
        findings, name = read_findings(result), result.resolve().parent.name
        source = findings.source
        keys = (source.series_uid or source.path, name, _bare(name), _bare(stem(Path(source.path).name)))
        predictions.append(Predicted(File(result.with_name("lesions.nii.gz")), keys, findings))
    return predictions


def pair_up(references: list[Expected], predictions: list[Predicted]) -> list[Predicted | None]:
    """For each reference, the prediction that shares a name with it and with no other."""
    by_key = defaultdict(list)
    for prediction in predictions:
        for key in set(prediction.keys):
            by_key[key].append(prediction)
    claims = Counter(key for reference in references for key in set(reference.keys))
    return [
        next((by_key[key][0] for key in reference.keys if claims[key] == 1 and len(by_key[key]) == 1), None)
        for reference in references
    ]
