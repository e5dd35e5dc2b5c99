"""Findings together with the arrays behind them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mamip.domain.study import Scan
from mamip.imaging.views import Views
from mamip.store.findings import Findings, Lesion, Totals


@dataclass(frozen=True, eq=False)
class Result:
    findings: Findings
    scan: Scan
    views: Views
    outlines: dict[int, np.ndarray]
    """For each id, of candidates too, the flat indices of its voxels in `scan.suv`."""

    @property
    def lesions(self) -> list[Lesion]:
        return self.findings.lesions

    @property
    def totals(self) -> Totals:
        return self.findings.totals

    @property
    def warnings(self) -> list[str]:
        return self.findings.warnings

    def labels(self) -> np.ndarray:
        """Each lesion's id on the grid of `scan.suv`."""
        labels = np.zeros(self.scan.grid.shape, self._label_type())
        for lesion in self.lesions:
            labels.reshape(-1)[self.outlines[lesion.id]] = lesion.id
        return labels

    def mask(self) -> np.ndarray:
        """Each lesion's id on the input's own grid and axis order, laid out as NIfTI stores it."""
        mask = np.zeros(self.scan.stored_grid.shape, self._label_type(), order="F")
        turned = self.scan.stored_order.apply(mask)
        for lesion in self.lesions:
            turned[self.voxels(lesion.id)] = lesion.id
        return mask

    def voxels(self, lesion_id: int) -> tuple[np.ndarray, ...]:
        """One outline as an index into `scan.suv`."""
        return np.unravel_index(self.outlines[lesion_id], self.scan.grid.shape)

    def _label_type(self) -> np.dtype[Any]:
        return np.min_scalar_type(max((lesion.id for lesion in self.lesions), default=0))
