"""Draws outlines again at a rule's threshold. report/page/outlines.js does the same, and a test compares the two."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mamip.domain.anatomy import TAKES_UP
from mamip.domain.reading import Reading
from mamip.domain.stage import numbered
from mamip.imaging.peaks import around, highest_neighbour
from mamip.imaging.region import Region
from mamip.plumbing.jit import kernel

TOO_FAINT = "Under the threshold of the volume rule"
HOTTER, AS_HOT = 1.2, 0.6
"""A hilltop beside a lesion is part of it up to this share of its SUVmax; in the lesion's own organ, from that one."""


def under_rule(reading: Reading, ids: Collection[int] | None = None) -> Reading:
    """Those lesions, or all that count, at the threshold of the reading's rule. Each keeps its hottest voxel."""
    rule, pet = reading.recipe.rule, reading.study.pet
    if not rule:
        return reading
    organs = reading.anatomy.organs.values.reshape(-1) if reading.anatomy else np.zeros(pet.values.size, np.uint8)
    owner, stamps = np.zeros((2, pet.values.size), np.int32)
    for lesion in reading.lesions:
        owner[lesion.region.flat] = lesion.id
    redrawn, faint = [], []
    for lesion in sorted((x for x in reading.lesions if ids is None or x.id in ids), key=lambda x: x.id):
        level = rule.level(lesion.suv_max, lesion.site, reading.reference_suv.get("liver"))
        flat = _regrow(pet.values, lesion.region.flat, level, owner, stamps, organs, TAKES_UP)
        owner[flat] = lesion.id
        redrawn.append(replace(lesion, region=Region(pet.grid, np.sort(flat)), redrawn=False))
        faint += [lesion.id] * (lesion.suv_max < level)
    remark = f"{TOO_FAINT} {rule.name}, and kept as one voxel: {numbered(faint)}."
    return reading.with_lesions(redrawn).remarked(*[remark] * bool(faint))


@kernel
def _regrow(
    suv: np.ndarray,
    own: np.ndarray,
    level: float,
    owner: np.ndarray,
    stamps: np.ndarray,
    organs: np.ndarray,
    takes_up: np.ndarray,
) -> np.ndarray:
    """All that is joined to a lesion above a level, but for the slopes of other lesions and of normal organs."""
    flat, (_, ny, nz) = suv.reshape(-1), suv.shape
    peak = own[flat[own].argmax()]
    number, near = owner[peak], np.empty(18, np.int64)
    kept = [at for at in own if flat[at] >= level or at == peak]
    done = 0
    while done < len(kept):
        done += 1
        for at in near[: around(suv, kept[done - 1], near)]:
            if flat[at] < level or owner[at] or stamps[at] == number:
                continue
            stamps[at], top = number, at
            while not owner[top]:
                i, j, k = highest_neighbour(suv, top // (ny * nz), top // nz % ny, top % nz)
                if (i * ny + j) * nz + k == top:
                    break
                top = (i * ny + j) * nz + k
            is_normal = takes_up[organs[top]] and not (organs[top] == organs[peak] and flat[top] >= AS_HOT * flat[peak])
            if owner[top] == number or not (owner[top] or is_normal or flat[top] > HOTTER * flat[peak]):
                kept.append(at)
    return np.array(kept)
