"""Carries a reader's work over to a later export, and tells what a later review takes away."""

import itertools
from dataclasses import replace

from mamip.clinical.staging import with_places
from mamip.clinical.stated_tracer import with_tracer
from mamip.clinical.volume_rules import under_rule, with_rule
from mamip.domain.edit import STANDING, Decide, kept_apart, rule_name
from mamip.domain.lesion import Lesion, Remarks
from mamip.domain.outline import Basis, Outline
from mamip.domain.reading import Reading
from mamip.domain.reference import Sphere
from mamip.domain.stage import Letter
from mamip.domain.study import Study
from mamip.imaging.grid import Grid
from mamip.imaging.region import Region
from mamip.io.masks import Mask, on_grid
from mamip.plumbing.files import digest


def numbered_like(earlier: Reading, fresh: Reading) -> Reading:
    """Give each finding the id that it had in an earlier export of the series, since a reader's text may cite it."""
    grid, free = fresh.study.grid, {lesion.id: lesion for lesion in fresh.everything}
    ids: dict[int, int] = {}
    # A merged part chooses before its host, whose outline holds it too.
    for lesion in sorted(earlier.everything, key=lambda x: (not x.remarks.merged_into, not _is_touched(x))):
        if lesion.origin == "model" and (match := _taken_from(free, _on_grid(lesion.basis, grid))):
            ids[match.id] = lesion.id
    ids |= dict(zip(free, itertools.count(earlier.next_id())))
    lesions = sorted((lesion.changed(id=ids[lesion.id]) for lesion in fresh.everything), key=lambda x: x.id)
    run = fresh.run if all(old == new for old, new in ids.items()) else digest(fresh.run, sorted(ids.items()))
    return replace(fresh, everything=tuple(lesions), run=run, last_id=earlier.next_id() - 1)


def carried_over(earlier: Reading, onto: Reading, *, yields: bool = False, same_ids: bool = False) -> Reading:
    """Put a reader's work on one export of a series on the reading of another. Findings that are new stay undecided.

    With `yields`, whatever a reader has made of the later reading stays as it is. `same_ids` says that the later
    reading comes from `numbered_like`, so that the lesions which it lacks keep their ids too.
    """
    onto = _with_whole_scan_edits(earlier, onto, yields)
    grid, free = onto.study.grid, {lesion.id: lesion for lesion in onto.everything}
    same_grid, spare = earlier.study.grid.matches(grid), itertools.count(onto.next_id())
    carried: dict[int, Lesion] = {}
    for lesion in filter(_is_touched, earlier.everything):
        basis = _on_grid(lesion.basis, grid)
        if lesion.origin == "model" and (match := free.get(lesion.id) if same_ids else _taken_from(free, basis)):
            if yields and _is_touched(match):
                continue
            keeps_outline = lesion.status == "accepted" and (same_grid or bool(basis.drawn))
            carried[lesion.id] = _decided_as(match, lesion, basis if keeps_outline else match.basis, onto)
        elif lesion.status == "accepted" or lesion.remarks != Remarks():
            number = lesion.id if same_ids else next(spare)
            added = Lesion(number, basis.extent, onto.study.pet, origin="reader", added_at=lesion.added_at)
            decided = lesion if lesion.status != "proposed" else lesion.changed(status="accepted")
            added = added.changed(proposed_place=lesion.proposed_place)
            carried[lesion.id] = _decided_as(added, decided, basis, onto)
    for number, lesion in carried.items():
        host = carried.get(lesion.remarks.merged_into or 0)
        carried[number] = lesion.changed(remarks=replace(lesion.remarks, merged_into=host.id if host else None))
    accepted = [lesion.id for lesion in carried.values() if lesion.status == "accepted"]
    after = kept_apart(onto.with_lesions(carried.values()), accepted, [x.id for x in onto.with_status(*STANDING)])
    after = with_places(after, [x.id for x in carried.values() if not x.proposed_place.site])
    return under_rule(after, [lesion.id for lesion in carried.values()])


