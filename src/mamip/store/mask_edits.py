"""A reader's edits from a mask: the folder's own after another program has changed it, or one that is given."""

import itertools
from collections import defaultdict
from dataclasses import replace

import numpy as np

from mamip.clinical.staging import with_places
from mamip.domain.edit import Decide, Draw, Edit, edited
from mamip.domain.reading import Reading
from mamip.imaging.region import Region, label_map
from mamip.io.masks import Mask
from mamip.plumbing.errors import Refusal
from mamip.store.state import MASK, State


def with_mask_edits(reading: Reading, state: State) -> tuple[Reading, list[str]]:
    """Take over, voxel for voxel, what was redrawn, added or erased in the state's mask, and say so.

    A value that is the id of a finding which does not count is a new lesion, and gets an id of its own.
    """
    try:
        mask = state.edited_mask(reading.study.grid)
    except Refusal as error:
        return reading, [f"The mask is written anew, and the old file goes to history/. It cannot be read: {error}"]
    if not mask:
        return reading, []
    drawn, before = mask.by_value(), reading.regions()
    spare = itertools.count(max([reading.next_id(), *(value + 1 for value in drawn)]))
    edits: list[Edit] = [
        Draw(next(spare) if value in reading and value not in before else value, region)
        for value, region in drawn.items()
        if region != before.get(value)
    ]
    edits += [replace(Decide.as_in(reading[number]), decision="rejected") for number in before if number not in drawn]
    changed = ", ".join(map(str, sorted(edit.id for edit in edits)))
    after = with_places(edited(reading, edits), [edit.id for edit in edits if edit.id not in reading])
    return after, [f"{MASK} was edited, and that is kept: lesion {changed}.", *mask.notes]


def with_outlines(reading: Reading, mask: Mask) -> tuple[Reading, list[str]]:
    """The mask's lesions in place of those that count. Programs renumber, so each keeps the id that it overlaps."""
    known = sorted(reading.everything, key=lambda lesion: not lesion.counts)
    owner = label_map(reading.study.grid, {lesion.id: lesion.region for lesion in reversed(known)}).values.ravel()
    parts = defaultdict(list)
    for position, (value, region) in enumerate(mask.lesions):
        ids, counts = np.unique(owner[region.flat][owner[region.flat] > 0], return_counts=True)
        match = value if value in ids and len(mask.by_value()) == len({v for v, _ in mask.lesions}) else None
        parts[value, match or (int(ids[counts.argmax()]) if len(ids) else -position)].append(region)
    spare = itertools.count(max([reading.next_id(), *(value + 1 for value, _ in mask.lesions)]))
    drawn: dict[int, Region] = {}
    for (value, match), regions in sorted(parts.items(), key=lambda part: -sum(map(len, part[1]))):
        own = match if match > 0 and match not in drawn else value if value not in reading else None
        drawn[own if own and own not in drawn else next(spare)] = Region.union(mask.grid, regions)
    edits: list[Edit] = [
        replace(Decide.as_in(reading[n]), decision="accepted")
        if n in reading and reading[n].region == own
        else Draw(n, own)
        for n, own in drawn.items()
    ]
    edits += [replace(Decide.as_in(x), decision="rejected") for x in reading.lesions if x.id not in drawn]
    return with_places(edited(reading, edits), [n for n in drawn if n not in reading]), list(mask.notes)
