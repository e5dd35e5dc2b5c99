"""Finds, among the masks that another program wrote, the one that belongs to each scan.

A DICOM mask belongs to the series or the study that it cites. A volume file belongs to the scan whose path ends as its
own, apart from words such as "seg". A name that fits several scans, or several masks, pairs none of them.
"""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from mamip.domain.study import Study
from mamip.io.inputs import Input
from mamip.io.masks import Mask, read_mask
from mamip.io.nnunet import label_names
from mamip.io.structure_names import role_of
from mamip.io.tree import File, fingerprint, walk
from mamip.io.volume import header_file, is_volume, read_volume, stem, voxels_file
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import as_text, digest, real

UNNAMED = "another program"
_SAYS_MASK = re.compile(r"seg(s|mentations?)?|masks?|labels?(t[rs])?|pred(s|ictions?)?|tumou?rs?|lesions?|ttb")
_SAYS_SCAN = re.compile(r"pet|pt|suv|images?(t[rs])?")
_CHANNEL = re.compile(r"_000\d$")


@dataclass(frozen=True)
class MaskFile:
    """This is one scan's mask before it is read."""

    file: File
    structures: str | None = None
    """This is a pattern for the names of the structures, segments or labels that are lesions."""

    def read(self, study: Study) -> Mask:
        """Read the mask.

        Where the program has a class for lesions, its other classes are none, however hot they are.
        """
        classes = self._classes()
        lesions = [re.escape(name) for name in (classes or {}).values() if role_of(name, "") == "lesion"]
        pattern = self.structures or (f"^({'|'.join(lesions)})$" if lesions else None)
        mask = read_mask(self.file, study, classes=classes, structures=pattern)
        return replace(mask, notices=(*self._grid_notices(study), *mask.notices))

    def _grid_notices(self, study: Study) -> list[Notice]:
        """Warn of another grid, which is the only sign that a volume file belongs to another scan.

        Slicer crops its NRRD files, so those are exempt.
        """
        if not is_volume(self.file.name) or self.file.name.lower().endswith(".nrrd"):
            return []
        grid = read_volume(self.file).image.upright().grid
        mask, pet = (" × ".join(map(str, shape)) for shape in (grid.shape, study.grid.shape))
        return [] if grid.matches(study.grid) else [Notice.of("proposals_resampled", mask=mask, pet=pet)]

    def digest(self) -> str:
        return digest(fingerprint({self.file, voxels_file(self.file)}), self._classes(), self.structures)

    def _classes(self) -> dict[int, str] | None:
        """Give the names of the labels, which nnU-Net leaves beside its masks."""
        description = self.file.with_ending(self.file.name, "dataset.json")
        if not description.exists():
            return None
        try:
            with description.open() as stream:
                return label_names(json.load(stream)) or None
        except (ValueError, AttributeError) as error:
            raise Refusal(f"{description} does not name the masks' labels: {one_line(error)}.") from error


@dataclass(frozen=True)
class Pairing:
    program: str
    """This is the name that the masks suggest. It is never that of one scan's file, which may be a patient's."""
    masks: list[File | Refusal]
    """Each scan has its mask here, or the reason why it has none."""
    unused: list[File]


@dataclass(frozen=True)
class _Found:
    file: File
    keys: frozenset[str]
    is_named_as_image: bool = False
    program: str = ""
    is_automatic: bool = False


def drawing_program(mask: Path) -> str | None:
    """Give the program that drew a SEG, if the SEG says that no person had a hand in any of its segments."""
    file = header_file(File(mask))
    found = _dicom(file, mask) if mask.is_file() and not is_volume(file.name) else None
    return found.program or UNNAMED if found and found.is_automatic else None


def pair_masks(root: Path, scans: list[Input], skip: Path | None = None) -> Pairing:
    """Give each scan its mask. `root` is one mask, or a folder or zip of them, in which `skip` is not searched."""
    found = _masks_below(root, scans, skip)
    readable = [scan for scan in scans if not scan.refusal]
    is_one_file = len(found) == 1 and found[0].file == header_file(File(root))
    keys = [[] if scan.refusal else _scan_keys(scan) for scan in scans]
    claims = Counter(key for scan_keys in keys for key in scan_keys)
    by_key = defaultdict(list)
    for mask in found:
        for key in mask.keys:
            by_key[key].append(mask)
    if len(readable) == 1 and len(found) == 1 and (is_one_file or not found[0].keys):
        masks: list[File | Refusal] = [found[0].file] * len(scans)
    else:
        masks = [_choose(root, [key for key in scan_keys if claims[key] == 1], by_key) for scan_keys in keys]
    uses = Counter(masks)
    if len(readable) > 1:
        shared = "the mask {} fits several scans. Give each scan a mask that is named after it."
        masks = [Refusal(shared.format(mask)) if uses[mask] > 1 else mask for mask in masks]
    programs = {mask.program for mask in found} - {""}
    usual = stem(as_text(real(root).name)).removesuffix(".zip") if len(found) > 1 else UNNAMED
    unused = [mask.file for mask in found if mask.file not in uses]
    return Pairing(programs.pop() if len(programs) == 1 else usual, masks, unused)


