"""This module simulates what a scanner does to the activity: its grid, blur, scatter halo and noise."""

from dataclasses import dataclass

import numpy as np

from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.imaging.smooth import gaussian_weights, smooth
from mamip.simulate.body import Body
from mamip.simulate.canvas import FWHM_PER_SIGMA
from mamip.simulate.settings import Settings
from mamip.simulate.streaks import streaky_noise

_MOST_VOXELS = 30e6
"""A heavy, stretched body with its legs would take gigabytes on the finest grid, and so gets wider voxels."""
_BAG_MM = 25.0
"""A bag of urine needs this much room in the field of view."""


def _with_limbs(body: Body, low: float, high: float) -> tuple[float, float]:
    """Lengthen a scan so that it shows what the patient has in his limbs."""
    if body.patient.has("limb_lesions"):
        low = min(low, body.patient.shapes("limb_lesions").uniform(-920, -350) * body.scale[2])
    if body.patient.has("extravasation", "limb_lesions"):
        high = max(high, (860 if body.arms_up else 300) * body.scale[2])
    return low, high


@dataclass(frozen=True)
class Scanner:
    """A scanner has a grid, a point spread function and a kind of noise."""

    grid: Grid
    psf_fwhm_mm: np.ndarray
    psf_tail: float
    liver_cov: float
    noise_power: float
    skewed_noise: bool

    @classmethod
    def draw(cls, rng: np.random.Generator, settings: Settings, body: Body) -> "Scanner":
        across, along = settings.voxels_mm[rng.integers(len(settings.voxels_mm))]
        spacing = np.array([across, across, along])
        low, high = rng.normal(-185, 35), rng.choice([rng.normal(690, 25), rng.uniform(730, 840)]) * body.scale[2]
        if rng.random() < settings.partial_coverage:
            low, high = ((low, rng.uniform(110, 480)), (rng.uniform(-90, -45), high), (-900, high))[
                rng.choice(3, p=(0.6, 0.28, 0.12))
            ]
        low, high = settings.coverage_mm or _with_limbs(body, low, high)
        field_mm = np.array(
            [(470 if body.arms_up else 520) * body.scale[0], 300 * body.scale[1] + 2 * body.fat_mm, high - low]
        )
        field_mm[:2] += np.array([2.4, 3]) * body.padding_mm
        if body.patient.has("conduit", "nephrostomy"):
            field_mm[1] += 2 * _BAG_MM * body.scale[1]
        if not body.patient.is_ordinary:
            spacing[:2] *= max(1, np.sqrt(np.prod(field_mm / spacing) / _MOST_VOXELS))
        shape = np.array(settings.shape or np.ceil(field_mm / spacing))
        origin = np.array([*rng.normal((0, 5), 5), (high + low) / 2]) - (shape - 1) * spacing / 2
        fwhm = rng.uniform(*settings.psf_fwhm_mm) * np.array([1, 1, rng.uniform(0.85, 1.15)])
        low_cov, high_cov = settings.liver_cov
        return cls(
            Grid.aligned(tuple(shape), spacing, origin),
            fwhm,
            rng.uniform(*settings.psf_tail),
            (low_cov + (high_cov - low_cov) * rng.beta(1.3, 1.6)) * body.patient.noise_factor,
            rng.uniform(*settings.noise_power),
            settings.skewed_noise,
        )

    def blur(self, activity: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
        sigma = self.psf_fwhm_mm / FWHM_PER_SIGMA / spacing_mm
        image = smooth(activity, sigma)
        # Bounded, as a reconstruction that cannot go below zero bounds its undershoot.
        wide = smooth(image, sigma * np.sqrt(3))
        wide -= image
        wide *= np.float32(self.psf_tail)
        image += np.maximum(wide, -0.5 * image, out=wide)
        return image

    def cool_around(self, image: np.ndarray, center: np.ndarray, radii: np.ndarray, depth: float) -> None:
        """Add the cold halo that over-corrected scatter leaves in the slices of a hot organ."""
        mm = (self.grid.affine[i, 3] + self.grid.spacing_mm[i] * np.arange(self.grid.shape[i]) for i in range(3))
        width = radii * (1, 1, 0.9) + (45, 45, 0)
        x, y, z = (np.exp(-0.5 * ((axis - c) / w) ** 2).astype(np.float32) for axis, c, w in zip(mm, center, width))
        near = slice(*np.searchsorted(np.cumsum(z) / max(z.sum(), 1e-9), (0.005, 0.995)))
        part = image[..., near]
        part -= np.minimum(part, 1.2) * np.float32(depth) * x[:, None, None] * y[:, None] * z[near]

    def breathe(self, image: np.ndarray, diaphragm_mm: float, rng: np.random.Generator) -> None:
        """Smear the slices round the diaphragm from head to foot."""
        z = self.grid.affine[2, 3] + self.grid.spacing_mm[2] * np.arange(image.shape[2])
        near = slice(*np.searchsorted(z, (diaphragm_mm - 150, diaphragm_mm + 150)))
        if near.stop > near.start:
            part, share = image[..., near], np.exp(-0.5 * ((z[near] - diaphragm_mm) / 55) ** 2).astype(np.float32)
            smeared = smooth(np.ascontiguousarray(part), np.array([0, 0, rng.uniform(3, 8) / self.grid.spacing_mm[2]]))
            part += share * (smeared - part)

    def roughen_ends(self, image: np.ndarray, rng: np.random.Generator) -> None:
        """Make the last slices spiky, as their few counts do. Like some exports, sometimes add empty slices beyond."""
        padded = rng.random() < 0.5
        for end in (image, image[..., ::-1]):
            empty = min(int(rng.integers(1, 8)), end.shape[2] // 4) if padded else 0
            end[..., :empty] = 0
            part = end[..., empty : empty + 4]
            spread = rng.uniform(0.4, 1.2) * np.exp(-np.arange(part.shape[2]) / rng.uniform(0.6, 1.8))
            sigma = np.array([*(rng.uniform(1.2, 2.8) / self.grid.spacing_mm[:2]), 0])
            noise = smooth(rng.standard_normal(part.shape, np.float32), sigma)
            part *= np.exp(spread * np.minimum(noise / noise.std(), 3) - spread**2 / 2)

    def add_noise(self, image: np.ndarray, rng: np.random.Generator, streaks: bool = False) -> None:
        """Add correlated noise that grows with the signal, at the ends of the scan, and where beds overlap."""
        sigma = self.psf_fwhm_mm * rng.uniform(0.65, 1.2) / FWHM_PER_SIGMA / self.grid.spacing_mm
        sigma[2] *= rng.uniform(0.6, 1.1)
        if streaks:
            noise, gain = streaky_noise(Image(image, self.grid), sigma, rng), 1.0
        else:
            noise = smooth(rng.standard_normal(image.shape, np.float32), sigma)
            gain = float(np.prod([np.linalg.norm(gaussian_weights(s)) for s in sigma]))
        z = np.arange(image.shape[2]) * self.grid.spacing_mm[2]
        ends = 1 + rng.uniform(0, 1.3) * np.exp(-np.minimum(z, z[-1] - z) / rng.uniform(4, 14))
        beds = 1 + rng.uniform(0, 0.15) * np.sin(z * 2 * np.pi / rng.uniform(100, 180) + rng.uniform(0, 7))
        level = (self.liver_cov * ends * beds).astype(np.float32)
        for plane, random in zip(image, noise):
            cov = np.minimum(level * (np.maximum(plane, 0.25) / 5) ** np.float32(self.noise_power - 1), 0.65)
            change = cov * random / np.float32(gain)
            plane *= (
                np.exp(change * (1 - 0.08 * change) - 0.42 * cov**2) if self.skewed_noise else np.maximum(1 + change, 0)
            )
