"""A reader's work across readings: what goes over to a later export, and what a later review takes away."""

import itertools
from dataclasses import asdict, replace

from mamip.clinical.staging import with_places
from mamip.clinical.volume_rules import under_rule
from mamip.domain.edit import Decide, Draw, edited
from mamip.domain.reading import Reading
from mamip.domain.reference import Sphere
from mamip.io.masks import Mask, on_grid


def carried_over(earlier: Reading, onto: Reading) -> Reading:
    """A reader's work on one export of a series, on the reading of another. Findings that are new stay undecided."""
    if earlier.recipe.volume_rule != onto.recipe.volume_rule and earlier.recipe.rule:
        onto = under_rule(
            replace(onto, recipe=onto.recipe.model_copy(update={"volume_rule": earlier.recipe.volume_rule}))
        )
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
                draws.append(Draw(match.id, moved, by_rule=not lesion.redrawn))
        elif lesion.status == "accepted":
            draws.append(Draw(number := next(spare), moved, lesion.added_at))
            decisions.append(replace(Decide.as_in(lesion), id=number))
    spheres = {
        name: own
        for name, own in earlier.references.items()
        if isinstance(own, Sphere) and own.placed_by == "reader" and grid.contains(grid.nearest_voxels(own.center_mm))
    }
    carried = with_places(edited(edited(onto, draws), decisions), [own.id for own in draws if own.id not in onto])
    return replace(carried, revision=1, references={**onto.references, **spheres}, letter=earlier.letter)


def differences(before: Reading, after: Reading) -> list[str]:
    """What a reader had made of the one, and the other no longer has."""
    lost = []
    for lesion in before.everything:
        old, new = Decide.as_in(lesion), Decide.as_in(after[lesion.id])
        if old.decision not in ("unreviewed", new.decision):
            lost.append(f"finding {lesion.id} was {old.decision}")
        said, kept = asdict(old.remarks), asdict(replace(new.remarks, comment=old.remarks.comment))
        if any(said[name] not in (None, kept[name]) for name in said) or lesion.comment not in new.remarks.comment:
            lost.append(f"finding {lesion.id} had another site or comment")
        if lesion.redrawn and lesion.region != after[lesion.id].region:
            lost.append(f"finding {lesion.id} had another outline")
    if any(text and text != getattr(after.letter, name) for name, text in asdict(before.letter).items()):
        lost.append("the report had another text")
    return lost
