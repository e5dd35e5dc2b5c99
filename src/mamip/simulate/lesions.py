"""This module draws lesions, and plants them with the labels that a reader would draw."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import affine_transform

from mamip.domain.place import SITES, Site
from mamip.imaging.grid import Grid
from mamip.imaging.region import Region
from mamip.simulate.body import Body
from mamip.simulate.canvas import Canvas
from mamip.simulate.scanner import Scanner
from mamip.simulate.settings import Burden

BONE_SHARES = {
    "spine": 0.3,
    "pelvis": 0.24,
    "ribs": 0.24,
    "shoulders": 0.09,
    "limbs": 0.08,
    "sternum": 0.035,
    "skull": 0.015,
}
_FILLED = 0.33
"""Disease that fills a bone is labelled from this share of its level before the blur. The blur leaves four fifths."""


@dataclass(frozen=True)
class PlannedLesion:
    """A planned lesion says where a lesion is to be planted, and how large and how hot it is to be."""

    site: Site
    center_mm: np.ndarray
    long_axis_mm: float
    suv_max: float
    sharpness: float = 1.0
    """The lesion's blur is this many times narrower than the scanner's."""
    core: float = 0.0
    """The cold, necrotic core has this share of the lesion's size."""
    region: str | None = None
    shape: int | None = None
    """This is the random seed of the lesion's shape, if that must be the same in two scans."""
    is_labelled: bool = True
    """This is false for a faint peak that a reader would not call a lesion."""


def lesion_count(rng: np.random.Generator, burden: Burden) -> int:
    usual, many, high = int(rng.geometric(0.52)), int(rng.integers(3, 22)), int(rng.integers(40, 160))
    return {"none": 0, "usual": usual, "many": many, "high": high}[burden]


def draw_size(rng: np.random.Generator) -> tuple[float, float]:
    """Draw a long axis and an SUVmax. Both are log-normal, with the paper's 13 ± 10 mm and 7.3 ± 10.4."""
    size, independent = rng.standard_normal(2)
    return float(np.clip(10.3 * np.exp(0.68 * size), 4, 75)), min(
        4.2 * np.exp(1.05 * (0.4 * size + 0.917 * independent)), 150
    )


def draw_lesion(body: Body, burden: Burden, avidity: float) -> PlannedLesion:
    """Draw a lesion. `avidity` is the typical SUVmax of this patient's lesions when the burden is high."""
    rng = body.rng
    shares = {"high": (0.01, 0.05, 0.1, 0.82, 0.02), "many": (0.13, 0.33, 0.17, 0.33, 0.04)}
    site = SITES[rng.choice(5, p=shares.get(burden, (0.28, 0.42, 0.09, 0.19, 0.02)))]
    long_axis, suv_max = draw_size(rng)
    if burden == "high":
        long_axis, suv_max = min(long_axis * rng.uniform(1.2, 2.6), 90), avidity * rng.lognormal(0, 0.5)
    if site == "local":  # the prostate or its bed, or a seminal vesicle
        region = "prostate" if rng.random() < 0.75 else "seminal_vesicle"
        center = body.from_reference(
            *(((0, 21, -38), (12, 10, 10)) if region == "prostate" else ((0, 44, -8), (20, 7, 9)))
        )
    elif site == "visceral":
        organ, spread = (((70, 16, 425), 28), ((-70, 16, 425), 28), ((-80, 0, 305), 25))[rng.integers(3)]
        center = body.from_reference(organ, spread)
        region = "liver" if organ[2] < 400 else "lung"
        suv_max *= 3 if region == "liver" else 1
    else:
        if site == "bone":
            region = str(rng.choice(list(BONE_SHARES), p=list(BONE_SHARES.values())))
            if body.torso and region in body.torso.bones_mm and (region != "limbs" or rng.random() < 0.5):
                return PlannedLesion(
                    site,
                    body.from_reference(rng.choice(body.torso.bones_mm[region])),
                    long_axis,
                    suv_max,
                    region=region,
                )
            curve = body.bones[region][rng.integers(len(body.bones[region]))]
        else:
            region, curve = body.node_chain(site == "regional_node")
        along = rng.uniform(0, len(curve) - 1)
        center = curve[int(along)] + along % 1 * (curve[int(along) + 1] - curve[int(along)]) + rng.normal(0, 5, 3)
    return PlannedLesion(site, center, long_axis, suv_max, region=region)


def as_mass(lesion: PlannedLesion, rng: np.random.Generator) -> PlannedLesion:
    """Turn a lesion into a bulky tumour. One in four is necrotic."""
    long_axis = rng.uniform(35, 55 if lesion.site == "local" else 110)
    core = rng.uniform(0.3, 0.7) * (rng.random() < 0.25)
    return replace(lesion, long_axis_mm=long_axis, suv_max=rng.lognormal(2.3, 0.6), core=core)


