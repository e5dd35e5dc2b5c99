"""What has been made of one study: its lesions, with the model and the edits that led to them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mamip.domain.lesion import Lesion, Status
from mamip.domain.measurements import Totals
from mamip.domain.recipe import Recipe
from mamip.domain.study import Study
from mamip.imaging.image import Image
from mamip.imaging.projection import project
from mamip.imaging.region import Region, label_map
from mamip.imaging.views import Views

RESEARCH_USE = "For research use only. Not a medical device."
TABLE_COLUMNS = (
    *("id", "score", "left_mm", "posterior_mm", "superior_mm", "volume_ml", "suv_max", "suv_mean", "suv_peak", "tla"),
    *("touches_edge", "origin", "decision", "site", "comment", "in_first_read", "model", "warnings"),
)


@dataclass(frozen=True)
class ModelInfo:
    name: str
    architecture: str
    digest: str
    trained_on: str
    """Empty where the outlines were given, and no model ran."""
    simulated_only: bool
    patients: tuple[str, ...] = ()
    """Hashes of the patients it was trained and tuned on, by which `evaluate` warns of a leak."""

    def describe(self) -> str:
        if not self.trained_on:
            return f"The outlines were given, and no model ran. {RESEARCH_USE}"
        caveat = " It has not been validated on patients." if self.simulated_only else ""
        return f"Model {self.name}, trained on {self.trained_on}.{caveat} {RESEARCH_USE}"


@dataclass(frozen=True, eq=False)
class Reading:
    study: Study
    everything: tuple[Lesion, ...]
    """The lesions of every status."""
    model: ModelInfo
    recipe: Recipe
    run: str
    """A hash of the voxels, the model and the settings, which ties a reader's decisions to these ids."""
    remarks: tuple[str, ...] = ()
    """Warnings that arose in reading the study, as against loading it."""
    unlike_training_data: bool = False
    has_first_read: bool = False
    revision: int = 0
    """How many times a reader's edits have been applied."""
    ready_views: Views | None = field(default=None, repr=False)
    """The MIPs, where finding the lesions has made them already."""

    def __post_init__(self) -> None:
        if len(self._by_id) < len(self.everything):
            raise ValueError("two lesions have one id")

    def __repr__(self) -> str:
        warnings = f", {len(self.warnings)} warnings" if self.warnings else ""
        return f"<Reading: {self.summary()}; {self.state}{warnings}>"

    def __getitem__(self, lesion_id: int) -> Lesion:
        return self._by_id[lesion_id]

    def __contains__(self, lesion_id: int) -> bool:
        return lesion_id in self._by_id

    @cached_property
    def lesions(self) -> list[Lesion]:
        """Those that count: the ones a reader accepted, and the model's proposals that nobody has rejected."""
        return self.with_status("proposed", "accepted")

    @property
    def candidates(self) -> list[Lesion]:
        """Just under the score threshold. They are in neither the mask nor the totals."""
        return self.with_status("candidate")

    @property
    def rejected(self) -> list[Lesion]:
        return self.with_status("rejected")

    @property
    def undecided(self) -> list[Lesion]:
        return self.with_status("proposed", "first_read")

    @property
    def reviewed(self) -> bool:
        """Whether a reader has decided on every finding."""
        return self.revision > 0 and not self.undecided

    @property
    def state(self) -> str:
        return "reviewed" if self.reviewed else "partly reviewed" if self.revision else "not reviewed"

    @cached_property
    def totals(self) -> Totals:
        return Totals.of([lesion.measurements for lesion in self.lesions])

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys((*self.remarks, *self.study.warnings)))

    @cached_property
    def views(self) -> Views:
        return self.ready_views or project(self.study.pet, self.recipe.views or 36)

    def with_status(self, *statuses: Status) -> list[Lesion]:
        return [lesion for lesion in self.everything if lesion.status in statuses]

    def summary(self) -> str:
        return self.totals.describe()

    def regions(self) -> dict[int, Region]:
        """Of the lesions that count, by id."""
        return {lesion.id: lesion.region for lesion in self.lesions}

    def labels(self) -> Image:
        """Each lesion's id on the grid of `study.pet`."""
        return label_map(self.study.grid, self.regions())

    def mask(self) -> np.ndarray:
        """Each lesion's id on the input's own grid, in the axis order of its file."""
        return label_map(self.study.grid, self.regions(), self.study.stored_order).values

    def table(self) -> list[dict[str, Any]]:
        """A flat dict for each lesion, with the columns of lesions.csv."""
        shared = {"model": self.model.describe(), "warnings": " ".join(self.warnings)}
        return [lesion.row() | shared for lesion in self.lesions]

    def next_id(self) -> int:
        return max(self._by_id, default=0) + 1

    def with_lesions(self, changed: Iterable[Lesion]) -> Self:
        """A copy in which these take the place of the lesions with their ids, or follow the others."""
        return replace(self, everything=tuple((self._by_id | {lesion.id: lesion for lesion in changed}).values()))

    def remarked(self, *remarks: str) -> Self:
        return replace(self, remarks=(*self.remarks, *remarks))

    def on(self, study: Study) -> Self:
        """The same outlines and decisions, measured in another PET on the same grid."""
        lesions = tuple(replace(lesion, pet=study.pet) for lesion in self.everything)
        return replace(self, study=study, everything=lesions, ready_views=None)

    @cached_property
    def _by_id(self) -> dict[int, Lesion]:
        return {lesion.id: lesion for lesion in self.everything}
