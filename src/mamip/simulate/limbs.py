"""This module paints what shows in the limbs: a dose that missed its vein, and metastases in the long bones."""

from dataclasses import replace

import numpy as np

from mamip.simulate.body import SIDES, Body, curve_through
from mamip.simulate.canvas import Canvas, wobble
from mamip.simulate.lesions import PlannedLesion


def paint_extravasation(canvas: Canvas, body: Body) -> tuple[np.ndarray, np.ndarray]:
    """Paint a depot under the skin of an elbow or a wrist, and its drainage. Return its centre and radii."""
    rng = body.patient.shapes("extravasation")
    which, at_wrist = rng.integers(2), rng.random() < 0.25 and not body.arms_up
    arm = body.arms[which]
    site = len(arm) - 2 if at_wrist else int(rng.integers(7, 9))
    turn = rng.normal(0.3, 0.6)
    radii_mm = body.arm_radii(arm) + body.padding_mm / 3
    under_skin = arm + np.outer(radii_mm - 9, (-SIDES[which] * np.sin(turn), -np.cos(turn), 0))
    size, suv = rng.uniform(6, 17), min(rng.lognormal(4, 1), 600)
    for number in range(rng.integers(2, 7)):  # it seeps along the arm, and fades as it goes
        center = under_skin[site] + rng.normal(0, (0.4, 0.2, 1.1)) * size * min(number, 1.5)
        radii, tilt = size * rng.lognormal((0, -0.4, 0.4), 0.25), rng.normal(0, 12, 3)
        level = suv * rng.uniform(0.1, 0.7) if number else suv
        canvas.blob(center, radii, level, tilt_deg=tilt, lumpy=0.18, texture=0.35, grain_mm=10, brighten=True)
    if rng.random() < 0.6:  # the lymphatics or the vein above it
        track = curve_through(under_skin[site:0:-1] + rng.normal(0, 3, (site, 3)))
        fading = -np.linspace(0, rng.uniform(0.5, 3), len(track))
        canvas.tube(track, 2.5, rng.lognormal(1.5, 0.5) * np.exp(fading + 0.5 * wobble(rng, len(track), 1.5)))
    for _ in range(rng.integers(1, 4) if rng.random() < 0.3 else 0):  # nodes of that armpit, which are no disease
        canvas.spot(
            body.from_reference(rng.normal((SIDES[which] * 130, -5, 468), 9)),
            rng.uniform(3, 5),
            rng.lognormal(1.2, 0.4),
        )
    return under_skin[site], size * np.array([1, 1, 2])


def in_a_limb(lesion: PlannedLesion, body: Body, rng: np.random.Generator) -> PlannedLesion:
    """Move a lesion into a long bone, at any point from the shoulder to the wrist or from the hip to the ankle."""
    bone = body.bones["limbs"][rng.integers(len(body.bones["limbs"]))]
    along = rng.uniform(0.05, 1) * (len(bone) - 1)
    center = np.array([np.interp(along, np.arange(len(bone)), axis) for axis in bone.T]) + rng.normal(0, 2.5, 3)
    return replace(lesion, site="bone", region="limbs", center_mm=center, long_axis_mm=min(lesion.long_axis_mm, 40))