def on_corrected(reading: Reading, study: Study) -> Reading:
    """Put a reading on the same voxels under a corrected header, or with another CT. A stated tracer stays."""
    if study.radiotracer.is_stated:
        reading = with_tracer(reading, study.tracer)
    elif reading.study.radiotracer.is_stated:
        study = study.with_tracer(reading.study.tracer)
    outlived = {*reading.study.notices}
    notices = tuple(notice for notice in reading.reading_notices if notice.topic != "ct" and notice not in outlived)
    return replace(reading.on(study), reading_notices=notices)


def without_text(reading: Reading) -> Reading:
    """Leave out all that a reader has written about the patient, and keep what they decided about the images."""
    silent = (lesion.changed(remarks=replace(lesion.remarks, comment="")) for lesion in reading.everything)
    return replace(reading.with_lesions(silent), letter=Letter())


def differences(before: Reading, after: Reading) -> list[str]:
    """Say what a reader had made of the one reading that the other no longer has."""
    lost = []
    for lesion in before.everything:
        if lesion.id not in after:
            lost += [f"finding {lesion.id} was there"] if _is_touched(lesion) else []
            continue
        now = after[lesion.id]
        if lesion.decision not in ("unreviewed", now.decision):
            lost.append(f"finding {lesion.id} was {lesion.decision}")
        said, kept = vars(lesion.remarks), vars(replace(now.remarks, comment=lesion.comment))
        if any(said[name] not in (None, kept[name]) for name in said) or lesion.comment not in now.comment:
            lost.append(f"finding {lesion.id} had another site or comment")
        if lesion.redrawn and lesion.region != now.region:
            lost.append(f"finding {lesion.id} had another outline")
    if any(text and text != getattr(after.letter, name) for name, text in vars(before.letter).items()):
        lost.append("the report had another text")
    return lost


def _taken_from(free: dict[int, Lesion], basis: Basis) -> Lesion | None:
    """Take out the finding that overlaps an outline most, if any does."""
    overlaps = {number: len(other.basis.extent & basis.extent) for number, other in free.items()}
    best = max(overlaps, key=overlaps.__getitem__, default=0)
    return free.pop(best) if overlaps.get(best) else None


def _is_touched(lesion: Lesion) -> bool:
    return Decide.as_in(lesion) != Decide(lesion.id)


def _with_whole_scan_edits(earlier: Reading, onto: Reading, yields: bool) -> Reading:
    grid = onto.study.grid
    spheres = {
        organ: sphere
        for organ, sphere in earlier.references.items()
        if isinstance(sphere, Sphere) and sphere.placed_by == "reader"
        if grid.contains(grid.nearest_voxels(sphere.center_mm))
    }
    written = {name: x for name, x in vars(earlier.letter).items() if x and not (yields and vars(onto.letter)[name])}
    onto = replace(onto, references={**onto.references, **spheres}, letter=replace(onto.letter, **written))
    if earlier.study.radiotracer.is_stated and not onto.study.radiotracer.is_stated:
        onto = with_tracer(onto, earlier.study.tracer)
    has_its_liver = rule_name(earlier) != "liver" or "liver" in onto.reference_suv
    return with_rule(onto, rule_name(earlier)) if earlier.recipe.rule and has_its_liver else onto


def _decided_as(lesion: Lesion, earlier: Lesion, basis: Basis, reading: Reading) -> Lesion:
    """A reader who has accepted a lesion has accepted its proposed place too."""
    rule = rule_name(reading)
    decided = Decide(lesion.id, earlier.decision, earlier.remarks).applied_to(lesion, reading)
    if earlier.status == "accepted" and earlier.proposed_place.site:
        decided = decided.changed(proposed_place=earlier.proposed_place)
    return decided.outlined(basis.drawn.get(rule, Outline(basis.extent)), basis, rule)


def _on_grid(basis: Basis, grid: Grid) -> Basis:
    """The voxels go over, and their thresholds do not, since the SUVs have changed."""

    def moved(region: Region) -> Region:
        return on_grid(Mask(region.grid, [(1, region)]), grid).by_value()[1] if len(region) else Region.empty(grid)

    drawn = {rule: Outline(moved(outline.region)) for rule, outline in basis.drawn.items()}
    return Basis(moved(basis.extent), moved(basis.limits), drawn)
