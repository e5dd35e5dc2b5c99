"""Draws an axial slice through a lesion, with its outline, on the CT if there is one."""

import numpy as np
from PIL import Image

from mamip.domain.lesion import Lesion
from mamip.domain.study import AIR_HU, Study
from mamip.imaging.grid import Grid
from mamip.report.picture import MARK

PIXELS = 160
_LEAST_MM, _CT_HU = 170.0, (-160, 300)


def close_up(lesion: Lesion, study: Study) -> Image.Image:
    """Draw the slice from below, with the patient's left on the right.

    The colours run from SUV 0 to the lesion's SUVmax.
    """
    grid, peak = study.grid, study.grid.nearest_voxels(lesion.peak_mm)
    step = np.r_[max(_LEAST_MM, 2.2 * lesion.diameters.long_axis_mm) / PIXELS / grid.spacing_mm[:2], 1]
    plane = grid.part((PIXELS, PIXELS, 1), step, peak - step * (PIXELS / 2, PIXELS / 2, 0))
    heat = np.minimum(study.pet.slice_at(plane) / max(lesion.suv_max, 1e-6), 1)[..., None]
    if study.ct:
        grey = np.interp(study.ct.preview.slice_at(plane, AIR_HU), _CT_HU, (0, 255))[..., None]
        colour, cover = (
            np.clip(heat * (3, 1.7, 2.5) - (-0.4, 0.3, 1.7), 0, 1) * 255,
            0.85 * np.minimum(1.6 * heat, 1) ** 1.5,
        )
        pixels, mark = grey + cover * (colour - grey), (0, 200, 255)
    else:
        pixels, mark = np.repeat(255 * (1 - heat), 3, 2), MARK
    pixels[_rim(lesion, plane)] = mark
    return Image.fromarray(pixels.astype(np.uint8).swapaxes(0, 1))


def _rim(lesion: Lesion, plane: Grid) -> np.ndarray:
    inside = np.pad(lesion.region.boxed().resample(plane, "nearest").values[..., 0], 1)
    return ~inside[1:-1, 1:-1] & (inside[2:, 1:-1] | inside[:-2, 1:-1] | inside[1:-1, 2:] | inside[1:-1, :-2])
