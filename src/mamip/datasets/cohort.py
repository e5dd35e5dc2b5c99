"""This module finds the labelled scans of a cohort in any of the supported layouts."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mamip.datasets.case import Case, LabelledStudy
from mamip.datasets.cohort_table import read_pairs
from mamip.datasets.public import public_patient
from mamip.domain.place import Site
from mamip.domain.reading import ModelInfo
from mamip.imaging.region import label_map
from mamip.io.ct import ct_files
from mamip.io.discovery import find_inputs, find_one
from mamip.io.inputs import Input
from mamip.io.layouts import Pair, choose_tracer, find_layout, other_tracers
from mamip.io.masks import read_mask
from mamip.io.tree import File, walk
from mamip.io.volume import is_volume, stem
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import as_text, digest, real

if TYPE_CHECKING:
    from mamip.io.dicom.series import Series

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx")


class Unlabelled(Refusal):
    """This refusal means that a folder has no mask at all, rather than masks that cannot be used."""


@dataclass
class Cohort:
    """A cohort lists the labelled scans that were found, and explains those that were not usable.

    Example:
        >>> cohort = read_cohort(Path("Dataset001_PSMA"))
        >>> labelled = cohort.cases[0].load()
        >>> [region.volume_ml for region in labelled.regions.values()]
    """

    layout: str
    cases: list[Case] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Each entry names something that is left out on purpose, and gives the reason."""
    broken: list[str] = field(default_factory=list)
    """Each entry names a scan that should be a case but cannot be used, and gives the reason."""
    simulated: bool = False
    name: str = ""
    taught_by: dict[str, ModelInfo] = field(default_factory=dict)
    """This maps the fingerprint of each unreviewed scan to the model that drew its labels."""

    def describe(self) -> list[str]:
        patients = len({case.patient for case in self.cases})
        reasons = [f"Skipped {reason}" for reason in self.skipped]
        return [f"Found {len(self.cases)} scans of {patients} patients ({self.layout}).", *reasons]

    def teachers(self, cases: list[Case]) -> list[ModelInfo]:
        """Give the model that labelled each of those cases that no reader has checked."""
        return [self.taught_by[case.fingerprint] for case in cases if case.fingerprint in self.taught_by]

    def settled(self, root: Path, tracer: str | None) -> "Cohort":
        """Keep the cases of one tracer and make their names unique. Refuse a cohort that has none left."""
        chosen = choose_tracer(self.cases, tracer)
        counts = Counter(case.name for case in chosen)
        cases = [replace(c, name=f"{c.name}_{c.fingerprint[:6]}") if counts[c.name] > 1 else c for c in chosen]
        skipped = self.skipped + other_tracers(self.cases, tracer)
        if not cases:
            reasons = "".join(f" {text}" for text in [*self.broken, *skipped][:3])
            raise Refusal(f"{root} holds no labelled scan that can be used.{reasons}")
        simulated = self.simulated or is_simulated(root if root.is_dir() else root.parent)
        return replace(self, cases=cases, skipped=skipped, simulated=simulated, name=as_text(real(root).name))


def is_simulated(folder: Path) -> bool:
    """Tell whether `mamip simulate` wrote this folder, or the cohort whose images it holds."""
    cohort = real(folder).parent if real(folder).name in ("imagesTr", "imagesTs") else folder
    return (cohort / "simulation.json").exists()


def read_cohort(root: Path, tracer: str | None = None, structures: str | None = None) -> Cohort:
    """Find the cases in a folder or a table. Only file names and headers are read."""
    if not root.exists():
        raise Refusal(f"{root} does not exist. Check the path.")
    if root.suffix.lower() in TABLE_ENDINGS and root.is_file():
        return _from_table(root, structures).settled(root, tracer)
    volumes = [file for file in walk(root).files if is_volume(file.name)]
    if layout := find_layout(root, volumes):
        cohort = _from_pairs(layout.name, layout.pairs, structures)
        strays = [file for file in volumes if file.path not in layout.companions | {p.image for p in layout.pairs}]
        cohort.skipped += [f"{file}, which is no part of that layout." for file in strays]
    elif len(tables := [file for file in root.glob("cohort.*") if file.suffix.lower() in TABLE_ENDINGS]) == 1:
        cohort = _from_table(tables[0], structures)
    else:
        cohort = _from_dicom(root, structures)
    return cohort.settled(root, tracer)


