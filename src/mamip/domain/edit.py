"""Every edit of a lesion comes down to two changes: deciding on it, and giving it voxels."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from mamip.domain.lesion import Decision, Lesion, Remarks, Status
from mamip.domain.measurements import Point
from mamip.domain.outline import DEFAULT_RULE, Basis, Outline
from mamip.domain.place import Place
from mamip.domain.reading import Reading
from mamip.imaging.region import Region
from mamip.plumbing.errors import Refusal

STANDING: tuple[Status, ...] = ("proposed", "accepted")
"""A finding with one of these statuses has its voxels to itself."""


@dataclass(frozen=True)
class Decide:
    """Accept or reject a lesion, or take that back, and say what it is."""

    id: int
    decision: Decision = "unreviewed"
    remarks: Remarks = field(default_factory=Remarks)

    @classmethod
    def as_in(cls, lesion: Lesion) -> "Decide":
        return cls(lesion.id, lesion.decision, lesion.remarks)

    def applied_to(self, lesion: Lesion | None, reading: Reading) -> Lesion:
        if not lesion:
            raise Refusal(f"the decisions name finding {self.id}, which this run does not have.")
        status = self.decision if self.decision != "unreviewed" else undecided_status(lesion, reading.recipe.min_score)
        remarks = self.remarks if status == "rejected" else replace(self.remarks, merged_into=None)
        return lesion.changed(status=status, remarks=remarks)


@dataclass(frozen=True)
class Draw:
    """Give a lesion its voxels, which accepts it. An id that the reading lacks adds one."""

    id: int
    region: Region
    added_at: Point | None = None
    """The outline was grown from this point, unless the reader drew it voxel for voxel."""
    by_rule: bool = False
    """This is true if a volume rule chose the voxels, and not the reader."""
    key: str = ""
    proposed_place: Place | None = None
    """The reader was shown this place for these voxels."""

    def applied_to(self, lesion: Lesion | None, reading: Reading) -> Lesion:
        pet, rule, outline = reading.study.pet, rule_name(reading), Outline(self.region)
        known = lesion or Lesion(self.id, self.region, pet, origin="reader", added_at=self.added_at, key=self.key)
        if self.by_rule or (not lesion and self.added_at):
            basis = Basis(known.basis.extent if rule != DEFAULT_RULE else self.region, known.basis.limits)
        else:
            basis = Basis(self.region, self._limits(known), {rule: outline})
        return known.outlined(outline, basis, rule).changed(
            status="accepted",
            remarks=replace(known.remarks, merged_into=None),
            proposed_place=self.proposed_place or known.proposed_place,
        )

    def _limits(self, lesion: Lesion) -> Region:
        """Give the voxels that a reader has erased: those left out that a higher threshold would have kept."""
        grid, suv, removed = self.region.grid, lesion.pet.values.reshape(-1), lesion.region - self.region
        cut_off = Region(grid, removed.flat[suv[removed.flat] > suv[self.region.flat].min()])
        return Region.union(grid, [lesion.basis.limits - self.region, cut_off])


Edit = Decide | Draw


def rule_name(reading: Reading) -> str:
    return reading.recipe.volume_rule or DEFAULT_RULE


def undecided_status(lesion: Lesion, min_score: float | None) -> Status:
    """Give the status that a lesion has without a reader's decision."""
    if lesion.found_only_by == "second_reader":
        return "candidate"
    if lesion.origin == "model":
        return "proposed" if lesion.score is None or lesion.score >= (min_score or 0) else "candidate"
    return "first_read" if lesion.origin == "first_read" else "rejected"


def edited(reading: Reading, edits: Iterable[Edit]) -> Reading:
    """Give the reading after some edits. No voxel ends up in two findings that stand.

    What was just drawn keeps all its voxels, and then what stood before. A finding that has none left is rejected.
    """
    edits, lesions = list(edits), {lesion.id: lesion for lesion in reading.everything}
    for edit in edits:
        lesions[edit.id] = edit.applied_to(lesions.get(edit.id), reading)
    drawn = {edit.id for edit in edits if isinstance(edit, Draw)}
    return kept_apart(reading.with_lesions(lesions.values()), drawn, {x.id for x in reading.with_status(*STANDING)})


def kept_apart(reading: Reading, drawn: Collection[int], stood: Collection[int]) -> Reading:
    """Settle who has each shared voxel: first the drawn findings, then those that stood before, and then the rest."""
    standing = sorted(reading.with_status(*STANDING), key=lambda x: (x.id not in drawn, x.id not in stood, x.id))
    if all(lesion.id in stood and lesion.id not in drawn for lesion in standing):
        return reading
    by_drawn, by_any = np.zeros((2, reading.study.suv.size), bool)
    trimmed = []
    for lesion in standing:
        flat = np.concatenate([lesion.region.flat, lesion.basis.extent.flat])
        lost = flat[(by_drawn if lesion.id in stood else by_any)[flat]]
        if len(lost):
            trimmed.append(lesion := without(lesion, Region(lesion.region.grid, np.unique(lost)), rule_name(reading)))
        if lesion.status in STANDING:
            by_any[flat] = True
            by_drawn[flat] |= lesion.id in drawn
    return reading.with_lesions(trimmed)


def without(lesion: Lesion, voxels: Region, rule: str) -> Lesion:
    """Take some voxels from a lesion under every rule. If none would be left, it keeps them and is rejected."""
    rest, basis = lesion.region - voxels, lesion.basis.reshaped(lambda region: region - voxels)
    if not len(rest):
        return lesion.changed(status="rejected")
    outline = Outline(rest, lesion.threshold if rest == lesion.region else None)
    return lesion.outlined(outline, basis if len(basis.extent) else replace(basis, extent=rest), rule)
