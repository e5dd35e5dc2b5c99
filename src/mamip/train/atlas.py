"""`python -m mamip.train.atlas ORGANS TORSOS` writes the atlas of where lesions lie in the reference body.

Most of it comes from the simulator's lesions. The liver and the lungs have the shapes of the training patients'
organs. What the label maps lack is drawn here: the head, the neck, the limbs and the rarer chains of nodes.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mamip.clinical.atlas import ATLAS
from mamip.plumbing.files import write_text
from mamip.simulate.body import Body, curve_through
from mamip.simulate.lesions import draw_lesion
from mamip.simulate.organ_maps import maps_in
from mamip.simulate.real_organs import RealOrgans
from mamip.simulate.torso import torsos_in

_BODIES, _LESIONS_EACH, _ORGAN_BODIES = 120, 300, 30
_CELL_MM, _ORGAN_CELL_MM = 16, 28
_LEAST_SHARE = 5e-5
"""A cell with a smaller share of all lesions is left out."""
_ORGAN_SHARES = {"liver": 0.012, "lung": 0.022}


class Lesions(NamedTuple):
    """These are some lesions of one region in the reference body, with their share of all lesions."""

    region: str
    share: float
    points_mm: np.ndarray


class Course(NamedTuple):
    """A course is a line on the left of the reference body, along which a share of all lesions lies."""

    region: str
    share: float
    knots_mm: list[tuple[int, int, int]]


_COURSES = {
    "cervical vertebrae": Course("spine", 0.014, [(10, 15, 545), (10, -5, 590), (12, -12, 640)]),
    "their arches": Course("spine", 0.005, [(12, 50, 545), (14, 22, 590), (16, 15, 640)]),
    "skull base": Course("skull", 0.003, [(8, -65, 680), (10, -25, 660), (45, 10, 665)]),
    "jaw": Course("skull", 0.001, [(10, -100, 600), (42, -55, 612), (52, -35, 660)]),
    "raised arm": Course("limbs", 0.004, [(150, 15, 520), (175, -10, 620), (180, -50, 770)]),
    "hanging arm": Course("limbs", 0.002, [(172, 15, 495), (210, 25, 370), (215, 20, 200)]),
    "femur": Course("limbs", 0.004, [(125, 20, -70), (120, 0, -200), (95, 5, -400)]),
    "nodes of the neck": Course("supradiaphragmatic", 0.003, [(35, -25, 530), (42, -25, 575), (42, -25, 610)]),
    "hilar nodes": Course("supradiaphragmatic", 0.005, [(8, 10, 430), (35, 12, 420), (48, 18, 400)]),
    "nodes beside the oesophagus": Course("supradiaphragmatic", 0.003, [(8, 20, 335), (8, 25, 400), (10, 10, 470)]),
    "nodes before the great vessels": Course("supradiaphragmatic", 0.002, [(18, -35, 440), (15, -35, 510)]),
    "nodes at the renal vessels": Course("retroperitoneal", 0.012, [(28, 0, 190), (25, 0, 240), (12, -5, 285)]),
    "adrenal gland": Course("adrenal", 0.002, [(38, 26, 275), (38, 26, 295)]),
    "brain": Course("brain", 0.002, [(25, -55, 735), (25, -12, 735), (25, 30, 715)]),
}
_VAULT_SHARE, _VAULT_MIDDLE_MM, _VAULT_RADII_MM = 0.005, (0, -15, 725), (70, 90, 72)


def build_atlas(organs: str, torsos: str) -> dict[str, list[list[float]]]:
    """Give the mean point and the share of the lesions in each cell of each region."""
    drawn = (Lesions(x.region, x.share, curve_through(np.array(x.knots_mm, float))) for x in _COURSES.values())
    cells = defaultdict(list)
    for region, share, points_mm in (*_simulated(torsos), *_in_organs(organs), *drawn, _in_skull_vault()):
        cell_mm = _ORGAN_CELL_MM if region in (*_ORGAN_SHARES, "skull") else _CELL_MM
        for x, y, z in points_mm.tolist():
            cells[region, abs(x) // cell_mm, y // cell_mm, z // cell_mm].append((abs(x), y, z, share / len(points_mm)))
    atlas = defaultdict(list)
    for (region, *_), rows in sorted(cells.items()):
        points_mm, shares = np.array(rows)[:, :3], np.array(rows)[:, 3]
        if shares.sum() >= _LEAST_SHARE:
            atlas[region].append([*map(round, np.average(points_mm, 0, shares)), round(shares.sum(), 6)])
    return atlas


def _simulated(torsos: str) -> Iterator[Lesions]:
    real = torsos_in(torsos)
    for seed in range(_BODIES):
        body = Body(np.random.default_rng(seed), (1, 1), torso=real[seed % len(real)])
        lesions = [draw_lesion(body, "many", 1) for _ in range(_LESIONS_EACH)]
        for lesion, point_mm in zip(lesions, body.to_reference(np.array([x.center_mm for x in lesions]))):
            if lesion.region not in _ORGAN_SHARES:
                yield Lesions(str(lesion.region), 1 / (_BODIES * _LESIONS_EACH), point_mm[None])


def _in_organs(organs: str) -> Iterator[Lesions]:
    for seed in range(_ORGAN_BODIES):
        body = Body(np.random.default_rng(seed), (1, 1))
        real = RealOrgans.draw(body, maps_in(organs, "train"))
        for region, organ in (("liver", real.liver), ("lung", real.lungs)):
            if organ:
                yield Lesions(region, _ORGAN_SHARES[region] / _ORGAN_BODIES, body.to_reference(organ.points_mm))


def _in_skull_vault() -> Lesions:
    directions = np.random.default_rng(0).standard_normal((2000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return Lesions("skull", _VAULT_SHARE, directions[directions[:, 2] > -0.6] * _VAULT_RADII_MM + _VAULT_MIDDLE_MM)


if __name__ == "__main__":
    write_text(ATLAS, json.dumps(build_atlas(*sys.argv[1:]), separators=(",", ":")) + "\n")
