"""This module paints bladders after surgery or obstruction: a funnelled neck, relapses round it, and diverticula."""

from dataclasses import dataclass

import numpy as np

from mamip.simulate.body import SIDES, Body
from mamip.simulate.canvas import Canvas, wobble
from mamip.simulate.lesions import PlannedLesion
from mamip.simulate.patient import Patient
from mamip.simulate.tissues import TISSUES


@dataclass(frozen=True, eq=False)
class Neck:
    """After a prostatectomy, the bladder's neck is drawn down and sewn to the urethra.

    Its coordinates are those of the reference body.
    """

    descent_mm: float
    """The whole bladder has sunk by this distance."""
    course_mm: np.ndarray
    """These (n, 3) points run from inside the bladder down to the anastomosis."""
    radii_mm: np.ndarray

    @classmethod
    def of(cls, patient: Patient) -> "Neck":
        rng = patient.shapes("prostatectomy")
        descent = rng.uniform(0, 7)
        top, anastomosis = (
            np.array([0, 3, -5 - descent]),
            rng.normal((0, 14, -rng.uniform(42, 50) - descent), (1.5, 3, 0)),
        )
        down = np.linspace(0, 1, 12)
        course = top + down[:, None] * (anastomosis - top) + np.outer(np.sin(np.pi * down), rng.normal((0, 2, 0), 2))
        tip = rng.uniform(1.5, 4)  # from a blunt cone to a thin beak
        return cls(descent, course, tip + (rng.uniform(16, 28) - tip) * (1 - down) ** rng.uniform(0.75, 1.7))


def paint_neck(canvas: Canvas, body: Body, urine_suv: float) -> None:
    """Paint the funnel, the urine that may stand in the anastomosis, and the surgeon's clips."""
    neck, rng = Neck.of(body.patient), body.patient.shapes("prostatectomy", 1)
    course = body.from_reference(neck.course_mm)
    if rng.random() < 0.25:
        below = np.linspace(course[-2], course[-1] + (0, 1, -rng.uniform(3, 16)), 4)
        canvas.lumen(below, rng.uniform(1.5, 3.5, 4), urine_suv * rng.uniform(0.3, 0.9))
    with canvas.marking("bladder"):
        canvas.lumen(course, neck.radii_mm, urine_suv * np.linspace(1, rng.uniform(0.4, 1), len(course)))
    with canvas.marking("clip"):
        for _ in range(rng.poisson(2)):
            clip = body.from_reference(rng.normal((rng.choice(SIDES) * 26, 42, -26), 5))
            canvas.tube(np.array([clip, clip + rng.normal(0, 2, 3)]), 1, 0)


def draw_relapse(body: Body, rng: np.random.Generator) -> PlannedLesion:
    """Draw a small relapse just under the anastomosis, or against the neck's side or back."""
    neck, long_axis = Neck.of(body.patient), float(np.clip(rng.lognormal(2.3, 0.35), 5, 24))
    clearance = 0.35 * long_axis + rng.uniform(1, 8)
    if rng.random() < 0.5:
        center = neck.course_mm[-1] + rng.normal((0, 2, 0), (4, 4, 0)) - (0, 0, clearance)
    else:
        level, turn = rng.integers(5, len(neck.course_mm)), rng.normal(0, 1.2)
        center = neck.course_mm[level] + (neck.radii_mm[level] + clearance) * np.array([np.sin(turn), np.cos(turn), 0])
    return PlannedLesion("local", body.from_reference(center), long_axis, rng.lognormal(1.75, 0.5), region="prostate")


def paint_diverticula(canvas: Canvas, body: Body, bladder_mm: np.ndarray, urine_suv: float) -> None:
    """Paint pouches on narrow necks, most of them beside a ureter's mouth. Some fill slowly, and stay fainter."""
    rng = body.patient.shapes("diverticulum")
    for number in range(min(rng.geometric(0.55), 4)):
        usual = (0.8, 0.65, 0.1) if rng.random() < 0.7 else (0.5, 0, 0.9)
        direction = rng.normal(usual, 0.22) * (rng.choice(SIDES), 1, 1)
        direction /= np.linalg.norm(direction)
        wall = _wall(canvas, bladder_mm, direction)
        radii = np.clip(rng.lognormal(2.3 if number else 2.75, 0.4), 5, 30) * rng.lognormal(0, 0.15, 3)
        center = wall + direction * (0.9 * radii.mean() + rng.uniform(0, 7))
        suv = urine_suv * (rng.uniform(0.8, 1.1) if rng.random() < 0.65 else rng.uniform(0.2, 0.8))
        with canvas.marking("bladder"):
            canvas.blob(center, radii, suv, tilt_deg=rng.uniform(-90, 90, 3), lumpy=0.07, texture=0.08, grain_mm=16)
            canvas.lumen(np.array([wall - 3 * direction, center]), rng.uniform(0.15, 0.45) * radii.min(), suv)