def _choose(root: Path, keys: list[str], by_key: dict[str, list[_Found]]) -> File | Refusal:
    for key in keys:
        fitting = [mask for mask in by_key.get(key, ()) if not mask.is_named_as_image] or by_key.get(key, [])
        if len(fitting) == 1:
            return fitting[0].file
        if fitting:
            return Refusal(f"both {fitting[0].file} and {fitting[1].file} fit it. Keep one mask for each scan.")
    return Refusal(
        f"no mask in {root} belongs to it alone. Name its mask after the scan's file or folder, "
        "with no other folder between, or run the scan by itself with its mask as `proposals=`."
    )


def _masks_below(root: Path, scans: list[Input], skip: Path | None) -> list[_Found]:
    if not root.exists():
        raise Refusal(f"the proposals {root} do not exist. Check the path.")
    if skip and real(root).is_relative_to(real(skip)) and [*root.glob("*/findings.json"), *root.glob("findings.json")]:
        raise Refusal(f"the proposals {root} would be overwritten. Choose another output folder.")
    listing = walk(root, skip)
    for path, problem in listing.problems:
        raise Refusal(f"the proposals {path}: {problem}")
    results = [File(path) for path in sorted(root.glob("*/lesions.nii.gz"))]
    images = {file for scan in scans for series in scan.study if series.kind != "mask" for file in series.files}
    images |= {scan.file for scan in scans if scan.file}
    known = {(real(file.path), file.member) for file in images}
    files = dict.fromkeys(map(header_file, (*listing.files, *results)))
    others = (file for file in files if (real(file.path), file.member) not in known)
    found = [_volume(file, root) if is_volume(file.name) else _dicom(file, root) for file in others]
    if not any(found):
        raise Refusal(f"{root} holds no mask: no NIfTI, MHA or NRRD file, no SEG and no RTSTRUCT.")
    return [mask for mask in found if mask]


def _volume(file: File, root: Path) -> _Found:
    words = _words(stem(file.name))
    says_scan = any(_SAYS_SCAN.fullmatch(word) or word == "ct" for word in words)
    return _Found(file, _mask_keys(file, root), says_scan and not any(map(_SAYS_MASK.fullmatch, words)))


def _mask_keys(file: File, root: Path) -> frozenset[str]:
    """Give the names that a mask goes by.

    Its whole path below the root counts, since a name such as 001 may be another patient's in another folder.
    """
    below = file.path.relative_to(root).parent.parts if root.is_dir() else ()
    if file.member and root.is_dir():
        below = (*below, file.path.stem)
    folders = [*below, *file.member.removeprefix(f"{file.path.stem}/").split("/")[:-1]]
    parts = [_key(folder) for folder in folders if not folder.startswith("lionz-")]
    parts = list(filter(None, [*parts, _key(stem(file.name))]))
    return frozenset({" ".join(parts), " ".join(dict.fromkeys(parts))} - {""})


def _dicom(file: File, root: Path) -> _Found | None:
    from mamip.io.dicom.frames import BEFORE_PIXELS, read_dataset, tolerant
    from mamip.io.dicom.masks import references

    try:
        with tolerant(file):
            dataset = read_dataset(file, BEFORE_PIXELS)
            if dataset.get("Modality") not in ("SEG", "RTSTRUCT"):
                return None
            cited = {*references(dataset)[1], str(dataset.get("StudyInstanceUID"))}
            segments = list(dataset.get("SegmentSequence") or ())
            program = str(segments[0].get("SegmentAlgorithmName") or "") if segments else ""
            is_automatic = {segment.get("SegmentAlgorithmType") for segment in segments} == {"AUTOMATIC"}
    except Refusal:
        return None  # it is no DICOM; a scan that is left without a mask is refused
    return _Found(file, _mask_keys(file, root) | cited, program=program, is_automatic=is_automatic)


def _scan_keys(scan: Input) -> list[str]:
    """Give the names that a scan's mask may go by, the surest first."""
    if scan.series:
        patient, study_uid = scan.series.study
        first = scan.series.files[0]
        folders = _parts(first)[:-1]
        ends = range(len(folders), min(len(scan.root.absolute().parts), len(folders)) - 1, -1)
        paths = ["_".join(folders[start:end]) for end in ends for start in range(end)]
        dated = [f"{patient}_{date}" for date in (scan.date, scan.date.replace("-", "")) if patient]
        names = [scan.name, scan.series.uid, *paths, *dated, patient]
        keys = [scan.series.uid, study_uid, *map(_key, names)]
    else:
        parts = _parts(scan.file or File(scan.root))
        names = [stem("_".join(parts[start:])) for start in range(len(parts))]
        keys = [_key(name) for name in (*names, *(_CHANNEL.sub("", name) for name in names))]
    return list(dict.fromkeys(filter(None, keys)))


def _parts(file: File) -> list[str]:
    """Split a file's whole path, so that the pairing is the same whichever folder the scans were found from."""
    return [part.removesuffix(".zip") for part in Path(str(File(file.path.absolute(), file.member))).parts]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _key(name: str) -> str:
    """Give a name without its punctuation, and without the words that only say what kind of file it is."""
    return " ".join(word for word in _words(name) if not _SAYS_MASK.fullmatch(word) and not _SAYS_SCAN.fullmatch(word))
