"""This module puts a body, its lesions and a scanner together into one scan."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mamip.datasets.case import LabelledStudy
from mamip.domain.anatomy import Anatomy
from mamip.domain.study import Ct, Study
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.imaging.smooth import smooth
from mamip.simulate import lookalikes, organs
from mamip.simulate.background import paint_background
from mamip.simulate.bladder import draw_relapse
from mamip.simulate.body import Body
from mamip.simulate.canvas import Canvas
from mamip.simulate.lesions import PlannedLesion, Planter, as_mass, draw_lesion, lesion_count
from mamip.simulate.limbs import in_a_limb, paint_extravasation
from mamip.simulate.organ_maps import maps_in
from mamip.simulate.patient import Patient
from mamip.simulate.real_organs import RealOrgans
from mamip.simulate.scanner import Scanner
from mamip.simulate.settings import PRESETS, Settings
from mamip.simulate.spread import fill_marrow, spread
from mamip.simulate.tissues import TISSUES, ct_of, organs_in
from mamip.simulate.torso import torsos_in
from mamip.simulate.uptake import Uptake
from mamip.simulate.urinary import HotOrgan, UrinaryTract

_TRIES_PER_LESION = 12
_RELAPSING = 0.7
"""After a prostatectomy, the first lesion lies at the bladder's neck with this chance."""
_IN_MARROW = 0.7
"""With drained organs, disease fills the bones with this chance."""
_IN_LIMBS = 0.35
"""With lesions in the limbs, this share of those after the first lies there too."""


@dataclass(frozen=True, eq=False)
class Visit:
    """A visit holds what is fixed in advance about a scan, because the patient has another one."""

    build: Body
    uptake: Uptake
    organs: Path | None
    lesions: list[PlannedLesion]
    """The lesions' centres are given in the reference body."""
    centers_mm: list[np.ndarray] = field(default_factory=list)
    """`simulate` fills this with each lesion's centre on that day, whether it shows or not."""
    dominated: dict[int, np.ndarray] = field(default_factory=dict)
    """`simulate` fills this with the voxels where each visible lesion gives most of the uptake, by its index."""


def simulate(
    seed: int, settings: Settings = PRESETS["standard"], lesions: int | None = None, visit: Visit | None = None
) -> LabelledStudy:
    """Simulate one labelled scan, which is the same for the same seed and settings.

    The bladder lies near the world's origin.

    Example:
        >>> labelled = simulate(7, PRESETS["standard"], lesions=3)
        >>> labelled.pet, labelled.labels, labelled.sites
    """
    rng = np.random.default_rng(seed)
    is_real = bool(settings.organs) and rng.random() < settings.real_share
    torsos = torsos_in(settings.torsos) if is_real and settings.torsos else []
    torso = torsos[rng.integers(len(torsos))] if torsos else None
    patient = visit.build.patient if visit else Patient.draw(seed, settings)
    unstretched = Body(rng, settings.body_scale, settings.deformed_mm, torso, visit.build if visit else None, patient)
    body = unstretched.stretched()
    scanner = Scanner.draw(rng, settings, body)
    tracer = settings.tracers[rng.integers(len(settings.tracers))]
    uptake = visit.uptake if visit else Uptake.draw(rng, tracer, rng.uniform(*settings.background))
    if _happens(rng, settings.unlike_psma):
        uptake, settings = uptake.unlike_psma(rng), replace(settings, odd_organs=0.8)
    if patient.has("drained"):
        uptake = uptake.drained(patient.shapes("drained"))
        settings = settings if settings.burdens == ("none",) else replace(settings, burdens=("high",))
    maps = maps_in(settings.organs, settings.patients) if is_real and settings.organs else []
    real = RealOrgans.draw(unstretched, [visit.organs] if visit and visit.organs else maps) if maps else None

    canvas, hot_organs = _paint_stretched(scanner, unstretched, uptake, real, settings)
    if bare := _happens(rng, settings.bare):
        canvas.tissues[canvas.values > 0] = TISSUES["soft"]
        canvas.values[canvas.values > 0] = rng.uniform(0.3, 1.5)
        scanner = replace(scanner, liver_cov=scanner.liver_cov * rng.integers(2))

    image = scanner.blur(canvas.values, scanner.grid.spacing_mm)
    if rng.random() < 0.25:
        for center, radii in hot_organs:
            scanner.cool_around(image, center, radii, rng.uniform(0.1, 0.8))
    if _happens(rng, settings.breathing):
        scanner.breathe(image, 340 * body.scale[2], rng)
    calibration = rng.uniform(*settings.calibration) * patient.suv_factor
    image *= np.float32(calibration)

    planter = Planter(image, scanner, rng, settings.min_suv, settings.min_contrast)
    _plant(planter, canvas, body, settings, 0 if visit else lesions, bare)
    if visit:
        _plant_given(planter, body, visit)
    elif patient.has("drained") and lesions is None and planter.sites and not bare and rng.random() < _IN_MARROW:
        fill_marrow(planter, canvas)
    if not bare and _happens(rng, settings.spreading):
        spread(planter, canvas, body, calibration * uptake.liver)
    organ_labels = organs_in(canvas.tissues, planter.background)

    noisy = planter.background if rng.random() < settings.inserted else image.copy()
    image -= noisy
    scanner.add_noise(noisy, rng, _happens(rng, settings.streaks))
    image += noisy
    if _happens(rng, settings.smoothed):
        image = smooth(image, rng.uniform(1, 2.2) / scanner.grid.spacing_mm)
    if _happens(rng, settings.rough_ends):
        scanner.roughen_ends(image, rng)
        empty = ~image.any((0, 1))
        planter.labels[..., empty] = organ_labels[..., empty] = 0
    window = planter.crop_round_largest() if _happens(rng, settings.cropped) else (slice(None),) * 3

    labels, sites, regions = planter.finish()
    pet, tissues, organ_map, lesion_map = (
        Image(values, scanner.grid).cropped(window) for values in (image, canvas.tissues, organ_labels, labels)
    )
    ct = Ct(lambda _: ct_of(tissues, lesion_map.values, sites, seed))
    study = Study(pet, tracer=uptake.tracer, derivation={"rule": "simulated"})
    anatomy = Anatomy(organ_map, () if bare else body.position_maps(pet.grid))
    return LabelledStudy(study, lesion_map, sites, body_regions=regions, anatomy=anatomy, simulated_ct=ct)


