"""`mamip views` writes the MA-MIPs as pictures, with boxes for the lesions that are labelled."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from PIL.Image import fromarray

from mamip.datasets.annotations import FORMATS, Picture
from mamip.datasets.case import LabelledStudy
from mamip.datasets.cohort import Unlabelled, load_labelled
from mamip.detection.boxes import visible_boxes
from mamip.imaging.projection import project
from mamip.imaging.region import label_map
from mamip.io.discovery import find_inputs, find_one
from mamip.io.inputs import Input
from mamip.io.tree import File
from mamip.plumbing.errors import Refusal, spelled
from mamip.plumbing.files import write_text
from mamip.plumbing.progress import printable, say, track
from mamip.report.picture import contact_sheet
from mamip.store.cohort import open_cohort

_WHITE_SUV = 10


def export_views(
    path: str | Path,
    out: str | Path,
    *,
    labels: str | Path | None = None,
    formats: Iterable[str] = tuple(FORMATS),
    count: int = 36,
    pixel_mm: float = 3.0,
    tracer: str | None = None,
    structures: str | None = None,
) -> list[str]:
    """Write the views of a cohort, of unlabelled scans, or of one scan whose mask is `labels`.

    Return the reason for each scan that was refused.
    """
    out = Path(out)
    scans = _scans(Path(path), Path(labels) if labels else None, tracer, structures)
    annotated = []
    for name, load in track(list(scans.loaders.items()), "Projecting"):
        try:
            labelled = load()
        except Refusal as error:
            scans.refusals.append(f"{name}: {error}")
            continue
        for note in labelled.warnings:
            scans.tell(f"{name}: {note}")
        views = project(labelled.pet, count, pixel_mm)
        boxes, lesions = visible_boxes(views, labelled.labels)
        for folder in ("images", "sheets"):
            (out / folder).mkdir(parents=True, exist_ok=True)
        for view, mip in enumerate(views.mips):
            picture, in_view = f"{name}_{view:02d}", boxes.view == view
            grey = np.rint(255 * np.minimum(mip / _WHITE_SUV, 1)).astype(np.uint8)
            fromarray(grey).save(out / "images" / f"{picture}.png", compress_level=2)
            annotated.append(
                Picture(picture, mip.shape[1], mip.shape[0], boxes.corners[in_view].astype(int), lesions[in_view])
            )
        contact_sheet(views, boxes, lesions).save(out / "sheets" / f"{name}.jpg", quality=85)
    for name in formats if annotated and scans.labelled else ():
        FORMATS[name](annotated, out)
    if annotated:
        lines = [*scans.notes, *(f"Refused {refusal}" for refusal in scans.refusals)]
        write_text(out / "notes.txt", "".join(f"{printable(spelled(line))}\n" for line in lines))
    return scans.refusals


@dataclass
class _Scans:
    loaders: dict[str, Callable[[], LabelledStudy]]
    labelled: bool
    refusals: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def tell(self, *notes: str) -> "_Scans":
        for note in notes:
            say(note, "yellow")
        self.notes += notes
        return self


def _scans(path: Path, labels: Path | None, tracer: str | None, structures: str | None) -> _Scans:
    if labels:
        item, passed_over = find_one(path)
        return _Scans({item.name: partial(load_labelled, item, File(labels), structures)}, True).tell(*passed_over)
    try:
        cohort = open_cohort(path, tracer, structures)
    except Unlabelled:
        found = find_inputs([path], tracer=tracer)
        counts = Counter(item.name for item in found.inputs)
        names = [f"{item.name}_{n}" if counts[item.name] > 1 else item.name for n, item in enumerate(found.inputs)]
        scans = _Scans({name: partial(_unlabelled, item) for name, item in zip(names, found.inputs)}, False)
        return scans.tell("No labels were found, so only the pictures are written.", *found.passed_over())
    return _Scans({case.name: case.load for case in cohort.cases}, True, list(cohort.broken)).tell(*cohort.describe())


def _unlabelled(item: Input) -> LabelledStudy:
    study = item.load()
    return LabelledStudy(study, label_map(study.grid, {}))
