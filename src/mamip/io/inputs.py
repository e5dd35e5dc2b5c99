"""Finds the scans in what the user gives, and loads one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mamip.domain.study import Scan
from mamip.domain.tracers import tracer_family
from mamip.io.ct import ct_on_grid
from mamip.io.layouts import find_layout
from mamip.io.overrides import Overrides, option
from mamip.io.plausible import NotPet, refuse_other_images, scale_problem
from mamip.io.tree import File, fingerprint, walk
from mamip.io.volume import is_volume, read_volume, stem
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest

if TYPE_CHECKING:
    from mamip.io.dicom.series import Series

_MAX_NAME = 150


@dataclass(frozen=True, eq=False)
class Input:
    """One scan that was found and not yet read, or one that is already known to be refused."""

    name: str
    """The name of its output folder."""
    root: Path
    """The path under which it can be found again."""
    file: File | None = None
    series: "Series | None" = None
    study: "tuple[Series, ...]" = ()
    """All the series of its study, itself included."""
    refusal: str = ""

    @property
    def source(self) -> str:
        return str(self.file or self.root)

    @property
    def label(self) -> str:
        """How messages name it."""
        return f"{self.root} (series {self.name})" if self.series else self.source

    @property
    def patient_id(self) -> str:
        return self.series.study[0] if self.series else ""

    @property
    def date(self) -> str:
        return self.series.date if self.series else ""

    def fingerprint(self) -> str:
        return fingerprint(self.series.files if self.series else [self.file] if self.file else [])

    def load(self, overrides: Overrides | None = None, *, strict: bool = True) -> Scan:
        """Read it as SUV. With `strict` off, a scale that the header or the user vouches for is only warned of."""
        overrides = overrides or Overrides()
        if self.series and not self.refusal:
            from mamip.io.dicom.scan import read_series

            scan = read_series(self.series, overrides)
        elif self.file and not self.refusal:
            scan = _read_file(self.file, overrides)
        else:
            raise Refusal(self.refusal)
        if found := scale_problem(scan.suv, scan.grid.voxel_ml):
            problem, too_high = found
            if strict or not (overrides.suv_factor or (self.series and not too_high)):
                advice = (
                    "Check the weight and dose, or give" if self.series else "Give the PET in SUV, or convert it with"
                )
                raise Refusal(f"{problem}. {'Check' if overrides.suv_factor else advice} --suv-factor.")
            scan = replace(scan, warnings=(*scan.warnings, f"Check the result: {problem}."))
        return replace(scan, ct=partial(ct_on_grid, self, scan.grid))


def _read_file(file: File, overrides: Overrides) -> Scan:
    if unusable := [name for name in overrides.given() if name != "suv_factor"]:
        raise Refusal(f"{option(unusable[0])} needs a DICOM header to work with. For a volume file, use --suv-factor.")
    volume = read_volume(file)
    values = volume.values
    derivation: dict[str, Any] = {"rule": "the file's values, taken as body-weight SUV"}
    if overrides.suv_factor:
        values = values * np.float32(overrides.suv_factor)
        derivation = {"rule": "multiplied by --suv-factor", "factor": overrides.suv_factor}
    refuse_other_images(values)
    return Scan.from_array(
        values, volume.grid, derivation=derivation, warnings=volume.warnings, nifti_header=volume.nifti_header
    )


@dataclass
class Found:
    inputs: list[Input] = field(default_factory=list)
    series: "list[Series]" = field(default_factory=list)
    """Every DICOM series, each with its verdict."""
    notes: list[str] = field(default_factory=list)


def find_inputs(
    paths: Iterable[str | Path], series: str | None = None, tracer: str | None = None, skip: Path | None = None
) -> Found:
    """The scans in files, folders and zips, each with a name of its own. Only headers are read."""
    found = Found()
    others: dict[File, Path] = {}
    roots = list({Path(path).resolve(): Path(path) for path in paths}.values())
    empty = []
    for root in roots:
        problems: list[tuple[Path, str]] = []
        files = list(walk(root, problems, skip)) if root.exists() else []
        volumes = [file for file in files if is_volume(file.name)]
        if layout := find_layout(root, volumes):
            volumes = layout.images(volumes, tracer)
            found.notes.append(f"{root} is laid out as {layout.name}: only its {len(volumes)} PET volumes are read.")
        found.inputs += [Input(_file_name(file, root), file.path, file) for file in volumes]
        found.inputs += [Input(stem(path.name), path, refusal=reason) for path, reason in problems]
        others.update({file: root for file in files if not is_volume(file.name)})
        if not volumes and not problems:
            empty.append(root)
    accounted = _add_dicom(found, others, series, tracer) if others else set()
    for root in empty:
        if root not in accounted:
            reason = "it holds no PET: no DICOM series, and no NIfTI, MHA or NRRD file." if root.exists() else ""
            found.inputs.append(Input(stem(root.name), root, refusal=reason or "it does not exist. Check the path."))
    _drop_companions(found)
    found.inputs = _distinct(found.inputs)
    return found


def _add_dicom(found: Found, roots: dict[File, Path], wanted: str | None, tracer: str | None) -> set[Path]:
    """Add each study's PET, or the reason it has none. Returns the roots that something was said of."""
    from mamip.io.dicom.series import choose, find_series

    found.series, damaged = find_series(roots)
    studies = defaultdict(list)
    for series in found.series:
        studies[series.study].append(series)
    accounted: set[Path] = set()
    unused: dict[Path, list[str]] = defaultdict(list)
    for study in studies.values():
        chosen = choose(study, wanted)
        places = {roots[file] for series in study for file in series.files}
        pets = [series for series in study if series.kind in ("pet", "unreadable")]
        if wanted:
            pets = [series for series in pets if series.kind == "unreadable" or series.matches(wanted)]
        if chosen and tracer and tracer != "all" and not _has_tracer(chosen, tracer):
            chosen.used, chosen.verdict = False, "--tracer names another tracer"
        elif chosen or pets:
            lead = chosen or pets[0]
            own = {roots[file] for file in lead.files}
            root = own.pop() if len(own) == 1 else _common_folder(own)
            reasons = "; ".join(dict.fromkeys(series.verdict for series in pets))
            refusal = "" if chosen else f"{reasons}. Export the static, attenuation-corrected PET."
            readable = lead if lead.kind == "pet" else None
            found.inputs.append(Input(lead.name, root, series=readable, study=tuple(study), refusal=refusal))
            accounted |= places
            continue
        for root in places:
            unused[root] += [series.verdict for series in study]
    for file in {file.folder: file for file in damaged}.values():  # it may be all that is left of a scan
        reason = "it is damaged or cut off, and cannot be read as DICOM. Export it again."
        found.inputs.append(Input(file.name, file.path, file, refusal=reason))
        accounted.add(roots[file])
    for root in unused.keys() - accounted:
        if not any(item.file and item.root.is_relative_to(root) for item in found.inputs):
            reasons = "; ".join(dict.fromkeys(unused[root]))
            found.inputs.append(
                Input(root.name, root, refusal=f"no PET series to read: {reasons}. See `mamip inspect`.")
            )
        accounted.add(root)
    return accounted


