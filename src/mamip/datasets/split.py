"""This module splits a cohort's patients into training, validation and test parts."""

import random
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from mamip.datasets.case import Case
from mamip.io.layouts import Part
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest

PARTS: tuple[Part, ...] = ("train", "validation", "test")
_HELD_OUT = 0.15


class Split(BaseModel):
    """A split lists the patients of each part. A model folder keeps it as split.json."""

    format: Literal[1] = 1
    seed: int = 0
    train: list[str]
    validation: list[str]
    test: list[str] = []
    earlier: list[str] = []
    """These patients were seen by the earlier models from which this one was fine-tuned."""
    held_out: list[str] = []
    """In cross-validation, these are the fold's patients. They are the test part too, unless the cohort has one."""

    @classmethod
    def of(cls, cases: list[Case], seed: int = 0) -> Self:
        """Keep the parts that the cohort comes with, and assign the other patients at random."""
        train, validation, test, free = _predefined_parts(cases)
        everyone = sum(map(len, (train, validation, test, free)))
        random.Random(seed).shuffle(free)
        if len(free) == everyone >= 5:
            count = max(1, round(_HELD_OUT * len(free)))
            test, free = free[:count], free[count:]
        random.Random(seed).shuffle(train)
        return cls._with_validation(train + free, validation, everyone, seed=seed, test=sorted(test))

    @classmethod
    def of_fold(cls, cases: list[Case], fold: int, folds: int = 5, seed: int = 0) -> Self:
        """Hold out one fold of the patients outside the cohort's test part, and draw validation from the rest.

        The cohort's folds are used if it comes with any. Otherwise the patients are dealt into folds at random.
        """
        test = sorted({case.patient for case in cases if case.part == "test"})
        others = sorted({case.patient for case in cases} - set(test))
        random.Random(seed).shuffle(others)
        predefined = predefined_folds(cases)
        folds = len(predefined) or folds
        if not 0 <= fold < folds <= len(others):
            raise Refusal(f"fold {fold} of {folds} does not exist among {len(others)} patients. Folds count from 0.")
        held_out = sorted(predefined[fold] if predefined else others[fold::folds])
        rest = [patient for patient in others if patient not in held_out]
        return cls._with_validation(rest, [], len(others), seed=seed, test=test or held_out, held_out=held_out)

    @classmethod
    def _with_validation(cls, train: list[str], validation: list[str], everyone: int, **fields: Any) -> Self:
        if not validation:
            count = max(1, round(_HELD_OUT * everyone))
            validation, train = train[:count], train[count:]
        if not train or not validation:
            raise Refusal(
                f"training needs at least 2 patients outside the test part; the cohort has {everyone} in all."
            )
        return cls(train=sorted(train), validation=sorted(validation), **fields)

    @classmethod
    def with_test(cls, cases: list[Case], seed: int = 0) -> Self:
        """Split as `of` does, but always with a test part.

        If there is none, the validation part becomes the test part, and a new one is drawn from the training part.
        """
        split = cls.of(cases, seed)
        if split.test:
            return split
        rest = cls.of([replace(case, part="train") for case in split.cases(cases, "train")], seed)
        return rest.model_copy(update={"test": split.validation})

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        path = folder / "split.json"
        return cls.model_validate_json(path.read_bytes()) if path.exists() else None

    @classmethod
    def seen_by(cls, folder: Path) -> list[str]:
        """Return the hashes of the patients on whom the model in a folder was trained or tuned."""
        split = cls.load(folder)
        return [patient_hash(patient) for patient in split.seen()] if split else []

    def seen(self) -> list[str]:
        return sorted({*self.train, *self.validation, *self.earlier})

    def cases(self, cases: list[Case], part: Part | Literal["held_out"]) -> list[Case]:
        patients = set(getattr(self, part))
        return [case for case in cases if case.patient in patients]


def _predefined_parts(cases: list[Case]) -> list[list[str]]:
    """List the patients whom the cohort assigns to each part, and last those whom it assigns to none."""
    given: dict[str, set[Part]] = defaultdict(set)
    for case in cases:
        given[case.patient].update([case.part] if case.part else [])
    if both := [patient for patient, parts in given.items() if len(parts) > 1]:
        raise Refusal(f"the cohort's split puts patient {both[0]} in several parts. Keep each patient in one.")
    return [[patient for patient in sorted(given) if given[patient] == {part} - {None}] for part in (*PARTS, None)]


def predefined_folds(cases: list[Case]) -> list[set[str]]:
    """List the patients of each fold that the cohort comes with. A patient in several folds goes to the first."""
    known = sorted(((case.fold, case.patient) for case in cases if case.fold is not None), reverse=True)
    first = {patient: fold for fold, patient in known}
    return [{patient for patient in first if first[patient] == fold} for fold in sorted(set(first.values()))]


def patient_hash(patient: str) -> str:
    return digest("patient", patient)[:10]
