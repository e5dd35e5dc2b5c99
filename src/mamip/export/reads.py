"""One reader's results for one patient, loaded and measured as they are needed. Only a few stay in memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from mamip.clinical.counterparts import ScanToCompare
from mamip.clinical.follow_up import compared, measured_twice, under
from mamip.clinical.registration import register
from mamip.clinical.staging import with_anatomy
from mamip.domain.comparison import Comparison
from mamip.domain.course import Step, carried_corrections
from mamip.domain.reading import Reading
from mamip.export.plan import PlannedScan
from mamip.imaging.warp import Warp
from mamip.plumbing.errors import Refusal
from mamip.store.export_cache import ExportCache
from mamip.store.links import Links
from mamip.store.names import LINKS

_IN_MEMORY = 4
"""A scan, the one before it, the baseline and the nadir."""


@dataclass(frozen=True)
class Rules:
    """The volume rule of the scans' and the lesions' tables, and that of the responses."""

    tables: str | None
    """None leaves each reading under the rule that it has."""
    responses: str


class NotMeasurable(Refusal):
    """A scan that lacks what the volume rule needs."""


@dataclass(frozen=True, eq=False)
class Measured:
    as_read: Reading
    in_tables: Reading
    rules: Rules

    @cached_property
    def for_response(self) -> ScanToCompare:
        measured = self.in_tables if self.rules.responses == self.rules.tables else None
        return measured_twice(self.as_read, self.rules.responses, measured)


class Read:
    """`read[scan]` is a scan's `Measured` reading."""

    def __init__(
        self, load: Callable[[PlannedScan], Reading], rules: Rules, comparisons: Iterable[Path], cache: ExportCache
    ) -> None:
        self._load, self._rules, self._cache = load, rules, cache
        self._links = _saved_links(comparisons)
        self._measured = lru_cache(_IN_MEMORY)(self._measure)

    def __getitem__(self, scan: PlannedScan) -> Measured:
        return self._measured(scan)

    def close(self) -> None:
        """Free the images now, and not at the next collection of garbage."""
        self._measured.cache_clear()

    def compare(self, earlier: PlannedScan, later: PlannedScan, steps: Sequence[Step] = ()) -> Comparison:
        """`steps` lead from the one to the other, if they are not neighbours. The reader's links hold either way."""
        comparison = compared(self[earlier].for_response, self[later].for_response, steps, self._registered)
        made_here = comparison.relinked(self._links.pairs).relinking
        return replace(comparison, relinking=made_here.over(carried_corrections(steps)))

    def _measure(self, scan: PlannedScan) -> Measured:
        reading = self._load(scan)
        study = replace(reading.study, patient_id=scan.facts.patient_id, date=scan.facts.date)
        reading = with_anatomy(replace(reading, study=study))
        try:
            rule = self._rules.tables
            return Measured(reading, under(reading, rule) if rule else reading, self._rules)
        except Refusal as error:
            raise NotMeasurable(str(error)) from error

    def _registered(self, fixed: Reading, moving: Reading) -> Warp:
        name = " ".join(f"{reading.study.pet.digest} {reading.model.digest}" for reading in (fixed, moving))
        return self._cache.warp(name, lambda: register(fixed, moving))


def _saved_links(comparisons: Iterable[Path]) -> Links:
    """Gather the corrections of several comparisons. Where two contradict each other, the last that was saved holds."""
    files = sorted((out / LINKS for out in comparisons if (out / LINKS).exists()), key=lambda x: x.stat().st_mtime_ns)
    links = Links()
    for file in files:
        links = links.with_parts(Links.saved_in(file.parent).parts)
    return links