def file_stamp(*files: File) -> str:
    """Digest the files' paths, sizes and times, which is much cheaper than a checksum of a large cohort."""
    stats = {file: file.path.stat() for file in files if file.path.exists()}
    return digest([(real(file.path), file.member, stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()])


def patient_name(patient_id: str, otherwise: str) -> str:
    """Derive a name from a patient ID by hashing it, so that the ID stays out of logs and model folders."""
    return f"patient_{digest(patient_id)[:10]}" if patient_id else otherwise


def load_labelled(
    image: Input | Path,
    mask: File,
    structures: str | None = None,
    sites: dict[int, Site] | None = None,
    classes: dict[int, str] | None = None,
) -> LabelledStudy:
    """Read an image and its mask. `sites` maps the mask's values to sites, and its key 0 stands for all lesions."""
    item, sites = image if isinstance(image, Input) else find_one(image)[0], sites or {}
    try:
        study = item.load()
    except Refusal as error:
        raise Refusal(f"the image {item.label}: {error}") from error
    read = read_mask(mask, study, classes=classes, structures=structures)
    named = {n: site for n, (value, _) in enumerate(read.lesions, 1) if (site := sites.get(value, sites.get(0)))}
    return LabelledStudy(study, label_map(study.grid, read.numbered()), named, read.notes)


def _from_table(path: Path, structures: str | None) -> Cohort:
    pairs, ignored = read_pairs(path)
    cohort = _from_pairs("a table", pairs, structures)
    cohort.skipped += [f"the column {column!r} of {path}, which is not known." for column in ignored]
    return cohort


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
            load = partial(load_labelled, pair.image, mask, structures, pair.sites, pair.classes)
            stamp = digest(
                file_stamp(*walk(pair.image).files, *ct_files(File(pair.image)), mask), pair.classes, structures
            )
            aliases = (as_text(real(pair.image)), stem(pair.image.name), stem(pair.mask.name))
            public = public_patient(pair.patient, str(pair.image))
            cohort.cases.append(
                Case(pair.name, pair.patient, load, stamp, pair.part, pair.tracer, aliases, pair.fold, public)
            )
    return cohort


def _from_dicom(root: Path, structures: str | None) -> Cohort:
    from mamip.io.dicom.nuclides import likely_tracer

    found = find_inputs([root])
    masks = defaultdict(list)
    for series in found.series:
        if series.kind == "mask" and not _is_unreviewed_result(series):
            masks[series.study[0]].append(series)
    if not masks:
        raise Unlabelled(f"{root} holds no labelled scan. docs/reference/cohorts.md lists the layouts that are read.")
    cohort, used = Cohort("DICOM with SEG or RTSTRUCT"), set()
    scans, read = {item.series for item in found.inputs}, set()
    for item in found.inputs:
        if item.refusal or not item.series:
            (cohort.broken if item.refusal else cohort.skipped).append(f"{item.label}: {item.refusal or 'no mask.'}")
            continue
        labelled = _masks_by_pet(item, masks[item.patient_id])
        pet = item.series if item.series in labelled or not labelled else next(iter(labelled))
        other_scans = scans.intersection(item.study) - {item.series}
        study_has_mask = any(mask.study == pet.study for mask in masks[item.patient_id])
        if pet in other_scans or pet in read or (other_scans and study_has_mask and not labelled):
            cohort.skipped.append(f"{item.label}: another scan of its study has the mask.")
            continue
        read.add(pet)
        pet_masks = [mask for mask in labelled.get(pet, []) if mask.modality == "SEG"] or labelled.get(pet, [])
        files = list({file.checksum(): file for mask in pet_masks for file in mask.files}.values())
        used |= set(pet_masks)
        if len(files) != 1:
            problem = "its mask is missing: a SEG or an RTSTRUCT in its frame of reference"
            if files:
                problem = f"it has {len(files)} masks, {', '.join(map(str, files))}. List the right one in a table"
            cohort.broken.append(f"{item.label}: {problem}.")
            continue
        item, stamp = replace(item, series=pet, name=pet.name), digest(file_stamp(*pet.files, *files), structures)
        load, patient = partial(load_labelled, item, files[0], structures), patient_name(item.patient_id, item.name)
        tracer, public = likely_tracer(pet.first), public_patient(item.patient_id)
        cohort.cases.append(Case(item.name, patient, load, stamp, None, tracer, (pet.uid,), public_patient=public))
        others = [other for other in labelled if other is not pet and other not in other_scans]
        cohort.skipped += [
            f"the series {other.name}: it is labelled too, and one PET of a study is read." for other in others
        ]
    unused = [mask for pet_masks in masks.values() for mask in pet_masks if mask not in used]
    cohort.skipped += [
        f"the {mask.modality} {mask.files[0]}: it is not the mask of a PET that is read." for mask in unused
    ]
    return cohort


def _masks_by_pet(item: Input, masks: "list[Series]") -> "dict[Series, list[Series]]":
    """Map each usable PET of a study to the masks that were drawn on it.

    If no mask cites a PET, the input's PET gets the masks that share its frame of reference.
    """
    from mamip.io.dicom.masks import references

    assert item.series
    cited = {mask: references(mask.first.dataset) for mask in masks}
    pets = [series for series in item.study if series.kind == "pet" and not series.objection()]
    drawn_on = {pet: drawn for pet in pets if (drawn := [mask for mask in masks if pet.uid in cited[mask][1]])}
    frame = item.series.first.text("FrameOfReferenceUID")
    in_frame = [mask for mask in masks if frame in cited[mask][0]]
    return drawn_on or ({item.series: in_frame} if in_frame else {})


def _is_unreviewed_result(mask: "Series") -> bool:
    """Tell whether mamip wrote this mask and a reader has not decided on all of it. Such a mask is no reference."""
    description = mask.first.text("SeriesDescription")
    return mask.first.text("ManufacturerModelName") == "MAMIP" and (
        "REVIEWED" not in description or "PARTLY" in description
    )
