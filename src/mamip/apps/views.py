"""`mamip views`: MA-MIPs as pictures, with boxes where there are labels."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from mamip.datasets.annotations import FORMATS, Picture
from mamip.datasets.case import Case
from mamip.datasets.cohort import read_cohort
from mamip.detection.boxes import visible_boxes
from mamip.detection.detect import body_columns
from mamip.domain.study import Scan
from mamip.imaging.projection import project
from mamip.imaging.views import Boxes, Views
from mamip.io.inputs import Input, find_inputs, find_one
from mamip.io.masks import read_mask
from mamip.plumbing.errors import Refusal
from mamip.plumbing.progress import say, track
from mamip.report.picture import draw_view, with_text

_WHITE_SUV = 10
_SHEET_COLUMNS = 9
Loader = Callable[[], tuple[Scan, np.ndarray | None]]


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
    """`path` is a cohort, or scans without labels, or one scan whose mask is `labels`. Returns the refusals."""
    out = Path(out)
    loaders, refusals = _loaders(Path(path), Path(labels) if labels else None, tracer, structures)
    annotated = []
    for name, load in track(list(loaders.items()), "Projecting"):
        try:
            scan, mask = load()
        except Refusal as error:
            refusals.append(f"{name}: {error}")
            continue
        views = project(scan, count, pixel_mm)
        boxes, lesions = visible_boxes(views, np.zeros((1, 1, 1), int) if mask is None else mask)
        for folder in ("images", "sheets"):
            (out / folder).mkdir(parents=True, exist_ok=True)
        for view, mip in enumerate(views.mips):
            picture = f"{name}_{view:02d}"
            grey = np.rint(255 * np.minimum(mip / _WHITE_SUV, 1)).astype(np.uint8)
            Image.fromarray(grey).save(out / "images" / f"{picture}.png", compress_level=2)
            if mask is not None:
                own = boxes.view == view
                annotated.append(
                    Picture(picture, mip.shape[1], mip.shape[0], boxes.corners[own].astype(int), lesions[own])
                )
        _contact_sheet(views, boxes, lesions).save(out / "sheets" / f"{name}.jpg", quality=85)
    for name in formats if annotated else ():
        FORMATS[name](annotated, out)
    return refusals


def _load(item: Input, labels: Path | None, structures: str | None) -> tuple[Scan, np.ndarray | None]:
    scan = item.load()
    return scan, read_mask(labels, scan.grid, structures=structures).labels if labels else None


def _loaders(
    path: Path, labels: Path | None, tracer: str | None, structures: str | None
) -> tuple[dict[str, Loader], list[str]]:
    if labels:
        item = find_one(path)
        return {item.name: partial(_load, item, labels, structures)}, []
    try:
        cohort = read_cohort(path, tracer, structures)
    except Refusal:
        if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
            raise
        say("No labels were found, so only the pictures are written.")
        return {item.name: partial(_load, item, None, None) for item in find_inputs([path], tracer=tracer).inputs}, []
    for line in cohort.describe():
        say(line)

    def load(case: Case) -> tuple[Scan, np.ndarray]:
        labelled = case.load()
        return labelled.scan, labelled.labels

    return {case.name: partial(load, case) for case in cohort.cases}, cohort.broken


def _contact_sheet(views: Views, boxes: Boxes, lesions: np.ndarray) -> Image.Image:
    columns = body_columns(views.mips.max(0))
    tiles = []
    for view, angle in enumerate(views.camera.angles):
        own = boxes.view == view
        picture = draw_view(views, view, list(zip(map(str, lesions[own]), boxes.corners[own])), columns, margin=1)
        tiles.append(with_text([picture], [f"{np.degrees(angle):.0f} degrees"], min_width=90))
    width, height = tiles[0].size
    sheet = Image.new(
        "RGB", (width * min(len(tiles), _SHEET_COLUMNS), height * -(-len(tiles) // _SHEET_COLUMNS)), "white"
    )
    for n, tile in enumerate(tiles):
        sheet.paste(tile, (n % _SHEET_COLUMNS * width, n // _SHEET_COLUMNS * height))
    return sheet
