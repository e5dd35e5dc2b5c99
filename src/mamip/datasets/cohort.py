"""Finds the labelled scans of a cohort, however it is laid out."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mamip.datasets.case import Case
from mamip.datasets.cohort_table import read_pairs
from mamip.domain.study import LabelledScan, Site
from mamip.domain.tracers import tracer_family
from mamip.io.inputs import Input, find_inputs, find_one
from mamip.io.layouts import Pair, choose_tracer, find_layout
from mamip.io.masks import read_mask
from mamip.io.tree import File, walk
from mamip.io.volume import is_volume, stem
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest
from mamip.store.results import FINDINGS, read_findings, read_source

if TYPE_CHECKING:
    from mamip.io.dicom.series import Series

_TABLES = (".csv", ".tsv", ".txt", ".xlsx")


@dataclass
class Cohort:
    layout: str
    cases: list[Case] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """What is left out on purpose, and why."""
    broken: list[str] = field(default_factory=list)
    """What should be a case and cannot be."""
    simulated: bool = False
    name: str = ""

    def describe(self) -> list[str]:
        patients = len({case.patient for case in self.cases})
        reasons = [f"Skipped {reason}" for reason in self.skipped]
        return [f"Found {len(self.cases)} scans of {patients} patients ({self.layout}).", *reasons]


def read_cohort(
    path: str | Path, tracer: str | None = None, structures: str | None = None, own_fold: int = 0
) -> Cohort:
    """Only names and headers are read. `own_fold` picks the fold of an nnU-Net folder's own split."""
    root = Path(path)
    if not root.exists():
        raise Refusal(f"{root} does not exist. Check the path.")
    if root.suffix.lower() in _TABLES and root.is_file():
        cohort = _from_pairs("a table", read_pairs(root), structures)
    elif reviewed := sorted([*root.glob(FINDINGS), *root.glob(f"*/{FINDINGS}")] if root.is_dir() else []):
        cohort = _from_reviews(reviewed)
    elif layout := find_layout(root, [file for file in walk(root, []) if is_volume(file.name)], own_fold):
        cohort = _from_pairs(layout.name, layout.pairs, structures)
    elif len(tables := [file for file in root.glob("cohort.*") if file.suffix.lower() in _TABLES]) == 1:
        cohort = _from_pairs("a table", read_pairs(tables[0]), structures)
    else:
        cohort = _from_dicom(root, structures)
    cohort.simulated = ((root if root.is_dir() else root.parent) / "simulation.json").exists()
    cohort.name = root.resolve().name
    chosen = choose_tracer(cohort.cases, tracer)
    for other, count in (Counter(c.tracer for c in cohort.cases) - Counter(c.tracer for c in chosen)).items():
        cohort.skipped.append(f"{count} scans of the tracer {other}; --tracer {other} or --tracer all takes them.")
    counts = Counter(case.name for case in chosen)
    cohort.cases = [replace(c, name=f"{c.name}_{c.fingerprint[:6]}") if counts[c.name] > 1 else c for c in chosen]
    if not cohort.cases:
        reason = "".join(f" {text}" for text in [*cohort.broken, *cohort.skipped][:3])
        raise Refusal(f"{root} holds no labelled scan.{reason} docs/cohorts.md lists the layouts that are read.")
    return cohort


