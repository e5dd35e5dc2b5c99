"""Normal uptake that can pass for a lesion: the urinary tract, the bowel, ganglia, and tracer outside the blood."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mamip.simulate.body import SIDES, Body, spine_y
from mamip.simulate.canvas import Canvas
from mamip.simulate.real_organs import RealOrgans
from mamip.simulate.uptake import Uptake


def _wobble(rng: np.random.Generator, count: int, smooth: float) -> np.ndarray:
    """A smooth random sequence of about unit variance."""
    return gaussian_filter1d(rng.standard_normal(count), smooth, mode="wrap") * np.sqrt(3.54 * smooth)


def paint_bowel(canvas: Canvas, body: Body, uptake: Uptake, long_loops: bool) -> None:
    """Duodenum, loops and spots of small bowel, and a faint colon."""
    rng = body.rng

    def loop(path: np.ndarray, suv: float | np.ndarray, patchy: float, radius: float) -> None:
        values = suv * np.exp(patchy * np.minimum(_wobble(rng, len(path), rng.uniform(1, 3.5)), 1.8))
        kinks = np.stack([_wobble(rng, len(path), 1.2) for _ in range(3)], 1) * rng.uniform(0, 3)
        canvas.tube(path + kinks, radius * np.exp(0.22 * _wobble(rng, len(path), 1.5)), values)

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
    # centre and half-size of the space that the loops fill, their share of the uptake, and the most there are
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
            place = body.place(center + half * rng.uniform(-0.85, 0.85, 3))
            canvas.spot(place, rng.uniform((5, 5, 7), (8, 9, 16)), uptake.bowel * share, rng.uniform(-90, 90, 3))


def paint_urinary_tract(
    canvas: Canvas, body: Body, uptake: Uptake, broken: bool, real: RealOrgans | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Kidneys, ureters, bladder, prostate and urethra. Returns the centre and radii of each hot organ."""
    rng = body.rng
    bladder_radii = np.array([33, 34, 25]) * rng.lognormal(0, 0.22) * rng.lognormal(0, 0.12, 3)
    bladder = body.place((0, 0, bladder_radii[2] - 25), (3, 4, 2))
    if real:
        bladder, bladder_radii = real.bladder.points_mm.mean(0), np.ptp(real.bladder.points_mm, axis=0) / 2
    hot = [(bladder, bladder_radii)]
    missing = rng.choice(SIDES) if rng.random() < 0.05 else 0
    drop = rng.normal(0, (0, 8, 12))
    if real:
        hot += _paint_real_kidneys(canvas, body, uptake, real, bladder_radii, broken)
    for s in SIDES:
        if s != missing and not real:
            center = np.array([s * 74, 34, 235 + s * 7]) + drop + rng.normal(0, (5, 5, 9))
            hot.append(_paint_kidney(canvas, body, uptake, center, s))
            _paint_ureter(canvas, body, uptake, center, s, bladder_radii, broken)
    if rng.random() < 0.5:
        gland = np.array([21, 17, 18]) * rng.lognormal(0, 0.15)
        canvas.blob(body.place((0, 20, -36), 3), gland, rng.lognormal(0.65, 0.3), texture=0.15, brighten=True)
        for s in SIDES:
            canvas.spot(body.place((s * 17, 42, -8), 3), (13, 6, 7), rng.lognormal(0.1, 0.3))
    elif rng.random() < 0.6:  # without a prostate, the bladder's neck funnels down
        canvas.tube(body.path([(0, 6, -10), (0, 14, -rng.uniform(28, 46))], 1.5, 100), (15, 4), uptake.urine * 0.8)
    urethra = body.path([(0, 12, -22), (0, 17, -52), (0, 12, -76), (0, -30, -80), (0, -75, -95)], (1, 3, 3))
    if rng.random() < 0.04:  # a catheter
        canvas.tube(
            np.r_[urethra, body.path([(0, -80, -100), (40, -80, -200), (70, -70, -330)], 15)], 3, uptake.urine / 3
        )
    elif rng.random() < 0.35:
        trace = min(uptake.urine, 30) * rng.uniform(0.05, 0.3) * np.exp(-np.arange(len(urethra)) / rng.uniform(4, 14))
        canvas.tube(urethra, 3, trace * np.exp(0.5 * _wobble(rng, len(urethra), 1.2)))
    canvas.tube(urethra[8:], 11, uptake.blood * rng.uniform(0.5, 1.2))
    testes = rng.lognormal(0.25, 0.35)
    for s in SIDES:
        canvas.blob(body.place((s * 17, -52, -128), 5), (14, 16, 21), testes, brighten=True)
    texture = rng.uniform(0.02, 0.2)
    if real:
        _paint_genitals(canvas, body, uptake)
        if rng.random() < 0.5:  # urine in the neck, which a CT's outline of the bladder leaves out
            funnel = body.path([(0, 5, -14), (0, 12, -rng.uniform(28, 42))], 2, 100)
            canvas.tube(funnel, (rng.uniform(8, 18), 3), uptake.urine * rng.uniform(0.4, 0.9))
        with canvas.marking("bladder"):
            real.bladder.paint(canvas, uptake.urine, texture / 2, rng.uniform(8, 25))
        return hot
    tilt = rng.normal(0, (20, 10, 15))
    with canvas.marking("bladder"):
        lumpy = rng.uniform(0.04, 0.13)
        canvas.blob(bladder, bladder_radii, uptake.urine, tilt_deg=tilt, lumpy=lumpy, texture=texture)
        for _ in range(rng.poisson(0.7)):  # a lopsided bladder
            bulge = bladder + bladder_radii * rng.uniform((-0.7, -0.5, -0.1), (0.7, 0.6, 0.6))
            canvas.blob(bulge, bladder_radii * rng.uniform(0.45, 0.75, 3), uptake.urine, texture=texture)
    return hot


