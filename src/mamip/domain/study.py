"""A PET volume in SUV, and what is known of its origin."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from mamip.imaging.grid import AxisOrder, Grid
from mamip.plumbing.files import digest

Site = Literal["local", "regional_node", "distant_node", "bone", "visceral"]
SITES: tuple[Site, ...] = get_args(Site)


@dataclass(frozen=True, eq=False)
class Scan:
    """Body-weight SUV as C-ordered float32, with axes running (closest to) left, posterior and superior."""

    suv: np.ndarray
    grid: Grid
    stored_order: AxisOrder = field(default_factory=AxisOrder)
    derivation: dict[str, Any] = field(default_factory=lambda: {"rule": "given as SUV"})
    warnings: tuple[str, ...] = ()
    patient_id: str = ""
    date: str = ""
    tracer: str = ""
    counted: bool = True
    """False for a DICOM series that does not state how many slices it has."""
    ct: Callable[[], np.ndarray | None] | None = None
    """Reads the CT that belongs to it, if there is one, onto its grid."""
    nifti_header: Any = None
    """The input's header, whose two forms and their codes are copied to the mask."""
    dicom_frames: tuple[Any, ...] = ()
    """The input's slices without their pixels, in their stored order."""

    def __post_init__(self) -> None:
        if self.suv.shape != self.grid.shape:
            raise ValueError(f"the voxels have shape {self.suv.shape}, but the grid {self.grid.shape}")
        if self.suv.dtype != np.float32 or not self.suv.flags.c_contiguous:
            raise ValueError("the voxels must be C-ordered float32; Scan.from_array converts them")
        if AxisOrder.of(self.grid) != AxisOrder():
            raise ValueError("the axes must run left, posterior and superior; Scan.from_array turns them")

    @classmethod
    def from_array(cls, suv: np.ndarray, grid: Grid, **facts: Any) -> "Scan":
        """Take SUV in any axis order. NaN, infinite and negative voxels count as zero."""
        order = AxisOrder.of(grid)
        stored = order.apply(suv)
        turned = np.empty(stored.shape, np.float32)
        for row in range(stored.shape[1]):  # a plane at a time keeps the transposition inside the cache
            plane = stored[:, row].astype(np.float32)
            plane[~((plane > 0) & (plane < np.inf))] = 0
            turned[:, row] = plane
        return cls(turned, order.apply_grid(grid), order, **facts)

    @cached_property
    def digest(self) -> str:
        """Changes with the voxels and their place."""
        return digest(zlib.crc32(self.suv.data), self.grid.shape, (self.grid.affine.round(2) + 0.0).tolist())

    @property
    def stored_grid(self) -> Grid:
        return self.stored_order.undo_grid(self.grid)


@dataclass(frozen=True, eq=False)
class LabelledScan:
    """A scan with one label for each lesion, counted from 1, on the scan's grid."""

    scan: Scan
    labels: np.ndarray
    sites: dict[int, Site] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    to_reference: Callable[[np.ndarray], np.ndarray] | None = None
    """For a simulated scan: from (n, 3) world mm to the simulator's reference body."""