def _drop_companions(found: Found) -> None:
    """In a folder of DICOM, a mask or a CT in a volume file is a stray file, and not a scan that failed."""
    folders = {item.root for item in found.inputs if item.series}
    for item in [item for item in found.inputs if item.file and not item.refusal]:
        assert item.file
        if not folders.isdisjoint([item.root, *item.root.parents]):
            try:
                refuse_other_images(read_volume(item.file).values)
            except NotPet:
                found.inputs.remove(item)
                found.notes.append(f"{item.source} is a mask or a CT, and is not read.")
            except Refusal:
                continue


def _has_tracer(series: "Series", tracer: str) -> bool:
    from mamip.io.dicom.facts import tracer_name

    return tracer_family(tracer_name(series.first)) in (tracer.lower(), "")


def _common_folder(paths: set[Path]) -> Path:
    first, *rest = (path.resolve() for path in paths)
    return next(folder for folder in (first, *first.parents) if all(path.is_relative_to(folder) for path in rest))


def _file_name(file: File, root: Path) -> str:
    parts = [*file.path.relative_to(root).parts, *file.member.split("/")]
    name = stem("_".join(filter(None, parts)) or root.name)
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).strip(". ") or "scan"
    if re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d|summary\.csv|index\.html", name, re.I):
        name += "_"
    return name if len(name.encode(errors="replace")) <= _MAX_NAME else f"{name[-40:]}_{digest(name)[:8]}"


def other_name(item: Input) -> str:
    """The name a scan takes when another has its own."""
    place = item.series.study if item.series else item.file and (item.file.path.resolve(), item.file.member)
    return f"{item.name}_{digest(place or item.root)[:8]}"


def _distinct(inputs: list[Input]) -> list[Input]:
    """Drop a scan that was given twice, and rename those that would share a folder, on any file system."""
    unique = list({other_name(replace(item, name="") if item.file else item): item for item in inputs}.values())
    counts = Counter(item.name.casefold() for item in unique)
    return [replace(item, name=other_name(item)) if counts[item.name.casefold()] > 1 else item for item in unique]


def find_one(path: str | Path, series: str | None = None) -> Input:
    inputs = find_inputs([path], series).inputs
    if len(inputs) > 1:
        raise Refusal(f"{path}: it holds {len(inputs)} scans, and one is needed. Give one, or choose with --series.")
    return inputs[0]


def read_scan(path: str | Path, series: str | None = None, *, strict: bool = True, **overrides: Any) -> Scan:
    """Read the one PET scan in a file, folder or zip as SUV. `overrides` are the fields of `Overrides`."""
    item = find_one(path, series)
    try:
        return item.load(Overrides(**overrides), strict=strict)
    except Refusal as error:
        raise Refusal(f"{item.label}: {error}") from error
