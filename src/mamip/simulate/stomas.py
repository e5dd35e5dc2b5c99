"""This module paints urine that leaves by the skin or the bowel: ileal conduits, nephrostomies, fistulas and bags."""

import numpy as np

from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.simulate.bladder import paint_ileum
from mamip.simulate.body import Body, curve_through
from mamip.simulate.canvas import Canvas, wobble
from mamip.simulate.kidneys import Kidney
from mamip.simulate.patient import Patient
from mamip.simulate.tissues import TISSUES
from mamip.simulate.uptake import Uptake

_BAG_VOXEL_MM = 4.0


def conduit_inlet(patient: Patient) -> np.ndarray:
    """Give the position in the reference body where the ureters join the conduit, in front of the promontory."""
    return patient.shapes("conduit").normal((-22, -12, 104), (9, 5, 12))


def paint_conduit(canvas: Canvas, body: Body, uptake: Uptake) -> None:
    """Paint a loop of ileum from the ureters to a stoma, nearly always in the right lower abdomen, and its bag."""
    rng = body.patient.shapes("conduit", 1)
    turn = rng.uniform(0.3, 0.7) * (-1 if rng.random() < 0.9 else 1)
    height = rng.uniform(85, 160) * body.scale[2]
    inlet, stoma = body.from_reference(conduit_inlet(body.patient)), body.skin(turn, height)
    wall = body.skin(turn, height, -18 - body.padding_mm)
    sag = np.array([rng.normal(-14, 12), 0, rng.uniform(-42, 12)])
    bends = np.linspace(inlet, wall, 4)[1:3] + sag + rng.normal(0, (10, 4, 10), (2, 3))
    paint_ileum(canvas, rng, curve_through(np.array([inlet, *bends, wall, stoma])), uptake.urine * rng.uniform(0.4, 1))
    canvas.blob(stoma, rng.uniform(7, 13, 3), uptake.urine * rng.uniform(0.3, 1), lumpy=0.12, brighten=True)
    _paint_bag(canvas, body, rng, turn + rng.normal(0.3 * turn, 0.1), height - rng.uniform(30, 55), uptake.urine)
    for _ in range(rng.integers(3)):  # small bowel sinks into the bladder's place
        loop = body.path(rng.uniform((-38, -25, -10), (38, 40, 55), (4, 3)))
        paint_ileum(canvas, rng, loop, uptake.bowel * rng.uniform(0.15, 0.7))


def paint_fistula(canvas: Canvas, body: Body, urine_suv: float) -> None:
    """Paint urine in a loop of bowel or a track anywhere in the lower abdomen. Half of them reach the skin."""
    rng = body.patient.shapes("fistula")
    turn, height = rng.uniform(-0.35, 0.9) * rng.choice((-1, -1, 1)), rng.uniform(50, 170) * body.scale[2]
    start = body.from_reference(rng.uniform((-70, -45, 45), (40, -5, 150)))
    end = body.skin(turn, height, 0 if rng.random() < 0.5 else -rng.uniform(20, 50) - body.padding_mm)
    bends = np.linspace(start, end, 4)[1:3] + rng.normal(0, rng.uniform(0, 22), (2, 3)) * (1, 0.4, 1)
    path, suv = curve_through(np.array([start, *bends, end])), max(urine_suv, 8) * rng.uniform(0.4, 1.2)
    if rng.random() < 0.5:
        paint_ileum(canvas, rng, path, suv)
    else:  # evenly filled
        canvas.lumen(path, rng.uniform(5, 14), suv)
    if rng.random() < 0.3:
        _paint_bag(canvas, body, rng, turn, height - rng.uniform(10, 55), suv)


def paint_nephrostomy(canvas: Canvas, body: Body, kidney: Kidney, urine_suv: float) -> None:
    """Paint a catheter that curls in the renal pelvis, leaves by the flank and runs over the skin to a bag."""
    rng = body.patient.shapes("nephrostomy", 2 + kidney.side)
    turn, height = kidney.side * rng.uniform(2.1, 2.55), kidney.center_mm[2] - rng.uniform(15, 50)
    bag_turn, bag_height = kidney.side * rng.uniform(0.7, 1.4), rng.uniform(10, 90)
    pigtail = kidney.pelvis_mm + rng.normal(0, 6, (3, 3))
    calyx = kidney.center_mm - kidney.long_axis * rng.uniform(8, 28)
    inside = curve_through(np.array([*pigtail, calyx, body.skin(turn, height, 4)]), 4)
    turns = np.linspace(turn, bag_turn, 8) + np.r_[0, rng.normal(0, 0.1, 6), 0]
    heights = np.linspace(height, bag_height + 35, 8) + np.r_[0, rng.normal(0, 16, 6), 0]
    outside = curve_through(np.array([body.skin(*at, rng.uniform(4, 14)) for at in zip(turns, heights)]), 4)
    path = np.r_[inside, outside]
    air_gaps = np.exp(rng.uniform(0.2, 0.9) * np.minimum(wobble(rng, len(path), rng.uniform(2, 6)), 0.6))
    canvas.tube(path, 2, urine_suv * rng.uniform(0.12, 0.45) * air_gaps)
    if rng.random() < 0.8:  # or else it hangs outside the field of view
        _paint_bag(canvas, body, rng, bag_turn, bag_height, urine_suv)


def _paint_bag(canvas: Canvas, body: Body, rng: np.random.Generator, turn: float, height: float, suv: float) -> None:
    """Paint a creased pouch that lies on the skin. Its urine runs to the lower end and towards the couch."""
    middle = body.skin(turn, height)
    grid = Grid.aligned((45, 45, 55), _BAG_VOXEL_MM, middle - (88, 88, 108))
    points = grid.points_mm()
    tangent = body.skin(turn + 0.05, height) - body.skin(turn - 0.05, height)
    half_width, half_length, slant = rng.uniform(35, 62), rng.uniform(55, 90), rng.normal(0, 0.25)
    along = (points[:, 2] - height) / half_length
    across = (points - middle) @ (tangent / np.linalg.norm(tangent)) * np.sign(turn) / half_width + slant * along
    outline = 1 - np.abs(across) ** 2.6 - np.abs(along) ** 2.6
    creases = np.sin(np.c_[across, along] @ rng.normal(0, 3, (2, 4)) + rng.uniform(0, 7, 4)).mean(1)
    pooling = rng.uniform(0.25, 1) + rng.uniform(0.1, 0.6) * across - rng.uniform(0.1, 0.6) * along + 0.6 * creases
    thickness = rng.uniform(5, 30) * np.sqrt(np.maximum(outline, 0)) * np.minimum(pooling, 1.2)
    over_skin = body.over_skin_mm(points) - 2
    depth = np.minimum(np.minimum(over_skin, thickness - over_skin), 20 * outline)
    with canvas.sparing(canvas.tissues != TISSUES["air"]):
        shape = Image(depth.reshape(grid.shape).astype(np.float32), grid)
        canvas.solid(shape, suv * rng.uniform(0.4, 1.3), rng.uniform(0.05, 0.25), 20)
