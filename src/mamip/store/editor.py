"""Applies edits from any number of pages to one value, and journals each before it is answered."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from mamip.editing.base import Applicable, Result, Stated, TakeBack
from mamip.editing.parts import Changes, Parts, lesions_named
from mamip.plumbing.errors import Refusal
from mamip.store.journal import Entry, Journal, Kind, changes_anything, combined

T = TypeVar("T")
Step = list[Entry]
"""These entries are undone as one, such as the letters of a comment."""


@dataclass(frozen=True)
class Editing:
    """This says who edits, and what they had before them."""

    page: str = ""
    seen: int | None = None
    """This numbers the last entry that the page had been told of. None takes the value as it is now."""
    author: str | None = None
    gesture: str = ""
    confirmed: bool = False
    name: str = ""
    """This is the full name of the author's account, if there is one."""


@dataclass(frozen=True)
class Steps:
    """This is what one page can undo and redo, each with the next step last."""

    done: list[Step] = field(default_factory=list)
    undone: list[Step] = field(default_factory=list)


class Editor(ABC, Generic[T]):
    """The journal is the truth, so several editors in several processes may be open on one folder."""

    value: T
    """It has every edit, saved or not."""
    saved: T
    saved_through = 0
    """This numbers the last entry that the saved value holds."""
    run = ""

    def __init__(self, journal: Journal) -> None:
        self.journal, self.mutex = journal, threading.RLock()
        self._applied_through = 0

    @property
    def has_unsaved_edits(self) -> bool:
        return changes_anything(self.journal.changes_after(self.saved_through, self.run))

    @contextmanager
    def current(self) -> Iterator[None]:
        """Hold the folder's lock, with the value as the folder has it now."""
        with self.mutex, self._folder_lock():
            self.follow_folder()
            yield

    def follow_folder(self) -> None:
        """Take over what other processes have saved or journalled. The caller holds the folder's lock."""
        self.journal.catch_up()
        if self._reload() or self.journal.last < self._applied_through:
            self.value, self._applied_through = self.saved, self.saved_through
        if entries := self.journal.changes_after(self._applied_through, self.run):
            self.value = self._with_parts(self.value, {name: x.after for name, x in combined(entries).items()})
        self._applied_through = self.journal.last

    def apply(self, edit: Stated, by: Editing) -> Result[T]:
        """Make an edit. If the result has a question, nothing has changed."""
        with self.current():
            return self.apply_locked(edit, by)

    def apply_locked(self, edit: Stated, by: Editing) -> Result[T]:
        if isinstance(edit, TakeBack) and edit.kind != "discard":
            return self._take_back(edit.kind, by)
        self.refuse_changed(edit.named_parts() if isinstance(edit, Applicable) else [""], by)
        result = self.preview(edit)
        if result.question and not by.confirmed:
            return result
        if not self.record(result.value, result.words, by, edit=edit.model_dump(mode="json")):
            return Result(self.value, "That changes nothing", result.lesion)
        return replace(result, question="")

    def preview(self, edit: Stated) -> Result[T]:
        if isinstance(edit, Applicable):
            return edit.applied_to(self.value)
        return Result(self.saved, "Discarded the edits that were not saved")

    def record(self, value: T, words: str, by: Editing, kind: Kind = "edit", **fields: Any) -> bool:
        """Journal whatever differs in a new value, and take it. The caller holds the folder's lock."""
        changes = self._changes_between(self.value, value)
        if not changes and kind == "edit" and "subject" not in fields:
            return False
        fields |= {"words": words, "run": self.run, "page": by.page, "gesture": by.gesture, "changes": changes}
        self._applied_through = self.journal.append(kind, by.author, self.saved_through, name=by.name, **fields).number
        self.value = self._taken(value)
        return True

    def refuse_changed(self, beginnings: list[str], by: Editing) -> None:
        """Refuse if another page has changed one of these parts since this page last saw them."""
        for entry in [] if by.seen is None else self._of_others(by.seen, by.page):
            if any(name.startswith(tuple(beginnings)) for name in entry.changes):
                raise Refusal(f"Not done, since that was changed elsewhere meanwhile: {entry.words}.")

    def steps(self, page: str) -> Steps:
        steps, last = Steps(), None
        held = self.journal.latest("held")  # text that was set aside does not come back by an undo
        for entry in self.journal.changes_after(held.number if held else 0, self.run):
            if entry.page != page:
                continue
            if entry.kind == "edit":
                if not (last and last.kind == "edit" and entry.gesture and entry.gesture == last.gesture):
                    steps.done.append([])
                steps.done[-1].append(entry)
                steps.undone.clear()
            else:
                source, target = (steps.done, steps.undone) if entry.kind == "undo" else (steps.undone, steps.done)
                if source and (step := source.pop()) and entry.changes:
                    target.append(step)
            last = entry
        return steps

    def _take_back(self, kind: Kind, by: Editing) -> Result[T]:
        steps = self.steps(by.page)
        if not (stack := steps.done if kind == "undo" else steps.undone):
            raise Refusal(f"There is nothing to {kind}.")
        changes, words = combined(stack[-1]), stack[-1][-1].words
        before, after = ({name: change[side] for name, change in changes.items()} for side in (0, 1))
        expected, wanted = (after, before) if kind == "undo" else (before, after)
        if self._parts_of(self.value, list(changes)) == expected:
            meanwhile = combined(self._of_others(stack[-1][0].number, by.page))
            value = self._settled(self._with_parts(self.value, wanted), changes, meanwhile)
        else:
            value = None
        if value is None:  # the step is dropped, so that the ones before it can still be undone
            self.record(self.value, f"Passed over: {words}", by, kind)
            raise Refusal(f"This cannot be {kind}ne, since it was changed elsewhere meanwhile: {words}.")
        self.record(value, f"{kind.capitalize()}ne: {words}", by, kind)
        lesions = lesions_named(list(changes))
        return Result(value, f"{kind.capitalize()}ne: {words}", lesions[0] if 0 < len(lesions) < 3 else None)

    def _of_others(self, after: int, page: str) -> list[Entry]:
        return [entry for entry in self.journal.changes_after(after, self.run) if entry.page != page]

    def _taken(self, value: T) -> T:
        """Give the value to go on with, once a new one has been journalled."""
        return value

    def _settled(self, value: T, undone: Changes, meanwhile: Changes) -> T | None:
        """Fit a value with a step taken back to what others have changed since, or give None if that cannot be."""
        return value

    @abstractmethod
    def _folder_lock(self) -> AbstractContextManager[Any]: ...

    @abstractmethod
    def _reload(self) -> bool:
        """Read the saved value again if the folder has another, and say whether it had."""

    @abstractmethod
    def _changes_between(self, before: T, after: T) -> Changes: ...

    @abstractmethod
    def _parts_of(self, value: T, names: list[str]) -> Parts: ...

    @abstractmethod
    def _with_parts(self, value: T, parts: Parts) -> T: ...
