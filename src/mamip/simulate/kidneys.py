"""This module paints kidneys that are healthy, shrunken, transplanted or obstructed."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mamip.simulate.body import Body
from mamip.simulate.canvas import Canvas
from mamip.simulate.real_organs import FittedOrgan
from mamip.simulate.tissues import TISSUES
from mamip.simulate.uptake import Uptake

KIDNEY_RADII_MM = np.array([28.0, 27, 54])


@dataclass(frozen=True, eq=False)
class Kidney:
    """A kidney holds the position, size and tilt with which it was painted."""

    side: int
    reference_mm: np.ndarray
    """This is the kidney's centre in the reference body."""
    center_mm: np.ndarray
    radii_mm: np.ndarray
    long_axis: np.ndarray
    """This unit vector points towards the upper pole."""

    @property
    def pelvis_mm(self) -> np.ndarray:
        return self.center_mm - to_hilum(self.side)


def to_hilum(side: int) -> np.ndarray:
    """Give what to take from a kidney's centre to reach its pelvis."""
    return np.array([side * 22, 10, 8])


def paint_drawn_kidney(
    canvas: Canvas,
    body: Body,
    uptake: Uptake,
    center: np.ndarray,
    side: int,
    size: float = 1.0,
    usual_tilt_deg: np.ndarray | None = None,
) -> Kidney:
    """Paint a kidney with its sinus and pelvis, round a centre in the reference body."""
    rng = body.rng
    radii = KIDNEY_RADII_MM * rng.lognormal(0, 0.08, 3) * (0.65 if rng.random() < 0.04 else 1) * size
    tilt = rng.normal((-15, -side * 13, 0) if usual_tilt_deg is None else usual_tilt_deg, 7)
    cortex = uptake.kidney * rng.lognormal(0, 0.08)
    at = body.from_reference(center)
    with canvas.marking("kidneys"):
        canvas.blob(at, radii, cortex, tilt_deg=tilt, texture=rng.uniform(0.05, 0.25), grain_mm=6)
    sinus = at - (side * 9, 6, 0)
    canvas.blob(sinus, radii * (0.62, 0.45, 0.55), cortex * rng.uniform(0.08, 0.5), tilt_deg=tilt, lumpy=0.2)
    if rng.random() < 0.2:  # a cyst
        canvas.blob(at + radii * rng.uniform(-0.7, 0.7, 3), rng.uniform(8, 20), uptake.muscle)
    if rng.random() < 0.7:  # the renal pelvis
        canvas.spot(at - to_hilum(side), rng.uniform(5, (11, 9, 15)), uptake.urine * rng.lognormal(-0.5, 0.5))
    return Kidney(side, center, at, radii, Rotation.from_euler("xyz", tilt, degrees=True).apply((0, 0, 1)))


def paint_real_cortex(canvas: Canvas, uptake: Uptake, kidneys: FittedOrgan) -> None:
    """Paint real kidneys with a thin, hot cortex."""
    rng = canvas.rng
    cortex = rng.uniform(4, 9), rng.uniform(0.15, 0.6)
    with canvas.marking("kidneys"):
        kidneys.paint(canvas, uptake.kidney * rng.uniform(1, 1.6), rng.uniform(0.05, 0.25), 6, cortex)


def paint_real_pelvis(
    canvas: Canvas, body: Body, uptake: Uptake, center: np.ndarray, side: int, kidneys: FittedOrgan
) -> Kidney:
    """Paint the urine in the pelvis and calyces of the real kidney that has this centre in the reference body."""
    rng = body.rng
    at, urine = body.from_reference(center), uptake.urine * rng.lognormal(-0.5, 0.5)
    if rng.random() < 0.6:
        canvas.spot(at - (side * 20, 10, 8), rng.uniform(5, (11, 9, 15)), urine)
        for _ in range(rng.poisson(1.5)):
            canvas.spot(at + rng.normal(0, (5, 5, 18)), rng.uniform(3, 6, 3), urine * rng.lognormal(0, 0.3))
    points = kidneys.points_mm - at
    nearest = points[np.linalg.norm(points, axis=1) < 65]
    axis = np.linalg.eigh(nearest.T @ nearest)[1][:, -1]
    return Kidney(side, center, at, KIDNEY_RADII_MM, axis if axis[2] > 0 else -axis)


