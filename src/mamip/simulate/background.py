"""This module paints the body's outline and the tissues with low uptake: fat, muscle, lungs, marrow and blood."""

import numpy as np

from mamip.imaging.image import Image
from mamip.plumbing.jit import kernel
from mamip.simulate.body import SIDES, SQUARENESS, TRUNK, Body, spine_y
from mamip.simulate.canvas import Canvas
from mamip.simulate.real_organs import RealOrgans
from mamip.simulate.tissues import TISSUES
from mamip.simulate.torso import BONES, STRUCTURES
from mamip.simulate.uptake import Uptake

_BONE_RADII_MM = {"pelvis": 10, "sternum": 8, "ribs": 5, "shoulders": 6, "limbs": 11}


def paint_background(canvas: Canvas, body: Body, uptake: Uptake, odd_organs: float, real: RealOrgans | None) -> None:
    """Paint all tissues with low uptake. `odd_organs` is the chance of a hot brain, and also that of a hot heart."""
    rng, muscle = body.rng, uptake.muscle
    _paint_trunk(canvas, body, muscle)
    with canvas.marking("soft"):
        for arm, leg in zip(body.arms, body.legs):
            canvas.tube(arm, body.arm_radii(arm), muscle)
            canvas.tube(leg, body.leg_radii(leg), muscle)
        canvas.blob(body.from_reference((0, -25, 700)), (76, 98, 108), muscle * rng.uniform(1, 1.7), lumpy=0.015)
        canvas.blob(body.from_reference((0, -62, 630)), (58, 55, 58), muscle * rng.uniform(1, 1.8), lumpy=0.02)
    brain = rng.uniform(3, 10) if rng.random() < odd_organs else 0.04
    with canvas.marking("brain"):
        canvas.blob(body.from_reference((0, -12, 735)), (63, 78, 58), brain, lumpy=0.03, texture=0.2)
    gut = muscle * rng.uniform(0.8, 1.7)
    canvas.blob(body.from_reference((0, -25, 160)), body.scale * (120, 65, 130), gut, texture=rng.uniform(0.15, 0.4))
    with canvas.marking("lungs"):
        if real and real.lungs:
            real.lungs.paint(canvas, muscle * rng.uniform(0.5, 1.3), 0.1)
        for s in () if real and real.lungs else SIDES:
            lung = muscle * rng.uniform(0.5, 1.1)
            canvas.blob(
                body.from_reference((s * 70, 16, 418), 4), body.scale * (58, 86, 112), lung, lumpy=0.04, texture=0.1
            )
    marrow = muscle * rng.uniform(1, 2) * (1.4 if uptake.tracer == "psma-1007" else 1)
    blood = max(uptake.blood, 1.5 * muscle)
    _paint_marrow(canvas, body, marrow)
    if body.torso:
        _paint_torso(canvas, body, body.torso.labels, uptake, marrow, blood)
    _paint_heart(canvas, body, blood, odd_organs, real)
    with canvas.marking("vessels"):
        _paint_vessels(canvas, body, blood)
    canvas.mottle(rng.uniform(0.05, 0.2), rng.uniform(6, 16))


def _paint_trunk(canvas: Canvas, body: Body, muscle: float) -> None:
    """Paint the trunk's muscle and fat, and the fat round a heavy patient's limbs."""
    grid = canvas.grid
    x, y, z = (grid.affine[i, 3] + grid.spacing_mm[i] * np.arange(grid.shape[i]) for i in range(3))

    def powers(padded: bool) -> list[np.ndarray]:
        sections = zip((x, y), *body.cross_sections(z, padded))
        return [(np.abs((mm[:, None] - mid) / half) ** SQUARENESS).astype(np.float32) for mm, mid, half in sections]

    body.rng.normal(size=(len(TRUNK), 3))  # unused, but each seed's scan depends on the place in the sequence
    fat_suv = muscle * body.rng.uniform(0.45, 1) / max(body.patient.suv_factor, 1)
    with canvas.marking("fat"):
        for arm, leg in zip(body.arms, body.legs) if body.padding_mm else ():
            canvas.tube(arm, body.arm_radii(arm) + body.padding_mm / 3, fat_suv)
            canvas.tube(leg, body.leg_radii(leg) * (1 + body.padding_mm / 170), fat_suv)
    (across, deep), (lean_across, lean_deep) = powers(padded=True), powers(padded=False)
    for plane, tissues, offset, lean_offset in zip(canvas.values, canvas.tissues, across, lean_across):
        radius, lean = deep + offset, lean_deep + lean_offset
        trunk = np.clip((1 - radius) * 12, 0, 1) * fat_suv + np.clip((0.8 - lean) * 6, 0, 1) * (muscle - fat_suv)
        plane[:] = np.maximum(plane, trunk)
        tissues[radius < 0.96] = TISSUES["fat"]
        tissues[lean < 0.75] = TISSUES["soft"]


def _paint_marrow(canvas: Canvas, body: Body, marrow: float) -> None:
    """Paint the bone marrow. With a real torso, only the neck and the limbs are left to draw."""
    spine = body.bones["spine"][0]
    radii, values = np.linspace(19, 9, len(spine)), marrow * (1 + 0.2 * np.sin(np.arange(len(spine)) * 1.3))
    drawn = slice(-15, None) if body.torso else slice(None)
    with canvas.marking("bone"):
        canvas.tube(spine[drawn], radii[drawn], values[drawn])
        for part in ["limbs"] if body.torso else _BONE_RADII_MM:
            for bone in body.bones[part]:
                canvas.tube(bone, _BONE_RADII_MM[part], marrow * (0.6 if _BONE_RADII_MM[part] < 7 else 0.85))
        for bone in body.bones["skull"] + ([] if body.torso else body.bones["spine"][2:]):
            canvas.tube(bone, 7, 0)


