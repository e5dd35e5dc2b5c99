"""Writes volumes as NIfTI, on the input's exact grid."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from mamip.domain.study import Study
from mamip.imaging.grid import RAS_TO_LPS
from mamip.imaging.image import Image, window_of
from mamip.imaging.layout import SLAB_SLICES, copy_slab, slabs_of
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import replacing


def write_nifti(image: Image, path: Path, description: str = "", forms: Mapping[str, Any] | None = None) -> None:
    """Write an image as NIfTI.

    `forms` are the header fields that placed the input. They are copied as they are, so that every viewer overlays the
    two.
    """
    if not path.name.lower().endswith((".nii", ".nii.gz")):
        raise Refusal(f"{path} must end in .nii.gz or .nii.")
    header = nibabel.Nifti1Header()
    header.set_data_shape(image.grid.shape)
    header.set_data_dtype(image.values.dtype)
    if forms:
        for name, value in forms.items():
            header[name] = value
    else:
        affine = RAS_TO_LPS @ image.grid.affine
        cosines = affine[:3, :3] / image.grid.spacing_mm
        header.set_qform(affine, code=int(np.allclose(cosines.T @ cosines, np.eye(3), atol=1e-3)))  # it cannot shear
        header.set_sform(affine, code=1)
        header.set_xyzt_units("mm")
    header["descrip"] = description.encode("ascii", "replace")[:79]
    header.set_data_offset(352)
    with replacing(path) as partial, partial.open("wb") as file:
        stream = igzip.IGzipFile("", "wb", 1, file, mtime=0) if path.suffix.lower() == ".gz" else file
        with stream:
            stream.write(header.binaryblock + bytes(4))
            for slab in _in_file_order(image.values):
                stream.write(slab.T.data)


def _in_file_order(values: np.ndarray) -> Iterator[np.ndarray]:
    """Give slabs in Fortran order, each until the next is asked for. Only the box round the contents is transposed."""
    if abs(values.strides[0]) == values.itemsize:
        yield from map(np.asfortranarray, slabs_of(values))
        return
    box = (window_of(values) or (slice(0), slice(0)))[:2]
    room = np.zeros((*values.shape[:2], SLAB_SLICES), values.dtype, "F")
    for slab in slabs_of(values):
        copy_slab(slab[box], room[box][..., : slab.shape[2]])
        yield room[..., : slab.shape[2]]


def write_like(values: np.ndarray, study: Study, path: Path, description: str = "") -> None:
    """Write an array on the grid of a study's PET, in the axis order of its input."""
    write_nifti(Image(study.stored_order.undo(values), study.stored_grid), path, description, study.nifti_forms)


def write_suv(study: Study, path: Path) -> None:
    write_like(study.suv, study, path, " ".join(("body-weight SUV.", *study.warnings)))
