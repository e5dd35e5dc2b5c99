"""The ranges that a simulated scan is drawn from."""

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
"""The share of scans with each variant. Rare ones are far commoner than in a clinic, so that a model learns them."""


@dataclass(frozen=True)
class Settings:
    """Each range is sampled evenly, and so is each tuple of choices."""

    tracers: tuple[Tracer, ...] = ("dcfpyl", "psma-11", "psma-11", "psma-1007")
    burdens: tuple[Burden, ...] = ("usual",) * 7 + ("none",)
    voxels_mm: tuple[tuple[float, float], ...] = (
        *((4.07, 2.0), (4.07, 3.0), (2.73, 3.27), (4.07, 5.0), (3.64, 3.27), (4.0, 4.0), (5.3, 3.4), (3.3, 3.0)) * 4,
        (2.04, 3.0),
        (1.65, 3.0),
    )
    """In-plane voxel size and slice spacing. Fine grids are slow to simulate, and so are rare."""
    psf_fwhm_mm: Range = (4.5, 9.0)
    psf_tail: Range = (-0.3, 0.1)
    """The weight of a second Gaussian, twice as wide. Below zero it gives the overshoot of resolution modelling."""
    liver_cov: Range = (0.04, 0.3)
    """The noise's coefficient of variation at SUV 5."""
    noise_power: Range = (0.6, 0.9)
    """The noise's standard deviation grows as the signal to this power."""
    skewed_noise: bool = True
    """Log-normal noise, as iterative reconstruction gives; otherwise Gaussian."""
    calibration: Range = (0.8, 1.2)
    background: Range = (0.2, 0.65)
    """The SUV of muscle."""
    body_scale: Range = (0.9, 1.12)
    deformed_mm: float = 0.0
    """The most that a body's parts stray together from their usual places, as a standard deviation."""
    partial_coverage: float = 0.15
    """The share of scans that cover less than skull to thigh."""
    min_suv: float = 2.0
    min_contrast: float = 2.5
    """A lesion's peak is at least `min_suv`, and this many times the uptake behind it."""
    anywhere: float = 0.0
    """The share of lesions put at any place in the body, so that no place is learnt to be safe."""
    inserted: float = 0.0
    """The share of scans whose lesions bring no noise of their own, so that smoothness is not learnt as a sign."""
    sharp: float = 0.0
    """The share of lesions that are hardly blurred."""
    bulky: float = 0.0
    """The share of lesions that are masses of 35 to 110 mm, so that size is not learnt as the sign of an organ."""
    bare: float = 0.0
    """The share of scans that are even tissue without organs, as a physicist's phantom is."""
    odd_organs: float = 0.0
    """The share of scans with a hot brain, and with a hot heart wall, so that an unexpected organ is not disease."""
    broken_ureters: float = 0.0
    """The share of scans whose ureters are empty but for a few hot stretches, some as short as a node."""
    smoothed: float = 0.0
    """The share of scans that are smoothed at the end, as resampling or a viewer's export leaves them."""
    organs: str | None = None
    """A folder of organ label maps, whose shapes take the place of the drawn ones."""
    patients: Patients = "all"
    """Whose maps are used."""
    torsos: str | None = None
    """A folder of whole-torso label maps, whose bones, vessels and bowel take the place of the drawn ones."""
    real_share: float = 1.0
    """The share of scans that take their anatomy from the maps."""
    unlike_psma: float = 0.0
    """The share of scans with faint organs and a hot brain, so that a tumour is found without PSMA's pattern too."""
    cropped: float = 0.0
    """The share of scans that are cut down to a box round their largest lesion."""
    streaks: float = 0.0
    """The share of scans whose noise comes from back-projection, and so has streaks along the body's longest chords."""
    breathing: float = 0.0
    """The share of scans whose diaphragm is smeared from head to foot."""
    rough_ends: float = 0.0
    """The share of scans whose last slices are very noisy. Half of them have empty slices beyond those."""
    spreading: float = 0.0
    """The share of scans with liver metastases, bone disease in the bone's shape, chains of nodes or an uneven mass."""
    weight_kg: Range | None = None
    """The patients' weight, which sets their girth in place of `body_scale`, and moves their SUVs and their noise."""
    width: Range | None = None
    height: Range | None = None
    """Factors that stretch the whole body with its organs, across and along it, whatever it weighs."""
    variants: tuple[tuple[Variant, float], ...] = ()
    """What surgery or disease has changed, each with the share of scans that have it."""
    coverage_mm: Range | None = None
    """From where to where the scan reaches, above the bladder; by default as scans usually do."""
    shape: tuple[int, int, int] | None = None
    """A fixed matrix; by default the grid is fitted to the body."""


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
    """The anatomy of the label maps in one or two folders, deformed, and with it the faults of a real scanner."""
    faults = replace(settings, streaks=0.5, breathing=0.4, rough_ends=0.4)
    return replace(faults, organs=organs, patients=patients, torsos=torsos, deformed_mm=max(settings.deformed_mm, 8))