class Planter:
    """A planter adds lesions to a blurred image and keeps their labels. Lesions whose labels overlap become one."""

    def __init__(
        self, image: np.ndarray, scanner: Scanner, rng: np.random.Generator, min_suv: float, min_contrast: float
    ) -> None:
        self.image, self.scanner, self.rng = image, scanner, rng
        self.min_suv, self.min_contrast = min_suv, min_contrast
        self.labels = np.zeros(image.shape, np.uint16)
        self.sites: dict[int, Site] = {}
        self.regions: dict[int, str | None] = {}
        self._windows: dict[int, list[tuple[slice, ...]]] = {}
        self.background = image.copy()
        self.last_dominated = np.empty((0, 3), int)
        """These are the last planted lesion's voxels: its label, and all others where it gives most of the uptake."""

    def plant(self, lesion: PlannedLesion, may_merge: bool = False) -> bool:
        """Plant a lesion, unless it lies outside the body or would be too faint for a reader to call."""
        grid = self.scanner.grid
        index = np.rint(grid.to_index(lesion.center_mm)).astype(int)
        if (index < 0).any() or (index >= grid.shape).any():
            return False
        behind = self.background[tuple(index)]
        if behind < 0.08 or lesion.suv_max < max(self.min_suv, self.min_contrast * behind):
            return False
        window, shape = self._render(lesion)
        if shape.max() < 1e-3:
            return False
        shape /= shape.max()
        label = shape >= self.rng.uniform(0.40, 0.45)
        behind = max(behind, self.background[window][label].mean())
        if lesion.suv_max < self.min_contrast * behind or (not may_merge and self.labels[window][shape > 0.03].any()):
            return False
        added = shape * (lesion.suv_max - behind)
        self.image[window] = np.maximum(self.image[window], self.background[window] + added)
        if lesion.is_labelled:
            self._label(window, label, lesion.site, lesion.region)
        self.last_dominated = np.argwhere(label | (added >= self.background[window])) + [axis.start for axis in window]
        return True

    def fill(self, activity: np.ndarray, suv: float, site: Site) -> None:
        """Plant disease of any shape, given as an activity of about 1. Each connected part becomes a lesion."""
        grid = self.scanner.grid
        blurred = self.scanner.blur(activity, grid.spacing_mm)
        added = blurred * np.float32(suv)
        shows = (blurred >= _FILLED) & (added > np.maximum(self.min_suv, (self.min_contrast - 1) * self.background))
        np.maximum(self.image, self.background + added, out=self.image)
        for part in Region(grid, np.flatnonzero(shows)).parts():
            window = tuple(map(slice, part.voxels.min(0), part.voxels.max(0) + 1))
            self._label(window, part.boxed().values, site, None)

    def _label(self, window: tuple[slice, ...], label: np.ndarray, site: Site, region: str | None) -> None:
        number = max(self.sites, default=0) + 1
        touched = [other for other in np.unique(self.labels[window][label]).tolist() if other]
        self.labels[window][label] = number
        self.sites[number], self.regions[number], self._windows[number] = site, region, [window]
        for other in touched:
            for part in self._windows.pop(other):
                self.labels[part][self.labels[part] == other] = number
                self._windows[number].append(part)
            del self.sites[other]

    def crop_round_largest(self) -> tuple[slice, ...]:
        """Give a box with a margin round the largest lesion, and clear the labels outside it."""
        if not self.labels.any():
            return (slice(None),) * 3
        voxels = np.argwhere(self.labels == np.bincount(self.labels[self.labels > 0]).argmax())
        below, above = (self.rng.uniform(25, 110, (2, 3)) / self.scanner.grid.spacing_mm).astype(int)
        window = tuple(map(slice, np.maximum(voxels.min(0) - below, 0), voxels.max(0) + above + 1))
        kept = self.labels[window].copy()
        self.labels[:] = 0
        self.labels[window] = kept
        return window

    def finish(self) -> tuple[np.ndarray, dict[int, Site], dict[int, str]]:
        """Give the labels, numbered from 1 without gaps, with their sites and those body regions that are known."""
        left = [n for n in self.sites if any((self.labels[window] == n).any() for window in self._windows[n])]
        numbers = np.zeros(max(self.sites, default=0) + 1, np.uint16)
        numbers[left] = np.arange(1, len(left) + 1)
        regions = {number: region for number, n in enumerate(left, 1) if (region := self.regions[n])}
        return numbers[self.labels], {number: self.sites[n] for number, n in enumerate(left, 1)}, regions

    def _render(self, lesion: PlannedLesion) -> tuple[tuple[slice, ...], np.ndarray]:
        """Paint and blur a lesion on a finer grid, and sample it in a window of the scan's grid."""
        rng, grid = self.rng if lesion.shape is None else np.random.default_rng(lesion.shape), self.scanner.grid
        radius = lesion.long_axis_mm / 2
        reach = 1.35 * radius + 1.5 * self.scanner.psf_fwhm_mm.max()
        step = max(1.5, radius / 9)
        fine = Grid.aligned((int(2 * reach / step) + 1,) * 3, step, lesion.center_mm - reach)
        canvas = Canvas(fine, 0, rng)
        radii = np.maximum(radius * np.array([1, *rng.uniform(0.5, 1, 2)]), 1.5)
        texture = rng.uniform(0, 0.25) if radius > 6 else 0
        tilt = rng.uniform(-180, 180, 3)
        canvas.blob(lesion.center_mm, radii, 1, tilt_deg=tilt, lumpy=rng.uniform(0, 0.13), texture=texture, grain_mm=6)
        if lesion.core:
            middle = lesion.center_mm + rng.normal(0, 0.1 * radii.min(), 3)
            canvas.blob(middle, radii * lesion.core, rng.uniform(0.05, 0.4), tilt_deg=tilt, lumpy=0.15)
        blurred = self.scanner.blur(canvas.values, fine.spacing_mm * lesion.sharpness * rng.uniform(0.8, 1.1))
        low = np.maximum(np.ceil(grid.to_index(lesion.center_mm - reach)), 0).astype(int)
        high = np.minimum(np.floor(grid.to_index(lesion.center_mm + reach)) + 1, grid.shape).astype(int)
        offset = fine.to_index(grid.to_world(low))
        shape = affine_transform(blurred, grid.spacing_mm / step, offset, tuple(high - low), order=1)
        return tuple(map(slice, low, high)), shape
