"""Defines the edits that a reader can make to a reading. report/page/protocol.d.ts lists the same for the page."""

from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from mamip.clinical.stated_tracer import with_tracer
from mamip.clinical.volume_rules import highest_suv, under_rule, with_rule
from mamip.domain.edit import STANDING, Decide, rule_name
from mamip.domain.lesion import BENIGN, Decision, Lesion, Remarks
from mamip.domain.measurements import Point
from mamip.domain.place import BODY_REGIONS
from mamip.domain.reading import Reading
from mamip.domain.reference import DIAMETERS_MM, ReferenceOrgan, Sphere
from mamip.domain.stage import Letter
from mamip.editing import outlines, questions
from mamip.editing.base import Applicable, Result, Stated, TakeBack
from mamip.imaging.region import Region
from mamip.notices import numbered
from mamip.plumbing.errors import Refusal, first_problem

_LONGEST_TEXT = 20_000
_LIVER_RULE = "liver"
_NEEDS_LIVER = "The liver rule needs the liver's sphere, under Stage."
_DECIDED = {"accepted": "Accepted", "rejected": "Rejected", "unreviewed": "Took back the decision on"}
Fields = dict[str, Annotated[str, Field(max_length=_LONGEST_TEXT)] | bool | int | None]


class DecideOn(Applicable[Reading]):
    kind: Literal["decide"] = "decide"
    ids: list[int] = Field(min_length=1)
    decision: Decision

    def named_parts(self) -> list[str]:
        return [f"lesion/{number}/" for number in self.ids]

    def applied_to(self, value: Reading) -> Result[Reading]:
        lesions = [_finding(value, number) for number in self.ids]
        after = outlines.decided(value, [Decide(x.id, self._decision_on(x), x.remarks) for x in lesions])
        words = f"lesion {self.ids[0]}" if len(self.ids) == 1 else f"{len(self.ids)} lesions"
        words = f"{_DECIDED[self.decision]} {words}"
        if inside := [x.id for x in lesions if self.decision == "accepted" and after[x.id].status not in STANDING]:
            words = f"Left {numbered(inside)} out, which lies inside other lesions and does not count a second time"
        return Result(after, words)

    def _decision_on(self, lesion: Lesion) -> Decision:
        """A lesion that a reader added has no undecided state to go back to."""
        return "accepted" if self.decision == "unreviewed" and lesion.origin == "reader" else self.decision


class Remark(Applicable[Reading]):
    kind: Literal["remark"] = "remark"
    id: int
    remarks: Fields = Field(min_length=1)

    def named_parts(self) -> list[str]:
        return [f"lesion/{self.id}/{name}" for name in (*self.remarks, "identity", "merged_into")]

    def applied_to(self, value: Reading) -> Result[Reading]:
        lesion = _finding(value, self.id)
        remarks = fitting(_with_fields(lesion.remarks, self.remarks), named_region="region" in self.remarks)
        if remarks.merged_into or not 0 <= (remarks.expression_score or 0) <= 3:
            raise Refusal("An expression score runs from 0 to 3, and only Merge merges.")
        after = value.with_lesions([lesion.changed(remarks=remarks)])
        if self.remarks.get("certainty") in BENIGN and lesion.decision == "unreviewed":
            after = outlines.decided(after, [Decide(self.id, "accepted", remarks)])
        if rule_name(value) == _LIVER_RULE and after[self.id].site != lesion.site:
            after = under_rule(after, [self.id])
        return Result(after, f"Changed the {_spoken(self.remarks)} of lesion {self.id}")


class Add(Applicable[Reading]):
    kind: Literal["add"] = "add"
    point_mm: Point

    def applied_to(self, value: Reading) -> Result[Reading]:
        after, number = outlines.added(value, self.point_mm)
        words = f"Accepted lesion {number}" if number in value else f"Added lesion {number}"
        return Result(after, words, number, questions.about_point(after, after[number]))


class _OfOneOutline(Applicable[Reading]):
    id: int

    def named_parts(self) -> list[str]:
        return [f"lesion/{self.id}/"]

    def _lesion(self, reading: Reading) -> Lesion:
        if (lesion := _finding(reading, self.id)).status == "rejected":
            raise Refusal(f"Lesion {self.id} is rejected. Accept it before you correct its segmentation.")
        return lesion


