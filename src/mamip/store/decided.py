"""Applies a decisions file to a reading."""

import itertools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mamip.clinical.staging import with_places
from mamip.clinical.volume_rules import under_rule, with_rule
from mamip.domain.edit import STANDING, Decide, Draw, edited, rule_name
from mamip.domain.lesion import Lesion, Remarks
from mamip.domain.reading import Reading
from mamip.domain.stage import Letter
from mamip.editing import outlines
from mamip.editing.edits import fitting
from mamip.editing.questions import ASK_FROM_ML
from mamip.imaging.region import Region
from mamip.plumbing.errors import Refusal
from mamip.store.decisions import Addition, Decisions, Verdict

_SAME_POINT_MM = 0.5


@dataclass
class Deciding:
    """This applies what a reader changed, field by field. What is the same in the file and its basis is untouched."""

    given: Decisions
    basis: Decisions | None
    """The reader started from these decisions."""
    basis_is_a_file: bool = False
    """This is true if the reader saved the basis too. What that stated and this file leaves out is then taken back."""
    yields: bool = False
    """If this is true, whatever has changed in the reading since the basis stays as it is."""
    notes: list[str] = field(default_factory=list)
    """These say what could not be applied as it stands."""

    def applied_to(self, reading: Reading) -> Reading:
        before, reading = reading, self._with_whole_scan_edits(reading)
        wanted, untouched = _verdicts(reading, self.given), _verdicts(reading, self.basis)
        draws = [
            draw
            for number, verdict in wanted.items()
            if verdict.runs is not None and verdict.runs != (untouched[number].runs if number in untouched else None)
            if (draw := self._draw(number, verdict, reading))
        ]
        if unknown := [number for number in wanted.keys() - {draw.id for draw in draws} if number not in reading]:
            raise Refusal(f"the decisions name finding {unknown[0]}, which this run does not have.")
        decisions = [
            self._decide(number, wanted.get(number), untouched.get(number), reading)
            for number in sorted(wanted.keys() | {number for number in untouched if number in reading})
        ]
        after, drawn = edited(reading, [*draws, *decisions]), {draw.id for draw in draws}
        for decision in decisions:
            if decision.decision == "accepted" and after[decision.id].status not in STANDING:
                self.notes.append(f"Finding {decision.id} lies inside other lesions, and does not count a second time.")
        after = with_places(
            after, [x.id for x in after.everything if x.id not in reading and not x.proposed_place.site]
        )
        after = under_rule(after, [x.id for x in after.everything if x.id not in drawn and _moves(x, before, after)])
        for addition in self.given.added:
            after = after if _added_lesion(reading, addition) else self._with_addition(after, addition)
        return after

    def _changed(self, wanted: dict[str, Any], untouched: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
        changed = {name: value for name, value in wanted.items() if value != untouched.get(name)}
        if not self.yields:
            return changed
        kept = {name for name in changed if now.get(name) not in (untouched.get(name), changed[name])}
        if kept:
            self.notes.append("Where it disagrees with what was saved later, the saved review stays.")
        return {name: value for name, value in changed.items() if name not in kept}

    def _with_whole_scan_edits(self, reading: Reading) -> Reading:
        """Apply the reference spheres, the letter and the volume rule."""
        given, basis, grid = self.given, self.basis, reading.study.grid
        for organ, sphere in given.reference.items():
            if sphere and not grid.contains(grid.nearest_voxels(sphere.center_mm.point())):
                raise Refusal(f"the reference sphere for the {organ.replace('_', ' ')} lies outside the scan.")
        spheres: list[dict[Any, Any]] = [
            {organ: sphere and sphere.sphere() for organ, sphere in file.reference.items()} if file else {}
            for file in (given, basis)
        ]
        placed: dict[Any, Any] = {organ: x for organ, x in reading.references.items() if not isinstance(x, str)}
        moved: dict[Any, Any] = self._changed(spheres[0], spheres[1], placed)
        references = {**reading.references, **{organ: x or "the reader removed it" for organ, x in moved.items()}}
        letters = vars(given.letter) if given.letter else {}, vars((basis and basis.letter) or Letter())
        letter = replace(reading.letter, **self._changed(*letters, vars(reading.letter)))
        reading = replace(reading, references=references, letter=letter)
        rules = ({"rule": name} for name in (given.volume_rule, basis and basis.volume_rule, rule_name(reading)))
        if given.volume_rule and self._changed(*rules):
            return with_rule(reading, given.volume_rule)
        return under_rule(reading) if "liver" in moved and rule_name(reading) == "liver" else reading

    def _decide(self, number: int, wanted: Verdict | None, untouched: Verdict | None, reading: Reading) -> Decide:
        now = Decide.as_in(reading[number]) if number in reading else Decide(number)
        new, old = ((verdict or Verdict(id=number)).said() for verdict in (wanted, untouched))
        if wanted and not self.basis_is_a_file:
            new = {name: value for name, value in new.items() if name in wanted.model_fields_set}
        changes = self._changed(new, old, vars(now.remarks) | {"decision": now.decision})
        decision = changes.pop("decision", now.decision)
        return Decide(number, decision, fitting(replace(now.remarks, **changes), bool(changes.get("region"))))

    def _draw(self, number: int, verdict: Verdict, reading: Reading) -> Draw | None:
        try:
            region = Region.of_runs(reading.study.grid, verdict.runs or [])
        except ValueError as error:
            raise Refusal(f"the voxels of finding {verdict.id} are damaged: {error}. Save them again.") from None
        known = reading[number] if number in reading else None
        if known and known.region == region and known.redrawn != verdict.by_rule:
            return None
        if known and known.redrawn and self.yields:
            self.notes.append(f"Lesion {number} keeps the outline that was saved later.")
            return None
        return Draw(number, region, None, verdict.by_rule, verdict.key, verdict.proposed_place)

    def _with_addition(self, reading: Reading, addition: Addition) -> Reading:
        point, grid = addition.point_mm.point(), reading.study.grid
        if not grid.contains(voxel := grid.nearest_voxels(point)):
            raise Refusal(f"the lesion added at {point} lies outside the scan. Remove it from the decisions.")
        flat = np.ravel_multi_index(tuple(voxel), grid.shape)
        if host := next((x for x in reading.with_status(*STANDING) if x.region.holds(flat)), None):
            self.notes.append(f"The lesion added at {point} lies inside lesion {host.id}, and is that lesion.")
            return edited(reading, [Decide(host.id, "accepted", _joined(host.remarks, addition.remarks()))])
        reading, number = outlines.grown_at(reading, point)
        if (volume_ml := reading[number].volume_ml) > ASK_FROM_ML and not addition.large:
            raise Refusal(
                f"the point added at {point} gives a lesion of {volume_ml:.0f} mL, which may be a normal organ. "
                'Nothing was changed. Check it with `mamip open`, or give that point "large": true in the file.'
            )
        return under_rule(edited(reading, [Decide(number, "accepted", addition.remarks())]), [number])


def _moves(lesion: Lesion, before: Reading, after: Reading) -> bool:
    """Say whether a finding needs outlining anew, since it has come to stand or its site sets its threshold."""
    was = before[lesion.id]
    return was.status not in STANDING or (rule_name(after) == "liver" and was.site != lesion.site)


def _verdicts(reading: Reading, given: Decisions | None) -> dict[int, Verdict]:
    """Give them by the ids that their lesions have, or will have, in the reading."""
    if not given:
        return {}
    by_key = {lesion.key: lesion.id for lesion in reading.everything if lesion.key}
    spare = itertools.count(max([reading.next_id(), *(verdict.id + 1 for verdict in given.decisions)]))
    ids = {
        verdict.id: by_key.get(verdict.key) or (next(spare) if verdict.key and verdict.id in reading else verdict.id)
        for verdict in given.decisions
    }
    verdicts = {
        ids[x.id]: x.model_copy(update={"merged_into": ids[x.merged_into]}) if x.merged_into in ids else x
        for x in given.decisions
    }
    for addition in given.added:
        if lesion := _added_lesion(reading, addition):
            said = addition.model_dump(include=addition.model_fields_set - {"point_mm", "large"})
            verdicts[lesion.id] = Verdict(id=lesion.id, decision="accepted", **said)
    return verdicts


def _added_lesion(reading: Reading, addition: Addition) -> Lesion | None:
    """Give the lesion that an earlier review grew from this point, or that it added with its peak there."""
    point, added = addition.point_mm.point(), [lesion for lesion in reading.everything if lesion.added_at]
    by_point = (lesion for lesion in added if lesion.added_at and math.dist(lesion.added_at, point) < _SAME_POINT_MM)
    by_peak = (lesion for lesion in added if lesion.counts and math.dist(lesion.peak_mm, point) < _SAME_POINT_MM)
    return next(by_point, None) or next(by_peak, None)


def _joined(first: Remarks, second: Remarks) -> Remarks:
    comment = first.comment if second.comment in first.comment else f"{first.comment} {second.comment}".strip()
    named: dict[str, Any] = {
        name: value for name, value in vars(second).items() if value is not None and vars(first)[name] is None
    }
    return fitting(replace(replace(first, **named), comment=comment), named_region=False)
