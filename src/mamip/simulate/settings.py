"""The settings give the ranges from which a simulated scan is drawn."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

Range = tuple[float, float]
Patients = Literal["all", "train", "validation", "test"]
Tracer = Literal["dcfpyl", "psma-11", "psma-1007"]
Burden = Literal["usual", "none", "many", "high"]
Variant = Literal[
    "prostatectomy",
    "transplant",
    "conduit",
    "neobladder",
    "nephrostomy",
    "diverticulum",
    "hydronephrosis",
    "dilated_ureter",
    "extravasation",
    "drained",
    "limb_lesions",
    "pelvic_kidney",
    "fistula",
]
VARIANTS: tuple[Variant, ...] = get_args(Variant)
MIX: dict[Variant, float] = dict.fromkeys(VARIANTS, 0.07) | {"prostatectomy": 0.4, "drained": 0.04}
"""This is the share of scans with each variant. Rare ones are far commoner than in a clinic, for a model to learn."""


@dataclass(frozen=True)
class Settings:
    """The settings describe a population of scans. Each range and each tuple of choices is sampled uniformly.

    Example:
        >>> noisy = replace(PRESETS["standard"], liver_cov=(0.2, 0.3), burdens=("many",))
        >>> labelled = simulate(0, noisy)
    """

    tracers: tuple[Tracer, ...] = ("dcfpyl", "psma-11", "psma-11", "psma-1007")
    burdens: tuple[Burden, ...] = ("usual",) * 7 + ("none",)
    voxels_mm: tuple[tuple[float, float], ...] = (
        *((4.07, 2.0), (4.07, 3.0), (2.73, 3.27), (4.07, 5.0), (3.64, 3.27), (4.0, 4.0), (5.3, 3.4), (3.3, 3.0)) * 4,
        (2.04, 3.0),
        (1.65, 3.0),
    )
    """Each choice is an in-plane voxel size and a slice spacing. Fine grids are slow to simulate, and so are rare."""
    psf_fwhm_mm: Range = (4.5, 9.0)
    psf_tail: Range = (-0.3, 0.1)
    """A second Gaussian, twice as wide, has this weight. Below zero it gives the overshoot of resolution modelling."""
    liver_cov: Range = (0.04, 0.3)
    """This is the noise's coefficient of variation at SUV 5."""
    noise_power: Range = (0.6, 0.9)
    """The noise's standard deviation grows as the signal to this power."""
    skewed_noise: bool = True
    """If this is true, the noise is log-normal, as iterative reconstruction leaves it. Otherwise it is Gaussian."""
    calibration: Range = (0.8, 1.2)
    background: Range = (0.2, 0.65)
    """This is the SUV of muscle."""
    body_scale: Range = (0.9, 1.12)
    deformed_mm: float = 0.0
    """A body's parts shift together from their usual positions by at most this standard deviation."""
    partial_coverage: float = 0.15
    """This share of scans covers less than skull to thigh."""
    min_suv: float = 2.0
    min_contrast: float = 2.5
    """A lesion's peak is at least `min_suv`, and this many times the uptake behind it."""
    anywhere: float = 0.0
    """This share of lesions lies anywhere in the body, so that a model learns no position to be safe."""
    inserted: float = 0.0
    """In this share of scans the lesions add no noise, so that a model does not learn smoothness as a sign."""
    sharp: float = 0.0
    """This share of lesions is hardly blurred."""
    bulky: float = 0.0
    """This share of lesions are masses of 35 to 110 mm, so that a model does not take size for the sign of an organ."""
    bare: float = 0.0
    """This share of scans shows uniform tissue without organs, like a physicist's phantom."""
    odd_organs: float = 0.0
    """This share of scans has a hot brain, and as many a hot heart wall, so that an unexpected organ is no disease."""
    broken_ureters: float = 0.0
    """In this share of scans the ureters are empty but for a few hot stretches, some as short as a node."""
    smoothed: float = 0.0
    """This share of scans is smoothed at the end, as resampling or a viewer's export leaves them."""
    organs: str | None = None
    """The organ label maps in this folder replace the drawn organs."""
    patients: Patients = "all"
    """Only the maps of these patients are used."""
    torsos: str | None = None
    """The whole-torso label maps in this folder replace the drawn bones, vessels and bowel."""
    real_share: float = 1.0
    """This share of scans takes its anatomy from the maps."""
    unlike_psma: float = 0.0
    """This share of scans has faint organs and a hot brain, so that a tumour is found without PSMA's pattern too."""
    cropped: float = 0.0
    """This share of scans is cut down to a box round the largest lesion."""
    streaks: float = 0.0
    """In this share of scans the noise comes from back-projection, with streaks along the body's longest chords."""
    breathing: float = 0.0
    """In this share of scans the diaphragm is smeared from head to foot."""
    rough_ends: float = 0.0
    """In this share of scans the last slices are very noisy. Half of them have empty slices beyond those."""
    spreading: float = 0.0
    """This share of scans has liver metastases, disease that fills bones, chains of nodes or an uneven mass."""
    weight_kg: Range | None = None
    """The weight sets a patient's girth instead of `body_scale`, and changes his SUVs and his noise."""
    width: Range | None = None
    height: Range | None = None
    """`width` and `height` are factors that stretch the whole body with its organs, whatever it weighs."""
    variants: tuple[tuple[Variant, float], ...] = ()
    """Each entry names a change by surgery or disease, and the share of scans that have it."""
    coverage_mm: Range | None = None
    """The scan reaches between these heights above the bladder. By default it covers what scans usually do."""
    shape: tuple[int, int, int] | None = None
    """This fixes the matrix. By default the grid is fitted to the body."""


PRESETS = {
    "standard": Settings(),
    "training": Settings(
        burdens=("many",) * 12 + ("usual", "usual", "none", "high"),
        calibration=(0.7, 1.35),
        liver_cov=(0.03, 0.36),
        inserted=0.3,
        min_suv=1.7,
        min_contrast=2.1,
        anywhere=0.25,
        smoothed=0.12,
        odd_organs=0.04,
    ),
    "shifted": Settings(
        voxels_mm=((3.18, 5.0), (4.69, 3.27), (2.9, 2.8), (4.42, 2.42), (3.9, 4.25)),
        psf_fwhm_mm=(5.5, 9.5),
        psf_tail=(0.1, 0.25),
        liver_cov=(0.08, 0.25),
        noise_power=(0.5, 0.65),
        skewed_noise=False,
        background=(0.35, 0.75),
        body_scale=(1.0, 1.18),
    ),
}


def with_every_body(settings: Settings) -> Settings:
    """Add patients of any weight, with the mix of variants, stretched further than looks real. This is for training."""
    return replace(settings, weight_kg=(45, 160), width=(0.78, 1.25), height=(0.85, 1.12), variants=tuple(MIX.items()))


def with_real_organs(
    settings: Settings, organs: str, patients: Patients = "all", torsos: str | None = None
) -> Settings:
    """Add the deformed anatomy of the label maps in one or two folders, and the artefacts of a real scanner."""
    faults = replace(settings, streaks=0.5, breathing=0.4, rough_ends=0.4)
    return replace(faults, organs=organs, patients=patients, torsos=torsos, deformed_mm=max(settings.deformed_mm, 8))
