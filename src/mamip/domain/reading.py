"""A reading is what has been made of one study: its lesions, with the model and the edits that led to them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any, Self

import numpy as np

from mamip.domain.anatomy import Anatomy
from mamip.domain.lesion import Lesion, Status, is_rated_equivocal
from mamip.domain.measurements import Totals
from mamip.domain.place import SITES, Site
from mamip.domain.recipe import Recipe
from mamip.domain.reference import ReferenceOrgan, References, Sphere, expression_score, score_ladders
from mamip.domain.stage import Letter, Stage, Staged
from mamip.domain.study import Study
from mamip.domain.therapy import Therapy
from mamip.imaging.image import Image
from mamip.imaging.projection import project
from mamip.imaging.region import Region, label_map
from mamip.imaging.views import Views
from mamip.notices import Notice, numbered, worded

RESEARCH_USE = "For research use only. Not a medical device."
TABLE_COLUMNS = (
    *("id", "score", "left_mm", "posterior_mm", "superior_mm", "volume_ml", "suv_max", "suv_mean", "suv_peak", "tla"),
    *("touches_edge", "origin", "decision", "site", "comment", "in_first_read", "model", "warnings"),
    *("region", "side", "structure", "place_uncertain", "site_named_by", "expression_score", "certainty"),
    *("long_axis_mm", "short_axis_mm", "height_mm", "volume_rule", "found_only_by"),
)
_FROM_ELSEWHERE = ("nnunet",)
"""Other people publish the weights of these architectures."""
_UNSOUND_BODY = ("empty_bed", "turned_over")
"""With these notices, the scan's two ends do not tell what it covers."""


@dataclass(frozen=True)
class ModelInfo:
    """This names the model that found a reading's lesions, and says what it learnt from."""

    name: str
    architecture: str
    digest: str
    trained_on: str
    """This is empty where the outlines were given, and no model found them."""
    simulated_only: bool
    patients: tuple[str, ...] = ()
    """These are hashes of the patients that it was trained and tuned on, by which `evaluate` warns of a leak."""
    validated_on: str = ""
    """This names the patients that it was validated on. Training and fine-tuning never fill this in."""

    def caveat(self) -> str:
        """Say in one line what the result may be used for."""
        if self.validated_on or not self.trained_on:
            return RESEARCH_USE
        if self.simulated_only:
            return f"{RESEARCH_USE} The model learnt from simulation, and has not been validated on patients."
        return f"{RESEARCH_USE} {self._validation('The model')}"

    def describe(self) -> str:
        if not self.trained_on:
            return f"The outlines were given. A model that learnt from simulation proposed the sites. {RESEARCH_USE}"
        if self.architecture == "proposals":
            return (
                f"The outlines were proposed by {self.name}, another program. mamip's model, which learnt from "
                f"simulation, was the second reader and proposed the sites. {self._validation('It')} {RESEARCH_USE}"
            )
        return f"Model {self.name}, trained on {self.trained_on}. {self._validation('It')} {RESEARCH_USE}"

    def _validation(self, subject: str) -> str:
        if self.validated_on:
            return f"{subject} was validated on {self.validated_on}."
        if self.architecture in _FROM_ELSEWHERE and not self.simulated_only:
            return f"{subject} has not been validated on patients, as far as mamip knows."
        return f"{subject} has not been validated on patients."


