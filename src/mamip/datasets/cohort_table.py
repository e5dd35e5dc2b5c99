"""This module reads a cohort from a spreadsheet that has a row for each image and its mask."""

import re
from pathlib import Path

from mamip.domain.place import Site
from mamip.domain.tracers import tracer_family
from mamip.io.layouts import Pair, Part
from mamip.io.table import read_table, words
from mamip.io.volume import stem
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import real

_COLUMNS = {
    "image": "(image|pet|scan|suv)s?(path|file)?",
    "mask": "(mask|label|seg|segmentation)s?(path|file)?",
    "patient": "(patient|subject)(id)?",
    "split": "split|set|part",
    "sites": "(lesion)?sites?",
    "tracer": "tracer",
}
_PARTS: dict[str, Part] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SITES: dict[str, Site] = {
    "local(relapse|recurrence)?": "local",
    "regional(lymph)?(nodes?)?": "regional_node",
    "distant(lymph)?(nodes?)?": "distant_node",
    "bone": "bone",
    "visceral": "visceral",
}


def read_pairs(path: Path) -> tuple[list[Pair], list[str]]:
    """Return the table's pairs of an image and a mask, and the names of the columns that are not known.

    Paths are relative to the table. Without a patient column, each image counts as a different patient.
    """
    table = read_table(path, _COLUMNS, {"image", "mask"})
    pairs: dict[Path, Pair] = {}
    for line, row in table.rows:
        try:
            if "image" not in row:
                raise Refusal("the image is missing.")
            if "patient" in table.units and "patient" not in row:
                raise Refusal("the patient is missing. Fill it in, so that no patient falls on both sides of a split.")
            if "split" in row and words(row["split"]) not in _PARTS:
                raise Refusal(f"the split {row['split']!r} is none of train, validation and test.")
            image, mask = (
                path.parent / row[key].replace("\\", "/") if key in row else None for key in ("image", "mask")
            )
            assert image
            relative = image.relative_to(path.parent) if image.is_relative_to(path.parent) else Path(*image.parts[-2:])
            name = stem("_".join(part for part in relative.parts if part != ".."))
            tracer = tracer_family(row.get("tracer", "")) or words(row.get("tracer", ""))
            part, sites = _PARTS.get(words(row.get("split", ""))), _sites(row.get("sites", ""))
            pair = Pair(name, row.get("patient", name).casefold(), image, mask, tracer, part, sites)
            if pairs.setdefault(real(image), pair) != pair:
                raise Refusal(f"{row['image']} is listed twice, with different entries. Keep one row.")
        except Refusal as error:
            raise Refusal(f"{path}, line {line}: {error}") from None
    return list(pairs.values()), list(table.ignored)


def _sites(text: str) -> dict[int, Site]:
    """Parse a cell such as "1:bone; 2:local" into sites by mask value. A single site applies to every lesion."""
    entries = [entry for entry in re.split(r"[;,|]|\s(?=\d+\s*[:=])", text) if entry.strip()]
    sites = {}
    for position, entry in enumerate(entries, 1):
        number, name = re.fullmatch(r"\s*(?:(\d+)\s*[:=])?(.*)", entry, re.S).groups()  # type: ignore[union-attr]
        matches = [site for pattern, site in _SITES.items() if re.fullmatch(pattern, words(name))]
        if not matches:
            raise Refusal(f"the site {name.strip()!r} is none of {', '.join(_SITES.values())}.")
        sites[int(number) if number else position if len(entries) > 1 else 0] = matches[0]
    return sites
