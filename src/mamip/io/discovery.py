"""Finds the scans in the files, folders and zips that the user gives."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mamip.domain.study import AIR_HU, Study
from mamip.domain.tracers import EVERY_TRACER, is_wanted
from mamip.io.inputs import Input
from mamip.io.layouts import find_layout
from mamip.io.overrides import Overrides
from mamip.io.plausible import NotPet, refuse_other_images
from mamip.io.tree import File, Listing, walk
from mamip.io.volume import header_file, is_nifti, is_volume, read_volume, stem
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import as_text, real
from mamip.plumbing.progress import say
from mamip.plumbing.threads import thread_map

if TYPE_CHECKING:
    from mamip.io.dicom.series import Series

SEE_INSPECT = "See `mamip inspect`."
_MOST_NAMED = 6
_NOT_READ = re.compile(r"\.(mhd|nhdr|mnc|mgz|7z|rar|iso|tar|tgz|tar\.\w+)$", re.I)
_NAMED_AS_PET = re.compile(r"(?<![a-z])(pet|suv|pt)(?![a-z])", re.I)
_NAMED_AS_OTHER = re.compile(r"(?<![a-z])(ct|ctres|ttb|gtv|roi)(?![a-z])|seg|mask|label|lesion|tumou?r", re.I)


@dataclass
class Inventory:
    inputs: list[Input] = field(default_factory=list)
    series: "list[Series]" = field(default_factory=list)
    """Every DICOM series, each with its verdict."""
    notes: list[str] = field(default_factory=list)
    """These sentences say what was passed over on purpose."""

    def passed_over(self, name_of: "Callable[[Series], str]" = lambda series: series.name) -> list[str]:
        """Give the notes, and a sentence for each PET series and CT volume that is neither read nor refused."""
        listed = {item.name for item in self.inputs}
        unused = [s for s in self.series if not s.used and s.name not in listed]
        named = [s for s in unused if s.kind in ("pet", "unreadable") or s.was_rival]
        by_verdict = defaultdict(list)
        for series in named:
            by_verdict[series.verdict].append(name_of(series))
        lines = list(self.notes)
        for verdict, names in by_verdict.items():
            subjects = [f"Series {name} is" for name in names]
            subjects = [f"{len(names)} series are"] if len(names) > _MOST_NAMED else subjects
            lines += [f"{subject} not used: {verdict}." for subject in subjects]
        return lines


def find_inputs(
    paths: Iterable[str | Path], series: str | None = None, tracer: str | None = None, skip: Path | None = None
) -> Inventory:
    """Find every scan below some paths. Of DICOM, only the headers are read."""
    found = Inventory()
    others: dict[File, Path] = {}
    volumes: dict[Path, list[File]] = {}
    accounted: set[Path] = set()
    for root in {real(path): Path(path) for path in paths}.values():
        listing = walk(root, skip) if root.exists() else Listing()
        files = list(dict.fromkeys(map(header_file, listing.files)))
        volumes[root] = [file for file in files if is_volume(file.name)]
        found.notes += listing.notes
        found.notes += [
            f"{file} is in a format that mamip does not read." for file in files if _NOT_READ.search(file.name)
        ]
        if layout := find_layout(root, volumes[root]):
            volumes[root] = layout.without_companions(volumes[root], tracer)
            found.notes += layout.notes(root, tracer)
        found.inputs += [Input(stem(as_text(path.name)), path, refusal=reason) for path, reason in listing.problems]
        others |= {file: root for file in files if not is_volume(file.name)}
        accounted |= {root} if volumes[root] or listing.problems else set()
    if others:
        accounted |= _add_dicom(found, others, {root for root in volumes if volumes[root]}, series, tracer)
    for root, files in volumes.items():
        has_series = any(item.series and item.root == root for item in found.inputs)
        companions = _companions(files, has_series)
        found.notes += [f"{file} is a mask or a CT, and is passed over." for file in companions]
        found.inputs += [Input(_file_name(file, root), file.path, file) for file in files if file not in companions]
        if root not in accounted:
            found.inputs.append(Input(stem(as_text(root.name)), root, refusal=_nothing_in(root)))
    found.inputs = list({_scan_key(item): item for item in found.inputs}.values())
    return found


def find_one(path: str | Path, series: str | None = None) -> tuple[Input, list[str]]:
    """Find the one scan at a path, and say what was passed over there. Of one study's scans, it is the trunk."""
    found = find_inputs([path], series)
    if len(found.inputs) == 1:
        return found.inputs[0], found.passed_over()
    scans, choices = [item.series for item in found.inputs if item.series and not item.refusal], ""
    if len(scans) == len(found.inputs) and len({scan.study for scan in scans}) == 1:
        from mamip.io.dicom.choice import trunk_of

        if trunk := trunk_of(scans):
            others = [f"`series={scan.selector}` reads {scan.title}." for scan in scans if scan is not trunk]
            note = " ".join([f"Of the study's scans, {trunk.title} is read, since it holds most activity.", *others])
            return found.inputs[scans.index(trunk)], [*found.passed_over(), note]
        choices = f": {' or '.join(scan.selector for scan in scans)}"
    count = len(found.inputs)
    raise Refusal(f"{path}: it holds {count} scans, and one is needed. Give one, or choose with `series=`{choices}.")


