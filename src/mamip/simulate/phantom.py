"""Puts a body, its lesions and a scanner together."""

from dataclasses import replace

import numpy as np

from mamip.datasets.case import LabelledStudy
from mamip.domain.study import Study
from mamip.imaging.image import Image
from mamip.imaging.smooth import smooth
from mamip.simulate import lookalikes, organs
from mamip.simulate.body import Body
from mamip.simulate.canvas import Canvas
from mamip.simulate.lesions import Planter, as_mass, draw_seed, lesion_count
from mamip.simulate.real_organs import RealOrgans
from mamip.simulate.scanner import Scanner
from mamip.simulate.settings import PRESETS, Settings
from mamip.simulate.spread import spreading_seeds

_TRIES_PER_LESION = 12


def simulate(seed: int, settings: Settings = PRESETS["standard"], lesions: int | None = None) -> LabelledStudy:
    """One labelled scan, the same for the same seed and settings. The bladder lies near the world's origin."""
    rng = np.random.default_rng(seed)

    def happens(share: float) -> bool:
        """What is switched off draws no number, so a new setting leaves the scans of the others as they were."""
        return share > 0 and rng.random() < share

    body = Body(rng, settings.body_scale, settings.deformed_mm)
    scanner = Scanner.draw(rng, settings, body)
    tracer = settings.tracers[rng.integers(len(settings.tracers))]
    uptake = organs.Uptake.draw(rng, tracer, rng.uniform(*settings.background))

    real = RealOrgans.draw(body, settings)
    canvas = Canvas(scanner.grid, scanner.psf_fwhm_mm.mean(), rng)
    organs.paint_tissue(canvas, body, uptake, settings.odd_organs)
    organs.paint_upper_abdomen(canvas, body, uptake, real)
    organs.paint_glands(canvas, body, uptake, real)
    lookalikes.paint_bowel(canvas, body, uptake, long_loops=real is not None)
    broken = happens(settings.broken_ureters)
    hot_organs = lookalikes.paint_urinary_tract(canvas, body, uptake, broken, real)
    lookalikes.paint_faint_foci(canvas, body, uptake)
    lookalikes.paint_spills(canvas, body)

    bare = happens(settings.bare)
    if bare:
        canvas.values[canvas.values > 0] = rng.uniform(0.3, 1.5)
        scanner = replace(scanner, liver_cov=scanner.liver_cov * rng.integers(2))

    image = scanner.blur(canvas.values, scanner.grid.spacing_mm)
    if rng.random() < 0.25:
        for center, radii in hot_organs:
            scanner.cool_around(image, center, radii, rng.uniform(0.1, 0.8))
    if happens(settings.breathing):
        scanner.breathe(image, 340 * body.scale[2], rng)
    image *= np.float32(rng.uniform(*settings.calibration))

    planter = Planter(image, scanner, rng, settings.min_suv, settings.min_contrast)
    burden = settings.burdens[rng.integers(len(settings.burdens))]
    avidity = rng.lognormal(2.3, 0.5)
    for _ in range(lesion_count(rng, burden) if lesions is None else lesions):
        anywhere = rng.random() < settings.anywhere
        bulky = happens(settings.bulky)
        for _ in range(_TRIES_PER_LESION):
            lesion = draw_seed(body, burden, avidity)
            if bulky:
                lesion = as_mass(lesion, rng)
            elif anywhere:
                lesion = replace(lesion, site="visceral", center_mm=body.place(_any_place(rng)))
            if bare:
                lesion = replace(lesion, long_axis_mm=rng.uniform(8, 50))
            if settings.sharp and happens(0.5 if bare else settings.sharp):
                lesion = replace(lesion, sharpness=rng.uniform(2, 8))
            if planter.plant(lesion, may_merge=burden == "high"):
                break

    if not bare and happens(settings.spreading):
        liver_mm = real.liver.points_mm if real else body.place(np.tile((-80, 0, 305), (50, 1)), 25)
        for lesion in spreading_seeds(body, liver_mm, uptake.liver):
            planter.plant(lesion, may_merge=True)

    noisy = planter.background if rng.random() < settings.inserted else image.copy()
    image -= noisy
    scanner.add_noise(noisy, rng, happens(settings.streaks))
    image += noisy
    if happens(settings.smoothed):
        image = smooth(image, rng.uniform(1, 2.2) / scanner.grid.spacing_mm)
    if happens(settings.rough_ends):
        scanner.roughen_ends(image, rng)
        planter.labels[..., ~image.any((0, 1))] = 0
    study = Study(Image(image, scanner.grid), tracer=tracer, derivation={"rule": "simulated"})
    labels, sites = planter.finish()
    return LabelledStudy(study, Image(labels, scanner.grid), sites, to_reference=body.to_reference)


def _any_place(rng: np.random.Generator) -> np.ndarray:
    """A point in the reference trunk, or within 65 mm of the bladder."""
    if rng.random() < 0.3:
        direction = rng.standard_normal(3)
        return direction / np.linalg.norm(direction) * rng.uniform(35, 65)
    return rng.uniform((-175, -110, -220), (175, 130, 680))
