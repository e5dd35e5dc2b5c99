"""The MIP with the findings marked."""

import textwrap
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mamip.detection.detect import body_columns
from mamip.domain.reading import Result
from mamip.imaging.views import Views
from mamip.store.findings import Findings

SUV_WINDOW = 8.0
MARK = (214, 40, 40)
_MM_PER_PIXEL = 1.5
_LINE = 17


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(13)


def side_labels(angle: float) -> tuple[str, str]:
    """Which way the patient's body goes at a view's left and right edge."""
    cos, sin = np.cos(angle), np.sin(angle)
    right = "L" * bool(cos > 0.38) + "R" * bool(cos < -0.38) + "P" * bool(sin > 0.38) + "A" * bool(sin < -0.38)
    return right.translate(str.maketrans("LRPA", "RLAP")), right


def draw_view(
    views: Views, view: int, boxes: list[tuple[str, np.ndarray]], columns: slice | None = None, margin: float = 3
) -> Image.Image:
    """One view in inverted grey, with labelled boxes given as corners in the view's pixels."""
    columns = columns or body_columns(views.mips.max(0))
    grey = (255 * (1 - np.minimum(views.mips[view][:, columns] / SUV_WINDOW, 1))).astype(np.uint8)
    zoom = views.camera.pixel_mm / _MM_PER_PIXEL
    size = (max(1, round(grey.shape[1] * zoom)), max(1, round(grey.shape[0] * zoom)))
    image = Image.fromarray(grey).resize(size, Image.Resampling.BICUBIC).convert("RGB")
    draw = ImageDraw.Draw(image)
    for label, corners in boxes:
        left, top, right, bottom = (corners - [columns.start, 0] * 2) * zoom + np.array([-1, -1, 1, 1]) * margin
        draw.rectangle((left, top, right, bottom), outline=MARK)
        draw.text((right + 3, max(top - 3, 0)), label, MARK, _font())
    left_side, right_side = side_labels(views.camera.angles[view])
    draw.text((4, image.height / 2), left_side, "black", _font())
    draw.text((image.width - 4, image.height / 2), right_side, "black", _font(), anchor="ra")
    return image


def marked_views(result: Result, chosen: list[int]) -> list[Image.Image]:
    corners = {}
    for lesion in result.lesions:
        column, row, _ = result.views.camera.project(np.stack(result.voxels(lesion.id), 1))
        corners[lesion.id] = np.stack([column.min(1), row.min(1), column.max(1) + 1, row.max(1) + 1], 1)
    columns = body_columns(result.views.mips.max(0))
    return [draw_view(result.views, v, [(str(n), box[v]) for n, box in corners.items()], columns) for v in chosen]


def with_text(images: list[Image.Image], lines: list[str], min_width: int = 480) -> Image.Image:
    """Images side by side, above lines of text. Tabs in a line start columns."""
    width = max(sum(image.width for image in images), min_width)
    top = max((image.height for image in images), default=0) + 6
    wrapped = [part for line in lines for part in ([line] if "\t" in line else textwrap.wrap(line, width // 7) or [""])]
    page = Image.new("RGB", (width, top + _LINE * len(wrapped) + 6), "white")
    for n, image in enumerate(images):
        page.paste(image, (sum(earlier.width for earlier in images[:n]), 0))
    draw = ImageDraw.Draw(page)
    for n, line in enumerate(wrapped):
        for column, text in enumerate(line.split("\t")):
            draw.text((6 + 80 * column, top + n * _LINE), text, "black", _font())
    return page


def caption(findings: Findings) -> list[str]:
    totals = findings.totals
    state = "reviewed" if findings.reviewed else "not reviewed"
    return [
        f"Lesions: {totals.lesion_count} ({state}). Volume {totals.volume_ml:.1f} mL, TLA {totals.tla:.1f}. "
        f"Grey scale: SUV 0 to {SUV_WINDOW:g}.",
        *(f"Warning: {warning}" for warning in findings.warnings),
        findings.model.describe(),
    ]


def overview(result: Result) -> Image.Image:
    """From the front and from the left."""
    return with_text(marked_views(result, [0, result.views.camera.count // 4]), caption(result.findings))