class Move(_OfOneOutline):
    kind: Literal["move"] = "move"
    point_mm: Point

    def applied_to(self, value: Reading) -> Result[Reading]:
        after = outlines.moved(value, self._lesion(value), self.point_mm)
        question = questions.about_point(after, after[self.id])
        return Result(after, f"Moved the point of lesion {self.id}", self.id, question)


class SetThreshold(_OfOneOutline):
    kind: Literal["threshold"] = "threshold"
    value: float = Field(gt=0)
    unit: Literal["percent", "suv"]

    def applied_to(self, value: Reading) -> Result[Reading]:
        lesion = self._lesion(value)
        level = self.value if self.unit == "suv" else self.value / 100 * highest_suv(lesion)
        after = outlines.thresholded(value, lesion, level)
        words, threshold = f"Set the threshold of lesion {self.id} to SUV {level:.2f}", after[self.id].threshold
        if threshold and threshold.used_suv > threshold.asked_suv:
            words = f"Set the threshold of lesion {self.id} to SUV {threshold.used_suv:.2f}, clear of its background"
        return Result(after, f"{words}: {after[self.id].volume_ml:.2f} mL")


class Stroke(_OfOneOutline):
    kind: Literal["paint", "erase"]
    runs: list[int]

    def applied_to(self, value: Reading) -> Result[Reading]:
        try:
            stroke = Region.of_runs(value.study.grid, self.runs)
        except ValueError as error:
            raise Refusal(f"The stroke's voxels cannot be used: {error}.") from None
        if self.kind == "paint":
            return Result(outlines.painted(value, self._lesion(value), stroke), f"Painted into lesion {self.id}")
        after = outlines.erased(value, self._lesion(value), stroke)
        is_gone = after[self.id].status == "rejected"
        return Result(after, f"Erased and so rejected lesion {self.id}" if is_gone else f"Erased from lesion {self.id}")


class Split(_OfOneOutline):
    kind: Literal["split"] = "split"
    from_mm: Point
    to_mm: Point
    along: Point

    def applied_to(self, value: Reading) -> Result[Reading]:
        after, number = outlines.split(value, self._lesion(value), self.from_mm, self.to_mm, self.along)
        return Result(after, f"Split lesion {number} off lesion {self.id}")


class Merge(_OfOneOutline):
    kind: Literal["merge"] = "merge"
    other: int

    def named_parts(self) -> list[str]:
        return [f"lesion/{self.id}/", f"lesion/{self.other}/"]

    def applied_to(self, value: Reading) -> Result[Reading]:
        lesion, other = self._lesion(value), _finding(value, self.other)
        words = f"Merged lesion {self.other} into lesion {self.id}"
        return Result(outlines.merged(value, lesion, other), words, question=questions.about_merge(lesion, other))


class Unmerge(_OfOneOutline):
    kind: Literal["unmerge"] = "unmerge"

    def applied_to(self, value: Reading) -> Result[Reading]:
        return Result(outlines.unmerged(value, _finding(value, self.id)), f"Unmerged lesion {self.id}")


class SetRule(Applicable[Reading]):
    kind: Literal["rule"] = "rule"
    name: str

    def named_parts(self) -> list[str]:
        return ["rule"]

    def applied_to(self, value: Reading) -> Result[Reading]:
        if self.name == _LIVER_RULE and "liver" not in value.reference_suv:
            raise Refusal(_NEEDS_LIVER)
        after = value if self.name == rule_name(value) else with_rule(value, self.name)
        words = f"Set the volume rule to {rule_name(after)}"
        if redrawn := [x.id for x in value.lesions if x.redrawn and not after[x.id].redrawn]:
            words += f". Your own segmentation of {numbered(redrawn)} comes back with the rule {rule_name(value)}"
        return Result(after, words)