def paint_transplant(canvas: Canvas, body: Body, uptake: Uptake, donor: FittedOrgan | None) -> Kidney:
    """Paint a graft in an iliac fossa, usually the right. `donor` has real kidneys, of which it is one.

    A pelvic kidney is painted alike, but may lie anywhere from the fossa to the midline.
    """
    rng = body.patient.shapes("transplant")
    side = -1 if rng.random() < 0.65 else 1
    center = np.array([side * 66, -32, 88]) + rng.uniform(-1, 1, 3) * (10, 12, 20)
    # Its upper pole leans outwards, and it may lie nearly flat in the fossa.
    tilt = np.array([rng.normal(0, 20), side * rng.uniform(5, 45), -side * rng.uniform(-10, 60)])
    size = rng.uniform(0.92, 1.18)
    if body.patient.has("pelvic_kidney"):
        center = rng.uniform((10, -45, 55), (85, 20, 135)) * (side, 1, 1)
        tilt, size = tilt * rng.uniform(-0.3, 1), size * rng.uniform(0.75, 1)
    if not donor:
        return paint_drawn_kidney(canvas, body, uptake, center, side, size, tilt)
    graft = donor.one_of_pair(side).turned(tilt, size, body.from_reference(center))
    paint_real_cortex(canvas, uptake, graft)
    return paint_real_pelvis(canvas, body, uptake, center, side, graft)


def paint_hydronephrosis(canvas: Canvas, kidney: Kidney, rng: np.random.Generator, urine_suv: float) -> None:
    """Paint a ballooned pelvis and clubbed calyces. The wider they are, the thinner and fainter is the cortex."""
    grade = rng.uniform(0.15, 1)
    _dim(canvas, kidney, 1 - grade * rng.uniform(0.2, 0.85))
    outwards = to_hilum(kidney.side) - kidney.long_axis * (to_hilum(kidney.side) @ kidney.long_axis)
    outwards /= np.linalg.norm(outwards)
    sideways = np.cross(outwards, kidney.long_axis)
    pelvis = kidney.pelvis_mm - outwards * rng.uniform(-4, 8)
    with canvas.marking("collecting_system"):
        for height in np.linspace(-0.62, 0.62, rng.integers(4, 8)):
            calyx = kidney.center_mm + kidney.long_axis * height * kidney.radii_mm[2]
            calyx += outwards * rng.uniform(2, 12) * (1 - height**2) + sideways * rng.normal(0, 6)
            radius, suv = (4 + 8 * grade) * rng.lognormal(0, 0.15), urine_suv * rng.lognormal(0, 0.2)
            canvas.lumen(np.array([pelvis, calyx]), (0.7 * radius, 0.5 * radius), suv)
            canvas.blob(calyx, radius, suv, lumpy=0.1)
        radii = (9 + 14 * grade) * rng.lognormal((0, -0.15, 0.2), 0.12)
        canvas.blob(pelvis, radii, urine_suv, tilt_deg=rng.normal(0, 20, 3), lumpy=0.1, texture=0.15, grain_mm=18)


def _dim(canvas: Canvas, kidney: Kidney, share: float) -> None:
    reach = np.array([55, 65, 90])
    low, high = np.maximum(canvas.grid.nearest_voxels([kidney.center_mm - reach, kidney.center_mm + reach]), 0)
    window = tuple(map(slice, low, high))
    canvas.values[window][canvas.tissues[window] == TISSUES["kidneys"]] *= share
