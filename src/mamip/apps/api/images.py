"""Takes scans and masks from files and from memory through the same checks."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

import numpy as np

from mamip.domain.study import Study
from mamip.io.discovery import read_study
from mamip.io.inputs import study_of_volume
from mamip.io.nifti import write_suv
from mamip.io.overrides import Overrides, SuvOptions
from mamip.io.volume import Volume, from_array, from_itk, from_nibabel
from mamip.notices import Notice
from mamip.plumbing.errors import Misuse, Refusal
from mamip.store.names import COMPARISON, OUTLINES

if TYPE_CHECKING:
    import nibabel
    import SimpleITK

ImageLike: TypeAlias = "str | os.PathLike[str] | nibabel.Nifti1Image | SimpleITK.Image | np.ndarray"


def read_scan(
    image: "ImageLike | Study",
    series: str | None = None,
    *,
    ras_affine: np.ndarray | None = None,
    **suv: Unpack[SuvOptions],
) -> Study:
    """Read one PET scan as checked body-weight SUV.

    Args:
        image: A volume file, a DICOM folder or zip, a nibabel or SimpleITK image, or an array.
        series: Of several PET series, the number, description, UID or folder name of the one to read.
        ras_affine: For an array, the 4 x 4 matrix from its indices to mm towards the patient's right, front and head.
            That is how nibabel has it.
        suv: See `SuvOptions`.
    """
    overrides = Overrides(**suv)
    if isinstance(image, Study):
        if series or ras_affine is not None or overrides.given():
            raise Misuse("a Study has been read already, so it takes no options for reading.")
        return image
    if (volume := volume_in_memory(image, ras_affine)) is None:
        path = Path(image)  # type: ignore[arg-type]
        if (path / OUTLINES).exists() or (path / COMPARISON).exists():
            raise Refusal(
                f"{path} holds a result, which mamip.load opens with all that a reader has decided. "
                "To read its scan afresh, give mamip.load(folder).study."
            )
        return read_study(path, series, overrides)
    if series:
        raise Misuse("`series=` chooses among DICOM files, and this image is in memory.")
    return study_of_volume(volume, overrides)


def volume_in_memory(image: Any, ras_affine: np.ndarray | None) -> Volume | None:
    """Give an image in memory as a volume, or None for a path."""
    if isinstance(image, np.ndarray) != (ras_affine is not None):
        raise Misuse("an array has no orientation of its own, so it needs `ras_affine=`. Nothing else takes that.")
    if ras_affine is not None:
        return from_array(image, ras_affine)
    if isinstance(image, str | os.PathLike):
        return None
    if hasattr(image, "dataobj"):
        return from_nibabel(image)
    if hasattr(image, "GetDirection"):
        return from_itk(image)
    raise Misuse(f"a {type(image).__name__} is neither a path, a nibabel or SimpleITK image, nor an array.")


def convert(path: str | Path, out: str | Path, series: str | None = None, **suv: Unpack[SuvOptions]) -> Study:
    """Write one scan as body-weight SUV in NIfTI, on its own grid.

    Args:
        path: A DICOM folder or zip, or a volume file.
        out: The .nii.gz or .nii file to write.
        series: As for `read_scan`.
        suv: See `SuvOptions`.
    """
    if Path(out).exists() and Path(path).exists() and Path(out).samefile(path):
        raise Refusal(f"{out} is the input itself. Choose another name for the output.")
    study = read_study(path, series, Overrides(**suv), strict=False)
    if study.not_pet:
        study = study.noting(Notice.of("not_pet", reason=study.not_pet))
    write_suv(study, Path(out))
    return study
