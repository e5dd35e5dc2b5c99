"""This module simulates two scans of one patient, whose lesions grow, shrink, fade, merge, come and go."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from mamip.datasets.case import LabelledStudy
from mamip.plumbing.errors import Refusal
from mamip.simulate.body import Body
from mamip.simulate.lesions import PlannedLesion, draw_lesion, lesion_count
from mamip.simulate.organ_maps import has_organs, maps_in, patient_of
from mamip.simulate.phantom import Visit, simulate
from mamip.simulate.settings import Settings
from mamip.simulate.torso import torsos_in
from mamip.simulate.uptake import Uptake

Course = Literal["unchanged", "response", "progression", "mixed", "fading", "relapse"]
_FAINT_SUV = 2.0, 3.0
"""A peak in this range is planted, but a reader would not call it a lesion."""


class _Change(NamedTuple):
    growth: float = 1
    """A lesion's size and uptake typically change by this factor."""
    spread: float = 0
    going: float = 0
    coming: float = 0
    """`going` is the share of lesions that disappear, and `coming` the share that are new."""


_CHANGES = {
    "unchanged": _Change(),
    "response": _Change(0.72, 0.12, going=0.3),
    "progression": _Change(1.25, 0.12, coming=0.3),
    "mixed": _Change(1, 0.25, going=0.15, coming=0.15),
}


@dataclass(frozen=True, eq=False)
class TrueLesion:
    """A true lesion holds what the simulator knows of one lesion in one scan of a pair."""

    label: int
    voxels: np.ndarray
    """These are the voxels of its label, and all others where it gives most of the uptake."""
    in_other_scan: np.ndarray
    """This tells for each of those voxels whether the other scan covers that part of the body."""
    is_faint_in_other_scan: bool
    """This is true if the other scan has only a faint peak there, which is no lesion."""


@dataclass(frozen=True, eq=False)
class ScanPair:
    """A pair is two simulated scans of one patient, with the true links between their lesions."""

    earlier: LabelledStudy
    later: LabelledStudy
    links: set[tuple[int, int]]
    """Each link is a lesion's label in the earlier scan and its label in the later one."""
    lesions: tuple[list[TrueLesion], list[TrueLesion]]
    """These are the lesions of the earlier scan and those of the later one. Lesions that overlap share a label."""


def simulate_pair(seed: int, settings: Settings, course: Course) -> ScanPair:
    """Simulate two scans of one patient, which differ in posture, scanner and noise.

    With label maps, the organs come from two studies of one real patient.
    """
    rng = np.random.default_rng((seed, 2))
    torsos = torsos_in(settings.torsos) if settings.torsos else []
    build = Body(rng, settings.body_scale, torso=torsos[seed % len(torsos)] if torsos else None)
    uptake = Uptake.draw(rng, settings.tracers[rng.integers(len(settings.tracers))], rng.uniform(*settings.background))
    burden, avidity = settings.burdens[rng.integers(len(settings.burdens))], rng.lognormal(2.3, 0.5)

    def new_lesion() -> PlannedLesion:
        while (lesion := draw_lesion(build, burden, avidity)).suv_max < 2 * settings.min_suv:
            pass
        return replace(lesion, center_mm=build.to_reference(lesion.center_mm[None])[0], shape=int(rng.integers(2**31)))

    before, after = _run_course(rng, course, [new_lesion() for _ in range(lesion_count(rng, burden))], new_lesion)
    visits = [
        Visit(build, Uptake(uptake.tracer, *(astuple(uptake)[1:] * rng.lognormal(0, 0.12, 8))), organs, lesions)
        for organs, lesions in zip(_two_studies(rng, settings), (before, after))
    ]
    scans = [simulate(2 * seed + turn, settings, visit=visit) for turn, visit in enumerate(visits)]
    earlier, later = (_true_lesions(scans[n], visits[n], scans[1 - n], visits[1 - n]) for n in (0, 1))
    links = {(earlier[index].label, later[index].label) for index in earlier.keys() & later.keys()}
    return ScanPair(scans[0], scans[1], links, (list(earlier.values()), list(later.values())))


def _run_course(
    rng: np.random.Generator, course: Course, lesions: list[PlannedLesion], new_lesion: Callable[[], PlannedLesion]
) -> tuple[list[PlannedLesion], list[PlannedLesion]]:
    """Give the lesions before and after, in the same order. One that is absent has no uptake."""
    if course == "fading":
        faded = [replace(lesion, suv_max=lesion.suv_max * rng.uniform(0.3, 0.5)) for lesion in lesions]
        return lesions, [replace(lesion, is_labelled=lesion.suv_max > _FAINT_SUV[1]) for lesion in faded]
    if course == "relapse":
        steady = lesions if rng.random() < 0.5 else []
        relapses = [replace(new_lesion(), suv_max=rng.uniform(6, 30)) for _ in range(1 + rng.poisson(len(lesions) / 2))]
        peaks = [
            replace(lesion, long_axis_mm=8, suv_max=rng.uniform(*_FAINT_SUV), is_labelled=False) for lesion in relapses
        ]
        return steady + peaks, steady + relapses
    change = _CHANGES[course]
    changed = [
        replace(x, long_axis_mm=x.long_axis_mm * factor, suv_max=x.suv_max * factor * (rng.random() >= change.going))
        for x, factor in zip(lesions, change.growth * rng.lognormal(0, change.spread, len(lesions)))
    ]
    new = [new_lesion() for _ in range(rng.poisson(change.coming * (len(lesions) + 2)))]
    return lesions + [replace(lesion, suv_max=0) for lesion in new], changed + new


def _true_lesions(scan: LabelledStudy, visit: Visit, other: LabelledStudy, other_visit: Visit) -> dict[int, TrueLesion]:
    """Give a scan's labelled lesions by their index in the visit."""
    lesions = {}
    for index, label in _labels(scan, visit).items():
        voxels = visit.dominated[index]
        shift_mm = other_visit.centers_mm[index] - visit.centers_mm[index]
        there = other.pet.grid.nearest_voxels(scan.pet.grid.to_world(voxels) + shift_mm)
        is_covered = other.pet.grid.contains(there) & other.pet.values.any((0, 1)).take(there[:, 2], mode="clip")
        is_faint = index in other_visit.dominated and not other_visit.lesions[index].is_labelled
        lesions[index] = TrueLesion(label, voxels, is_covered, is_faint)
    return lesions


def _labels(scan: LabelledStudy, visit: Visit) -> dict[int, int]:
    """Give the label of each lesion that shows, by its index in the visit."""
    labels = {}
    for index, voxels in visit.dominated.items():
        labelled = voxels[scan.labels.at(voxels) > 0]
        if len(labelled) and visit.lesions[index].is_labelled:
            distances = np.linalg.norm(scan.pet.grid.to_world(labelled) - visit.centers_mm[index], axis=1)
            labels[index] = int(scan.labels.at(labelled[distances.argmin()]))
    return labels


def _two_studies(rng: np.random.Generator, settings: Settings) -> list[Path | None]:
    if not settings.organs:
        return [None, None]
    studies = defaultdict(list)
    for path in maps_in(settings.organs, settings.patients):
        studies[patient_of(path)].append(path)
    for patient in rng.permutation([name for name, paths in studies.items() if len(paths) > 1]):
        if len(whole := [path for path in studies[patient] if has_organs(path, "liver", "kidneys", "bladder")]) > 1:
            return [whole[n] for n in sorted(rng.choice(len(whole), 2, replace=False))]
    raise Refusal(f"no patient in {settings.organs} has two label maps with a whole liver, kidneys and bladder.")