def _paint_genitals(canvas: Canvas, body: Body, uptake: Uptake) -> None:
    """The penis, the scrotum and the perineum, whose uptake is uneven and well over the muscle's."""
    rng = body.rng
    level = uptake.blood * rng.lognormal(-0.1, 0.3)
    for center, radii in (((0, -72, -88), (19, 24, 32)), ((0, -48, -122), (30, 26, 30)), ((0, 8, -76), (17, 42, 15))):
        size, suv = np.multiply(radii, rng.lognormal(0, 0.15, 3)), level * rng.lognormal(0, 0.2)
        canvas.blob(body.place(center, (3, 8, 8)), size, suv, lumpy=0.12, texture=0.18, brighten=True)


def _paint_real_kidneys(
    canvas: Canvas, body: Body, uptake: Uptake, real: RealOrgans, bladder_radii: np.ndarray, broken: bool
) -> list[tuple[np.ndarray, np.ndarray]]:
    """A thin, hot cortex, with urine in the pelves and calyces."""
    rng, hot = body.rng, []
    cortex = rng.uniform(4, 9), rng.uniform(0.15, 0.6)
    with canvas.marking("kidneys"):
        real.kidneys.paint(canvas, uptake.kidney * rng.uniform(1, 1.6), rng.uniform(0.05, 0.25), 6, cortex)
    for side, center in real.kidney_centers(body).items():
        at, urine = body.place(center), uptake.urine * rng.lognormal(-0.5, 0.5)
        if rng.random() < 0.6:
            canvas.spot(at - (side * 20, 10, 8), rng.uniform(5, (11, 9, 15)), urine)
            for _ in range(rng.poisson(1.5)):
                canvas.spot(at + rng.normal(0, (5, 5, 18)), rng.uniform(3, 6, 3), urine * rng.lognormal(0, 0.3))
        _paint_ureter(canvas, body, uptake, center, side, np.minimum(bladder_radii, 42), broken)
        hot.append((at, np.array([28.0, 27, 54])))
    return hot


def _paint_kidney(
    canvas: Canvas, body: Body, uptake: Uptake, center: np.ndarray, s: int
) -> tuple[np.ndarray, np.ndarray]:
    rng = body.rng
    radii = np.array([28, 27, 54]) * rng.lognormal(0, 0.08, 3) * (0.65 if rng.random() < 0.04 else 1)
    tilt = rng.normal((-15, -s * 13, 0), 7)
    cortex = uptake.kidney * rng.lognormal(0, 0.08)
    at = body.place(center)
    with canvas.marking("kidneys"):
        canvas.blob(at, radii, cortex, tilt_deg=tilt, texture=rng.uniform(0.05, 0.25), grain_mm=6)
    sinus = at - (s * 9, 6, 0)
    canvas.blob(sinus, radii * (0.62, 0.45, 0.55), cortex * rng.uniform(0.08, 0.5), tilt_deg=tilt, lumpy=0.2)
    if rng.random() < 0.2:  # a cyst
        canvas.blob(at + radii * rng.uniform(-0.7, 0.7, 3), rng.uniform(8, 20), uptake.muscle)
    if rng.random() < 0.7:  # the renal pelvis
        canvas.spot(at - (s * 22, 10, 8), rng.uniform(5, (11, 9, 15)), uptake.urine * rng.lognormal(-0.5, 0.5))
    return at, radii


