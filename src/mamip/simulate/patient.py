"""This module draws the patient: his weight and proportions, and what surgery or disease has changed in him."""

from dataclasses import dataclass

import numpy as np

from mamip.simulate.settings import VARIANTS, Settings, Variant

_REFERENCE_KG = 75.0
"""The reference body has this weight, judged by its volume."""
_USUAL_KG, _USUAL_M = 82.0, 1.76
"""The usual SUVs and noise are taken to describe a man of this weight and height."""
_WAIST_MM, _USUAL_FAT_MM = 140.0, 10.0
"""The reference body's waist has this mean radius, and a man of the reference weight has this much fat on top."""
_RIVALS: tuple[tuple[Variant, ...], ...] = (
    ("conduit", "neobladder", "prostatectomy"),
    ("conduit", "neobladder", "diverticulum"),
    ("transplant", "hydronephrosis", "dilated_ureter"),
    ("transplant", "nephrostomy"),
    ("transplant", "pelvic_kidney"),
)
"""A patient has at most one variant of each group."""


@dataclass(frozen=True)
class Patient:
    """A patient is the person who is scanned. The default is the reference patient, who changes nothing in a scan."""

    seed: int = 0
    variants: frozenset[Variant] = frozenset()
    weight_kg: float | None = None
    stretch: tuple[float, ...] = (1.0, 1.0, 1.0)
    """These factors stretch the whole body with its organs: across, from front to back, and along its length."""
    fat_mm: float | None = None
    """His weight adds this much to the radius of his waist, before the stretch."""

    @classmethod
    def draw(cls, seed: int, settings: Settings) -> "Patient":
        """Draw the patient of a scan. He has a separate random generator, so the scan's numbers stay as they are."""
        rng = np.random.default_rng((seed, 3))
        variants = _draw_variants(rng, dict(settings.variants))
        width, height = rng.uniform(*settings.width or (1, 1)), rng.uniform(*settings.height or (1, 1))
        depth = width * rng.lognormal(0, 0.06) if settings.width else 1.0
        if not settings.weight_kg:
            return cls(seed, variants, stretch=(width, depth, height))
        weight_kg = rng.uniform(*settings.weight_kg)
        heaviness = weight_kg / _REFERENCE_KG
        # A light man is small all through, while a heavy one carries most of his excess under the skin.
        frame = heaviness ** (0.36 if heaviness < 1 else rng.uniform(0.12, 0.28))
        fat_mm = (_WAIST_MM + _USUAL_FAT_MM) * heaviness**0.52 / frame - _WAIST_MM
        return cls(seed, variants, weight_kg, (width * frame, depth * frame, height * heaviness**0.05), fat_mm)

    @property
    def is_ordinary(self) -> bool:
        return self == Patient(self.seed)

    def has(self, *variants: Variant) -> bool:
        """Tell whether he has any of these variants."""
        return not self.variants.isdisjoint(variants)

    def shapes(self, variant: Variant, part: int = 0) -> np.random.Generator:
        """Give a new generator for the shape of one part of a variant. It starts alike whenever he is scanned."""
        return np.random.default_rng((self.seed, 4, VARIANTS.index(variant), part))

    @property
    def suv_factor(self) -> float:
        """Give the factor on all SUVs.

        Fat takes up little, so SUVs follow the weight over the lean mass (Janmahasatian's formula for men).
        """
        if not self.weight_kg:
            return 1.0
        return (6680 + 216 * self.weight_kg / _USUAL_M**2) / (6680 + 216 * _USUAL_KG / _USUAL_M**2)

    @property
    def noise_factor(self) -> float:
        """Give the factor on the noise. A heavier body absorbs more of its photons."""
        return (self.weight_kg / _USUAL_KG) ** 0.6 if self.weight_kg else 1.0


def _draw_variants(rng: np.random.Generator, shares: dict[Variant, float]) -> frozenset[Variant]:
    """Draw a patient's variants. Of two that exclude each other either may stay, unless every scan is to have one."""
    chances, kept = rng.random(len(VARIANTS)), set[Variant]()
    for number in sorted(rng.permutation(len(VARIANTS)), key=lambda n: shares.get(VARIANTS[n], 0) < 1):
        variant = VARIANTS[number]
        has_rival = any(variant in group and kept.intersection(group) for group in _RIVALS)
        if chances[number] < shares.get(variant, 0) and not has_rival:
            kept.add(variant)
    return frozenset(kept)
