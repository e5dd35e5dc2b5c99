"""Divides a reading into named parts, so that an edit's changes can be stored, replayed and taken back exactly.

A part's name is like `lesion/2/status`, `reference/liver` or `letter/conclusion`, and its value is plain JSON.
Journals store these names and values, so they never change.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from mamip.clinical.stated_tracer import with_tracer
from mamip.domain.edit import rule_name
from mamip.domain.lesion import Lesion, Remarks
from mamip.domain.measurements import Point
from mamip.domain.outline import Basis, Outline, Threshold
from mamip.domain.place import Place
from mamip.domain.reading import Reading
from mamip.domain.recipe import Recipe
from mamip.domain.reference import Sphere
from mamip.imaging.grid import Grid
from mamip.imaging.region import Region


class Change(NamedTuple):
    before: Any
    after: Any


Changes = dict[str, Change]
Parts = Mapping[str, Any]

_REMARKS = tuple(field.name for field in fields(Remarks))
_IDENTITY = ("origin", "score", "in_first_read", "key", "found_only_by", "equivocal")
_PLACE, _REFERENCE = TypeAdapter(Place), TypeAdapter[Sphere | str](Sphere | str)


def differing(before: Parts, after: Parts) -> Changes:
    """Give the parts that differ. One that either side lacks is None there."""
    both = {name: Change(before.get(name), after.get(name)) for name in {**before, **after}}
    return {name: change for name, change in both.items() if change.before != change.after}


def changes_between(before: Reading, after: Reading) -> Changes:
    changes = differing(_scan_parts(before), _scan_parts(after))
    for number in dict.fromkeys(lesion.id for lesion in (*before.everything, *after.everything)):
        old, new = (reading[number] if number in reading else None for reading in (before, after))
        if old and new and old is not new:
            changes |= differing(_lesion_parts(old, unlike=new), _lesion_parts(new, unlike=old))
        elif not (old and new):  # all its parts, so that no later change to any of them is undone with it
            was, now = (_lesion_parts(lesion) if lesion else {} for lesion in (old, new))
            changes |= {name: Change(was.get(name), now.get(name)) for name in was or now}
    return changes


def parts_of(reading: Reading, names: list[str]) -> Parts:
    parts = dict(_scan_parts(reading))
    for number in lesions_named(names):
        parts |= _lesion_parts(reading[number]) if number in reading else {}
    return {name: parts.get(name) for name in names}


def lesions_named(names: list[str]) -> list[int]:
    return list(dict.fromkeys(int(name.split("/")[1]) for name in names if name.startswith("lesion/")))


def with_parts(reading: Reading, parts: Parts) -> Reading:
    """Set some parts to given values. Nothing is outlined or placed again."""
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, value in parts.items():
        group, _, field = name.rpartition("/")
        groups[group][field] = value
    if "tracer" in groups[""]:
        reading = with_tracer(reading, groups[""]["tracer"])
    if "rule" in groups[""]:
        recipe = Recipe.model_validate(reading.recipe.model_dump() | {"volume_rule": groups[""]["rule"]})
        reading = replace(reading, recipe=recipe)
    moved: dict[Any, Any] = {
        organ: value and _REFERENCE.validate_python(value) for organ, value in groups["reference"].items()
    }
    references: Any = {organ: value for organ, value in {**reading.references, **moved}.items() if value is not None}
    lesions: dict[int, Lesion | None] = {lesion.id: lesion for lesion in reading.everything}
    for number in lesions_named(list(parts)):
        lesions[number] = _lesion_with(reading, number, groups[f"lesion/{number}"])
    return replace(
        reading,
        everything=tuple(filter(None, lesions.values())),
        references=references if moved else reading.references,
        letter=replace(reading.letter, **groups["letter"]),
        last_id=max([reading.last_id, *lesions]),
    )


def basis_as_json(basis: Basis) -> dict[str, Any]:
    drawn = {rule: _outline_as_json(outline) for rule, outline in basis.drawn.items()}
    return {"extent": basis.extent.runs(), "limits": basis.limits.runs(), "drawn": drawn}


def basis_of_json(stored: Mapping[str, Any], grid: Grid) -> Basis:
    drawn = {rule: _outline_of_json(outline, grid) for rule, outline in stored["drawn"].items()}
    limits = Region.of_runs(grid, stored["limits"]) if stored["limits"] else Region.empty(grid)
    return Basis(Region.of_runs(grid, stored["extent"]), limits, drawn)


def _scan_parts(reading: Reading) -> Parts:
    study = reading.study
    return {
        "rule": rule_name(reading),
        "tracer": study.tracer if study.radiotracer.is_stated else "",
        **{f"reference/{organ}": _REFERENCE.dump_python(x, mode="json") for organ, x in reading.references.items()},
        **{f"letter/{name}": value for name, value in vars(reading.letter).items()},
    }


def _lesion_parts(lesion: Lesion, unlike: Lesion | None = None) -> Parts:
    """Voxels are slow to write out, so those that are the same in `unlike` are left out."""
    parts = {
        "identity": {name: getattr(lesion, name) for name in _IDENTITY},
        "status": lesion.status,
        "place": _PLACE.dump_python(lesion.proposed_place, mode="json"),
        "added_at": lesion.added_at and list(lesion.added_at),
        "redrawn": lesion.redrawn,
        **vars(lesion.remarks),
    }
    if not unlike or (lesion.region, lesion.threshold) != (unlike.region, unlike.threshold):
        parts["outline"] = _outline_as_json(Outline(lesion.region, lesion.threshold))
    if not unlike or lesion.basis != unlike.basis:
        parts["basis"] = basis_as_json(lesion.basis)
    return {f"lesion/{lesion.id}/{name}": value for name, value in parts.items()}


def _lesion_with(reading: Reading, number: int, parts: Parts) -> Lesion | None:
    """The result is None for a lesion that is no longer there."""
    if parts.get("identity", True) is None:
        return None
    grid, changes = reading.study.grid, dict(parts.get("identity", {}))
    changes |= {name: parts[name] for name in ("status", "redrawn") if name in parts}
    if "outline" in parts:
        changes["region"], changes["threshold"] = _outline_of_json(parts["outline"], grid)
    if "place" in parts:
        changes["proposed_place"] = _PLACE.validate_python(parts["place"])
    if "added_at" in parts:
        changes["added_at"] = parts["added_at"] and Point(*parts["added_at"])
    lesion = reading[number] if number in reading else Lesion(number, changes["region"], reading.study.pet)
    basis = basis_of_json(parts["basis"], grid) if "basis" in parts else lesion.basis
    remarks = replace(lesion.remarks, **{name: parts[name] for name in _REMARKS if name in parts})
    return lesion.changed(**changes, explicit_basis=basis, remarks=remarks)


def _outline_as_json(outline: Outline) -> dict[str, Any]:
    return {"runs": outline.region.runs(), "threshold": outline.threshold and list(map(float, outline.threshold))}


def _outline_of_json(stored: Mapping[str, Any], grid: Grid) -> Outline:
    return Outline(Region.of_runs(grid, stored["runs"]), stored["threshold"] and Threshold(*stored["threshold"]))