def _paint_torso(canvas: Canvas, body: Body, torso: Image, uptake: Uptake, marrow: float, blood: float) -> None:
    rng = body.rng
    positions = (axis.resample(canvas.grid).values for axis in body.position_maps(canvas.grid))
    structures = _looked_up(torso.values, torso.grid.affine[:3, 3], torso.grid.spacing_mm, *positions)
    flat = np.flatnonzero((structures > 0) & (canvas.tissues > 0))
    structure_labels = structures.ravel()[flat]
    levels = {part: ("bone", marrow * rng.uniform(0.6, 1.1), 0.15) for part in BONES} | {
        "vessels": ("vessels", blood * rng.uniform(0.6, 1), 0.1),
        "muscles": ("soft", uptake.muscle * rng.uniform(0.9, 1.3), 0.1),
        "colon": ("other_uptake", rng.lognormal(-0.4, 0.4), 0.5),
    }
    if rng.random() < 0.5:
        levels["duodenum"] = "other_uptake", uptake.bowel * rng.lognormal(-0.1, 0.3), rng.uniform(0.15, 0.4)
        levels["small_bowel"] = "other_uptake", uptake.bowel * rng.lognormal(-0.7, 0.4), rng.uniform(0.3, 0.8)
    for name, (tissue, suv, patchy) in levels.items():
        where = flat[structure_labels == STRUCTURES[name]]
        voxels = np.stack(np.unravel_index(where, canvas.grid.shape), 1)
        values = suv * np.exp(patchy * np.minimum(canvas.noise_at(voxels, rng.uniform(9, 20)), 1.8))
        if name == "small_bowel":  # the ileum takes up less than the jejunum
            values *= np.exp(np.minimum(canvas.grid.to_world(voxels)[:, 2] - 200, 0) / rng.uniform(60, 300))
        canvas.values.ravel()[where], canvas.tissues.ravel()[where] = values, TISSUES[tissue]


@kernel
def _looked_up(
    labels: np.ndarray, origin: np.ndarray, spacing: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray
) -> np.ndarray:
    """Look up the label at each voxel's position in the reference body."""
    out = np.zeros(x.shape, np.uint8)
    for at in np.ndindex(x.shape):
        i, j, k = (x[at] - origin[0]) / spacing[0], (y[at] - origin[1]) / spacing[1], (z[at] - origin[2]) / spacing[2]
        if 0 <= i < labels.shape[0] - 1 and 0 <= j < labels.shape[1] - 1 and 0 <= k < labels.shape[2] - 1:
            out[at] = labels[int(i + 0.5), int(j + 0.5), int(k + 0.5)]
    return out


def _paint_heart(canvas: Canvas, body: Body, blood: float, odd_organs: float, real: RealOrgans | None) -> None:
    rng = body.rng
    heart = body.from_reference((28, -32, 381), (8, 8, 12))
    radii = np.array([64, 48, 52]) * rng.uniform(0.9, 1.15)
    hot_wall = rng.random() < odd_organs
    with canvas.marking("heart"):
        if real and real.heart:
            real.heart.paint(canvas, blood, 0.08)
            heart = real.heart.points_mm.mean(0) + np.array([12, 0, -8])
        else:
            canvas.blob(heart, radii, blood, tilt_deg=(0, 20, -35), texture=0.08)
        if hot_wall:  # the left ventricle: a patchy cup that opens away from its apex
            apex, tilt, size = np.array([0.77, -0.54, -0.34]), (0, 20, -35), radii * rng.uniform(0.55, 0.85)
            middle = heart + 18 * apex
            canvas.blob(middle, size, rng.uniform(3, 14), tilt_deg=tilt, texture=rng.uniform(0.1, 0.4), grain_mm=16)
            canvas.blob(middle - rng.uniform(5, 22) * apex, size * (0.9, 0.6, 0.6), blood, tilt_deg=tilt, lumpy=0.12)


def _paint_vessels(canvas: Canvas, body: Body, blood: float) -> None:
    """Paint the large vessels. With a real torso, only those of the neck and the limbs are left to draw."""
    rng = body.rng
    limbs = rng.uniform(0.35, 0.9)
    if not body.torso:
        descending = [(14, spine_y(height) - 25, height) for height in (400, 320, 240, 140)]
        aorta = body.path([(0, -35, 410), (-8, -32, 455), (14, -2, 478), (24, 35, 450), *descending], 3)
        canvas.tube(aorta, np.linspace(16, 9, len(aorta)), blood)
        canvas.tube(body.path([(-14, 0, 130), (-24, 0, 220), (-24, 10, 340), (-25, -18, 480)], 3), 10, blood * 0.9)
    drawn = slice(-2, None) if body.torso else slice(None)
    for s, arm, leg in zip(SIDES, body.arms, body.legs):
        iliac = body.path([(s * 6, -6, 138), (s * 36, 16, 90), (s * 54, -8, 35), (s * 68, -35, -25)], 3)
        canvas.tube(np.r_[iliac[drawn], leg[2:] - np.array([s * 18, 12, 0])], rng.uniform(5, 10), blood * limbs)
        canvas.tube(body.path([(s * 14, -22, 480), (s * 30, -20, 550), (s * 36, -18, 635)], 3), 6, blood * 0.8)
        subclavian = body.path([(s * 14, -22, 485), (s * 70, -18, 510), (s * 125, -5, 495)], 3)
        canvas.tube(np.r_[subclavian[drawn], arm[1:] - 10], 5, blood * limbs * 0.8)
