"""Scans of two real bodies that served neither the atlas nor any training, painted from their label maps.

The lesions lie in each body's bones, along its vessels and in its organs. Nothing here comes from the simulator's
reference body, which the atlas and the anatomy network have learnt.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import ndimage

from mamip import Grid, Image, Lesion
from mamip.domain.place import BODY_REGIONS
from mamip.imaging.image import window_of
from mamip.imaging.region import regions_of
from mamip.simulate.lesions import PlannedLesion, Planter, draw_size
from mamip.simulate.organ_maps import read_map
from mamip.simulate.scanner import Scanner
from mamip.simulate.uptake import Uptake

BONES = {
    "spine": ("vertebrae",),
    "pelvis": ("hip", "sacrum"),
    "ribs": ("rib_left", "rib_right"),
    "shoulders": ("scapula", "clavicle"),
    "limbs": ("femur", "humerus"),
    "sternum": ("sternum",),
    "skull": ("skull",),
}
SHARES = {
    **{"prostate": 10, "external_iliac": 12, "obturator": 8, "presacral": 4},
    **{"common_iliac": 6, "retroperitoneal": 8, "supradiaphragmatic": 6},
    **{"spine": 12, "pelvis": 10, "ribs": 9, "shoulders": 3, "limbs": 4, "sternum": 1, "skull": 1},
    **{"liver": 2, "lung": 3, "adrenal": 1},
}
"""The percentage of the lesions that is drawn in each region."""
_SKELETON = tuple(name for names in BONES.values() for name in names)
_BLOOD = ("heart", "aorta", "iliac", "inferior_vena", "portal", "pulmonary")
_ROUND_NODES = ("fat", "abdominal_tissue", "mediastinal_tissue", "left_to_annotate", "muscles")
_FIRST_BRAIN_LABEL = 132
_WIDTHS = (1.0, 1.15, 0.9)
_TRACERS = ("psma-11", "psma-1007", "dcfpyl", "psma-11")
_LESIONS, _NODE_MM, _MOVED_MM = 60, 9, 2.0


@dataclass(frozen=True)
class Scan:
    pet: Image
    ct: Image
    lesions: list[Lesion]
    regions: list[str]


class UnseenBody:
    def __init__(self, path: Path):
        table = json.loads((path.parents[1] / "labels.json").read_bytes())
        self.names = ["brain" if n >= _FIRST_BRAIN_LABEL else table[str(n)] for n in range(len(table))]
        whole = read_map(path)
        cropped = whole.cropped(window_of(ndimage.minimum_filter(whole.values > 0, 3), margin=8))
        self.labels, self.grid = cropped.values, cropped.grid
        # The maps have holes where their program knew no name.
        is_inside = np.stack([ndimage.binary_fill_holes(plane) for plane in (self.labels > 0).T]).T
        self.labels[is_inside & (self.labels == 0)] = self.names.index("left_to_annotate")

    def scan(self, number: int) -> Scan:
        """Give one of any number of scans, each with another width, tracer, scanner and lesions."""
        rng = np.random.default_rng((number, *self.grid.shape))
        width = _WIDTHS[number % len(_WIDTHS)]
        stretch = np.array([width, width, 1.0])
        body = Grid(self.grid.shape, self.grid.affine * np.r_[stretch, 1][:, None])
        spacing_mm = np.array([4.07, 4.07, rng.choice([3.0, 5.0])])
        grid = Grid.aligned(body.shape * body.spacing_mm // spacing_mm, spacing_mm, body.affine[:3, 3])
        scanner = Scanner(grid, np.full(3, rng.uniform(5.5, 8.5)), 0.1, rng.uniform(0.08, 0.2), 0.6, False)
        uptake = Uptake.draw(rng, _TRACERS[number % len(_TRACERS)], rng.uniform(0.3, 0.6))
        suv = scanner.blur(Image(self._activity(uptake), body).resample(grid, "mean").values, spacing_mm)

        planter = Planter(suv, scanner, rng, min_suv=2, min_contrast=2.5)
        for region in rng.choice(list(SHARES), _LESIONS, p=np.divide(list(SHARES.values()), 100)).tolist():
            for _ in range(10):
                long_axis_mm, suv_max = draw_size(rng)
                suv_max += 3 * uptake.liver if region == "liver" else 2
                center_mm = rng.choice(self.points_mm[region]) * stretch
                if planter.plant(
                    PlannedLesion(BODY_REGIONS[region].site, center_mm, long_axis_mm, suv_max, region=region)
                ):
                    break
        scanner.add_noise(suv, rng)
        labels, _, regions = planter.finish()
        pet, moved = Image(suv, grid), body.affine.copy()
        moved[:3, 3] += rng.normal(0, _MOVED_MM, 3)
        lesions = [Lesion(n, region, pet) for n, region in regions_of(Image(labels, grid)).items()]
        return Scan(pet, Image(self._hounsfield, Grid(body.shape, moved)), lesions, [regions[x.id] for x in lesions])

    @cached_property
    def points_mm(self) -> dict[str, np.ndarray]:
        """For each region, the points at which a lesion may lie."""
        organs = {"liver": ("liver",), "lung": ("lung",), "adrenal": ("adrenal",)}
        inside = {region: self._points(*names) for region, names in (BONES | organs).items()}
        return inside | self._nodes() | {"prostate": self._beside(("prostate",), (*_ROUND_NODES, "prostate"))}

    def _nodes(self) -> dict[str, np.ndarray]:
        """Give the soft tissue beside the vessels and the pelvic wall, parted at this body's landmarks."""
        sacrum, femurs = self._points("sacrum"), self._points("femur")
        middle = sacrum[:, 0].mean()
        fork, diaphragm = np.quantile(self._points("aorta")[:, 2], 0.002), self._points("vertebrae_T12")[:, 2].mean()
        promontory = np.quantile(self._points("vertebrae_L5")[:, 2], 0.02)
        hip_joint = np.quantile(femurs[np.abs(femurs[:, 0] - middle) < 110, 2], 0.99)
        iliac, great = self._beside(("iliac",)), self._beside(("aorta", "inferior_vena"))
        external = _between(iliac, hip_joint, promontory - 15)

        wall = _between(self._beside(("hip",)), hip_joint - 15, hip_joint + 20)
        behind_vein = wall[:, 1] - _between(external, hip_joint, hip_joint + 20)[:, 1].mean()
        is_obturator = (np.abs(wall[:, 0] - middle) < 65) & (behind_vein > 12) & (behind_vein < 45)
        round_sacrum = _between(self._beside(("sacrum",)), hip_joint + 10, promontory - 15)
        midline = sacrum[np.abs(sacrum[:, 0] - middle) < 10]
        front = np.array([_between(midline, z - 4, z + 4)[:, 1].min(initial=np.inf) for z in round_sacrum[:, 2]])
        is_presacral = (np.abs(round_sacrum[:, 0] - middle) < 18) & (round_sacrum[:, 1] < front)
        return {
            "external_iliac": external,
            "obturator": wall[is_obturator],
            "presacral": round_sacrum[is_presacral],
            "common_iliac": _between(iliac, promontory, fork),
            "retroperitoneal": _between(great, fork, diaphragm),
            "supradiaphragmatic": self._beside(("trachea", "bronchie", "pulmonary", "esophagus")),
        }

    def _activity(self, uptake: Uptake) -> np.ndarray:
        muscle = uptake.muscle
        levels = {
            **{"background": 0, "fat": 0.6 * muscle, "skin": 0.6 * muscle, "lung": 0.8 * muscle, "brain": 0.05},
            **dict.fromkeys(_SKELETON, 1.4 * muscle),
            **dict.fromkeys(_BLOOD, uptake.blood),
            **{"liver": uptake.liver, "gallbladder": uptake.liver, "spleen": uptake.spleen},
            **{"kidney": 0.7 * uptake.kidney, "urinary_bladder": uptake.urine},
            **{"duodenum": uptake.bowel, "small_bowel": 0.4 * uptake.bowel, "pancreas": 2, "thyroid": 1.8},
            **{"stomach": 1.2, "colon": 0.8, "prostate": 2, "adrenal": 1.6},
        }
        activity = self._by_name(levels, muscle)
        # The ileum takes up far less than the jejunum.
        bowel = np.argwhere(self._mask("small_bowel"))
        below_mm = self._points("kidney")[:, 2].mean() - self.grid.to_world(bowel)[:, 2]
        activity[*bowel.T] = np.maximum(activity[*bowel.T] * np.exp(-below_mm.clip(0) / 70), muscle)
        # The maps name no salivary glands, which lie beside the second vertebra and before the third.
        for vertebra, offset_mm, radii_mm in (("C2", (52, -15, 10), (12, 14, 24)), ("C3", (28, -38, 0), (10, 13, 15))):
            for side in (-1, 1):
                center_mm = self._points(f"vertebrae_{vertebra}").mean(0) + np.multiply(offset_mm, (side, 1, 1))
                voxels = self.grid.nearest_voxels(center_mm) + np.indices((25,) * 3).reshape(3, -1).T - 12
                is_gland = np.linalg.norm((self.grid.to_world(voxels) - center_mm) / radii_mm, axis=1) < 1
                activity[*voxels[is_gland].T] = uptake.gland
        return activity

    @cached_property
    def _hounsfield(self) -> np.ndarray:
        """A CT with contrast in the blood, and with marrow inside each bone's cortex."""
        levels = {"background": -1000, "lung": -790, "trachea": -900, "urinary_bladder": 10, "rib_cartilage": 90}
        levels |= dict.fromkeys(("fat", "skin", "abdominal_tissue", "mediastinal_tissue"), -90)
        hu = self._by_name(levels | dict.fromkeys(_BLOOD, 130) | dict.fromkeys(_SKELETON, 450), 40)
        hu[ndimage.binary_erosion(hu == 450)] = 140
        noise = 15 * np.random.default_rng(0).standard_normal(hu.shape, np.float32) * (self.labels > 0)
        return np.rint(Image(hu, self.grid).smoothed(1).values + noise).astype(np.int16)

    def _by_name(self, levels: dict, otherwise) -> np.ndarray:
        """Give each voxel the level whose key its label's name begins with."""
        table = [next((x for key, x in levels.items() if name.startswith(key)), otherwise) for name in self.names]
        return np.array(table, np.float32)[self.labels]

    def _mask(self, *names: str) -> np.ndarray:
        return np.array([name.startswith(names) for name in self.names])[self.labels]

    def _points(self, *names: str) -> np.ndarray:
        voxels, labels = self._labelled
        return self.grid.to_world(voxels[np.array([name.startswith(names) for name in self.names])[labels]])

    @cached_property
    def _labelled(self) -> tuple[np.ndarray, np.ndarray]:
        voxels = np.argwhere(self.labels > self.names.index("mediastinal_tissue"))[::3]
        return voxels, self.labels[*voxels.T]

    def _beside(self, names: tuple[str, ...], tissues: tuple[str, ...] = _ROUND_NODES) -> np.ndarray:
        """Give the points of some tissues that lie near to some structures, and clear of all bone."""
        structure = self._mask(*names)
        window = window_of(structure, margin=6)
        is_near = ndimage.distance_transform_edt(~structure[window], self.grid.spacing_mm) <= _NODE_MM
        is_clear = ~ndimage.binary_dilation(self._mask(*_SKELETON)[window], iterations=2)
        return self.grid.cropped(window).to_world(np.argwhere(is_near & is_clear & self._mask(*tissues)[window]))


def _between(points_mm: np.ndarray, low_mm: float, high_mm: float) -> np.ndarray:
    return points_mm[(points_mm[:, 2] >= low_mm) & (points_mm[:, 2] <= high_mm)]
