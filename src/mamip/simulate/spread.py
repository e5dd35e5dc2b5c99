"""This module plants disease that takes the shape of its host: the liver, bones, chains of nodes, or lobes."""

from collections.abc import Iterator

import numpy as np

from mamip.domain.place import Site
from mamip.simulate.body import Body
from mamip.simulate.canvas import Canvas
from mamip.simulate.lesions import PlannedLesion, Planter
from mamip.simulate.tissues import TISSUES

_BONE_MM = {"spine": 42, "pelvis": 36, "sternum": 26, "ribs": 18, "shoulders": 20, "limbs": 32}
"""Disease that fills a bone becomes this wide."""
_LEAST_CONTRAST = 1.8
"""A reader calls a large lesion at a lower contrast than a small one."""


def spread(planter: Planter, canvas: Canvas, body: Body, liver_suv: float) -> None:
    """Plant one or more of liver metastases, disease along bones, chains of nodes and an uneven mass."""
    rng = body.rng
    kinds = rng.random(4) < 0.2
    kinds[rng.integers(4)] = True
    planter.min_contrast = _LEAST_CONTRAST
    if kinds[1] and body.torso and rng.random() < 0.7:
        kinds[1] = False
        fill_marrow(planter, canvas)
    liver_mm = canvas.grid.to_world(np.argwhere(canvas.tissues[::2, ::2, ::2] == TISSUES["liver"]) * 2)
    for lesion in _planned_lesions(body, kinds, liver_mm, liver_suv):
        planter.plant(lesion, may_merge=True)


def fill_marrow(planter: Planter, canvas: Canvas) -> None:
    """Plant disease in the bones' own shape."""
    planter.fill(_diseased_marrow(canvas), canvas.rng.lognormal(2.35, 0.5), "bone")


def _diseased_marrow(canvas: Canvas) -> np.ndarray:
    """Draw the activity of diseased marrow, from a few patches to the whole skeleton."""
    rng, voxels = canvas.rng, np.argwhere(canvas.tissues == TISSUES["bone"])
    voxels = voxels[canvas.noise_at(voxels, rng.uniform(18, 70)) > rng.uniform(-2, 1.3)]
    activity = np.zeros(canvas.grid.shape, np.float32)
    activity[tuple(voxels.T)] = np.exp(rng.uniform(0.03, 0.3) * canvas.noise_at(voxels, rng.uniform(8, 25)))
    return activity


def _planned_lesions(body: Body, kinds: np.ndarray, liver_mm: np.ndarray, liver_suv: float) -> Iterator[PlannedLesion]:
    rng = body.rng
    if kinds[0] and len(liver_mm):
        yield from _in_the_liver(rng, liver_mm, liver_suv)
    if kinds[1]:
        share, suv = rng.beta(0.9, 2.5), rng.lognormal(2.2, 0.55)
        for region, width in _BONE_MM.items():
            for bone in body.bones[region][: 1 if region == "spine" else None]:
                if rng.random() < (2 * share if region == "spine" else share):
                    yield from _along(rng, bone, rng.uniform(share, 1), width, suv, "bone", region)
    if kinds[2]:
        suv = rng.lognormal(2.5, 0.6)
        for regional in rng.random(rng.integers(1, 4)) < 0.45:
            site: Site = "regional_node" if regional else "distant_node"
            region, chain = body.node_chain(regional)
            yield from _along(rng, chain, rng.uniform(0.6, 1), rng.uniform(14, 42), suv, site, region)
    if kinds[3]:
        yield from _uneven_mass(body)


def _uneven_mass(body: Body) -> Iterator[PlannedLesion]:
    """Plan several lobes of different uptake: a whole prostate, or a tumour in the trunk's wall or a thigh."""
    rng, suv = body.rng, body.rng.lognormal(2.1, 0.5)
    if is_prostate := rng.random() < 0.3:
        center, width = body.from_reference((0, 22, -38), 3), rng.uniform(28, 50)
    else:
        side = rng.choice((-1, 1), 3) * (1, 1, 0)
        center, width = (
            body.from_reference(side * rng.uniform((50, 0, 0), (135, 65, 0)) + (0, 15, rng.uniform(-260, 520))),
            rng.uniform(35, 130),
        )
    for _ in range(rng.integers(2, 6)):
        lobe = center + rng.normal(0, width / 5, 3)
        core = rng.uniform(0.3, 0.7) * (not is_prostate and rng.random() < 0.25)
        site: Site = "local" if is_prostate else "visceral"
        size, region = width * rng.uniform(0.6, 1.1), "prostate" if is_prostate else "other"
        yield PlannedLesion(site, lobe, size, suv * rng.lognormal(0, 0.3), core=core, region=region)


def _in_the_liver(rng: np.random.Generator, liver_mm: np.ndarray, liver_suv: float) -> Iterator[PlannedLesion]:
    middle = liver_mm.mean(0)
    for _ in range(rng.geometric(0.45)):
        long_axis = rng.uniform(20, 130)
        center = middle + (rng.choice(liver_mm) - middle) * (1 - long_axis / 150)
        core = rng.uniform(0.3, 0.7) * (long_axis > 50 and rng.random() < 0.3)
        yield PlannedLesion(
            "visceral", center, long_axis, liver_suv * (1 + rng.lognormal(0.7, 0.55)), core=core, region="liver"
        )


def _along(
    rng: np.random.Generator, curve: np.ndarray, share: float, width_mm: float, suv: float, site: Site, region: str
) -> Iterator[PlannedLesion]:
    """Plan overlapping lesions along a share of a curve's length."""
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(curve, axis=0), axis=1))]
    first, level = rng.uniform(0, 1 - share) * along[-1], suv * rng.lognormal(0, 0.25)
    for mm in np.arange(first, first + share * along[-1], 0.55 * width_mm):
        center = np.array([np.interp(mm, along, axis) for axis in curve.T]) + rng.normal(0, width_mm / 14, 3)
        yield PlannedLesion(
            site, center, width_mm * rng.uniform(1, 1.35), level * rng.lognormal(0, 0.18), region=region
        )