class PlaceSphere(Applicable[Reading]):
    kind: Literal["reference"] = "reference"
    organ: ReferenceOrgan
    point_mm: Point | None

    def named_parts(self) -> list[str]:
        return [f"reference/{self.organ}"]

    def applied_to(self, value: Reading) -> Result[Reading]:
        sets_the_rule = self.organ == "liver" and rule_name(value) == _LIVER_RULE
        if not self.point_mm and sets_the_rule:
            raise Refusal(f"{_NEEDS_LIVER} Choose another rule first.")
        sphere = self._sphere(value, self.point_mm) if self.point_mm else "the reader removed it"
        after = replace(value, references={**value.references, self.organ: sphere})
        words = f"{'Placed' if self.point_mm else 'Removed'} the {self.organ.replace('_', ' ')}'s sphere"
        question = questions.about_sphere(value, self.organ, self.point_mm) if self.point_mm else ""
        return Result(under_rule(after) if sets_the_rule else after, words, question=question)

    def _sphere(self, reading: Reading, point: Point) -> Sphere:
        pet, voxel = reading.study.pet, reading.study.grid.nearest_voxels(point)
        if not pet.grid.contains(voxel) or not pet.at(voxel):
            raise Refusal("There is no uptake there.")
        before = reading.references.get(self.organ)
        diameter_mm = before.diameter_mm if isinstance(before, Sphere) else DIAMETERS_MM[self.organ]
        return Sphere(Point.at(pet.grid.to_world(voxel)), diameter_mm, "reader")


class Write(Applicable[Reading]):
    kind: Literal["letter"] = "letter"
    fields: Fields = Field(min_length=1)

    def named_parts(self) -> list[str]:
        return [f"letter/{name}" for name in self.fields]

    def applied_to(self, value: Reading) -> Result[Reading]:
        letter = _with_fields(value.letter, self.fields)
        return Result(replace(value, letter=letter), f"Changed the {_spoken(self.fields)}")


class StateTracer(Applicable[Reading]):
    kind: Literal["tracer"] = "tracer"
    name: str = Field(max_length=200)

    def named_parts(self) -> list[str]:
        return ["tracer"]

    def applied_to(self, value: Reading) -> Result[Reading]:
        words = f"Stated the tracer as {self.name}" if self.name else "Went back to the header's tracer"
        return Result(with_tracer(value, self.name), words)


class RestoreText(Stated):
    """Bring back the text that was set aside when the series came again under another patient."""

    kind: Literal["restore_text"] = "restore_text"


ScanEdit = Annotated[
    DecideOn | Remark | Add | Move | SetThreshold | Stroke | Split | Merge | Unmerge
    | SetRule | PlaceSphere | Write | StateTracer | RestoreText | TakeBack,
    Field(discriminator="kind"),
]  # fmt: skip
_ADAPTERS: dict[type, TypeAdapter[Any]] = {kind: TypeAdapter(kind) for kind in (Remarks, Letter)}


def fitting(remarks: Remarks, named_region: bool) -> Remarks:
    """Make a site and a region agree: a region that was just named sets the site, and otherwise it gives way."""
    if remarks.region and remarks.region not in BODY_REGIONS:
        raise Refusal(f"There is no region called {remarks.region}.")
    if not remarks.region or remarks.site in (None, BODY_REGIONS[remarks.region].site):
        return remarks
    return replace(remarks, site=BODY_REGIONS[remarks.region].site) if named_region else replace(remarks, region=None)


def _with_fields(value: Any, fields: Fields) -> Any:
    if unknown := fields.keys() - asdict(value).keys():
        raise Refusal(f"There is no field called {min(unknown)}.")
    try:
        return _ADAPTERS[type(value)].validate_python(asdict(value) | fields)
    except ValidationError as error:
        raise Refusal(f"That cannot be stored ({first_problem(error)}).") from None


def _spoken(fields: Fields) -> str:
    name = next(iter(fields))
    return {"psa": "PSA", "t_category": "T category", "certainty": "PSMA-RADS"}.get(name, name.replace("_", " "))


def _finding(reading: Reading, number: int) -> Lesion:
    if number not in reading:
        raise Refusal(f"There is no lesion {number}.")
    if host := reading[number].remarks.merged_into:
        raise Refusal(f"Lesion {number} was merged into lesion {host}. Unmerge that first.")
    return reading[number]