def _stamp(*files: File) -> str:
    """Cheaper than a checksum, for cohorts of hundreds of gigabytes."""
    stats = {file: file.path.stat() for file in files}
    return digest([(file.path.resolve(), file.member, stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()])


def _load(
    image: Input | Path, mask: File, sites: dict[int, Site], classes: tuple[int, ...] | None, structures: str | None
) -> LabelledScan:
    item = image if isinstance(image, Input) else find_one(image)
    try:
        scan = item.load()
    except Refusal as error:
        raise Refusal(f"the image {item.label}: {error}") from error
    read = read_mask(mask, scan.grid, classes, structures)
    named = {label: site for label, value in read.values.items() if (site := sites.get(value, sites.get(0)))}
    return LabelledScan(scan, read.labels, named, read.notes)


def _from_pairs(layout: str, pairs: list[Pair], structures: str | None) -> Cohort:
    cohort = Cohort(layout)
    for pair in pairs:
        if not pair.image.exists():
            cohort.broken.append(f"{pair.name}: the image {pair.image} is missing.")
        elif pair.mask is None or not pair.mask.is_file():
            unlabelled_test = pair.image.parent.name == "imagesTs"
            reason = f"{pair.name}: the mask {pair.mask or ''} is missing."
            (cohort.skipped if unlabelled_test else cohort.broken).append(reason)
        else:
            mask = File(pair.mask)
            load = partial(_load, pair.image, mask, pair.sites, pair.classes, structures)
            stamp = digest(_stamp(*walk(pair.image, []), mask), pair.classes, structures)
            aliases = (str(pair.image.resolve()), stem(pair.image.name), stem(pair.mask.name))
            cohort.cases.append(Case(pair.name, pair.patient, load, stamp, pair.part, pair.tracer, aliases))
    return cohort


def _patient(patient_id: str, otherwise: str) -> str:
    """Header IDs stay out of logs and model folders."""
    return f"patient_{digest(patient_id)[:10]}" if patient_id else otherwise


def _from_dicom(root: Path, structures: str | None) -> Cohort:
    from mamip.io.dicom.facts import tracer_name

    found = find_inputs([root])
    cohort = Cohort("DICOM with SEG or RTSTRUCT")
    masks = defaultdict(list)
    for series in found.series:
        if series.kind == "mask":
            masks[series.study[0]].append(series)
    for item in found.inputs:
        if item.refusal or not item.series:
            (cohort.broken if item.refusal else cohort.skipped).append(f"{item.label}: {item.refusal or 'no mask.'}")
            continue
        own = [mask for mask in masks[item.patient_id] if _belongs(mask, item.series)]
        if segs := [mask for mask in own if mask.modality == "SEG"]:
            own = segs
        files = [file for mask in own for file in mask.files]
        if len(files) != 1:
            problem = f"it has {len(files)} masks; list the right one in a table" if files else "its mask is missing"
            cohort.broken.append(f"{item.label}: {problem} (a SEG or RTSTRUCT in its frame of reference).")
            continue
        if drawn_on := [
            s for s in item.study if s.uid in _references(own[0]) and s.modality == "PT" and not s.objection()
        ]:
            item = replace(item, series=drawn_on[0], name=drawn_on[0].name)
        assert item.series
        load = partial(_load, item, files[0], {}, None, structures)
        stamp = digest(_stamp(*item.series.files, *files), structures)
        tracer = tracer_family(tracer_name(item.series.first))
        if re.search("psma", item.patient_id, re.I):  # TCIA's PSMA scans carry FDG's name in their headers
            tracer = "psma"
        patient = _patient(item.patient_id, item.name)
        cohort.cases.append(Case(item.name, patient, load, stamp, None, tracer, (item.series.uid,)))
    return cohort


def _references(mask: "Series") -> set[str]:
    """The series and frames of reference that a mask names."""
    dataset = mask.first.dataset
    found = {dataset.get("FrameOfReferenceUID")}
    found |= {item.get("SeriesInstanceUID") for item in dataset.get("ReferencedSeriesSequence") or []}
    found |= {item.get("FrameOfReferenceUID") for item in dataset.get("ReferencedFrameOfReferenceSequence") or []}
    return {str(uid) for uid in found if uid}


def _belongs(mask: "Series", pet: "Series") -> bool:
    if mask.first.text("ManufacturerModelName") == "MAMIP" and "REVIEWED" not in mask.first.text("SeriesDescription"):
        return False  # the model's own answer is no reference
    return bool(_references(mask) & {pet.uid, pet.first.text("FrameOfReferenceUID")})


def _load_reviewed(path: Path) -> LabelledScan:
    findings = read_findings(path)
    _, scan = read_source(findings)
    mask = read_mask(path.with_name("lesions.nii.gz"), scan.grid, instances=True)
    sites = {lesion.id: lesion.site for lesion in findings.lesions}
    return LabelledScan(scan, mask.labels, {n: site for n, value in mask.values.items() if (site := sites.get(value))})


def _from_reviews(paths: list[Path]) -> Cohort:
    cohort = Cohort("reviewed results")
    for path in paths:
        findings, name = read_findings(path), path.resolve().parent.name
        if not findings.reviewed:
            cohort.skipped.append(f"{name}: no reader has reviewed it.")
            continue
        source = findings.source
        aliases = (source.series_uid or source.path,)
        load, patient = partial(_load_reviewed, path), _patient(source.patient_id, name)
        cohort.cases.append(Case(name, patient, load, _stamp(File(path)), None, tracer_family(source.tracer), aliases))
    return cohort
