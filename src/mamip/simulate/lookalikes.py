"""This module paints normal uptake that can pass for a lesion: the bowel, ganglia and spilt tracer."""

import numpy as np

from mamip.simulate.body import SIDES, Body, spine_y
from mamip.simulate.canvas import Canvas, wobble
from mamip.simulate.uptake import Uptake


def paint_bowel(canvas: Canvas, body: Body, uptake: Uptake, long_loops: bool) -> None:
    """Paint the duodenum, loops and spots of small bowel, and a faint colon."""
    rng = body.rng

    def loop(path: np.ndarray, suv: float | np.ndarray, patchy: float, radius: float) -> None:
        values = suv * np.exp(patchy * np.minimum(wobble(rng, len(path), rng.uniform(1, 3.5)), 1.8))
        kinks = np.stack([wobble(rng, len(path), 1.2) for _ in range(3)], 1) * rng.uniform(0, 3)
        canvas.tube(path + kinks, radius * np.exp(0.22 * wobble(rng, len(path), 1.5)), values)

    colon = [(-92, -20, 90), (-108, 0, 170), (-80, -55, 225), (0, -85, 190), (95, -45, 255), (118, 15, 200)]
    colon += [(105, 0, 110), (45, -20, 65), (5, 40, 65), (0, 68, 10), (0, 58, -50)]
    loop(body.path(colon, 7), rng.lognormal(-0.15, 0.4), 0.4, rng.uniform(9, 15))
    duodenum = [(-18, -42, 255), (-48, -18, 240), (-48, -8, 200), (-15, -22, 182), (22, -22, 198), (35, -25, 225)]
    loop(body.path(duodenum, 6), uptake.bowel * rng.lognormal(0.1, 0.3), 0.35, rng.uniform(7, 11))
    for _ in range(rng.integers(4) if long_loops else 0):  # the jejunum, evenly filled, fading on its way down
        knots = rng.integers(7, 16)
        course = np.linspace((45, -25, 225), rng.uniform((-40, -60, 60), (90, -10, 160)), knots)
        course += np.clip(rng.normal(0, (34, 22, 26), (knots, 3)), -55, 55) + np.array([22, 0, 0])
        path = body.path(np.clip(course, (-90, -80, 50), (110, 25, 260)))
        fading = np.exp(-np.linspace(0, rng.uniform(0.3, 2), len(path)))
        loop(path, uptake.bowel * rng.lognormal(-0.3, 0.3) * fading, rng.uniform(0.1, 0.3), rng.uniform(5, 10))
    # Each row holds the centre and half-size of a space that loops fill, their share of the uptake, and their largest
    # number.
    for center, half, share, most in (
        ((62, -35, 190), (48, 42, 55), rng.uniform(0.5, 1.1), 6),
        ((0, -48, 120), (88, 34, 50), rng.uniform(0.15, 0.8), 7),
        ((0, -8, 62), (48, 36, 24), rng.uniform(0.1, 0.8), 3),
    ):
        for _ in range(rng.integers(most // 3, most + 1)):
            walk = rng.uniform(-1, 1, 3) + np.cumsum(rng.normal(0, 22, (rng.integers(3, 9), 3)), axis=0) / half
            inside = center + half * np.sin(walk * np.pi / 2)
            suv = uptake.bowel * share * rng.lognormal(-0.35, 0.35)
            loop(body.path(inside), suv, rng.uniform(0.35, 0.9), rng.uniform(5.5, 11))
        for _ in range(rng.poisson(0.6)):
            position = body.from_reference(center + half * rng.uniform(-0.85, 0.85, 3))
            canvas.spot(position, rng.uniform((5, 5, 7), (8, 9, 16)), uptake.bowel * share, rng.uniform(-90, 90, 3))


def paint_faint_foci(canvas: Canvas, body: Body, uptake: Uptake) -> None:
    """Paint ganglia, reactive nodes and unspecific rib uptake."""
    rng = body.rng
    for center, radii, tilt, suv_max, often in (
        ((23, 14, 520), (3, 4, 9), (0, 0, 0), 2.1, 0.92),  # cervical
        ((20, 10, 268), (4, 8, 11), (0, 20, 20), 2.5, 0.89),  # coeliac
        ((20, 68, 48), (3, 4, 7), (30, 0, 0), 1.5, 0.46),  # sacral
    ):
        if rng.random() < often:
            peak = suv_max * rng.lognormal(0, 0.2)
            for s in SIDES:
                position = body.from_reference(np.multiply(center, (s, 1, 1)), (2, 3, 4))
                canvas.spot(position, radii, peak * rng.lognormal(-0.12, 0.18), np.multiply(tilt, (1, s, s)))
    if rng.random() < 0.35:  # dorsal root ganglia, in pairs
        peak = rng.uniform(0.8, 1.6)
        for height in (75, 108, 140, 175, 210, 500, 540, 558, 576):
            for s in SIDES:
                canvas.spot(
                    body.from_reference((s * 23, spine_y(height) + 17, height), 2), 4, peak * rng.lognormal(0, 0.2)
                )
    for node in ((75, -52, -35), (128, -5, 460), (32, 10, 415)):  # groin, armpit, hilum
        for _ in range(rng.poisson(0.8)):
            canvas.spot(body.from_reference(np.multiply(node, (rng.choice(SIDES), 1, 1)), 9), 4, rng.uniform(0.7, 1.5))
    if uptake.tracer == "psma-1007" and rng.random() < 0.5:
        for _ in range(rng.integers(1, 4)):
            rib = body.bones["ribs"][rng.integers(24)]
            canvas.spot(rib[rng.integers(len(rib))], 4, rng.uniform(1.1, 2.0))


def paint_spills(canvas: Canvas, body: Body) -> None:
    """Paint the injection site with the vein above it, and urine on the skin."""
    rng = body.rng
    if rng.random() < 0.35:
        arm = body.arms[rng.integers(2)]
        skin = rng.normal(0, 14, 3)
        site = min(len(arm) - 1, int(rng.integers(7, 14)))
        canvas.spot(arm[site] + skin, rng.uniform(3, (7, 7, 16)), rng.lognormal(2.5, 1.2))
        if rng.random() < 0.4:
            vein = arm[1 : site + 1] + skin
            canvas.tube(vein, 3, rng.lognormal(0.6, 0.5) * rng.lognormal(0, 0.4, len(vein)))
    if rng.random() < 0.12 and not body.patient.has("conduit"):
        for _ in range(rng.integers(1, 3)):
            position = body.from_reference((0, -88, -105), (14, 8, 20))
            canvas.spot(position, rng.uniform(3, (12, 5, 12)), rng.lognormal(1.8, 0.8))