def _happens(rng: np.random.Generator, share: float) -> bool:
    """Draw whether something happens. A share of 0 draws no number, so a new setting leaves other scans unchanged."""
    return share > 0 and rng.random() < share


def _paint_stretched(
    scanner: Scanner, body: Body, uptake: Uptake, real: RealOrgans | None, settings: Settings
) -> tuple[Canvas, list[HotOrgan]]:
    """Paint on voxels that are as much smaller as the patient is stretched, and then give them the scanner's size."""
    stretch, psf_fwhm_mm = np.array(body.patient.stretch), scanner.psf_fwhm_mm
    grid = Grid(scanner.grid.shape, scanner.grid.affine / np.r_[stretch, 1][:, None])
    canvas = Canvas(grid, (psf_fwhm_mm / stretch).mean(), body.rng)
    hot_organs = [(center * stretch, radii * stretch) for center, radii in _paint(canvas, body, uptake, real, settings)]
    return canvas.stretched_to(scanner.grid, psf_fwhm_mm.mean()), hot_organs


def _paint(canvas: Canvas, body: Body, uptake: Uptake, real: RealOrgans | None, settings: Settings) -> list[HotOrgan]:
    """Paint all normal uptake."""
    paint_background(canvas, body, uptake, settings.odd_organs, real)
    organs.paint_upper_abdomen(canvas, body, uptake, real)
    organs.paint_glands(canvas, body, uptake, real)
    with canvas.marking("other_uptake"):
        lookalikes.paint_bowel(canvas, body, uptake, long_loops=real is not None)
        broken = _happens(body.rng, settings.broken_ureters)
        hot_organs = UrinaryTract(canvas, body, uptake, real, broken).paint()
    lookalikes.paint_faint_foci(canvas, body, uptake)
    with canvas.marking("other_uptake"):
        lookalikes.paint_spills(canvas, body)
        if body.patient.has("extravasation"):
            hot_organs.append(paint_extravasation(canvas, body))
    return hot_organs


def _plant(planter: Planter, canvas: Canvas, body: Body, settings: Settings, count: int | None, bare: bool) -> None:
    rng = body.rng
    burden = settings.burdens[rng.integers(len(settings.burdens))]
    avidity = rng.lognormal(2.3, 0.5)
    relapses, limbs = body.patient.shapes("prostatectomy", 2), body.patient.shapes("limb_lesions", 1)
    for number in range(lesion_count(rng, burden) if count is None else count):
        is_relapse = body.patient.has("prostatectomy") and number == 0 and relapses.random() < _RELAPSING
        is_in_limb = body.patient.has("limb_lesions") and (number == 0 or limbs.random() < _IN_LIMBS)
        anywhere = rng.random() < settings.anywhere
        bulky = _happens(rng, settings.bulky)
        for _ in range(_TRIES_PER_LESION):
            lesion = draw_lesion(body, burden, avidity)
            if is_relapse:
                lesion = draw_relapse(body, relapses)
            elif is_in_limb:
                lesion = in_a_limb(lesion, body, limbs)
            if body.torso and not _lies_in_its_tissue(lesion, canvas):
                continue
            if bulky:
                lesion = as_mass(lesion, rng)
            elif anywhere and not is_relapse and not is_in_limb:
                lesion = replace(
                    lesion, site="visceral", region="other", center_mm=body.from_reference(_any_position(rng))
                )
            if bare:
                lesion = replace(lesion, long_axis_mm=rng.uniform(8, 50))
            if settings.sharp and _happens(rng, 0.5 if bare else settings.sharp):
                lesion = replace(lesion, sharpness=rng.uniform(2, 8))
            if planter.plant(lesion, may_merge=burden == "high"):
                break


def _plant_given(planter: Planter, body: Body, visit: Visit) -> None:
    for index, lesion in enumerate(visit.lesions):
        visit.centers_mm.append(body.from_reference(lesion.center_mm, 1))
        if planter.plant(replace(lesion, center_mm=visit.centers_mm[-1]), may_merge=True):
            visit.dominated[index] = planter.last_dominated


def _lies_in_its_tissue(lesion: PlannedLesion, canvas: Canvas) -> bool:
    """Tell whether a lesion lies in the right tissue, since a real torso's organs may lie elsewhere than drawn ones."""
    voxel = canvas.grid.nearest_voxels(lesion.center_mm)
    if not canvas.grid.contains(voxel):
        return False
    tissue = canvas.tissues[tuple(voxel)]
    if lesion.site == "visceral":
        return tissue == TISSUES["liver" if lesion.region == "liver" else "lungs"]
    return (tissue == TISSUES["bone"]) == (lesion.site == "bone") and tissue not in (TISSUES["lungs"], TISSUES["liver"])


def _any_position(rng: np.random.Generator) -> np.ndarray:
    """Draw a point in the reference trunk, or within 65 mm of the bladder."""
    if rng.random() < 0.3:
        direction = rng.standard_normal(3)
        return direction / np.linalg.norm(direction) * rng.uniform(35, 65)
    return rng.uniform((-175, -110, -220), (175, 130, 680))
