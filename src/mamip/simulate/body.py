"""This module draws one body's build and posture, with the skeleton and the node chains on which lesions lie.

Anatomy is given for a reference body, in mm to the left, posterior and superior of the bladder's centre. The figures
are medians and spreads measured on 372 PSMA studies (autoPET III, Jeblick et al., LMU Munich).
"""

from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import make_interp_spline

from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.simulate.patient import Patient
from mamip.simulate.torso import Torso

# Each row holds a height, and the half-width, half-depth and centre of the trunk's cross-section there.
TRUNK = np.array(
    [
        (-105, 120, 30, 25),
        (-80, 170, 88, 28),
        (-35, 178, 110, 28),
        (30, 175, 117, 20),
        (130, 158, 114, 0),
        (230, 160, 120, 0),
        (330, 166, 125, 5),
        (430, 172, 118, 15),
        (500, 192, 90, 20),
        (535, 165, 68, 18),
        (565, 64, 60, -2),
        (630, 58, 64, -15),
    ],
    float,
)
_SPINE = np.array([(20, 92), (65, 62), (105, 28), (175, 17), (245, 35), (330, 53), (420, 56), (520, 22), (590, -5)])
SIDES = (-1, 1)
_WAVES, _POSITION_MAP_MM = 8, 24.0
SQUARENESS = 2.4
"""The trunk's cross-section is a superellipse with this exponent."""
_WEIGHED_SCALE, _WALL_FAT_MM = (0.97, 1.03), 10.0
_REFERENCE_PATIENT = Patient()


def spine_y(height: ArrayLike) -> np.ndarray:
    """Give how far back the vertebral bodies lie at a height."""
    return np.interp(np.asarray(height), _SPINE[:, 0], _SPINE[:, 1])


def curve_through(knots: np.ndarray, step_mm: float = 6.0) -> np.ndarray:
    """Give a smooth curve through (n, 3) points, sampled about every `step_mm`."""
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(knots, axis=0), axis=1) + 1e-3)]
    samples = np.linspace(0, along[-1], int(along[-1] / step_mm) + 2)
    return make_interp_spline(along, knots, k=min(2, len(knots) - 1))(samples)


