"""Which patients train, which validate, and which test."""

import random
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from mamip.datasets.case import Case
from mamip.io.layouts import Part
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import digest

PARTS: tuple[Part, ...] = ("train", "validation", "test")
_HELD_OUT = 0.15


class Split(BaseModel):
    """Patients by part. A model folder keeps it as split.json."""

    format: Literal[1] = 1
    seed: int = 0
    train: list[str]
    validation: list[str]
    test: list[str] = []
    earlier: list[str] = []
    """Patients that the models it was fine-tuned from learned from."""

    @classmethod
    def of(cls, cases: list[Case], seed: int = 0, fold: int | None = None, folds: int = 5) -> Self:
        """Honour the cohort's own parts, and deal out the other patients at random.

        With `fold`, the patients outside the cohort's own test part are dealt into `folds` groups: that one tests
        (or validates, if the cohort has a test part), and validation is drawn from the rest.
        """
        given: dict[str, set[Part]] = defaultdict(set)
        for case in cases:
            given[case.patient].update([case.part] if case.part else [])
        if both := [patient for patient, parts in given.items() if len(parts) > 1]:
            raise Refusal(f"the cohort's split puts patient {both[0]} in several parts. Keep each patient in one.")
        train, validation, test = ([p for p in sorted(given) if part in given[p]] for part in PARTS)
        free = sorted(patient for patient, parts in given.items() if not parts)
        if fold is not None:
            free, train, validation = sorted(free + train + validation), [], []
            if not 0 <= fold < folds <= len(free):
                raise Refusal(f"fold {fold} of {folds} does not exist among {len(free)} patients. Folds count from 0.")
        random.Random(seed).shuffle(free)
        if fold is not None:
            (validation if test else test).extend(free[fold::folds])
            del free[fold::folds]
        elif len(free) == len(given) and len(free) >= 5:
            count = max(1, round(_HELD_OUT * len(free)))
            test, free = free[:count], free[count:]
        random.Random(seed).shuffle(train)
        train += free
        if not validation:
            count = max(1, round(_HELD_OUT * len(given)))
            validation, train = train[:count], train[count:]
        if not train or not validation:
            raise Refusal(
                f"training needs at least 2 patients outside the test part; the cohort has {len(given)} in all."
            )
        return cls(seed=seed, train=sorted(train), validation=sorted(validation), test=sorted(test))

    @classmethod
    def with_test(cls, cases: list[Case], seed: int = 0) -> Self:
        """As `of`. Where that leaves no test part, the validation part tests, and a new one is drawn from training."""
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
        """Hashes of the patients that a model was trained or tuned on."""
        split = cls.load(folder)
        return [patient_hash(patient) for patient in split.seen()] if split else []

    def seen(self) -> list[str]:
        return sorted({*self.train, *self.validation, *self.earlier})

    def cases(self, cases: list[Case], part: Part) -> list[Case]:
        patients = set(getattr(self, part))
        return [case for case in cases if case.patient in patients]


def patient_hash(patient: str) -> str:
    return digest("patient", patient)[:10]