def _wall(canvas: Canvas, start_mm: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Find where a ray from inside the painted bladder leaves it. Beyond the scan, a usual radius stands in."""
    ray = start_mm + np.outer(np.arange(0, 100, 1.5), direction)
    voxels = canvas.grid.nearest_voxels(ray)
    seen = canvas.grid.contains(voxels)
    inside = ray[seen][canvas.tissues[tuple(voxels[seen].T)] == TISSUES["bladder"]]
    return inside[-1] if len(inside) else start_mm + 30 * direction


def paint_neobladder(canvas: Canvas, body: Body, urine_suv: float) -> tuple[np.ndarray, np.ndarray]:
    """Paint a lobed pouch of folded ileum on the urethra, with its afferent limb. Return its centre and radii."""
    rng = body.patient.shapes("neobladder", 1)
    radii = np.array([36, 31, 39]) * rng.uniform(0.7, 1.3) * rng.lognormal(0, 0.12, 3)
    center = np.array([rng.normal(-3, 6), rng.normal(-2, 5), radii[2] - 30])
    suv = urine_suv * rng.uniform(0.45, 1)  # mucus and old urine thin it
    inlet = neobladder_inlet(body.patient)
    limb = body.path([inlet, (inlet + center) / 2 + rng.normal((-16, -10, 12), 8), center])
    paint_ileum(canvas, rng, limb, suv * rng.uniform(0.3, 1))
    with canvas.marking("bladder"):
        outlet = body.path(np.array([center, (0, 9, -26), (0, 15, -rng.uniform(38, 50))]))
        canvas.lumen(outlet, np.linspace(0.55 * radii[0], 3, len(outlet)), suv)
        canvas.blob(body.from_reference(center), 0.8 * radii, suv, lumpy=0.12, texture=0.15, grain_mm=16)
        for _ in range(rng.integers(3, 8)):
            lobe = body.from_reference(center + radii * rng.uniform((-0.65, -0.55, -0.25), (0.65, 0.55, 0.7)))
            size, tilt = radii * rng.uniform(0.35, 0.7, 3), rng.uniform(-90, 90, 3)
            canvas.blob(lobe, size, suv * rng.lognormal(0, 0.15), tilt_deg=tilt, lumpy=0.12, texture=0.15, grain_mm=16)
    for _ in range(rng.integers(3)):  # the seams of the bowel stand in as cold folds
        fold = body.from_reference(center + radii * rng.uniform((-0.5, -0.4, 0.1), (0.5, 0.4, 0.6)))
        canvas.blob(fold, radii * (0.1, 0.45, 0.4), 0.2 * suv, tilt_deg=rng.normal(0, 30, 3), lumpy=0.15)
    return body.from_reference(center), radii


def neobladder_inlet(patient: Patient) -> np.ndarray:
    """Give the position in the reference body where the ureters join the afferent limb."""
    return patient.shapes("neobladder").normal((-34, -10, 112), (10, 6, 12))


def paint_ileum(canvas: Canvas, rng: np.random.Generator, path: np.ndarray, suv: float) -> None:
    """Paint a length of bowel that carries urine. Peristalsis pinches it, and leaves stretches nearly empty."""
    waves = wobble(rng, len(path), rng.uniform(1, 2.5))
    radii = rng.uniform(5.5, 10.5) * np.exp(rng.uniform(0.12, 0.35) * np.clip(waves, -2, 1.3))
    filling = np.exp(rng.uniform(0.15, 0.7) * np.minimum(waves + wobble(rng, len(path), 2), 0.5))
    canvas.lumen(path, radii, suv * filling)