def _paint_ureter(
    canvas: Canvas, body: Body, uptake: Uptake, kidney: np.ndarray, s: int, bladder: np.ndarray, broken: bool
) -> None:
    rng = body.rng
    course = [kidney - (s * 22, 10, 8), (s * 40, 6, kidney[2] - 55), (s * 36, -4, 135), (s * 38, 4, 92)]
    course += [(s * 48, 32, 50), (s * 40, 38, 18), (s * 0.6 * bladder[0], 0.7 * bladder[1], -8)]
    path = body.path(course, (4, 5, 3), step_mm=4)
    level = min(uptake.urine, 40) * rng.lognormal(-2.5, 0.8)
    suv = level * np.exp(rng.uniform(0.4, 0.9) * _wobble(rng, len(path), rng.uniform(2, 7)))
    if broken:
        suv *= rng.uniform(0, 0.3)
        for _ in range(rng.integers(1, 4)):
            first = int(len(path) * rng.uniform(0, 1) ** 0.5)
            suv[first : first + rng.integers(2, 12)] = min(uptake.urine, 40) * rng.lognormal(-0.8, 0.5)
    for _ in range(rng.poisson(1.1)):  # beads, where peristalsis has gathered urine
        where = rng.choice([rng.uniform(0, 1), rng.normal(0.58, 0.06), rng.normal(0.85, 0.06)]) * len(path)
        bead = np.exp(-0.5 * ((np.arange(len(path)) - where) / rng.uniform(1.2, 5)) ** 2)
        suv += bead * min(uptake.urine, 40) * rng.lognormal(-1.3, 0.6)
    canvas.tube(path, rng.uniform(2, 4), np.minimum(suv, uptake.urine))


def paint_faint_foci(canvas: Canvas, body: Body, uptake: Uptake) -> None:
    """Ganglia, reactive nodes and unspecific rib uptake."""
    rng = body.rng
    for center, radii, tilt, suv_max, often in (
        ((23, 14, 520), (3, 4, 9), (0, 0, 0), 2.1, 0.92),  # cervical
        ((20, 10, 268), (4, 8, 11), (0, 20, 20), 2.5, 0.89),  # coeliac
        ((20, 68, 48), (3, 4, 7), (30, 0, 0), 1.5, 0.46),  # sacral
    ):
        if rng.random() < often:
            peak = suv_max * rng.lognormal(0, 0.2)
            for s in SIDES:
                place = body.place(np.multiply(center, (s, 1, 1)), (2, 3, 4))
                canvas.spot(place, radii, peak * rng.lognormal(-0.12, 0.18), np.multiply(tilt, (1, s, s)))
    if rng.random() < 0.35:  # dorsal root ganglia, in pairs
        peak = rng.uniform(0.8, 1.6)
        for height in (75, 108, 140, 175, 210, 500, 540, 558, 576):
            for s in SIDES:
                canvas.spot(body.place((s * 23, spine_y(height) + 17, height), 2), 4, peak * rng.lognormal(0, 0.2))
    for node in ((75, -52, -35), (128, -5, 460), (32, 10, 415)):  # groin, armpit, hilum
        for _ in range(rng.poisson(0.8)):
            canvas.spot(body.place(np.multiply(node, (rng.choice(SIDES), 1, 1)), 9), 4, rng.uniform(0.7, 1.5))
    if uptake.tracer == "psma-1007" and rng.random() < 0.5:
        for _ in range(rng.integers(1, 4)):
            rib = body.bones["ribs"][rng.integers(24)]
            canvas.spot(rib[rng.integers(len(rib))], 4, rng.uniform(1.1, 2.0))


def paint_spills(canvas: Canvas, body: Body) -> None:
    """The injection site with the vein above it, and urine on the skin."""
    rng = body.rng
    if rng.random() < 0.35:
        arm = body.arms[rng.integers(2)]
        skin = rng.normal(0, 14, 3)
        site = min(len(arm) - 1, int(rng.integers(7, 14)))
        canvas.spot(arm[site] + skin, rng.uniform(3, (7, 7, 16)), rng.lognormal(2.5, 1.2))
        if rng.random() < 0.4:
            vein = arm[1 : site + 1] + skin
            canvas.tube(vein, 3, rng.lognormal(0.6, 0.5) * rng.lognormal(0, 0.4, len(vein)))
    if rng.random() < 0.12:
        for _ in range(rng.integers(1, 3)):
            place = body.place((0, -88, -105), (14, 8, 20))
            canvas.spot(place, rng.uniform(3, (12, 5, 12)), rng.lognormal(1.8, 0.8))
