"""Holds a row for every scan of an output folder, and keeps the rows up to date while somebody looks at them."""

import threading
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from mamip.apps.worklist.blinding import visibility_by
from mamip.apps.worklist.identity import Identity
from mamip.apps.worklist.rows import Query, RowState, ScanRow
from mamip.store.output import OutputFolder
from mamip.store.review_index import ReviewIndex, Versions

_FEW_SCANS = 100
"""Up to so many, every folder is looked at for each request. Beyond that, a thread looks at them from time to time."""
_SWEEP_EVERY_S, _SWEEP_SHARE = 2.0, 0.05
"""That thread rests so long between two rounds, and longer if it would take more than this share of the time."""
_WATCHED_FOR_S = 60
"""It pauses when nobody has asked for the rows for so long."""
_FIRST_ROUND_WAIT_S = 0.1


@dataclass(frozen=True, eq=False)
class VisibleRows:
    """These are the rows at one moment, as one reader may see them. What follows from them is worked out once."""

    rows: dict[str, ScanRow] = field(default_factory=dict)

    @cached_property
    def to_check(self) -> int:
        return sum(row.is_to_check for row in self.rows.values())

    @cached_property
    def states(self) -> set[RowState]:
        return {row.state for row in self.rows.values()}

    @cached_property
    def tracers(self) -> list[str]:
        return sorted({row.tracer for row in self.rows.values()} - {""})

    @cached_property
    def readers(self) -> list[str]:
        return sorted({name for row in self.rows.values() for name in row.people})

    @cached_property
    def with_second_read(self) -> list[ScanRow]:
        return [row for row in self.rows.values() if row.second_read]

    def arranged(self, query: Query) -> list[ScanRow]:
        return _arranged(self, query)

    def seen_by(self, identity: Identity) -> "VisibleRows":
        hidden = (row.name for row in self.with_second_read if not visibility_by(row.second_read, identity).first_read)
        names = tuple(hidden)
        return _blinded(self, names) if names else self


@lru_cache(maxsize=32)
def _arranged(visible: VisibleRows, query: Query) -> list[ScanRow]:
    return query.arranged(visible.rows.values())


@lru_cache(maxsize=16)
def _blinded(visible: VisibleRows, names: tuple[str, ...]) -> VisibleRows:
    return VisibleRows(visible.rows | {name: visible.rows[name].blinded for name in names})


class Listing:
    """Threads may share it. `only` names the one scan that it lists, if it is not to list them all."""

    def __init__(self, output: OutputFolder, only: str | None = None) -> None:
        self.output, self.only = output, only
        self._reviews, self._all = ReviewIndex(output.path), VisibleRows()
        self._versions: dict[str, Versions] = {}
        self._failures: dict[str, dict[str, Any]] = {}
        self._updating, self._has_rows, self._is_finished = threading.Lock(), threading.Event(), threading.Event()
        self._sweeper: threading.Thread | None = None
        self._last_asked = time.monotonic()

    def start(self) -> None:
        self._sweeper = threading.Thread(target=self._keep_sweeping, daemon=True)
        self._sweeper.start()

    def finish(self) -> None:
        self._is_finished.set()
        if self._has_rows.is_set():
            self._store()

    def wait_for_rows(self) -> None:
        self._has_rows.wait()

    def names_in_state(self, state: RowState) -> list[str]:
        self.wait_for_rows()
        return [name for name, row in self._all.rows.items() if row.state == state]

    def rows_for(self, identity: Identity, likely_changed: Collection[str] = ()) -> VisibleRows | None:
        """Give the rows that a reader may see, or None while those of a large folder are still being gathered."""
        self._last_asked = time.monotonic()
        if self._sweeper and not self._has_rows.wait(_FIRST_ROUND_WAIT_S) and len(self._names()) > _FEW_SCANS:
            return None
        if self._sweeper and len(self._versions) > _FEW_SCANS:
            self.follow(likely_changed)
        else:
            self.sweep()
        return self.rows_at_hand(identity)

    def rows_at_hand(self, identity: Identity) -> VisibleRows:
        return self._all.seen_by(identity)

    def sweep(self) -> None:
        """Look at every folder, for what other processes have done."""
        failures = {} if self.only else self.output.failures()
        self._update(self._changed({*self._names(), *self._versions}), failures)

    def follow(self, names: Collection[str]) -> None:
        """Look at some folders at once, since they may just have changed."""
        if self._has_rows.is_set() and (changed := self._changed(names)):
            self._update(changed, self._failures)

    def _names(self) -> list[str]:
        return [self.only] if self.only else self.output.index.names()

    def _changed(self, names: Collection[str]) -> set[str]:
        """A folder without a result may be in the middle of a change, so it always counts."""
        versions = ((name, self._reviews.versions(name)) for name in names)
        return {name for name, now in versions if not now[0] or now != self._versions.get(name)}

    def _update(self, names: set[str], failures: dict[str, dict[str, Any]]) -> None:
        with self._updating:
            names |= {name for name in {*failures, *self._failures} if failures.get(name) != self._failures.get(name)}
            if not self._has_rows.is_set() and not self.only:  # the stored indexes may list scans that are gone
                self.output.index.refreshed()
                self._reviews.load()
                names |= self._reviews.entries.keys()
            if names:
                self._remake_rows(names, failures)
            self._failures = failures
            self._has_rows.set()

    def _remake_rows(self, names: set[str], failures: dict[str, dict[str, Any]]) -> None:
        versions = {name: self._reviews.versions(name) for name in names}  # first, so that no later change is missed
        self.output.index.refresh_only(names)
        self._reviews.refresh_only(names)
        rows = {name: self._row(name, failures.get(name, {})) for name in sorted(names)}
        if news := {name: row for name, row in rows.items() if row != self._all.rows.get(name)}:
            for new in filter(None, news.values()):
                _ = new.search_text, new.sort_keys, new.group  # now, so that no search waits for them
            self._all = VisibleRows({name: row for name, row in (self._all.rows | news).items() if row})
        for name, row in rows.items():
            if row:
                self._versions[name] = versions[name]
            else:
                self._versions.pop(name, None)

    def _row(self, name: str, failure: dict[str, Any]) -> ScanRow | None:
        entry = self.output.index.entries.get(name)
        has_row = failure or (entry and entry.row)
        return ScanRow.of(name, entry, self._reviews.entries.get(name), failure) if has_row else None

    def _keep_sweeping(self) -> None:
        try:
            self.sweep()
            self._store()
        finally:
            self._has_rows.set()
        rest_s = _SWEEP_EVERY_S
        while not self._is_finished.wait(rest_s):
            if len(self._versions) > _FEW_SCANS and time.monotonic() - self._last_asked < _WATCHED_FOR_S:
                began = time.thread_time()
                with suppress(OSError):  # a network drive may be away for a moment
                    self.sweep()
                rest_s = max(_SWEEP_EVERY_S, (time.thread_time() - began) / _SWEEP_SHARE)

    def _store(self) -> None:
        """Keep the indexes for the next start, unless the folder is read-only."""
        if not self.only:
            with self._updating, suppress(OSError):
                self.output.index.store()
                self._reviews.store()
