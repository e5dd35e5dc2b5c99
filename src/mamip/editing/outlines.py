"""Changes which voxels a lesion has. Each edit gives a new reading, or a refusal that says why not."""

from dataclasses import replace

import numpy as np

from mamip.clinical.staging import with_places
from mamip.clinical.volume_rules import at_level, highest_suv, under_rule
from mamip.domain.edit import STANDING, Decide, Draw, edited, kept_apart, rule_name, without
from mamip.domain.lesion import Lesion
from mamip.domain.measurements import Point
from mamip.domain.outline import Basis, Outline
from mamip.domain.reading import Reading
from mamip.editing.questions import normal_organ_of
from mamip.imaging.region import Region
from mamip.outlining.outline import ThresholdOutliner
from mamip.outlining.pointing import outline_point
from mamip.plumbing.errors import Refusal

_LEAST_SUV = 0.05


def decided(reading: Reading, decisions: list[Decide]) -> Reading:
    """Apply decisions. A finding that comes to stand gets its outline under the reading's rule."""
    after = edited(reading, decisions)
    joined = [x.id for x in decisions if reading[x.id].status not in STANDING and after[x.id].status in STANDING]
    return under_rule(after, joined) if joined else after


def added(reading: Reading, point: Point) -> tuple[Reading, int]:
    """Add the lesion at a point, and give its id. Where that is a finding already, the finding is accepted."""
    after, number = grown_at(reading, point)
    region = after[number].region
    peak = region.flat[reading.study.suv.reshape(-1)[region.flat].argmax()]
    for known in reading.everything:
        if known.status not in STANDING and not known.remarks.merged_into and known.region.holds(peak):
            return decided(reading, [Decide(known.id, "accepted", known.remarks)]), known.id
    return under_rule(after, [number]), number


def grown_at(reading: Reading, point: Point) -> tuple[Reading, int]:
    """Add a lesion with its default outline round a point, and give its id."""
    number = reading.next_id()
    return _placed(edited(reading, [Draw(number, _outline_at(reading, point), point)]), number), number


def moved(reading: Reading, lesion: Lesion, point: Point) -> Reading:
    """Outline a lesion afresh from another point."""
    region, rule = _outline_at(reading, point, lesion), rule_name(reading)
    after = _drawn(reading, lesion.outlined(Outline(region), Basis(region, Region.empty(region.grid)), rule))
    after = _placed(after.with_lesions([after[lesion.id].changed(added_at=point)]), lesion.id)
    return under_rule(after, [lesion.id])


def thresholded(reading: Reading, lesion: Lesion, level: float) -> Reading:
    """Outline a lesion at a threshold. The same threshold gives the same voxels, whichever was chosen before."""
    if level > highest_suv(lesion):
        raise Refusal(f"Lesion {lesion.id} has no voxel as hot as SUV {level:.3g}.")
    reading = _standing(reading, lesion)
    lesion, rule = reading[lesion.id], rule_name(reading)
    region, threshold = at_level(lesion, level, reading)
    for other in reading.with_status(*STANDING):
        region = region - other.region if other.id != lesion.id and len(other.region & region) else region
    outline = Outline(region, threshold) if len(region) else Outline(lesion.region, lesion.threshold)
    basis = replace(lesion.basis, drawn={**lesion.basis.drawn, rule: outline})
    return reading.with_lesions([lesion.outlined(outline, basis, rule).changed(status="accepted")])


def painted(reading: Reading, lesion: Lesion, stroke: Region) -> Reading:
    """Add voxels to a lesion, and take them from any other. One that loses them all counts as merged into it."""
    if not len(stroke - lesion.region):
        return reading
    reading = _standing(reading, lesion)
    lesion, rule = reading[lesion.id], rule_name(reading)
    basis = _pinned(lesion, rule).reshaped(lambda region: Region.union(region.grid, [region, stroke]))
    after = _drawn(reading, lesion.outlined(basis.drawn[rule], replace(basis, limits=basis.limits - stroke), rule))
    covered = [after[x.id] for x in reading.with_status(*STANDING) if after[x.id].status == "rejected"]
    parts = [x.changed(remarks=replace(x.remarks, merged_into=lesion.id)) for x in covered]
    return after.with_lesions([_with_comments(after[lesion.id], parts), *parts])


