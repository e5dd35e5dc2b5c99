"""The body's outline, its blood and bones, and the large organs that take up PSMA tracers."""

from dataclasses import dataclass

import numpy as np

from mamip.simulate.body import SIDES, TRUNK, Body, spine_y
from mamip.simulate.canvas import Canvas
from mamip.simulate.real_organs import RealOrgans
from mamip.simulate.settings import Tracer

# The median SUV of liver, spleen, renal cortex, salivary glands, small bowel, urine and blood
_MEDIANS = {
    "dcfpyl": (5.5, 4.0, 22, 9.5, 6, 30, 1.3),
    "psma-11": (5.2, 7.3, 36, 12, 8, 22, 1.4),
    "psma-1007": (11.2, 10.7, 15, 14, 7, 3, 2.0),
}
_SPREADS = (0.3, 0.4, 0.35, 0.35, 0.5, 0.85, 0.25)


@dataclass(frozen=True)
class Uptake:
    """One patient's SUVs."""

    tracer: Tracer
    muscle: float
    liver: float
    spleen: float
    kidney: float
    gland: float
    bowel: float
    urine: float
    blood: float

    @classmethod
    def draw(cls, rng: np.random.Generator, tracer: Tracer, muscle: float) -> "Uptake":
        return cls(tracer, muscle, *(_MEDIANS[tracer] * rng.lognormal(0, _SPREADS)))


def paint_tissue(canvas: Canvas, body: Body, uptake: Uptake, odd_organs: float) -> None:
    """Fat, muscle, lungs, brain, marrow and blood. `odd_organs` is the chance of a hot brain, and of a hot heart."""
    rng, muscle = body.rng, uptake.muscle
    _paint_trunk(canvas, body, muscle)
    for arm, leg in zip(body.arms, body.legs):
        canvas.tube(arm, np.linspace(50, 28, len(arm)) + body.fat_mm / 4, muscle)
        canvas.tube(leg, np.interp(leg[:, 2], (-880, -600, -470, -80), (32, 55, 50, 85)) + body.fat_mm / 3, muscle)
    canvas.blob(body.place((0, -25, 700)), (76, 98, 108), muscle * rng.uniform(1, 1.7), lumpy=0.015)
    canvas.blob(body.place((0, -62, 630)), (58, 55, 58), muscle * rng.uniform(1, 1.8), lumpy=0.02)
    brain = rng.uniform(3, 10) if rng.random() < odd_organs else 0.04
    canvas.blob(body.place((0, -12, 735)), (63, 78, 58), brain, lumpy=0.03, texture=0.2)
    gut = muscle * rng.uniform(0.8, 1.7)
    canvas.blob(body.place((0, -25, 160)), body.scale * (120, 65, 130), gut, texture=rng.uniform(0.15, 0.4))
    for s in SIDES:
        lung = muscle * rng.uniform(0.5, 1.1)
        canvas.blob(body.place((s * 70, 16, 418), 4), body.scale * (58, 86, 112), lung, lumpy=0.04, texture=0.1)
    marrow = muscle * rng.uniform(1, 2) * (1.4 if uptake.tracer == "psma-1007" else 1)
    spine = body.bones["spine"][0]
    canvas.tube(spine, np.linspace(19, 9, len(spine)), marrow * (1 + 0.2 * np.sin(np.arange(len(spine)) * 1.3)))
    for region, radius in (("pelvis", 10), ("sternum", 8), ("ribs", 5), ("shoulders", 6), ("limbs", 11)):
        for bone in body.bones[region]:
            canvas.tube(bone, radius, marrow * (0.6 if radius < 7 else 0.85))
    _paint_blood(canvas, body, max(uptake.blood, 1.5 * muscle), odd_organs)
    canvas.mottle(rng.uniform(0.05, 0.2), rng.uniform(6, 16))


