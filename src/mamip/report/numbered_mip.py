"""Draws the PDF's MIP, with the lesions tinted by site. A few are numbered in the margin, each with a line to it."""

import numpy as np
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.platypus import Flowable

from mamip.domain.place import Site
from mamip.domain.reading import Reading
from mamip.report.findings_in_words import SITE_HEADINGS
from mamip.report.picture import MOST_NUMBERED, SUV_WINDOW, jpeg

FRONT, SIDE = 0, 1
"""A view is named by the axis that runs across it."""
TINTS: dict[Site | None, tuple[int, int, int]] = {
    "local": (213, 60, 0),
    "regional_node": (0, 158, 115),
    "distant_node": (230, 159, 0),
    "bone": (0, 114, 210),
    "visceral": (204, 90, 180),
    None: (120, 94, 60),
}
"""Each is the page's colour of that site, as it prints on white. Readers who are colour-blind can tell them apart."""
_SIDES = {FRONT: "RL", SIDE: "AP"}
_LABEL_WIDTH, _LINE, _FONT_SIZE = 16, 9, 7
_MM_PER_PIXEL = 1.6
_CAPTION, _KEY_WIDTH = 12, 70


class NumberedMip(Flowable):
    """This shows some views side by side at one scale, as large as fits, above a legend."""

    def __init__(self, reading: Reading, views: tuple[int, ...], width: float, most_height: float) -> None:
        super().__init__()
        self.reading, self.views, self.width, self.body = reading, views, width, reading.study.pet.body_view
        self.sites = [site for site in TINTS if any(site in lesion.parts for lesion in reading.lesions)]
        self.numbered = reading.lesions if len(reading.lesions) <= MOST_NUMBERED else []
        self.margin = _LABEL_WIDTH if self.numbered else 4
        self.across = max(1, int(width // _KEY_WIDTH))
        self.below = _CAPTION + _LINE * -(-len(TINTS) // self.across) + 2
        self.size_mm = np.multiply(self.body.grid.shape, self.body.grid.spacing_mm)
        room = width - 2 * self.margin * len(views)
        self.zoom = min((most_height - self.below) / self.size_mm[2], room / self.size_mm[list(views)].sum())
        self.height = self.below + max(self.zoom * self.size_mm[2], (len(self.numbered) + 1) * _LINE)

    def draw(self) -> None:
        canvas, widths, height = self.canv, self.zoom * self.size_mm[list(self.views)], self.zoom * self.size_mm[2]
        left = (self.width - widths.sum()) / 2 - self.margin * (len(self.views) - 1)
        for view, width in zip(self.views, widths):
            canvas.drawImage(ImageReader(jpeg(self._picture(view))), left, self.height - height, width, height)
            self._number(view, left, width)
            canvas.setFillGray(0.3)
            canvas.setFont("Helvetica", _FONT_SIZE)
            canvas.drawString(left, self.below - _LINE, _SIDES[view][0])
            canvas.drawCentredString(left + width / 2, self.below - _LINE, f"SUV 0 to {SUV_WINDOW:g}")
            canvas.drawRightString(left + width, self.below - _LINE, _SIDES[view][1])
            left += width + 2 * self.margin
        start = (self.width - _KEY_WIDTH * min(self.across, len(self.sites))) / 2
        for number, site in enumerate(self.sites):
            x, y = (
                start + _KEY_WIDTH * (number % self.across),
                self.below - _CAPTION - _LINE * (number // self.across + 1),
            )
            canvas.setFillColorRGB(*np.divide(TINTS[site], 255))
            canvas.circle(x + 6, y + 2.5, 2.6, stroke=0, fill=1)
            canvas.setFillGray(0.15)
            canvas.drawString(x + 11, y, SITE_HEADINGS[site])

    def _picture(self, view: int) -> Image.Image:
        heat = np.minimum(self.body.values.max(1 - view) / SUV_WINDOW, 1)
        pixels = np.repeat(255 * (1 - heat[..., None]), 3, 2)
        first = self.reading.study.grid.nearest_voxels(self.body.grid.to_world((0, 0, 0)))
        for site in sorted(self.sites, key=lambda site: site != "bone"):  # bone would hide the rest
            parts = [lesion.parts[site].region.voxels for lesion in self.reading.lesions if site in lesion.parts]
            at = (np.concatenate(parts) - first)[:, [view, 2]]
            across, up = at[((at >= 0) & (at < heat.shape)).all(1)].T
            pixels[across, up] = TINTS[site]
        size = np.maximum(np.rint(self.size_mm[[view, 2]] / _MM_PER_PIXEL), 1).astype(int).tolist()
        return Image.fromarray(pixels.astype(np.uint8).swapaxes(0, 1)[::-1]).resize(size, Image.Resampling.BILINEAR)

    def _number(self, view: int, left: float, width: float) -> None:
        canvas, grid = self.canv, self.body.grid
        canvas.setFont("Helvetica-Bold", _FONT_SIZE + 1)
        canvas.setLineWidth(0.35)
        peaks = (grid.to_index(np.reshape([x.peak_mm for x in self.numbered], (-1, 3))) + 0.5) * grid.spacing_mm
        x, y = left + self.zoom * peaks[:, view], self.height - self.zoom * (self.size_mm[2] - peaks[:, 2])
        is_left = x < left + width / 2
        for end, on_side in ((left - 1, np.flatnonzero(is_left)), (left + width + 1, np.flatnonzero(~is_left))):
            on_side = on_side[np.argsort(y[on_side])]
            for n, height in zip(on_side, _spread(y[on_side], _LINE, self.below + 4, self.height)):
                lesion = self.numbered[n]
                canvas.setStrokeColorRGB(*np.divide(TINTS[lesion.site], 255))
                canvas.setFillColorRGB(*np.divide(TINTS[lesion.site], 300))
                canvas.line(x[n], y[n], end, height)
                (canvas.drawRightString if end < left else canvas.drawString)(end, height - 2.8, f" {lesion.id} ")


def _spread(heights: np.ndarray, gap: float, low: float, high: float) -> np.ndarray:
    """Move ascending heights apart by at least the gap, and keep them within the limits."""
    steps = gap * np.arange(len(heights))
    up, down = np.maximum.accumulate(heights - steps), np.minimum.accumulate((heights - steps)[::-1])[::-1]
    return np.clip((up + down) / 2, low, max(low, high - gap * len(heights))) + steps