def erased(reading: Reading, lesion: Lesion, stroke: Region) -> Reading:
    """Take voxels from a lesion for good: no threshold brings them back. A lesion with none left is rejected."""
    if not len(stroke & lesion.region):
        return reading
    if not len(lesion.region - stroke):
        return reading.with_lesions([lesion.changed(status="rejected")])
    reading = _standing(reading, lesion)
    lesion, rule = reading[lesion.id], rule_name(reading)
    basis = replace(_pinned(lesion, rule), limits=Region.union(stroke.grid, [lesion.basis.limits, stroke]))
    pinned = lesion.outlined(basis.drawn[rule], basis, rule).changed(status="accepted")
    return reading.with_lesions([without(pinned, stroke, rule)])


def split(reading: Reading, lesion: Lesion, start: Point, end: Point, along: Point) -> tuple[Reading, int]:
    """Cut a lesion by the plane through a line, seen along a direction, and give the new part's id.

    The part with the hottest voxel keeps the id. Both keep the lesion's place.
    """
    reading = _standing(reading, lesion)
    lesion, rule, grid = reading[lesion.id], rule_name(reading), reading.study.grid
    across = np.cross(np.subtract(end, start), along)
    line = np.cross(along, across)

    def offsets_mm(region: Region) -> np.ndarray:
        return grid.to_world(region.voxels) - start

    progress = offsets_mm(lesion.region) @ line
    is_left = offsets_mm(lesion.region) @ across > 0
    beside_the_line = is_left[(progress >= 0) & (progress <= np.subtract(end, start) @ line)]
    if beside_the_line.all() or not beside_the_line.any():
        raise Refusal(f"That line does not cross lesion {lesion.id}.")

    def part(left: bool) -> Lesion:
        basis = _pinned(lesion, rule).reshaped(lambda x: Region(grid, x.flat[(offsets_mm(x) @ across > 0) == left]))
        outline = basis.drawn[rule]
        basis = basis if len(basis.extent) else replace(basis, extent=outline.region)
        return lesion.outlined(outline, basis, rule).changed(status="accepted")

    peak_is_left, number = bool(is_left[lesion.pet.at(lesion.region.voxels).argmax()]), reading.next_id()
    identity = {"id": number, "score": None, "origin": "reader", "added_at": None, "key": "", "in_first_read": None}
    cut = part(not peak_is_left).changed(
        **identity, found_only_by=None, equivocal=False, remarks=replace(lesion.remarks, comment="")
    )
    return reading.with_lesions([part(peak_is_left), cut]), number


def merged(reading: Reading, lesion: Lesion, other: Lesion) -> Reading:
    """Join another finding to a lesion, whose place stays. The other keeps its outline, to be given back."""
    if other.id == lesion.id:
        raise Refusal("That is no other lesion.")
    reading = _standing(reading, lesion)
    lesion, rule, grid = reading[lesion.id], rule_name(reading), reading.study.grid
    if other.status not in STANDING:
        other = decided(reading, [Decide(other.id, "accepted", other.remarks)])[other.id]
    if other.status not in STANDING and len(other.region - lesion.region):
        raise Refusal(f"Lesion {other.id} lies inside other lesions.")
    bases = _pinned(lesion, rule), _pinned(other, rule)
    drawn = {
        name: Outline(Region.union(grid, [x.drawn[name].region if name in x.drawn else x.extent for x in bases]))
        for name in {*bases[0].drawn, *bases[1].drawn}
    }
    extent = Region.union(grid, [basis.extent for basis in bases])
    basis = Basis(extent, Region.union(grid, [basis.limits for basis in bases]) - extent, drawn)
    whole = lesion.outlined(drawn[rule], basis, rule)
    whole = whole if lesion.site else whole.changed(proposed_place=other.place)
    return reading.with_lesions(
        [
            _with_comments(whole.changed(status="accepted"), [other]),
            other.changed(status="rejected", remarks=replace(other.remarks, merged_into=lesion.id)),
        ]
    )


