"""Draws the MIP with the findings marked."""

import io
import textwrap
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mamip.domain.lesion import Lesion
from mamip.domain.reading import RESEARCH_USE, Reading
from mamip.imaging.views import Boxes, Views, body_columns

SUV_WINDOW = 8.0
MARK = (214, 40, 40)
MOST_NUMBERED = 20
"""More numbers than this would hide the picture."""
_MM_PER_PIXEL, _TURN_MM_PER_PIXEL = 1.5, 2.0
_LINE = 17
_TURNS, _ROWS_PER_PAGE, _SHEET_COLUMNS = 12, 40, 9


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(13)


def side_labels(angle: float) -> tuple[str, str]:
    """Give the letters for the sides of the patient at a view's left and right edge."""
    cos, sin = np.cos(angle), np.sin(angle)
    right = "".join(side for side, towards in zip("LRPA", (cos, -cos, sin, -sin)) if towards > 0.38)
    return right.translate(str.maketrans("LRPA", "RLAP")), right


def draw_view(
    views: Views,
    view: int,
    boxes: list[tuple[str, np.ndarray]],
    columns: slice | None = None,
    margin: float = 3,
    mm_per_pixel: float = _MM_PER_PIXEL,
) -> Image.Image:
    """Draw one view in inverted grey, with labelled boxes that are given as corners in the view's pixels."""
    columns = columns or body_columns(views.mips.max(0))
    grey = (255 * (1 - np.minimum(views.mips[view][:, columns] / SUV_WINDOW, 1))).astype(np.uint8)
    zoom = views.camera.pixel_mm / mm_per_pixel
    size = (max(1, round(grey.shape[1] * zoom)), max(1, round(grey.shape[0] * zoom)))
    image = Image.fromarray(grey).resize(size, Image.Resampling.BICUBIC).convert("RGB")
    draw = ImageDraw.Draw(image)
    for label, corners in boxes:
        left, top, right, bottom = (corners - [columns.start, 0] * 2) * zoom + np.array([-1, -1, 1, 1]) * margin
        draw.rectangle((left, top, right, bottom), outline=MARK)
        if label:
            draw.text((right + 3, max(top - 3, 0)), label, MARK, _font())
    left_side, right_side = side_labels(views.camera.angles[view])
    draw.text((4, image.height / 2), left_side, "black", _font())
    draw.text((image.width - 4, image.height / 2), right_side, "black", _font(), anchor="ra")
    return image


def marked_views(reading: Reading, chosen: list[int], mm_per_pixel: float = _MM_PER_PIXEL) -> list[Image.Image]:
    """Box every lesion. Of many, only those with the highest TLA are numbered, so that the numbers can be read."""
    views, lesions = reading.views, sorted(reading.lesions, key=lambda lesion: -lesion.tla)
    labels = [str(lesion.id) if rank < MOST_NUMBERED else "" for rank, lesion in enumerate(lesions)]
    corners, columns = _corners(lesions, views, chosen), body_columns(views.mips.max(0))
    return [
        draw_view(views, view, list(zip(labels, boxes)), columns, mm_per_pixel=mm_per_pixel)
        for view, boxes in zip(chosen, corners)
    ]


def _corners(lesions: list[Lesion], views: Views, chosen: list[int]) -> np.ndarray:
    """Give the (views, lesions, 4) boxes. They follow from the ends of each lesion's columns of voxels."""
    if not lesions:
        return np.zeros((len(chosen), 0, 4))
    ends = []
    for lesion in lesions:
        is_apart = np.diff(lesion.region.flat) != 1
        ends.append(lesion.region.voxels[np.append(True, is_apart) | np.append(is_apart, True)])
    starts = np.cumsum([0, *map(len, ends[:-1])])
    camera, grid = views.camera, lesions[0].region.grid
    column, row, _ = (at[chosen] for at in camera.project(camera.grid.to_index(grid.to_world(np.concatenate(ends)))))
    low = (np.minimum.reduceat(at, starts, 1) for at in (column, row))
    high = (np.maximum.reduceat(at, starts, 1) + 1 for at in (column, row))
    return np.stack([*low, *high], 2)


def with_text(images: list[Image.Image], lines: list[str], min_width: int = 480) -> Image.Image:
    """Put images side by side, above lines of text. Tabs in a line start columns."""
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


def overview(reading: Reading) -> Image.Image:
    """Draw the MIPs from the front and from the left, above the totals, the stage and the warnings."""
    totals = reading.totals
    caption = [
        f"Lesions: {totals.lesion_count} ({reading.state}). Volume {totals.volume_ml:.1f} mL, TLA {totals.tla:.1f}. "
        f"Grey scale: SUV 0 to {SUV_WINDOW:g}.",
        ". ".join(filter(None, (reading.mitnm, f"Volume rule: {reading.volume_rule}."))),
        *(f"Warning: {warning}" for warning in reading.warnings),
        reading.model.describe(),
    ]
    return with_text(marked_views(reading, [0, reading.views.camera.count // 4]), caption)


def picture_series(reading: Reading, first: Image.Image) -> list[Image.Image]:
    """Give the overview, the table of lesions and a turn of the MIP as pages, all in the colours of one palette."""
    notice = ("Unlike the training data. " if reading.unlike_training_data else "") + RESEARCH_USE
    rows = [
        "\t".join([str(x.id), *(f"{figure:.2f}" for figure in (x.volume_ml, x.suv_max, x.suv_peak, x.tla))])
        for x in reading.lesions
    ]
    pages, footer = [first], ["", f"Volume rule: {reading.volume_rule}.", notice]
    for start in range(0, len(rows), _ROWS_PER_PAGE):
        pages.append(
            with_text([], ["Lesion\tmL\tSUVmax\tSUVpeak\tTLA", *rows[start : start + _ROWS_PER_PAGE], *footer])
        )
    turn = sorted({n * reading.views.camera.count // _TURNS for n in range(_TURNS)})
    pages += [with_text([view], [notice], min_width=240) for view in marked_views(reading, turn, _TURN_MM_PER_PIXEL)]
    return list(map(_in_palette, pages))


def _in_palette(page: Image.Image) -> Image.Image:
    """Give a page a palette whose last colour is the marks' red, and whose other colours are greys."""
    red, green = (np.asarray(page.getchannel(name)) for name in "RG")
    indexed = Image.fromarray(np.where(red - np.minimum(green, red) > 60, np.uint8(255), np.minimum(green, 254)))
    indexed.putpalette([*np.repeat([*range(254), 255], 3).tolist(), *MARK])
    return indexed


def contact_sheet(views: Views, boxes: Boxes, lesions: np.ndarray) -> Image.Image:
    """Every view, with its boxes labelled by their lesions."""
    columns = body_columns(views.mips.max(0))
    tiles = []
    for view, angle in enumerate(views.camera.angles):
        shown = boxes.view == view
        picture = draw_view(views, view, list(zip(map(str, lesions[shown]), boxes.corners[shown])), columns, margin=1)
        tiles.append(with_text([picture], [f"{np.degrees(angle):.0f} degrees"], min_width=90))
    width, height = tiles[0].size
    size = width * min(len(tiles), _SHEET_COLUMNS), height * -(-len(tiles) // _SHEET_COLUMNS)
    sheet = Image.new("RGB", size, "white")
    for n, tile in enumerate(tiles):
        sheet.paste(tile, (n % _SHEET_COLUMNS * width, n // _SHEET_COLUMNS * height))
    return sheet


def jpeg(picture: Image.Image) -> io.BytesIO:
    picture.save(content := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return io.BytesIO(content.getvalue())
