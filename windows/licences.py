"""Gathers the licence of everything in the zip, and finds what has none."""

import json
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from windows.libraries import binaries
from windows.trimming import REPLACEABLE

_NOTICES = Path(__file__).parent / "notices"
"""It has the texts that a package lacks, each named after the package."""
_LICENCE_FILE = re.compile(r"licen[cs]e|copying|notice|copyright", re.IGNORECASE)
_CODE = (".py", ".pyc", ".pyd", ".js")
_INTRODUCTION = """\
mamip is under the MIT licence. It comes with the programs below, and each one's folder here has its licence in full.
The packages under the LGPL ({replaceable}) are unchanged. You may replace their folders in program\\packages with
another version. Their source, and that of the packages under the MPL, is on the Python Package Index.

"""


@dataclass(frozen=True)
class Part:
    name: str
    version: str
    licence: str
    files: list[Path]
    """These are its files in the zip."""
    texts: list[Path]
    """These are the files that hold its licence."""


def collect(program: Path, conda_python: Path, target: Path) -> list[str]:
    """Copy each part's licence into `target`, with a list of the parts. Give what is wrong."""
    parts = sorted([*_conda_parts(program, conda_python), *_wheels(program / "packages")], key=lambda x: x.name.lower())
    faults = []
    for part in parts:
        texts = [*part.texts, *_NOTICES.glob(f"{part.name}.txt")]
        if not texts:
            faults.append(f"{part.name} comes without its licence. Put the text into {_NOTICES / part.name}.txt")
        if "GPL" in part.licence and not any(file.parent.name in REPLACEABLE for file in part.files):
            faults.append(f"{part.name} is under {part.licence}. See that the zip meets those terms.")
        _copy_texts(texts, target / part.name)
    licensed = {file for part in parts for file in part.files}
    faults += [f"{binary} belongs to no package." for binary in binaries(program) if binary not in licensed]
    rows = "".join(f"{part.name} {part.version}: {part.licence or 'see its folder'}\n" for part in parts)
    listing = _INTRODUCTION.format(replaceable=", ".join(REPLACEABLE)) + rows
    (target / "Contents.txt").write_text(listing, encoding="utf-8", newline="\r\n")
    return faults


def _copy_texts(texts: list[Path], folder: Path) -> None:
    """Copy the files into one flat folder, which keeps the paths short. A name that comes again gets a number."""
    folder.mkdir(parents=True)
    for number, text in enumerate(texts):
        name = text.name if text.suffix.lower() in (".txt", ".rtf", ".docx") else f"{text.name}.txt"
        is_taken = any(file.name.lower() == name.lower() for file in folder.iterdir())
        shutil.copyfile(text, folder / (f"{number}-{name}" if is_taken else name))


def _conda_parts(program: Path, conda_python: Path) -> Iterator[Part]:
    for file in sorted(conda_python.glob("conda-meta/*.json")):
        record = json.loads(file.read_text(encoding="utf-8"))
        names = {Path(name).name for name in record["files"]}
        if shipped := [binary for binary in binaries(program) if binary.parent == program and binary.name in names]:
            texts = Path(record["link"]["source"], "info", "licenses").rglob("*")
            yield Part(
                record["name"], record["version"], record["license"], shipped, sorted(filter(Path.is_file, texts))
            )


def _wheels(packages: Path) -> Iterator[Part]:
    for wheel in distributions(path=[str(packages)]):
        files = [packages / file for file in wheel.files or [] if (packages / file).is_file()]
        names = [file.relative_to(packages) for file in files if file.suffix not in _CODE]
        texts = [packages / name for name in names if _LICENCE_FILE.search(name.as_posix())]
        classifiers = wheel.metadata.get_all("Classifier") or []
        classified = ", ".join(text.rpartition(" :: ")[2] for text in classifiers if text.startswith("License ::"))
        stated = (wheel.metadata["License"] or "").strip()
        licence = wheel.metadata["License-Expression"] or classified or ("" if "\n" in stated else stated)
        yield Part(wheel.name, wheel.version, licence, files, texts)