def _paint_trunk(canvas: Canvas, body: Body, muscle: float) -> None:
    grid = canvas.grid
    x, y, z = (grid.affine[i, 3] + grid.spacing_mm[i] * np.arange(grid.shape[i]) for i in range(3))
    centers = body.place(np.stack([0 * TRUNK[:, 0], TRUNK[:, 3], TRUNK[:, 0]], 1))
    fat = body.fat_mm * np.interp(TRUNK[:, 0], (-100, 130, 500, 565), (0.5, 1, 0.4, 0.1))
    squares = []
    for axis, mm in enumerate((x, y)):
        half = np.interp(z, centers[:, 2], TRUNK[:, 1 + axis] * body.scale[axis] + fat, left=1e-3, right=1e-3)
        squares.append(np.abs((mm[:, None] - np.interp(z, centers[:, 2], centers[:, axis])) / half) ** 2.4)
    across, deep = (square.astype(np.float32) for square in squares)
    fat_suv = muscle * body.rng.uniform(0.45, 1)
    for plane, offset in zip(canvas.values, across):
        radius = deep + offset
        plane[:] = np.clip((1 - radius) * 12, 0, 1) * fat_suv + np.clip((0.8 - radius) * 6, 0, 1) * (muscle - fat_suv)


def _paint_blood(canvas: Canvas, body: Body, blood: float, odd_organs: float) -> None:
    rng = body.rng
    heart = body.place((28, -32, 381), (8, 8, 12))
    radii = np.array([64, 48, 52]) * rng.uniform(0.9, 1.15)
    hot_wall = rng.random() < odd_organs
    canvas.blob(heart, radii, blood, tilt_deg=(0, 20, -35), texture=0.08)
    if hot_wall:  # the left ventricle: a patchy cup that opens away from its apex
        apex, tilt, size = np.array([0.77, -0.54, -0.34]), (0, 20, -35), radii * rng.uniform(0.55, 0.85)
        middle = heart + 18 * apex
        canvas.blob(middle, size, rng.uniform(3, 14), tilt_deg=tilt, texture=rng.uniform(0.1, 0.4), grain_mm=16)
        canvas.blob(middle - rng.uniform(5, 22) * apex, size * (0.9, 0.6, 0.6), blood, tilt_deg=tilt, lumpy=0.12)
    limbs = rng.uniform(0.35, 0.9)
    descending = [(14, spine_y(height) - 25, height) for height in (400, 320, 240, 140)]
    aorta = body.path([(0, -35, 410), (-8, -32, 455), (14, -2, 478), (24, 35, 450), *descending], 3)
    canvas.tube(aorta, np.linspace(16, 9, len(aorta)), blood)
    canvas.tube(body.path([(-14, 0, 130), (-24, 0, 220), (-24, 10, 340), (-25, -18, 480)], 3), 10, blood * 0.9)
    for s, arm, leg in zip(SIDES, body.arms, body.legs):
        iliac = body.path([(s * 6, -6, 138), (s * 36, 16, 90), (s * 54, -8, 35), (s * 68, -35, -25)], 3)
        canvas.tube(np.r_[iliac, leg[2:] - np.array([s * 18, 12, 0])], rng.uniform(5, 10), blood * limbs)
        canvas.tube(body.path([(s * 14, -22, 480), (s * 30, -20, 550), (s * 36, -18, 635)], 3), 6, blood * 0.8)
        subclavian = np.r_[body.path([(s * 14, -22, 485), (s * 70, -18, 510), (s * 125, -5, 495)], 3), arm[1:] - 10]
        canvas.tube(subclavian, 5, blood * limbs * 0.8)


