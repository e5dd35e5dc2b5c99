"""Two scans of one patient, whose lesions grow, shrink, merge, come and go."""

from collections import defaultdict
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from mamip.datasets.case import LabelledStudy
from mamip.plumbing.errors import Refusal
from mamip.simulate.body import Body
from mamip.simulate.lesions import Seed, draw_seed, lesion_count
from mamip.simulate.organ_maps import has_organs, maps_in, patient_of
from mamip.simulate.phantom import Visit, simulate
from mamip.simulate.settings import Settings
from mamip.simulate.torso import torsos_in
from mamip.simulate.uptake import Uptake

Course = Literal["unchanged", "response", "progression", "mixed"]
_COURSES = {
    "unchanged": (1, 0, 0, 0),
    "response": (0.72, 0.12, 0.3, 0),
    "progression": (1.25, 0.12, 0, 0.3),
    "mixed": (1, 0.25, 0.15, 0.15),
}
"""The typical factor on a lesion's size, its spread, and the shares of lesions that go and that come."""


@dataclass(frozen=True, eq=False)
class Pair:
    earlier: LabelledStudy
    later: LabelledStudy
    links: set[tuple[int, int]]
    """By the lesions' labels."""


def simulate_pair(seed: int, settings: Settings, course: Course) -> Pair:
    """Each scan has its own posture, scanner and noise. With label maps, they are two studies of one real patient."""
    rng = np.random.default_rng((seed, 2))
    torsos = torsos_in(settings.torsos) if settings.torsos else []
    build = Body(rng, settings.body_scale, torso=torsos[seed % len(torsos)] if torsos else None)
    uptake = Uptake.draw(rng, settings.tracers[rng.integers(len(settings.tracers))], rng.uniform(*settings.background))
    burden, avidity = settings.burdens[rng.integers(len(settings.burdens))], rng.lognormal(2.3, 0.5)

    def new_lesion() -> Seed:
        while (lesion := draw_seed(build, burden, avidity)).suv_max < 2 * settings.min_suv:
            pass
        return replace(lesion, center_mm=build.to_reference(lesion.center_mm[None])[0], shape=int(rng.integers(2**31)))

    growth, spread, going, coming = _COURSES[course]
    before = [new_lesion() for _ in range(lesion_count(rng, burden))]
    after = [
        replace(own, long_axis_mm=own.long_axis_mm * factor, suv_max=own.suv_max * factor * (rng.random() >= going))
        for own, factor in zip(before, growth * rng.lognormal(0, spread, len(before)))
    ]
    after += [new_lesion() for _ in range(rng.poisson(coming * (len(before) + 2)))]
    visits = [
        Visit(build, Uptake(uptake.tracer, *(astuple(uptake)[1:] * rng.lognormal(0, 0.12, 8))), organs, lesions)
        for organs, lesions in zip(_two_studies(rng, settings), (before, after))
    ]
    scans = [simulate(2 * seed + turn, settings, visit=visit) for turn, visit in enumerate(visits)]
    labels = [
        {n: int(scan.labels.at(scan.pet.grid.nearest_voxels(mm))) for n, mm in visit.planted_mm.items()}
        for scan, visit in zip(scans, visits)
    ]
    links = {(labels[0][n], labels[1][n]) for n in labels[0].keys() & labels[1].keys()}
    return Pair(scans[0], scans[1], {pair for pair in links if all(pair)})


def _two_studies(rng: np.random.Generator, settings: Settings) -> list[Path | None]:
    if not settings.organs:
        return [None, None]
    studies = defaultdict(list)
    for path in maps_in(settings.organs, settings.patients):
        studies[patient_of(path)].append(path)
    for patient in rng.permutation([name for name, own in studies.items() if len(own) > 1]):
        if len(whole := [path for path in studies[patient] if has_organs(path, "liver", "kidneys", "bladder")]) > 1:
            return [whole[n] for n in sorted(rng.choice(len(whole), 2, replace=False))]
    raise Refusal(f"no patient in {settings.organs} has two label maps with a whole liver, kidneys and bladder.")