def find_again(place: Path, series_uid: str) -> Iterator[Input]:
    """Give what a stored result may have been read from: its series alone, and that with the parts that continue it."""
    yield from find_inputs([place], series_uid or None).inputs
    if series_uid:
        found = find_inputs([place], tracer=EVERY_TRACER)
        yield from (
            item for item in found.inputs if item.series and item.series.uid == series_uid and item.series.parts
        )


class PassedOver(Refusal):
    """Another series is read in this one's place, or together with it."""


def received_input(folder: Path, beside: Iterable[Path], rivals: Collection[Path] = ()) -> Input:
    """Make the input of a series that the node has received, each of whose series has a folder.

    `beside` are the folders of the study's other PET and CT series. Only one among `rivals` may be read in its place.
    """
    from mamip.io.dicom.choice import choose
    from mamip.io.dicom.series import find_series

    folders = {file: path for path in dict.fromkeys((folder, *beside)) for file in walk(path).files}
    study = find_series(folders)[0]
    if not (series := next((one for one in study if folders[one.files[0]] == folder), None)):
        raise Refusal("its images are damaged. Send it again.")
    scans = choose(study, rivals=[one for one in study if folders[one.files[0]] in (folder, *rivals)])
    if series.kind != "pet" or series.objection():
        raise Refusal(series.verdict)
    if series not in scans:
        raise PassedOver(series.verdict)
    return Input(series.name, folder, series=series, study=tuple(study))


def read_study(
    path: str | Path, series: str | None = None, overrides: Overrides | None = None, *, strict: bool = True
) -> Study:
    """Read the one PET scan in a file, folder or zip as SUV."""
    item, passed_over = find_one(path, series)
    for note in passed_over:
        say(note, "dim")
    try:
        return item.load(overrides, strict=strict)
    except Refusal as error:
        raise type(error)(f"{item.label}: {error}") from error


def _nothing_in(root: Path) -> str:
    if not root.exists():
        return "it is a link that leads to no file." if root.is_symlink() else "it does not exist. Check the path."
    if _NOT_READ.search(root.name):
        return "mamip does not read this format. Unpack it, or convert it to NIfTI, MHA or NRRD."
    return "it holds no PET: no DICOM series, and no NIfTI, MHA or NRRD file."


def _scan_key(item: Input) -> object:
    """Give a key that is the same for a scan that was given twice."""
    if item.series:
        return item.series.study, item.series.uid
    return (real(item.file.path), item.file.member) if item.file else (real(item.root), item.name)


def _companions(volumes: list[File], has_series: bool) -> set[File]:
    """Give the masks and CTs among a folder's volume files. Where it has no PET, they are left to be refused."""
    if len(volumes) + has_series < 2:
        return set()
    companions = {file for file, other in zip(volumes, thread_map(_is_companion, volumes)) if other}
    return companions if has_series or len(companions) < len(volumes) else set()


