"""Works out a reader's edits: from a decisions file, from a changed mask, or from a reading of an earlier export."""

import itertools
import math
from dataclasses import replace

import numpy as np

from mamip.detection.outline import ThresholdOutliner
from mamip.detection.pointing import outline_points
from mamip.domain.edit import Decide, Draw, Edit, edited
from mamip.domain.lesion import Lesion
from mamip.domain.reading import Reading
from mamip.imaging.region import Region
from mamip.io.masks import Mask, on_grid
from mamip.plumbing.errors import Refusal
from mamip.store.decisions import Addition, Decisions, Verdict
from mamip.store.findings import StoredPoint
from mamip.store.state import MASK, State

_SAME_POINT_MM = 0.5


def with_decisions(reading: Reading, given: Decisions, basis: Decisions | None) -> tuple[Reading, list[str]]:
    """Apply what the reader changed, and say what could not be applied as it stands.

    `basis` is what the reader started from. What is the same in both was not touched, and stays as the reading has it.
    """
    wanted, untouched = _verdicts(reading, given), _verdicts(reading, basis)
    ids = wanted.keys() | untouched.keys()
    changes = {
        n: wanted.get(n, Decide(n)) for n in sorted(ids) if wanted.get(n, Decide(n)) != untouched.get(n, Decide(n))
    }
    after = edited(reading, changes.values())
    notes = [
        f"Finding {n} lies inside other lesions, and does not count a second time."
        for n, change in changes.items()
        if change.decision == "accepted" and not after[n].counts
    ]
    return _with_additions(after, [own for own in given.added if not _added_lesion(reading, own)], notes), notes


def decisions_in(reading: Reading) -> Decisions:
    """What a report of this reading saves before the reader has changed anything."""
    verdicts = [Verdict(**vars(Decide.as_in(x))) for x in reading.everything if not x.added_at]
    added = [
        Addition(point_mm=StoredPoint.of(x.added_at), site=x.site, comment=x.comment)
        for x in reading.lesions
        if x.added_at
    ]
    return Decisions(scan=reading.study.pet.digest, run=reading.run, decisions=verdicts, added=added)


def _verdicts(reading: Reading, given: Decisions | None) -> dict[int, Decide]:
    if not given:
        return {}
    verdicts = {verdict.id: Decide(**verdict.model_dump()) for verdict in given.decisions}
    if unknown := [number for number in verdicts if number not in reading]:
        raise Refusal(f"the decisions name finding {unknown[0]}, which this run does not have.")
    for addition in given.added:
        if lesion := _added_lesion(reading, addition):
            verdicts[lesion.id] = Decide(lesion.id, "accepted", addition.site, addition.comment)
    return verdicts


def _added_lesion(reading: Reading, addition: Addition) -> Lesion | None:
    """The lesion that an earlier review grew from this point. Reports of version 0.1.0 gave its peak instead."""
    point, added = addition.point_mm.point(), [lesion for lesion in reading.everything if lesion.added_at]
    by_point = (lesion for lesion in added if lesion.added_at and math.dist(lesion.added_at, point) < _SAME_POINT_MM)
    by_peak = (lesion for lesion in added if lesion.counts and math.dist(lesion.peak_mm, point) < _SAME_POINT_MM)
    return next(by_point, None) or next(by_peak, None)


def _with_additions(reading: Reading, additions: list[Addition], notes: list[str]) -> Reading:
    grid = reading.study.grid
    fresh: dict[int, Addition] = {}
    for addition in additions:
        point = addition.point_mm.point()
        if not grid.contains(voxel := grid.nearest_voxels(point)):
            raise Refusal(f"the lesion added at {point} lies outside the scan. Remove it from the decisions.")
        flat = int(np.ravel_multi_index(tuple(voxel), grid.shape))
        if host := next((lesion for lesion in reading.lesions if flat in lesion.region.flat), None):
            notes.append(f"The lesion added at {point} lies inside lesion {host.id}, and is that lesion.")
            reading = edited(reading, [_joined(Decide.as_in(host), addition)])
        elif flat in fresh:
            first = fresh[flat]
            fresh[flat] = first.model_copy(
                update={"site": first.site or addition.site, "comment": _both(first.comment, addition.comment)}
            )
        else:
            fresh[flat] = addition
    if not fresh:
        return reading
    voxels = np.stack(np.unravel_index(list(fresh), grid.shape), 1)
    taken = Region.union(grid, reading.regions().values())
    regions = outline_points(reading.study.pet, voxels, ThresholdOutliner.of(reading.recipe), taken)
    numbered = list(enumerate(zip(fresh.values(), regions), reading.next_id()))
    reading = edited(reading, (Draw(n, region, own.point_mm.point()) for n, (own, region) in numbered))
    return edited(reading, (Decide(n, "accepted", own.site, own.comment) for n, (own, _) in numbered))


def _joined(decide: Decide, addition: Addition) -> Decide:
    return Decide(decide.id, "accepted", decide.site or addition.site, _both(decide.comment, addition.comment))


def _both(first: str, second: str) -> str:
    return first if second in first else f"{first} {second}".strip()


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
    return edited(reading, edits), [f"{MASK} was edited, and that is kept: lesion {changed}.", *mask.notes]


def carried_over(earlier: Reading, onto: Reading) -> Reading:
    """A reader's work on one export of a series, on the reading of another. Findings that are new stay undecided."""
    grid, free = onto.study.grid, {lesion.id: lesion for lesion in onto.everything}
    same_grid, spare = earlier.study.grid.matches(grid), itertools.count(onto.next_id())
    draws, decisions = [], []
    for lesion in (x for x in earlier.everything if Decide.as_in(x) != Decide(x.id)):
        moved = on_grid(Mask(earlier.study.grid, [(lesion.id, lesion.region)]), grid).by_value()[lesion.id]
        match = max(free.values(), key=lambda other: len(other.region & moved), default=None)
        if match and len(match.region & moved) and lesion.origin == "model":
            del free[match.id]
            decisions.append(replace(Decide.as_in(lesion), id=match.id))
            if lesion.status == "accepted" and match.region != moved and (same_grid or lesion.redrawn):
                draws.append(Draw(match.id, moved))
        elif lesion.status == "accepted":
            draws.append(Draw(number := next(spare), moved, lesion.added_at))
            decisions.append(replace(Decide.as_in(lesion), id=number))
    return replace(edited(edited(onto, draws), decisions), revision=1)


def differences(before: Reading, after: Reading) -> list[str]:
    """What a reader had made of the one, and the other no longer has."""
    lost = []
    for lesion in before.everything:
        old, new = Decide.as_in(lesion), Decide.as_in(after[lesion.id])
        if old.decision not in ("unreviewed", new.decision):
            lost.append(f"finding {lesion.id} was {old.decision}")
        if old.site not in (None, new.site) or old.comment not in new.comment:
            lost.append(f"finding {lesion.id} had another site or comment")
    return lost
