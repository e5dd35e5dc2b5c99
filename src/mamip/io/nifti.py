"""Volumes as NIfTI, on the input's exact grid."""

from pathlib import Path

import nibabel
import numpy as np
from isal import igzip

from mamip.domain.study import Scan
from mamip.io.volume import RAS_TO_LPS
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import replacing

_GEOMETRY = (
    *("qform_code", "sform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units"),
)


def write_nifti(stored: np.ndarray, scan: Scan, path: Path, description: str = "") -> None:
    """Write an array that is in the axis order of the scan's input."""
    if not path.name.lower().endswith((".nii", ".nii.gz")):
        raise Refusal(f"{path} must end in .nii.gz or .nii.")
    header = nibabel.Nifti1Header()
    header.set_data_shape(stored.shape)
    header.set_data_dtype(stored.dtype)
    if scan.nifti_header is not None:
        for name in _GEOMETRY:
            header[name] = scan.nifti_header[name]
    else:
        affine = RAS_TO_LPS @ scan.stored_grid.affine
        cosines = affine[:3, :3] / scan.stored_grid.spacing_mm
        header.set_qform(affine, code=int(np.allclose(cosines.T @ cosines, np.eye(3), atol=1e-3)))  # it cannot shear
        header.set_sform(affine, code=1)
        header.set_xyzt_units("mm")
    header["descrip"] = description.encode("ascii", "replace")[:79]
    header.set_data_offset(352)
    with replacing(path) as partial, partial.open("wb") as file:
        stream = igzip.IGzipFile("", "wb", 1, file, mtime=0) if path.suffix.lower() == ".gz" else file
        with stream:
            stream.write(header.binaryblock + bytes(4))
            for plane in stored.T:
                stream.write(plane.tobytes())


def write_suv(scan: Scan, path: Path) -> None:
    write_nifti(scan.stored_order.undo(scan.suv), scan, path, "body-weight SUV")
