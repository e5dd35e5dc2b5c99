"""This module offers simulated scans as the cases of a cohort. Each scan is made when it is loaded."""

from collections.abc import Iterable
from functools import partial

from mamip.datasets.case import Case
from mamip.io.layouts import Part
from mamip.plumbing.files import digest
from mamip.simulate.phantom import simulate
from mamip.simulate.settings import Settings
from mamip.version import __version__


def simulated_cases(seeds: Iterable[int], settings: Settings, part: Part | None = None) -> list[Case]:
    def case(seed: int) -> Case:
        name = f"sim_{seed:04d}"
        return Case(name, name, partial(simulate, seed, settings), digest(seed, settings, __version__), part, "psma")

    return [case(seed) for seed in seeds]
