"""Takes a reader's edits from a mask that is given, or from the folder's after another program has changed it.

Programs renumber masks, so a lesion is known by its voxels, and never by its value.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mamip.clinical.given_outlines import refuse_organs, with_names
from mamip.clinical.staging import with_places
from mamip.domain.edit import Decide, Draw, Edit, edited
from mamip.domain.reading import Reading
from mamip.imaging.grid import Grid
from mamip.imaging.region import Region, label_map
from mamip.io.masks import ISLANDS_MM, Mask, lesions_of_values, on_grid, read_mask
from mamip.notices import Notice, worded
from mamip.plumbing.errors import Refusal
from mamip.store.names import MASK
from mamip.store.state import State

_EXPORTED_NAME = re.compile(r"Lesion \d+|GTV[a-z]*\d+(\^.*)?")
"""mamip gives these names in its SEG and RTSTRUCT, so they tell nothing new when they come back."""


def with_mask_edits(reading: Reading, state: State) -> tuple[Reading, list[str]]:
    """Take over, voxel for voxel, what was redrawn, added or erased in the state's mask, and say so."""
    try:
        mask = state.edited_mask(reading.study.grid)
    except Refusal as error:
        return reading, worded([Notice.of("mask_unreadable", reason=error)])
    if not mask:
        return reading, []
    before = reading.regions()
    drawn = _by_id(reading, divided(mask, len(before)))
    changed = {number: region for number, region in drawn.items() if region != before.get(number)}
    erased = [number for number in before if number not in drawn]
    notices = [Notice.of("mask_edited", file=MASK, lesions=[*changed, *erased])] if changed or erased else []
    if any(region != drawn.get(value) for value, region in mask.lesions):
        notices.append(Notice.of("mask_renumbered", file=MASK))
    return _applied(reading, changed, [], erased), worded([*notices, *mask.notices])


def with_outlines(reading: Reading, mask: Mask) -> tuple[Reading, list[str]]:
    """Put the mask's lesions in place of those that count. Each keeps the id of the finding that it overlaps."""
    refuse_organs(reading, mask)
    drawn = _by_id(reading, mask)
    same = [number for number, region in drawn.items() if number in reading and reading[number].region == region]
    changed = {number: region for number, region in drawn.items() if number not in same}
    erased = [number for number in reading.regions() if number not in drawn]
    names = tuple("" if _EXPORTED_NAME.fullmatch(name) else name for name in mask.names)
    named, notices = with_names(_applied(reading, changed, same, erased), replace(mask, names=names))
    return named, worded([*mask.notices, *notices])


def folder_lesions(state: State, grid: Grid) -> Mask:
    """Read a result's mask, edited or not, onto a grid. Each lesion's value is the id that a review would give."""
    mask = read_mask(state.file(MASK), state.grid, instances=True)
    regions = state.regions(mask.grid)
    counting = {lesion.id: regions[lesion.id] for lesion in state.findings.lesions}
    by_id = matched(divided(mask, len(counting)), counting, max(regions, default=0) + 1)
    return on_grid(replace(mask, lesions=sorted(by_id.items())), grid)


def divided(mask: Mask, written: int) -> Mask:
    """Divide a folder's mask, which was written with so many lesions, as any other. One lesion is no binary mask."""
    if len(mask.lesions) == written == 1:
        ((value, region),) = mask.lesions
        return replace(mask, lesions=[(value, island) for island in region.islands(ISLANDS_MM)])
    return replace(mask, lesions=lesions_of_values(dict(mask.lesions)))


def matched(mask: Mask, known: Mapping[int, Region], next_id: int) -> dict[int, Region]:
    """Give a mask's lesions under the ids of the known ones, which come in the order of their claim to a voxel.

    Parts of one value that lie in one known lesion stay together, however far apart. The lesion that shares the most
    voxels with a known one has its id. Any other has its value as its id, if no finding ever had that.
    """
    owner = label_map(mask.grid, dict(reversed(list(known.items())))).values.reshape(-1)

    def shared(region: Region) -> list[tuple[int, int]]:
        ids, counts = np.unique(owner[region.flat], return_counts=True)
        return [(count, number) for count, number in zip(counts.tolist(), ids.tolist()) if number]

    parts = defaultdict(list)
    for position, (value, region) in enumerate(mask.lesions, 1):
        parts[value, max(shared(region), default=(0, -position))[1]].append(region)
    lesions = [(value, Region.union(mask.grid, regions)) for (value, _), regions in parts.items()]
    lesions.sort(key=lambda lesion: lesion[1].flat[0])
    overlaps = [(-count, n, number) for n, (_, region) in enumerate(lesions) for count, number in shared(region)]
    ids: dict[int, int] = {}
    for _, n, number in sorted(overlaps):
        if n not in ids and number not in ids.values():
            ids[n] = number
    spare = itertools.count(max([next_id, *(value + 1 for value, _ in lesions)]))
    for n, (value, _) in enumerate(lesions):
        if n not in ids:
            ids[n] = value if value >= next_id and value not in ids.values() else next(spare)
    return {ids[n]: region for n, (_, region) in enumerate(lesions)}


def _by_id(reading: Reading, mask: Mask) -> dict[int, Region]:
    """Match a mask with the findings that count, and what is left of it with the others."""
    counting = reading.regions()
    in_counting = Region.union(mask.grid, counting.values())
    claimed = Region.union(mask.grid, (region for _, region in mask.lesions if len(region & in_counting)))
    others = {lesion.id: lesion.region - claimed for lesion in reading.everything if lesion.id not in counting}
    return matched(mask, counting | others, reading.next_id())


def _applied(reading: Reading, drawn: dict[int, Region], accepted: list[int], rejected: list[int]) -> Reading:
    """Edit a reading. A new lesion that was cut from another keeps that one's place, and the others are placed."""
    edits: list[Edit] = [replace(Decide.as_in(reading[number]), decision="accepted") for number in accepted]
    edits += [replace(Decide.as_in(reading[number]), decision="rejected") for number in rejected]
    unplaced = []
    for number, region in drawn.items():
        place = None
        if number not in reading:
            wholes = (lesion for lesion in reading.lesions if 2 * len(region & lesion.region) > len(region))
            if not (place := next((whole.place for whole in wholes), None)):
                unplaced.append(number)
        edits.append(Draw(number, region, proposed_place=place))
    return with_places(edited(reading, edits), unplaced) if edits else reading
