"""This module draws how much tracer one patient's organs take up."""

from dataclasses import dataclass, replace

import numpy as np

from mamip.simulate.settings import Tracer

# These are the median SUVs of liver, spleen, renal cortex, salivary glands, small bowel, urine and blood.
_MEDIANS = {
    "dcfpyl": (5.5, 4.0, 22, 9.5, 6, 30, 1.3),
    "psma-11": (5.2, 7.3, 36, 12, 8, 22, 1.4),
    "psma-1007": (11.2, 10.7, 15, 14, 7, 3, 2.0),
}
_FAINT = (2.3, 2.0, 4, 1.8, 2.5, 20, 1.6)
"""These are the same medians with a tracer such as FDG."""
_SPREADS = (0.3, 0.4, 0.35, 0.35, 0.5, 0.85, 0.25)


@dataclass(frozen=True)
class Uptake:
    """An uptake holds the SUVs of one patient's normal tissues."""

    tracer: Tracer
    muscle: float
    liver: float
    spleen: float
    kidney: float
    gland: float
    bowel: float
    urine: float
    blood: float

    @classmethod
    def draw(cls, rng: np.random.Generator, tracer: Tracer, muscle: float) -> "Uptake":
        return cls(tracer, muscle, *(_MEDIANS[tracer] * rng.lognormal(0, _SPREADS)))

    def drained(self, rng: np.random.Generator) -> "Uptake":
        """Give what is left to the organs when a heavy burden takes most of the dose. The glands lose most."""
        left = rng.uniform(0.15, 0.6)
        powers = {"gland": 1.1, "kidney": 1, "spleen": 0.9, "liver": 0.8, "bowel": 0.8, "urine": 0.8}
        powers |= {"blood": 0.35, "muscle": 0.3}
        return replace(self, **{x: getattr(self, x) * left ** (p * rng.uniform(0.75, 1.25)) for x, p in powers.items()})

    def unlike_psma(self, rng: np.random.Generator) -> "Uptake":
        return Uptake(self.tracer, 1.3 * self.muscle, *(_FAINT * rng.lognormal(0, _SPREADS)))
