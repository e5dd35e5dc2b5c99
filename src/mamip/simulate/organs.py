"""This module paints the organs of the upper abdomen and the glands, which take up PSMA tracers."""

import numpy as np

from mamip.simulate.body import SIDES, Body, spine_y
from mamip.simulate.canvas import Canvas
from mamip.simulate.real_organs import RealOrgans
from mamip.simulate.uptake import Uptake


def paint_upper_abdomen(canvas: Canvas, body: Body, uptake: Uptake, real: RealOrgans | None) -> None:
    """Paint the liver, gall bladder, spleen, stomach, pancreas and adrenal glands."""
    rng = body.rng
    lift = np.array([0, 0, rng.normal(0, 14)])  # of the diaphragm
    if real:
        lift[2] = body.to_reference(real.liver.points_mm)[:, 2].mean() - 302

    def at(*point: float) -> np.ndarray:
        return body.from_reference(point + lift, 5)

    canvas.blob(at(52, -38, 298), (46, 32, 30), rng.lognormal(0, 0.55), tilt_deg=(0, -25, 0), texture=0.35)
    pancreas = body.path(np.array([(-22, -25, 225), (0, -38, 255), (45, -15, 268), (80, 15, 280)]) + lift, 5)
    canvas.tube(pancreas, 10, uptake.blood * rng.uniform(0.7, 2.2))
    size, texture = rng.normal(1, 0.07), rng.uniform(0.02, 0.09)
    lobes = (
        (at(-80, 0, 312), (62, 80, 62), (0, 0, 0)),
        (at(-100, -2, 262), (36, 58, 62), (0, -10, 0)),
        (at(-45, -38, 312), (50, 46, 46), (0, 0, 0)),
        (at(-10, -52, 318), (68, 34, 30), (0, -15, 0)),
    )
    with canvas.marking("liver"):
        if real:
            real.liver.paint(canvas, uptake.liver, texture)
        for center, radii, tilt in () if real else lobes:
            canvas.blob(center, body.scale * radii * size, uptake.liver, tilt_deg=tilt, lumpy=0.05, texture=texture)
    biliary = uptake.tracer == "psma-1007" or rng.random() < 0.3
    bile = uptake.liver * (rng.lognormal(0.5, 0.55) if biliary else 0.25)
    gall_bladder = at(-68, -55, 255)
    if real:  # it hangs under the liver
        liver = real.liver.points_mm
        gall_bladder[2] = liver[np.argsort(np.linalg.norm(liver[:, :2] - gall_bladder[:2], axis=1))[:40], 2].min()
    with canvas.marking("other_uptake"):
        canvas.blob(gall_bladder, rng.uniform(0.6, 1.2) * np.array([14, 24, 16]), bile, tilt_deg=(30, 0, 0))
        if biliary:
            duct = body.path(np.array([(-50, -20, 295), (-35, -20, 260), (-32, -10, 220)]) + lift, 4)
            canvas.tube(duct, 4, bile * 0.6)
    with canvas.marking("spleen"):
        if real and real.spleen:
            real.spleen.paint(canvas, uptake.spleen, texture)
        elif not real and rng.random() > 0.04:
            radii_mm = np.array([26, 46, 44]) * rng.lognormal(0, 0.16)
            tilt_deg = rng.normal((0, -15, 35), 10)
            canvas.blob(at(102, 49, 307), radii_mm, uptake.spleen, tilt_deg=tilt_deg, lumpy=0.08, texture=texture)
    for s in SIDES:
        canvas.spot(at(s * 36, 32, 288), (4, 9, 11), rng.lognormal(0.4, 0.35))


def paint_glands(canvas: Canvas, body: Body, uptake: Uptake, real: RealOrgans | None) -> None:
    """Paint the salivary, lacrimal and small glands of the head and throat."""
    rng = body.rng
    shift = rng.normal(0, (2, 6, 8))
    drawn = 1.0
    if real and real.glands:
        hollow = rng.uniform(3, 7), rng.uniform(0.3, 1)
        with canvas.marking("salivary_glands"):
            real.glands.paint(canvas, 1.4 * uptake.gland, rng.uniform(0.1, 0.35), rim=hollow)
        drawn = 0
    # Each row holds a centre, radii, a share of the parotid's uptake, its spread, and how often the gland shows.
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
                    position = body.from_reference(np.multiply(center, (s, 1, 1)) + shift, 2)
                    gland_radii = size * rng.lognormal(0, 0.1, 3) * radii
                    with canvas.marking("salivary_glands" if share > 1 else "other_uptake"):
                        canvas.spot(position, gland_radii, peak * rng.lognormal(0, 0.12), rng.normal(0, 12, 3))
    with canvas.marking("other_uptake"):
        for _ in range(rng.poisson(7) if real else 0):  # the small glands of the mouth's and the nose's lining
            position = body.from_reference(np.array([0, -78, 648]) + shift, (14, 16, 20))
            canvas.spot(position, rng.uniform(3, 8, 3), uptake.gland * rng.lognormal(-1.3, 0.4), rng.normal(0, 30, 3))
    if rng.random() < 0.4:
        gullet = body.path([(0, spine_y(height) - 28, height) for height in (550, 480, 400, 345)], 3)
        canvas.tube(gullet, 6, uptake.blood * rng.uniform(0.7, 1.5))
