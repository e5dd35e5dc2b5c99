"""A simulated study: patients with three scans each, whose lesions are known, stored as reviewed results."""

import shutil
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache
from itertools import product

import numpy as np

from mamip import Image, Lesion, Recipe, Region, Study
from mamip.clinical.staging import with_anatomy
from mamip.domain.place import BODY_REGIONS, Place
from mamip.domain.reading import ModelInfo, Reading
from mamip.domain.stage import Letter
from mamip.domain.study import DicomSeries, Origin
from mamip.io.nifti import write_like
from mamip.simulate import simulate
from mamip.simulate.body import Body
from mamip.simulate.phantom import Visit
from mamip.simulate.uptake import Uptake
from mamip.store.findings import Findings
from mamip.store.kept_study import keep_study
from mamip.store.state import write_outlines
from tests.support.scans import QUICK

TRUNK = replace(QUICK, voxels_mm=((5.0, 5.0),), coverage_mm=(-120, 720))
MODEL = ModelInfo("bundled", "compact", "0123456789abcdef", "simulated scans", True)
REGIONS = ("prostate", "obturator", "presacral", "retroperitoneal", "spine", "ribs", "liver", "sternum")
"""What each place is called, wherever it lies."""
COURSES = {
    "steady": ((1, 1), (1, 1), (1, 1)),
    "response": ((1, 1), (0.7, 1), (0, 0)),
    "progression": ((1, 0), (1.25, 1), (1.5, 1.5)),
    "rebound": ((1.4, 1.4), (0.8, 0), (1, 1)),
    "relapse": ((0, 0), (0, 0), (1, 1)),
}
"""At each visit, the factor on the size of the first lesions, and on that of the last one."""


@cache
def empty_bodies(settings=TRUNK):
    """One body on three days, without lesions, and eight places in its muscle on each day."""
    rng = np.random.default_rng(5)
    build, uptake = Body(rng, (1, 1)), Uptake.draw(rng, "psma-11", 0.4)
    scans = [simulate(seed, settings, visit=Visit(build, uptake, None, [])) for seed in (11, 12, 13)]
    chosen = []
    days = []
    for scan in scans:
        points_mm = scan.pet.grid.points_mm()[::7]
        days.append((points_mm, scan.anatomy.in_reference_body(points_mm)))
    for place in product((-110, 110, 0), (60, 0), range(0, 480, 40)):
        centres = [points_mm[np.linalg.norm(places - place, axis=1).argmin()] for points_mm, places in days]
        around = [scan.pet.values[_near(scan.pet.grid, centre, 25)] for scan, centre in zip(scans, centres)]
        is_apart = all(np.linalg.norm(centres[0] - other[0]) > 95 for other in chosen)
        if is_apart and all(suv.max() < 2.5 and np.median(suv) > 0.2 for suv in around):
            chosen.append(centres)
    assert len(chosen) >= len(REGIONS)
    return scans, chosen


def _near(grid, centre_mm, reach_mm):
    index, reach = grid.nearest_voxels(centre_mm), (reach_mm / grid.spacing_mm).astype(int)
    return tuple(map(slice, np.maximum(index - reach, 0), index + reach + 1))


@dataclass
class TrueScan:
    reading: Reading
    places: dict
    """The number of each lesion's place, by its id."""
    day: int
    psa: float

    @property
    def folder(self):
        return self.reading.study.origin.series_uid


def patient(number, settings=TRUNK):
    """Give the three scans of a patient. Each has other ids for the same lesions."""
    rng, (bodies, centres) = np.random.default_rng(number), empty_bodies(settings)
    places = rng.choice(len(REGIONS), 2 + number % 4, replace=False)
    widths_mm, heights = rng.uniform(13, 17, len(places)), rng.uniform(9, 25, len(places))
    days, scans = np.cumsum([0, *rng.integers(60, 200, 2)]).tolist(), []
    for visit, (body, factors) in enumerate(zip(bodies, list(COURSES.values())[number % len(COURSES)])):
        grid, suv, outlines = body.pet.grid, body.pet.values.copy(), {}
        for place, width_mm, height in zip(places, widths_mm, heights):
            if factor := factors[int(place == places[-1])]:
                window = _near(grid, centres[place][visit], 40)
                voxels = np.moveaxis(np.mgrid[window], 0, -1).reshape(-1, 3)
                voxels = voxels[grid.contains(voxels)]
                distance_mm = np.linalg.norm(grid.to_world(voxels) - centres[place][visit], axis=1)
                share = 0.5 ** ((2 * distance_mm / (factor * width_mm)) ** 2)
                suv[*voxels.T] += height * share
                outlines[int(place)] = Region.of_voxels(grid, voxels[share > 0.4])
        study = _study(Image(suv * np.float32(1 + number / 1e4), grid), number, visit, days[visit])
        ids = dict(zip((rng.permutation(len(outlines)) + 1).tolist(), outlines))
        lesions = tuple(
            Lesion(n, outlines[place], study.pet, 0.9, "accepted", proposed_place=_place(place))
            for n, place in sorted(ids.items())
        )
        psa = round(float(rng.lognormal(2, 1)), 2)
        letter = Letter(psa=f"{psa} ng/mL", reader=f"Dr Réader {number % 2}")
        reading = Reading(study, lesions, MODEL, Recipe(), f"run {number} {visit}", revision=1, letter=letter)
        scans.append(TrueScan(with_anatomy(reading, body.anatomy), ids, days[visit], psa))
    return scans


def _place(number):
    return Place(BODY_REGIONS[REGIONS[number]].site, REGIONS[number], "left")


def _study(pet, number, visit, days):
    day, uid = date(2021, 3, 1) + timedelta(17 * number + days), f"1.2.{number}.{visit}"
    attributes = {"PatientName": f"Müller^{number}", "PatientBirthDate": f"{1925 + number}0101"}
    attributes |= {"Manufacturer": "SIEMENS", "ManufacturerModelName": "Biograph64_mCT"}
    times = {"injection_time": f"{day}T10:00:00", "reference_time": f"{day}T11:{number % 60:02d}:00"}
    return Study(
        pet,
        f"00{number}",
        day.isoformat(),
        "Ga-68 PSMA-11",
        origin=Origin(series_uid=uid, study_uid=f"{uid}.0"),
        derivation={"weight_kg": 60.0 + number, "dose_bq": (150 + visit) * 1e6, **times},
        dicom=DicomSeries(uid, (), (0, 0, 1), (), attributes),
    )


def store(reading, folder):
    """Write what a result is opened from, without the reports and pictures that take most of the time."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    keep_study(reading.study, folder / "study")
    write_outlines(reading, folder / "outlines.npz")
    write_like(reading.anatomy.organs.values, reading.study, folder / "organs.nii.gz")
    (folder / "findings.json").write_text(Findings.of(reading).text(), encoding="utf-8")
    return folder


def stored_patient(number, out, settings=TRUNK):
    scans = patient(number, settings)
    for scan in scans:
        store(scan.reading, out / scan.folder)
    return scans
