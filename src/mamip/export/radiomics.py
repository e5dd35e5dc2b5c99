"""MIRP (Zwanenburg and Löck 2024) computes each lesion's radiomics, by the IBSI's reference standards."""

import logging
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mamip.domain.comparison import measurable
from mamip.domain.lesion import Lesion
from mamip.export.columns import Column
from mamip.export.rows import Row
from mamip.imaging.image import Image
from mamip.io.nifti import write_nifti

VOXEL_MM, BIN_SUV = 2.0, 0.25
_MARGIN_MM = 20
"""The margin leaves room for the interpolation, and for the spheres of the local intensity."""
_FAMILIES = {
    "morph": "morphology",
    "loc": "local intensity",
    "stat": "intensity statistics",
    "ih": "intensity histogram",
    "ivh": "intensity-volume histogram",
    "cm": "grey level co-occurrence matrix",
    "rlm": "grey level run length matrix",
    "szm": "grey level size zone matrix",
    "dzm": "grey level distance zone matrix",
    "ngt": "neighbourhood grey tone difference matrix",
    "ngl": "neighbouring grey level dependence matrix",
}
"""The first word of MIRP's name for a feature gives its family. MIRP's other columns describe files and settings."""


def lesion_features(lesion: Lesion) -> Row:
    """Give the features by MIRP's names. A lesion under the threshold has no outline, and so has none."""
    from mirp import extract_features

    if not measurable(lesion):
        return {}
    voxels, margin = lesion.region.voxels, np.ceil(_MARGIN_MM / lesion.pet.grid.spacing_mm).astype(int)
    low = np.maximum(voxels.min(0) - margin, 0)
    pet = lesion.pet.cropped(tuple(map(slice, low, voxels.max(0) + margin + 1)))
    mask = np.zeros(pet.grid.shape, np.uint8)
    mask[*(voxels - low).T] = 1
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it warns of each feature that a small lesion lacks
        write_nifti(pet, Path(folder, "pet.nii"))
        write_nifti(Image(mask, pet.grid), Path(folder, "mask.nii"))
        disabled = logging.root.manager.disable
        logging.disable(max(disabled, logging.INFO))
        try:
            (table,) = extract_features(
                image=str(Path(folder, "pet.nii")),
                mask=str(Path(folder, "mask.nii")),
                image_modality="pet",
                new_spacing=VOXEL_MM,
                spline_order=1,
                resegmentation_intensity_range=[0.0, np.nan],
                base_discretisation_method="fixed_bin_size",
                base_discretisation_bin_width=BIN_SUV,
                ivh_discretisation_method="fixed_bin_size",
                ivh_discretisation_bin_width=BIN_SUV,
            )
        finally:
            logging.disable(disabled)
    features = {} if table is None else {name: table[name].iloc[0] for name in table if name.split("_")[0] in _FAMILIES}
    return {name: float(value) if np.isfinite(value) else None for name, value in features.items()}


def feature_columns(rows: Sequence[Row]) -> list[Column]:
    names = dict.fromkeys(name for row in rows for name in row if name.split("_")[0] in _FAMILIES)
    method = f"MIRP {version('mirp')}, in SUV on voxels of {VOXEL_MM:g} mm, with bins of SUV {BIN_SUV:g} from 0"
    return [
        Column(
            name, "as in the IBSI's manual", f"The IBSI's feature of the {_FAMILIES[name.split('_')[0]]}, by {method}."
        )
        for name in names
    ]
