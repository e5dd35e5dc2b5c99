"""Draws small pictures to embed in the evaluation's page."""

import base64
import io

import numpy as np
from PIL.Image import fromarray

from mamip.imaging.image import Image
from mamip.imaging.region import Region

_CLOSE_UP_MM, _CLOSE_UP_PIXELS = 140, 138


def embedded(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def thumbnail(pet: Image, region: Region) -> str:
    """Draw an axial and a coronal slice through a lesion's hottest voxel, with its outline."""
    peak = tuple(region.voxels[pet.at(region.voxels).argmax()])
    mm = np.linspace(-0.5, 0.5, _CLOSE_UP_PIXELS) * _CLOSE_UP_MM
    x, y, z = (np.rint(at + mm / spacing).astype(int) for at, spacing in zip(peak, pet.grid.spacing_mm))
    planes = []
    for index in (np.broadcast_arrays(x, y[:, None], peak[2]), np.broadcast_arrays(x, peak[1], z[::-1, None])):
        imaged = pet.grid.contains(np.stack(index, -1))
        voxels = np.ravel_multi_index(index, pet.grid.shape, mode="clip")
        grey = 255 * (1 - np.minimum(pet.values.reshape(-1)[voxels] * imaged / max(5, pet.values[peak]), 1))
        plane, inside = np.repeat(grey.astype(np.uint8)[..., None], 3, 2), region.holds(voxels) & imaged
        padded = np.pad(inside, 1)
        beside = padded[2:, 1:-1] | padded[:-2, 1:-1] | padded[1:-1, 2:] | padded[1:-1, :-2]
        plane[beside & ~inside] = (230, 50, 40)
        planes.append(np.pad(plane, ((1, 1), (1, 1), (0, 0)), constant_values=120))
    fromarray(np.concatenate(planes, 1)).save(png := io.BytesIO(), "PNG")
    return embedded(png)
