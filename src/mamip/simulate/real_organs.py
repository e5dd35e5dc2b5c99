"""This module fits real organs into a body: one patient's trunk, another's bladder and a third's glands."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.simulate.body import SIDES, Body
from mamip.simulate.canvas import Canvas
from mamip.simulate.organ_maps import Shape, draw_organs

_KIDNEYS, _BLADDER_NECK, _GLANDS = (0, 34, 235), (0, 5, -26), (0, -30, 634)
"""These are the organs' positions in the reference body."""
_INSIDE_THE_RIBS_MM = 138.0
_NARROWEST_PAIR_MM = 120.0


@dataclass(frozen=True, eq=False)
class FittedOrgan:
    """A fitted organ is a real organ's shape, with the affine that moves it into this body."""

    shape: Shape
    affine: np.ndarray

    @property
    def points_mm(self) -> np.ndarray:
        return self.shape.points_mm @ self.affine[:3, :3].T + self.affine[:3, 3]

    def shifted(self, by_mm: np.ndarray) -> "FittedOrgan":
        affine = self.affine.copy()
        affine[:3, 3] += by_mm
        return FittedOrgan(self.shape, affine)

    def turned(self, tilt_deg: np.ndarray, size: float, center_mm: np.ndarray) -> "FittedOrgan":
        """Turn and scale the organ round its centre, and move that centre to `center_mm`."""
        affine = np.eye(4)
        affine[:3, :3] = size * Rotation.from_euler("xyz", tilt_deg, degrees=True).as_matrix() @ self.affine[:3, :3]
        affine[:3, 3] = center_mm - affine[:3, :3] @ self.shape.center_mm
        return FittedOrgan(self.shape, affine)

    def eroded(self, mm: float) -> "FittedOrgan":
        depth = self.shape.depth
        return FittedOrgan(Shape(Image(depth.values - np.float16(mm), depth.grid), self.shape.points_mm), self.affine)

    def one_of_pair(self, side: int) -> "FittedOrgan":
        """Keep the organ of one side, or the only one."""
        depth, points = self.shape.depth, self.shape.points_mm
        if np.ptp(points[:, 0]) < _NARROWEST_PAIR_MM:
            return self
        middle = (points[:, 0].min() + points[:, 0].max()) / 2
        x = depth.grid.affine[0, 3] + depth.grid.spacing_mm[0] * np.arange(depth.grid.shape[0])
        values = np.where((side * (x - middle) > 0)[:, None, None], depth.values, np.float16(-20))
        return FittedOrgan(Shape(Image(values, depth.grid), points[side * (points[:, 0] - middle) > 0]), self.affine)

    def paint(
        self, canvas: Canvas, suv: float, texture: float, grain_mm: float = 8, rim: tuple[float, float] | None = None
    ) -> None:
        """Paint the organ. `rim` is the depth in mm that has this SUV, and the share of the SUV that lies deeper."""
        unmoved = self.shape.depth
        depth = Image(unmoved.values.astype(np.float32), Grid(unmoved.grid.shape, self.affine @ unmoved.grid.affine))
        canvas.solid(depth, suv, texture, grain_mm, rim)


@dataclass(frozen=True, eq=False)
class RealOrgans:
    """These are the real organs of one simulated body."""

    liver: FittedOrgan
    spleen: FittedOrgan | None
    kidneys: FittedOrgan
    bladder: FittedOrgan
    glands: FittedOrgan | None
    lungs: FittedOrgan | None
    heart: FittedOrgan | None

    @classmethod
    def draw(cls, body: Body, maps: list[Path]) -> "RealOrgans":
        rng = body.rng
        abdomen, bladder = draw_organs(rng, maps, "liver", "kidneys"), draw_organs(rng, maps, "bladder")["bladder"]
        glands = draw_organs(rng, maps).get("glands")

        every = np.concatenate([abdomen[name].points_mm for name in ("liver", "spleen", "kidneys") if name in abdomen])
        left, right = every[:, 0].max(), every[:, 0].min()
        middle = np.r_[(left + right) / 2 if "spleen" in abdomen else right + 135, abdomen["kidneys"].center_mm[1:]]
        fit = np.clip(_INSIDE_THE_RIBS_MM * body.scale[0] / (middle[0] - right), 0.85, 1.1)
        in_abdomen = _moved(rng, middle, body.from_reference(_KIDNEYS, (0, 5, 12)), (fit, fit, 1), 3)

        floor = bladder.points_mm[bladder.points_mm[:, 2] < bladder.points_mm[:, 2].min() + 8].mean(0)
        neck = np.r_[(floor[:2] + bladder.center_mm[:2]) / 2, floor[2] - 4]
        filling = rng.lognormal(0.05, 0.12) * np.array([rng.choice(SIDES), 1, 1])
        return cls(
            FittedOrgan(abdomen["liver"], in_abdomen),
            FittedOrgan(abdomen["spleen"], in_abdomen) if "spleen" in abdomen else None,
            FittedOrgan(abdomen["kidneys"], in_abdomen),
            FittedOrgan(bladder, _moved(rng, neck, body.from_reference(_BLADDER_NECK, 2), filling, 6)),
            FittedOrgan(glands, _moved(rng, glands.center_mm, body.from_reference(_GLANDS, 3), (1, 1, 1), 4))
            if glands
            else None,
            *(FittedOrgan(abdomen[name], in_abdomen) if name in abdomen else None for name in ("lungs", "heart")),
        )

    def kidney_centers(self, body: Body) -> dict[int, np.ndarray]:
        """Give the kidney's centre in the reference body, for each side that has one."""
        points = body.to_reference(self.kidneys.points_mm)
        sides = {side: points[side * points[:, 0] > 0] for side in SIDES}
        return {side: kidney.mean(0) for side, kidney in sides.items() if len(kidney) > 0.15 * len(points)}


def _moved(
    rng: np.random.Generator, source: np.ndarray, target: np.ndarray, scale: np.typing.ArrayLike, turn_deg: float
) -> np.ndarray:
    """Draw an affine that takes one point to another, with a little stretching, shearing and turning round it."""
    turn = Rotation.from_rotvec(rng.normal(0, turn_deg, 3), degrees=True).as_matrix()
    affine = np.eye(4)
    affine[:3, :3] = turn @ (np.eye(3) + rng.normal(0, 0.03, (3, 3))) * np.asarray(scale)
    affine[:3, 3] = target - affine[:3, :3] @ source
    return affine