@dataclass(frozen=True, eq=False)
class Reading:
    """A reading holds one study's lesions, and derives the totals, the stage and the warnings from them.

    It never changes. An edit gives a new reading.

    Example:
        >>> reading = mamip.detect("scan.nii.gz")
        >>> reading.mitnm
        'miT0 miN1 (EI left) miM0; proposed'
        >>> reading.totals.volume_ml, [lesion.suv_max for lesion in reading.lesions]
    """

    study: Study
    everything: tuple[Lesion, ...]
    """These are the lesions of every status."""
    model: ModelInfo
    recipe: Recipe
    run: str
    """This hash of the voxels, the model and the settings ties a reader's decisions to these ids."""
    reading_notices: tuple[Notice, ...] = ()
    """These notices arose in reading the study. Those from loading it are the study's."""
    unlike_training_data: bool = False
    has_first_read: bool = False
    revision: int = 0
    """A reader's edits have been saved this many times."""
    anatomy: Anatomy | None = field(default=None, repr=False)
    references: References = field(default_factory=dict)
    covered_mm: tuple[float, float] | None = None
    """The scan reaches from the one height to the other, above the bladder of the reference body."""
    letter: Letter = field(default_factory=Letter)
    ready_views: Views | None = field(default=None, repr=False)
    """These are the MIPs, where finding the lesions has made them already."""
    last_id: int = 0
    """This is the highest id of a lesion whose addition was undone. No new lesion takes it."""
    written_on: date | None = None
    """The result was first written on this day. It is None for one that has never been written."""
    proposals_file: str = ""
    """This is the path of another program's mask, where that gave the findings."""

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
        """These count: what a reader accepted and what the model proposes, but for the benign findings."""
        return [lesion for lesion in self.everything if lesion.counts]

    @property
    def benign(self) -> list[Lesion]:
        """These are the findings of PSMA-RADS 1 or 2. They are in neither the mask, the totals nor the stage."""
        return [lesion for lesion in self.everything if lesion.is_benign]

    @property
    def candidates(self) -> list[Lesion]:
        """The candidates score under the threshold. They are in neither the mask nor the totals."""
        return self.with_status("candidate")

    @property
    def rejected(self) -> list[Lesion]:
        return self.with_status("rejected")

    @property
    def undecided(self) -> list[Lesion]:
        """A reader has yet to decide on these findings and equivocal foci."""
        unrated = [focus for focus in self.equivocal if not is_rated_equivocal(focus.remarks.certainty)]
        return self.with_status("proposed", "first_read") + unrated

    @property
    def open_findings(self) -> list[Lesion]:
        """This is what is undecided, but for the model's equivocal foci. A second reader's findings are among them."""
        return [lesion for lesion in self.undecided if lesion.status != "candidate" or lesion.found_only_by]

    @property
    def equivocal(self) -> list[Lesion]:
        """The reader is asked to look at these candidates, and has not decided on them."""
        return [lesion for lesion in self.candidates if lesion.equivocal]

    @property
    def reviewed(self) -> bool:
        """This is true once every finding is decided. Equivocal foci may still be open, though not at signing."""
        return self.revision > 0 and not self.open_findings

    @property
    def state(self) -> str:
        return "reviewed" if self.reviewed else "partly reviewed" if self.revision else "not reviewed"

    @cached_property
    def totals(self) -> Totals:
        return Totals.of([lesion.measurements for lesion in self.lesions])

    @cached_property
    def totals_by_site(self) -> dict[Site, Totals]:
        """These totals go by the voxels, so a confluent lesion is counted in each site that it lies in."""
        groups = {site: [x.parts[site].measurements for x in self.lesions if site in x.parts] for site in SITES}
        return {site: Totals.of(parts) for site, parts in groups.items() if parts}

    @cached_property
    def reference_suv(self) -> dict[ReferenceOrgan, tuple[float, float]]:
        """This holds the mean SUV and its standard deviation in each organ that has a sphere."""
        spheres = {name: placed for name, placed in self.references.items() if isinstance(placed, Sphere)}
        return {name: sphere.uptake(self.study.pet) for name, sphere in spheres.items()}

    @cached_property
    def stage(self) -> Stage | None:
        """This is the miTNM stage. It is None for a tracer other than PSMA, for which PROMISE is not defined."""
        if not self.study.radiotracer.may_be_staged:
            return None
        is_sound = not any(notice.code in _UNSOUND_BODY for notice in self.reading_notices)
        covered_mm = self.covered_mm if is_sound else None
        return Stage.of(_staged(self.lesions), self.letter, covered_mm, self.reviewed, _staged(self.equivocal))

    @property
    def mitnm(self) -> str:
        """This is the stage in one line. It is empty for a tracer other than PSMA."""
        return str(self.stage or "")

    @property
    def therapy(self) -> Therapy | None:
        """These are the figures that the Lu-177 trials ask for. They are None for a tracer other than PSMA."""
        liver = self.reference_suv.get("liver")
        return Therapy.of(self.lesions, liver[0] if liver else None) if self.study.radiotracer.may_be_staged else None

    @cached_property
    def volume_rule(self) -> str:
        """This says in words how the outlines were drawn."""
        rule, by_hand = self.recipe.rule, [lesion.id for lesion in self.lesions if lesion.redrawn]
        words = rule.describe() if rule else self.default_rule_words
        if by_hand and (rule or self.model.trained_on):
            return f"{words}; drawn by the reader: {numbered(by_hand)}"
        return words

    @property
    def default_rule_words(self) -> str:
        """This says how the outlines are drawn where no published rule is chosen."""
        recipe = self.recipe
        if not self.model.trained_on:
            return "the outlines as given"
        if self.model.architecture == "proposals":
            return f"the outlines as {self.model.name} drew them"
        if recipe.outline != "threshold" or not recipe.outline_fraction:
            return f"{self.model.architecture if recipe.outline == 'threshold' else recipe.outline}'s own outlines"
        return f"default ({recipe.outline_fraction:.0%} of each lesion's height above its background)"

    @property
    def notices(self) -> list[Notice]:
        derived = (*self._disagreements(), *self._threshold_notices())
        return list(dict.fromkeys((*self.reading_notices, *derived, *self.study.notices)))

    @property
    def warnings(self) -> list[str]:
        """These are the notices, in words."""
        return worded(self.notices)

    @cached_property
    def views(self) -> Views:
        return self.ready_views or project(self.study.pet.body_view, self.recipe.views or 36)

    def expression_score(self, lesion: Lesion) -> int | None:
        if lesion.remarks.expression_score is not None and self._score_ladders:
            return lesion.remarks.expression_score
        return self.measured_expression_score(lesion)

    def measured_expression_score(self, lesion: Lesion) -> int | None:
        """Give the score that follows from the reference organs, whatever the reader has said."""
        scores = {expression_score(lesion.suv_max, ladder) for ladder in self._score_ladders}
        return scores.pop() if len(scores) == 1 else None

    def row(self, lesion: Lesion) -> dict[str, Any]:
        named_by = "reader" if lesion.remarks.site or lesion.remarks.region else lesion.site and "model"
        return lesion.row() | {"site_named_by": named_by, "expression_score": self.expression_score(lesion)}

    def with_status(self, *statuses: Status) -> list[Lesion]:
        return [lesion for lesion in self.everything if lesion.status in statuses]

    def summary(self) -> str:
        return self.totals.describe(len(self.equivocal))

    def regions(self) -> dict[int, Region]:
        """Give the voxels of the lesions that count, by id."""
        return {lesion.id: lesion.region for lesion in self.lesions}

    def labels(self) -> Image:
        """Give each lesion's id on the grid of `study.pet`."""
        return label_map(self.study.grid, self.regions())

    def mask(self) -> np.ndarray:
        """Give each lesion's id on the input's grid, in the axis order of its file."""
        return label_map(self.study.grid, self.regions(), self.study.stored_order).values

    def table(self) -> list[dict[str, Any]]:
        """Give a flat dict for each lesion, with the columns of lesions.csv."""
        shared = {"model": self.model.describe(), "warnings": " ".join(self.warnings), "volume_rule": self.volume_rule}
        rows = (self.row(lesion) | shared for lesion in self.lesions)
        return [{column: row[column] for column in TABLE_COLUMNS} for row in rows]

    def next_id(self) -> int:
        return max([self.last_id, *self._by_id]) + 1

    def with_lesions(self, changed: Iterable[Lesion]) -> Self:
        """Give a copy in which these lesions take the place of the lesions with their ids, or follow the others."""
        return replace(self, everything=tuple((self._by_id | {lesion.id: lesion for lesion in changed}).values()))

    def noting(self, *notices: Notice) -> Self:
        return replace(self, reading_notices=tuple(dict.fromkeys((*self.reading_notices, *notices))))

    def on(self, study: Study) -> Self:
        """Give the same outlines and decisions, measured in another PET on the same grid."""
        lesions = tuple(replace(lesion, pet=study.pet) for lesion in self.everything)
        return replace(self, study=study, everything=lesions, ready_views=None)

    def _disagreements(self) -> list[Notice]:
        """Name what only one of two programs found, until a reader has decided on it."""
        codes = {"only_proposed": "proposals", "only_second_reader": "second_reader"}
        unseen = [lesion for lesion in self.everything if lesion.decision == "unreviewed"]
        named = {code: [x.id for x in unseen if x.found_only_by == by] for code, by in codes.items()}
        return [Notice.of(code, program=self.model.name, ids=ids) for code, ids in named.items() if ids]

    def _threshold_notices(self) -> list[Notice]:
        by_rule = [(x, x.threshold) for x in self.lesions if x.threshold and not x.redrawn]
        named = {
            "under_threshold": [x.id for x, threshold in by_rule if x.suv_max < threshold.asked_suv],
            "threshold_raised": [x.id for x, threshold in by_rule if threshold.used_suv > threshold.asked_suv],
        }
        return [Notice.of(code, rule=self.recipe.volume_rule, ids=ids) for code, ids in named.items() if ids]

    @cached_property
    def _score_ladders(self) -> list[list[float | None]]:
        means = {name: mean for name, (mean, _) in self.reference_suv.items()}
        return [[means.get(name) for name in ladder] for ladder in score_ladders(self.study.radiotracer)]

    @cached_property
    def _by_id(self) -> dict[int, Lesion]:
        return {lesion.id: lesion for lesion in self.everything}


def _staged(lesions: list[Lesion]) -> list[Staged]:
    return [
        Staged(lesion.id, place, lesion.parts[place.site].diameters.longest_mm)
        for lesion in lesions
        for place in lesion.place.each_region
    ]
