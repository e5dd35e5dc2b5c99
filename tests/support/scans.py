"""Small scans and results with known answers."""

import csv
import json
from dataclasses import replace
from functools import cache
from itertools import permutations, product

import nibabel
import numpy as np
from scipy.ndimage import gaussian_filter

from mamip import Grid, Image, Lesion, Pipeline, Study
from mamip.clinical.staging import with_places
from mamip.imaging.region import label_map, regions_of
from mamip.io.masks import read_mask
from mamip.simulate import Settings, simulate

ORDERS = [(axes, flips) for axes in permutations(range(3)) for flips in product((1, -1), repeat=3)]
OUTPUTS_WITH_WARNINGS = (
    "../summary.csv",
    "findings.json",
    "report.html",
    *(f"dicom/{x}.dcm" for x in ("seg", "sr", "rtstruct")),
)
MARKUP = '=1+1</script><img src=x onerror="console.error(1)">'
LEFT, RIGHT, TWIN, MISSED = (110, 10, 40), (-100, 60, 440), (-100, 60, 464), (-120, 10, -90)
"""Places in the muscle of a simulated body."""
QUICK = Settings(voxels_mm=((4.0, 4.0),), liver_cov=(0.08, 0.1), psf_fwhm_mm=(6, 7), partial_coverage=0, min_suv=5)


@cache
def body(seed=1, lesions=3):
    return simulate(seed, QUICK, lesions)


def ball(grid, center_mm, diameter_mm):
    points = grid.to_world(np.indices(grid.shape).transpose(1, 2, 3, 0))
    return np.linalg.norm(points - center_mm, axis=-1) <= diameter_mm / 2


def spheres(*balls, shape=(60, 50, 40), spacing=2.0, background=0.5, fwhm_mm=0):
    """Spheres of (centre, diameter, SUV) on an even background."""
    grid = Grid.aligned(shape, spacing)
    suv = np.full(shape, background, np.float32)
    for center, diameter, value in balls:
        suv[ball(grid, center, diameter)] = value
    return Study(Image(gaussian_filter(suv, fwhm_mm / 2.355 / grid.spacing_mm), grid))


SPOTS = (40, 40, 40), (110, 90, 60), (70, 130, 100)
FAINT = (128, 40, 112), (132, 140, 28)
SMALL = spheres(
    *zip(SPOTS, (16, 20, 14), (9, 6, 7)), *((at, 14, 1.2) for at in FAINT), shape=(44, 44, 36), spacing=4.0, fwhm_mm=6
)
PEAKS = "tests.support.peaks:PEAKS"
"""As a model, it finds the three spots of that scan, and not the two faint ones."""


def with_spot(scan, center_mm, suv, fwhm_mm=11):
    x, y, z = np.ix_(
        *(
            (np.arange(n) - at) * mm
            for n, at, mm in zip(scan.grid.shape, scan.grid.to_index(center_mm), scan.grid.spacing_mm)
        )
    )
    return with_suv(scan, scan.suv + suv * 0.5 ** ((x**2 + y**2 + z**2) / (fwhm_mm / 2) ** 2))


def with_suv(scan, suv):
    return replace(scan, pet=Image(np.ascontiguousarray(suv, np.float32), scan.grid))


def nifti(values, grid, order=None):
    """A nibabel image of values on a grid in LPS, stored in one of the 48 axis orders."""
    image = nibabel.Nifti1Image(values, np.diag([-1, -1, 1, 1]) @ grid.affine)
    return image.as_reoriented(np.c_[order]) if order else image


def save(scan, path, order=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nifti(scan.suv, scan.grid, order).to_filename(path)
    return path


def findings_in(folder):
    return json.loads((folder / "findings.json").read_text(encoding="utf-8"))


def rows(out):
    """The summary's, by scan. No scan has two."""
    found = list(csv.DictReader((out / "summary.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert len({row["scan"] for row in found}) == len(found)
    return {row["scan"]: row for row in found}


def decisions_for(folder, verdicts=None, added=(), **more):
    """A decisions file beside the output folder. By default it accepts every finding."""
    findings = findings_in(folder)
    verdicts = {lesion["id"]: "accepted" for lesion in findings["lesions"]} if verdicts is None else verdicts
    content = {
        "scan": findings["source"]["voxels"],
        "run": findings["run"],
        "decisions": [{"id": number, "decision": decision} for number, decision in verdicts.items()],
        "added": [{"point_mm": dict(zip(("left", "posterior", "superior"), point))} for point in added],
    }
    path = folder.parents[1] / f"decisions-{len(list(folder.parents[1].glob('decisions-*')))}.json"
    path.write_text(json.dumps(content | more))
    return path


def reading_with(study, labels):
    """A reading whose lesions are the given labels, whatever the model thinks."""
    regions = regions_of(Image(labels, study.grid))
    lesions = tuple(Lesion(number, region, study.pet, 0.99) for number, region in regions.items())
    return with_places(replace(Pipeline()(study), everything=lesions))


def labels_in(path, grid):
    """A mask file's lesions, numbered from 1."""
    return label_map(grid, read_mask(path, grid).numbered()).values
