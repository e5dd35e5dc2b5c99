"""The MIP for the PDF, with each lesion's number in the margin and a line to it, so that no number hides another."""

import numpy as np
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.platypus import Flowable

from mamip.domain.reading import Reading
from mamip.imaging.views import body_columns
from mamip.report.picture import MARK, SUV_WINDOW, jpeg, side_labels

_HEIGHT, _CROWDED_HEIGHT, _FEW = 370, 660, 30
_LABEL_WIDTH, _LINE = 15, 7.5


class NumberedMip(Flowable):
    """From the front and from the left."""

    def __init__(self, reading: Reading, width: float) -> None:
        super().__init__()
        self.reading, self.camera, self.width = reading, reading.views.camera, width
        self.views = 0, self.camera.count // 4
        self.columns = [body_columns(reading.views.mips[view]) for view in self.views]
        most = _HEIGHT if len(reading.lesions) <= _FEW else _CROWDED_HEIGHT
        self.tiers = int(np.ceil((len(reading.lesions) + 2) / 2 * _LINE / most))
        pixels = sum(len(range(self.camera.columns)[own]) for own in self.columns)
        self.zoom = min(most / self.camera.rows, (width - 4 * self.tiers * _LABEL_WIDTH) / pixels)
        self.height = 12 + max(self.zoom * self.camera.rows, min(most, (len(reading.lesions) + 1) * _LINE))

    def draw(self) -> None:
        left, margin = 0.0, self.tiers * _LABEL_WIDTH
        for view, columns in zip(self.views, self.columns):
            grey = (255 * (1 - np.minimum(self.reading.views.mips[view][:, columns] / SUV_WINDOW, 1))).astype(np.uint8)
            height, width = np.multiply(grey.shape, self.zoom)
            picture = Image.fromarray(grey).resize((2 * grey.shape[1], 2 * grey.shape[0]), Image.Resampling.BICUBIC)
            self.canv.drawImage(ImageReader(jpeg(picture)), left + margin, self.height - height, width, height)
            self._number(
                view, left + margin - (columns.start - 0.5) * self.zoom, (left + margin, left + margin + width)
            )
            self.canv.setFillGray(0)
            sides = side_labels(self.camera.angles[view])
            self.canv.drawString(left + margin, 2, sides[0])
            self.canv.drawCentredString(left + margin + width / 2, 2, f"SUV 0 to {SUV_WINDOW:g}")
            self.canv.drawRightString(left + margin + width, 2, sides[1])
            left += width + 2 * margin

    def _number(self, view: int, origin: float, edges: tuple[float, float]) -> None:
        lesions, canvas = self.reading.lesions, self.canv
        canvas.setFont("Helvetica-Bold", 7)
        canvas.setStrokeColorRGB(*np.divide(MARK, 255))
        canvas.setFillColorRGB(*np.divide(MARK, 255))
        canvas.setLineWidth(0.25)
        peaks = self.camera.grid.to_index(np.reshape([lesion.peak_mm for lesion in lesions], (-1, 3)))
        column, row, _ = (own[view] for own in self.camera.project(peaks))
        x, y = origin + column * self.zoom, self.height - (row + 0.5) * self.zoom
        on_left = np.argsort(np.argsort(x)) < len(x) / 2 if len(x) > _FEW else x < np.mean(edges)
        for edge, outward, own in zip(edges, (-1, 1), map(np.flatnonzero, (on_left, ~on_left))):
            own = own[np.argsort(y[own])]
            for rank, (n, height) in enumerate(zip(own, _spread(y[own], _LINE / self.tiers, 14, self.height - 4))):
                end = edge + outward * (1 + rank % self.tiers * _LABEL_WIDTH)
                canvas.line(x[n], y[n], end, height)
                canvas.circle(x[n], y[n], 0.9, stroke=0, fill=1)
                (canvas.drawString if outward > 0 else canvas.drawRightString)(end, height - 2.5, str(lesions[n].id))


def _spread(heights: np.ndarray, gap: float, low: float, high: float) -> np.ndarray:
    """Ascending heights, moved apart by at least the gap, and kept within the limits."""
    steps = gap * np.arange(len(heights))
    up, down = np.maximum.accumulate(heights - steps), np.minimum.accumulate((heights - steps)[::-1])[::-1]
    return np.clip((up + down) / 2, low, max(low, high - gap * len(heights))) + steps
