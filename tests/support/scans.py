"""Small scans and results with known answers."""

import json
from dataclasses import replace
from functools import cache
from itertools import permutations, product

import nibabel
import numpy as np
from scipy.ndimage import gaussian_filter

from mamip import Grid, Image, Lesion, Pipeline, Study
from mamip.imaging.region import regions_of
from mamip.simulate import Settings, simulate

ORDERS = [(axes, flips) for axes in permutations(range(3)) for flips in product((1, -1), repeat=3)]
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


def reading_with(study, labels):
    """A reading whose lesions are the given labels, whatever the model thinks."""
    regions = regions_of(Image(labels, study.grid))
    lesions = tuple(Lesion(number, region, study.pet, 0.99) for number, region in regions.items())
    return replace(Pipeline()(study), everything=lesions)