def paint_upper_abdomen(canvas: Canvas, body: Body, uptake: Uptake, real: RealOrgans | None) -> None:
    """Liver, gall bladder, spleen, stomach, pancreas and adrenal glands."""
    rng = body.rng
    lift = np.array([0, 0, rng.normal(0, 14)])  # of the diaphragm
    if real:
        lift[2] = body.to_reference(real.liver.points_mm)[:, 2].mean() - 302

    def at(*point: float) -> np.ndarray:
        return body.place(point + lift, 5)

    canvas.blob(at(52, -38, 298), (46, 32, 30), rng.lognormal(0, 0.55), tilt_deg=(0, -25, 0), texture=0.35)
    pancreas = body.path(np.array([(-22, -25, 225), (0, -38, 255), (45, -15, 268), (80, 15, 280)]) + lift, 5)
    canvas.tube(pancreas, 10, uptake.blood * rng.uniform(0.7, 2.2))
    size, texture = rng.normal(1, 0.07), rng.uniform(0.02, 0.09)
    for center, radii, tilt in (
        (at(-80, 0, 312), (62, 80, 62), (0, 0, 0)),
        (at(-100, -2, 262), (36, 58, 62), (0, -10, 0)),
        (at(-45, -38, 312), (50, 46, 46), (0, 0, 0)),
        (at(-10, -52, 318), (68, 34, 30), (0, -15, 0)),
    ):
        if not real:
            canvas.blob(center, body.scale * radii * size, uptake.liver, tilt_deg=tilt, lumpy=0.05, texture=texture)
    if real:
        real.liver.paint(canvas, uptake.liver, texture)
    biliary = uptake.tracer == "psma-1007" or rng.random() < 0.3
    bile = uptake.liver * (rng.lognormal(0.5, 0.55) if biliary else 0.25)
    canvas.blob(at(-68, -55, 255), rng.uniform(0.6, 1.2) * np.array([14, 24, 16]), bile, tilt_deg=(30, 0, 0))
    if biliary:
        canvas.tube(body.path(np.array([(-50, -20, 295), (-35, -20, 260), (-32, -10, 220)]) + lift, 4), 4, bile * 0.6)
    if real and real.spleen:
        real.spleen.paint(canvas, uptake.spleen, texture)
    elif not real and rng.random() > 0.04:
        radii_mm = np.array([26, 46, 44]) * rng.lognormal(0, 0.16)
        tilt_deg = rng.normal((0, -15, 35), 10)
        canvas.blob(at(102, 49, 307), radii_mm, uptake.spleen, tilt_deg=tilt_deg, lumpy=0.08, texture=texture)
    for s in SIDES:
        canvas.spot(at(s * 36, 32, 288), (4, 9, 11), rng.lognormal(0.4, 0.35))


def paint_glands(canvas: Canvas, body: Body, uptake: Uptake, real: RealOrgans | None) -> None:
    """The salivary, lacrimal and small glands of the head and throat."""
    rng = body.rng
    shift = rng.normal(0, (2, 6, 8))
    drawn = 1.0
    if real and real.glands:
        hollow = rng.uniform(3, 7), rng.uniform(0.3, 1)
        real.glands.paint(canvas, 1.4 * uptake.gland, rng.uniform(0.1, 0.35), rim=hollow)
        drawn = 0
    # centre, radii, share of the parotid's uptake, its spread, and how often it shows
    for center, radii, share, spread, often in (
        ((60, -20, 648), (12, 16, 25), 1.25, 0.1, drawn),  # parotid
        ((58, -48, 655), (5, 12, 6), 0.6, 0.4, 0.35),  # accessory parotid
        ((34, -52, 598), (10, 14, 15), 1.3, 0.15, drawn),  # submandibular
        ((12, -88, 602), (5, 13, 7), 0.45, 0.45, 0.9),  # sublingual
        ((40, -98, 712), (6, 6, 6), 0.7, 0.3, 1),  # lacrimal
        ((13, -40, 668), (5, 6, 12), 0.35, 0.4, 0.85),  # tubarial
        ((7, -62, 652), (9, 12, 5), 0.35, 0.4, 0.85),  # palate
        ((6, -92, 678), (5, 20, 12), 0.25, 0.4, 0.9),  # nose
        ((17, -42, 628), (6, 6, 10), 0.22, 0.35, 0.7),  # tonsil
        ((8, -112, 630), (10, 4, 6), 0.15, 0.4, 0.4),  # lips
        ((5, -40, 568), (5, 7, 7), 0.22, 0.4, 0.8),  # larynx
        ((17, -30, 535), (8, 8, 17), 0.15, 0.4, 0.9),  # thyroid
    ):
        if rng.random() < often:
            peak, size = uptake.gland * share * rng.lognormal(0, spread), rng.lognormal(0, 0.13)
            for s in SIDES:
                if rng.random() > 0.02:
                    place = body.place(np.multiply(center, (s, 1, 1)) + shift, 2)
                    own = size * rng.lognormal(0, 0.1, 3) * radii
                    canvas.spot(place, own, peak * rng.lognormal(0, 0.12), rng.normal(0, 12, 3))
    if rng.random() < 0.4:
        gullet = body.path([(0, spine_y(height) - 28, height) for height in (550, 480, 400, 345)], 3)
        canvas.tube(gullet, 6, uptake.blood * rng.uniform(0.7, 1.5))