class Body:
    """A body maps the reference body to one patient, by his size, lean, tilt of the head and a smooth deformation."""

    def __init__(
        self,
        rng: np.random.Generator,
        scale: tuple[float, float],
        deformed_mm: float = 0.0,
        torso: Torso | None = None,
        build: "Body | None" = None,
        patient: Patient = _REFERENCE_PATIENT,
    ) -> None:
        """Draw a body. `build` is the same patient's body on another day, if he has one."""
        self.rng, self.torso = rng, torso
        self.patient: Patient = build.patient if build else patient
        girth = rng.uniform(*(_WEIGHED_SCALE if patient.weight_kg else scale))
        self.scale = np.array([girth, girth * rng.uniform(0.9, 1.08), rng.normal(1, 0.05)])
        self.fat_mm = rng.uniform(-8, 28)
        self.padding_mm = 0.0
        """This is the thickness of the fat under a heavy patient's skin, which lies outside his muscles."""
        if (fat_mm := self.patient.fat_mm) is not None:
            self.fat_mm, self.padding_mm = min(fat_mm, _WALL_FAT_MM), max(fat_mm - _WALL_FAT_MM, 0)
        if build:
            self.scale, self.fat_mm, self.torso = build.scale, build.fat_mm + rng.normal(0, 3), build.torso
        self.arms_up = rng.random() < 0.65
        self._lean = rng.normal(0, (0.018, 0.025))
        self._nod = rng.normal(0, 0.16)
        self._waves, self._phases, self._swings = np.zeros((3, 0)), np.zeros(0), np.zeros((0, 3))
        if deformed_mm:
            directions = rng.standard_normal((3, _WAVES))
            self._waves = directions / np.linalg.norm(directions, axis=0) * 2 * np.pi / rng.uniform(180, 500, _WAVES)
            self._phases = rng.uniform(0, 2 * np.pi, _WAVES)
            self._swings = rng.normal(0, deformed_mm * np.sqrt(2 / _WAVES), (_WAVES, 3)) * rng.random()
        self.arms = [self._arm(side) for side in SIDES]
        self.legs = [
            self.path([(s * 88, 22, -50), (s * 95, 15, -220), (s * 85, 10, -470), (s * 80, 35, -880)], 8, 60)
            for s in SIDES
        ]
        self.bones = self._skeleton()

    def from_reference(self, points: ArrayLike, jitter_mm: ArrayLike = 0.0) -> np.ndarray:
        """Map (..., 3) points of the reference body into this body, and move each of them at random by `jitter_mm`."""
        p = np.array(points, float)
        p += self.rng.normal(size=p.shape) * np.asarray(jitter_mm)
        return self._posed(p)

    def _posed(self, p: np.ndarray) -> np.ndarray:
        p += self._deformation(p)
        p[..., 2] += self._nod * np.clip((p[..., 2] - 550) / 50, 0, 1) * (p[..., 1] + 10)
        p[..., 1] -= self._nod * np.maximum(p[..., 2] - 590, 0)
        p[..., :2] += self._lean * p[..., 2:]
        return p * self.scale

    def to_reference(self, points: np.ndarray) -> np.ndarray:
        """Map (n, 3) points of this body, below the neck, back to the reference body."""
        moved = points / self.scale
        moved[:, :2] -= self._lean * moved[:, 2:]
        reference = moved
        for _ in range(4):
            reference = moved - self._deformation(reference)
        return reference

    def position_maps(self, grid: Grid) -> tuple[Image, ...]:
        """Give each voxel's position in the reference body, one image for each axis, on a coarse grid that covers
        `grid`.
        """
        step = _POSITION_MAP_MM / grid.spacing_mm
        coarse = grid.part(np.array(grid.shape) // step + 4, step, -step)
        positions = self.to_reference(coarse.points_mm())
        return tuple(Image(axis.reshape(coarse.shape).astype(np.float32), coarse) for axis in positions.T)

    def _deformation(self, points: np.ndarray) -> np.ndarray:
        return np.sin(points @ self._waves + self._phases) @ self._swings

    def path(self, points: ArrayLike, jitter_mm: ArrayLike = 0.0, step_mm: float = 6.0) -> np.ndarray:
        """Give a smooth curve through jittered points of the reference body, sampled about every `step_mm`."""
        return curve_through(self.from_reference(points, jitter_mm), step_mm)

    def stretched(self) -> "Body":
        """Give the body as the scanner sees it. It is painted before its stretch, so that all in it follows."""
        body, stretch = copy(self), np.array(self.patient.stretch)
        body.scale, body.fat_mm, body.padding_mm = (
            self.scale * stretch,
            self.fat_mm * stretch[1],
            self.padding_mm * stretch[1],
        )
        body.arms, body.legs = ([limb * stretch for limb in limbs] for limbs in (self.arms, self.legs))
        body.bones = {region: [bone * stretch for bone in bones] for region, bones in self.bones.items()}
        return body

    def cross_sections(self, heights_mm: np.ndarray, padded: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Give the trunk's (2, n) centres and half-sizes at some heights, with or without a heavy patient's padding."""
        centers = self._posed(np.stack([0 * TRUNK[:, 0], TRUNK[:, 3], TRUNK[:, 0]], 1))
        shares = np.interp(TRUNK[:, 0], (-100, 130, 500, 565), (0.5, 1, 0.4, 0.1))
        halves = TRUNK[:, 1:3] * self.scale[:2] + (self.fat_mm * shares)[:, None]
        if padded:  # the belly takes more of it than the back
            halves += np.outer(self.padding_mm * shares, (1, 1.1))
            centers[:, 1] -= 0.4 * self.padding_mm * shares**2
        return (
            np.array([np.interp(heights_mm, centers[:, 2], axis) for axis in centers.T[:2]]),
            np.array([np.interp(heights_mm, centers[:, 2], axis, left=1e-3, right=1e-3) for axis in halves.T]),
        )

    def skin(self, turn: float, height_mm: float, over_mm: float = 0.0) -> np.ndarray:
        """Give a point on the trunk's skin, or over it. `turn` is in radians from the front towards the left."""
        center, half = (x[:, 0] for x in self.cross_sections(np.array([height_mm])))
        direction = np.array([np.sin(turn), -np.cos(turn)])
        return np.r_[center + direction * (1 / np.linalg.norm(direction / half, SQUARENESS) + over_mm), height_mm]

    def over_skin_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """Give how far (n, 3) points lie outside the trunk, along the ray from its middle."""
        centers, halves = self.cross_sections(points_mm[:, 2])
        offsets = points_mm.T[:2] - centers
        reach = np.maximum(np.linalg.norm(offsets / halves, SQUARENESS, axis=0), 1e-6)
        return np.linalg.norm(offsets, axis=0) * (1 - 1 / reach)

    def arm_radii(self, arm: np.ndarray) -> np.ndarray:
        return np.linspace(50, 28, len(arm)) + self.fat_mm / 4

    def leg_radii(self, leg: np.ndarray) -> np.ndarray:
        return np.interp(leg[:, 2], (-880, -600, -470, -80), (32, 55, 50, 85)) + self.fat_mm / 3

    def _arm(self, s: int) -> np.ndarray:
        if self.arms_up:
            return self.path([(s * 160, 15, 500), (s * 175, -10, 620), (s * 170, -50, 770), (s * 60, -30, 900)], 10, 40)
        out = 205 + self.fat_mm / 2 + self.padding_mm
        return self.path(
            [(s * 172, 15, 495), (s * out, 25, 370), (s * out, 20, 200), (s * (175 + self.padding_mm), -50, -30)], 7, 40
        )

    def _skeleton(self) -> dict[str, list[np.ndarray]]:
        """Draw curves along the bones, and give them by region."""
        heights = np.linspace(20, 630, 14)
        column = np.stack([0 * heights, spine_y(heights), heights], 1)
        bones: dict[str, list[np.ndarray]] = {
            "spine": [self.path(column), self.path(column), self.path(column[2:] + np.array([0, 32, -8]))],
            "sternum": [self.path([(0, -52, 495), (0, -85, 430), (0, -102, 350)], 3)],
            "ribs": [],
            "pelvis": [],
            "shoulders": [],
            "limbs": [],
            "skull": [],
        }
        for s, arm, leg in zip(SIDES, self.arms, self.legs):
            for rib, top in enumerate(np.linspace(522, 275, 12)):
                wide = np.interp(rib, (0, 2, 5, 11), (62, 112, 138, 134))
                deep = np.interp(rib, (0, 2, 5, 11), (45, 78, 98, 92))
                turn = np.linspace(0.2, 2.6 if rib < 9 else 1.7, 6)
                y = spine_y(top) + 38 - deep + deep * np.cos(turn)
                bones["ribs"].append(self.path(np.stack([s * wide * np.sin(turn), y, top - 26 * turn], 1), 1.5))
            for line in (
                [(42, 88, 85), (80, 62, 120), (125, 15, 115), (122, -30, 70)],
                [(25, 68, 70), (55, 68, 70), (82, 35, 35), (82, 12, -5)],
                [(55, 72, 95), (90, 35, 75), (105, -5, 45)],
                [(82, 12, -5), (50, -22, -22), (8, -38, -32)],
                [(80, 35, -5), (62, 55, -62), (32, 10, -68), (8, -32, -42)],
            ):
                bones["pelvis"].append(self.path(np.array(line) * (s, 1, 1), 3))
            for line in (
                [(18, -48, 500), (85, -25, 520), (145, 10, 535)],
                [(150, 30, 510), (110, 80, 490), (78, 105, 480)],
                [(145, 35, 490), (125, 75, 440), (105, 102, 385)],
            ):
                bones["shoulders"].append(self.path(np.array(line) * (s, 1, 1), 4))
            hip = self.from_reference([(s * 88, 10, -8), (s * 122, 22, -50)])
            if self.patient.has("limb_lesions"):
                inset = np.outer(np.linspace(s * 18, 0, len(leg) - 1), (1, 0, 0))
                bones["limbs"] += [arm[:-1], np.r_[hip, leg[1:] + inset]]
            else:
                bones["limbs"] += [arm[:6], np.r_[hip, leg[1:5] + np.array([s * 18, 0, 0])]]
            bones["skull"].append(self.path([(s * 20, 55, 670), (s * 62, 10, 730), (s * 35, -70, 770)], 8))
        return bones

    def node_chain(self, regional: bool) -> tuple[str, np.ndarray]:
        """Draw a chain of lymph nodes, in the pelvis or beyond it. Return its region and a curve along it."""
        chains = REGIONAL_NODES if regional else DISTANT_NODES
        weights = np.array([chain.weight for chain in chains])
        chain = chains[self.rng.choice(len(chains), p=weights / weights.sum())]
        return chain.region, self.path(np.array(chain.course_mm) * (self.rng.choice(SIDES), 1, 1), 3)


class Chain(NamedTuple):
    """A chain is a row of lymph nodes in the reference body."""

    region: str
    weight: float
    """The weight says how often the chain is diseased, relative to the other regional or distant chains."""
    course_mm: list[tuple[int, int, int]]
    """The course is that of the chain on the left side."""


REGIONAL_NODES = (
    Chain("external_iliac", 4, [(42, 18, 85), (56, -2, 45), (64, -24, 8)]),
    Chain("obturator", 4, [(52, 28, 50), (54, 24, 20), (50, 14, -2)]),
    Chain("internal_iliac", 3, [(35, 30, 90), (44, 52, 55), (48, 62, 20)]),
    Chain("presacral", 1.5, [(8, 22, 95), (12, 55, 62), (14, 76, 25)]),
    Chain("other_pelvic", 1, [(24, 60, 40), (26, 52, 5), (32, 25, -8)]),  # beside the rectum and the bladder
)
DISTANT_NODES = (
    Chain("common_iliac", 3, [(12, -5, 135), (28, 8, 108), (40, 18, 88)]),
    Chain("retroperitoneal", 5, [(16, 10, 255), (18, -4, 195), (12, -8, 140)]),
    Chain("retroperitoneal", 1, [(10, 28, 275), (8, 35, 330)]),  # retrocrural
    Chain("supradiaphragmatic", 2.5, [(25, 8, 410), (8, 0, 440), (14, -12, 490)]),  # mediastinal
    Chain("supradiaphragmatic", 1.5, [(35, -18, 520), (55, -8, 535), (42, -8, 575)]),  # supraclavicular
    Chain("supradiaphragmatic", 0.7, [(115, -10, 485), (135, 0, 440)]),  # axillary
    Chain("other_extrapelvic", 0.7, [(72, -52, -10), (78, -52, -60)]),  # inguinal
)
