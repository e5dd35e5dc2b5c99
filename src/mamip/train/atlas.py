"""Writes the atlas of where lesions lie, from the simulator's: python -m mamip.train.atlas TORSOS"""

import json
import sys
from collections import defaultdict

import numpy as np

from mamip.clinical.atlas import ATLAS
from mamip.plumbing.files import write_text
from mamip.simulate.body import Body
from mamip.simulate.lesions import draw_seed
from mamip.simulate.torso import torsos_in

_BODIES, _EACH, _CELL_MM, _FEWEST = 120, 300, 16, 2
_UNSIMULATED = {"adrenal": [[38, 26, 285, 0.002]], "brain": [[25, y, 735, 0.002] for y in (-55, -12, 30)]}


def build_atlas(torsos: str) -> dict[str, list[list[float]]]:
    """The mean and the share of the lesions in each cell of each region."""
    cells, real = defaultdict(list), torsos_in(torsos)
    for seed in range(_BODIES):
        body = Body(np.random.default_rng(seed), (1, 1), torso=real[seed % len(real)])
        lesions = [draw_seed(body, "many", 1) for _ in range(_EACH)]
        for lesion, (x, y, z) in zip(lesions, body.to_reference(np.array([own.center_mm for own in lesions]))):
            cells[str(lesion.region), abs(x) // _CELL_MM, y // _CELL_MM, z // _CELL_MM].append((abs(x), y, z))
    atlas = defaultdict(list, _UNSIMULATED)
    for (region, *_), points in sorted(cells.items()):
        if len(points) >= _FEWEST:
            atlas[region].append([*map(round, np.mean(points, 0)), round(len(points) / (_BODIES * _EACH), 6)])
    return atlas


if __name__ == "__main__":
    write_text(ATLAS, json.dumps(build_atlas(sys.argv[1]), separators=(",", ":")) + "\n")