def unmerged(reading: Reading, lesion: Lesion) -> Reading:
    """Give back every finding that was merged into a lesion."""
    parts = [other for other in reading.everything if other.remarks.merged_into == lesion.id]
    if not parts:
        raise Refusal(f"Nothing was merged into lesion {lesion.id}.")
    stood = [x.id for x in reading.with_status(*STANDING)]
    voxels = Region.union(reading.study.grid, [region for x in parts for region in (x.region, x.basis.extent)])
    comment = lesion.comment
    for part in parts:
        before, _, after = comment.rpartition(part.comment) if part.comment else (comment, "", "")
        comment = f"{before.rstrip()}{after}".strip()
    rest = without(lesion, voxels, rule_name(reading)).changed(remarks=replace(lesion.remarks, comment=comment))
    reading = reading.with_lesions([rest])
    reading = reading.with_lesions(Decide(x.id, "accepted", x.remarks).applied_to(x, reading) for x in parts)
    reading = under_rule(kept_apart(reading, (), stood), [part.id for part in parts])
    return _unpinned(reading, reading[lesion.id])


def _with_comments(lesion: Lesion, parts: list[Lesion]) -> Lesion:
    """Add the comments of its merged parts, which `unmerged` takes out again."""
    comment = " ".join(filter(None, (x.comment for x in (lesion, *parts))))
    return lesion.changed(remarks=replace(lesion.remarks, comment=comment))


def _unpinned(reading: Reading, lesion: Lesion) -> Reading:
    """An outline that the volume rule gives by itself is no longer the reader's."""
    rule = rule_name(reading)
    basis = replace(lesion.basis, drawn={name: x for name, x in lesion.basis.drawn.items() if name != rule})
    by_rule = under_rule(reading.with_lesions([lesion.outlined(Outline(basis.extent), basis, rule)]), [lesion.id])
    return by_rule if by_rule[lesion.id].region == lesion.region else reading


def _placed(reading: Reading, number: int) -> Reading:
    """Propose a place for a lesion that was grown from a point. In a normal organ, any place is uncertain."""
    lesion = with_places(reading, [number])[number]
    if lesion.site and normal_organ_of(reading, lesion):
        lesion = lesion.changed(proposed_place=replace(lesion.proposed_place, uncertain=True))
    return reading.with_lesions([lesion])


def _outline_at(reading: Reading, point: Point, moving: Lesion | None = None) -> Region:
    pet, voxel = reading.study.pet, reading.study.grid.nearest_voxels(point)
    if not pet.grid.contains(voxel) or pet.at(voxel) < _LEAST_SUV:
        raise Refusal("There is no uptake there.")
    others = [other for other in reading.with_status(*STANDING) if not moving or other.id != moving.id]
    flat = np.ravel_multi_index(tuple(voxel), pet.grid.shape)
    if host := next((other for other in others if other.region.holds(flat)), None):
        raise Refusal(f"That is lesion {host.id} already.")
    taken = Region.union(pet.grid, [other.region for other in others])
    organs = reading.anatomy.organs if reading.anatomy else None
    return outline_point(pet, organs, voxel, ThresholdOutliner.of(reading.recipe).fraction, taken)


def _standing(reading: Reading, lesion: Lesion) -> Reading:
    """Correcting a candidate's outline accepts it."""
    if lesion.status in STANDING:
        return reading
    after = decided(reading, [Decide(lesion.id, "accepted", lesion.remarks)])
    if after[lesion.id].status not in STANDING:
        raise Refusal(f"Lesion {lesion.id} lies inside other lesions.")
    return after


def _pinned(lesion: Lesion, rule: str) -> Basis:
    """Give its basis, with the outline that the reader sees now as their own under this rule."""
    return replace(lesion.basis, drawn={**lesion.basis.drawn, rule: Outline(lesion.region, lesion.threshold)})


def _drawn(reading: Reading, lesion: Lesion) -> Reading:
    stood = [other.id for other in reading.with_status(*STANDING)]
    return kept_apart(reading.with_lesions([lesion.changed(status="accepted")]), [lesion.id], stood)