def _is_companion(file: File) -> bool:
    """Tell whether a file is a mask or a CT. It is read whole only if its name or its first slice hints at that."""
    named_as_other = _NAMED_AS_OTHER.search(file.name)
    if file.name.lower().endswith(".seg.nrrd"):
        return True
    if _NAMED_AS_PET.search(file.name) and not named_as_other:
        return False
    try:
        if is_nifti(file.name) and not named_as_other:
            first = read_volume(file, slices=1).image.values
            if first.min() > AIR_HU / 10 and (first != np.rint(first)).any():
                return False
        refuse_other_images(read_volume(file).image.values)
    except Refusal as error:
        return isinstance(error, NotPet)
    return False


def _add_dicom(
    found: Inventory, roots: dict[File, Path], with_volumes: set[Path], wanted: str | None, tracer: str | None
) -> set[Path]:
    """Add each study's PET scans, or the reason it has none. Returns the roots that something was said of."""
    from mamip.io.dicom.choice import choose
    from mamip.io.dicom.series import find_series

    found.series, unread = find_series(roots)
    if tracer and _overrules_headers(tracer, found.series):
        tracer = None
    studies = defaultdict(list)
    for series in found.series:
        studies[series.study].append(series)
    accounted: set[Path] = set()
    unused: dict[Path, list[str]] = defaultdict(list)
    for study in studies.values():
        chosen = choose(study, wanted, tracer)
        places = {roots[file] for series in study for file in series.files}
        faulty = [s for s in study if s.kind == "unreadable" or (s.kind == "pet" and not s.unwanted)]
        for lead in chosen or faulty[:1]:
            holders = {roots[file] for part in (lead, *lead.parts) for file in part.files}
            root = holders.pop() if len(holders) == 1 else _common_folder(holders)
            reasons = "; ".join(dict.fromkeys(series.verdict for series in faulty))
            advice = "" if lead.kind == "unreadable" else " Export the static, attenuation-corrected PET."
            refusal = "" if chosen else f"{reasons}.{advice}"
            readable = lead if lead.kind == "pet" else None
            found.inputs.append(Input(lead.name, root, series=readable, study=tuple(study), refusal=refusal))
            accounted |= places
        if not chosen and not faulty:
            for root in places:
                unused[root] += [series.verdict for series in study]
    for file, reason in {file.folder: (file, reason) for file, reason in unread.items()}.values():
        found.inputs.append(Input(file.name, file.path, file, refusal=reason))  # it may be all that is left of a scan
        accounted.add(roots[file])
    for root in unused.keys() - accounted - with_volumes:
        reason = f"no PET series to read: {'; '.join(dict.fromkeys(unused[root]))}. {SEE_INSPECT}"
        found.inputs.append(Input(as_text(root.name), root, refusal=reason))
    return accounted | unused.keys()


def _overrules_headers(tracer: str, found: "list[Series]") -> bool:
    """Tell whether a tracer that the user gives states what was injected, and does not choose among the scans.

    It chooses wherever a header fits it. A family's name states only a single study's tracer, and "psma" alone never
    turns a scan of a known other tracer into one that is staged.
    """
    from mamip.io.dicom.frames import tolerant
    from mamip.io.dicom.nuclides import likely_tracer

    families, studies = set(), set()
    for series in found:
        with suppress(Refusal), tolerant(series.name):
            if series.modality == "PT":
                families.add(likely_tracer(series.first))
                studies.add(series.study)
    if any(is_wanted(family, tracer) for family in families):
        return False
    if tracer.lower() == "psma":
        return len(studies) == 1 and families == {"unrecognised"}
    return len(studies) == 1 or tracer.lower() != "fdg"


def _common_folder(paths: set[Path]) -> Path:
    first, *rest = map(real, paths)
    return next(folder for folder in (first, *first.parents) if all(path.is_relative_to(folder) for path in rest))


def _file_name(file: File, root: Path) -> str:
    """Name a volume file's scan by its path below the folder that was given."""
    parts = [*(file.path.relative_to(root).parts if root.is_dir() else ()), *file.member.split("/")]
    return stem(as_text("_".join(filter(None, parts)) or root.name))
