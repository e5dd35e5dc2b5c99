"""Volume files: NIfTI, and MHA and NRRD through SimpleITK."""

import io
import math
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip

from mamip.imaging.grid import Grid, check_size
from mamip.io.tree import File
from mamip.plumbing.errors import Refusal, one_line, require_extra

_ENDING = re.compile(r"\.(nii(\.gz)?|mha|nrrd)$", re.I)
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}


@dataclass(frozen=True, eq=False)
class Volume:
    """Values as stored, scaled, with their grid."""

    values: np.ndarray
    grid: Grid
    nifti_header: Any = None
    warnings: tuple[str, ...] = ()


def is_volume(name: str) -> bool:
    return bool(_ENDING.search(name))


def stem(name: str) -> str:
    """A volume file's name without its ending."""
    return _ENDING.sub("", name)


def read_volume(file: File) -> Volume:
    try:
        if not file.name.lower().endswith((".nii", ".nii.gz")):
            return _read_itk(file)
        with file.open() as stream:
            return _read_nifti(igzip.open(stream) if file.name.lower().endswith(".gz") else stream)
    except (Refusal, MemoryError):
        raise
    except FileNotFoundError:
        raise Refusal("the file does not exist. Check the path.") from None
    except Exception as error:
        raise Refusal(f"the file is cut off, damaged or not a volume ({one_line(error)}). Copy it again.") from error


def _read_nifti(stream: IO[bytes]) -> Volume:
    import nibabel

    start = stream.read(540)
    kinds = [kind for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header) if kind.may_contain_header(start)]
    if not kinds:
        raise ValueError("it has no NIfTI header")
    header = kinds[0](start[: kinds[0].sizeof_hdr], check=False)
    shape, dtype = header.get_data_shape(), header.get_data_dtype()
    check_size(shape)
    if math.prod(shape[3:]) > 1:
        raise Refusal(f"it is a dynamic or multi-channel volume of shape {shape}. Give one static frame.")
    if dtype.kind not in "iuf":
        raise Refusal(f"its voxels are of type {dtype}, not plain numbers. Give the PET volume itself.")
    grid, warnings = _nifti_grid(header)
    # Read straight into untouched memory, so that a header which overstates its size costs nothing.
    data = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
    stream.seek(max(header.get_data_offset(), header.single_vox_offset))
    for offset in range(0, len(data), 1 << 22):
        block = data[offset : offset + (1 << 22)]
        if stream.readinto(block.data) != len(block):  # type: ignore[attr-defined]
            raise EOFError("it ends before its last voxel")
    stream.read(io.DEFAULT_BUFFER_SIZE)  # reaching the end makes gzip compare its checksum
    values = data.view(dtype).reshape(shape[:3], order="F")
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0):
        values = values.astype(np.float32)
        values *= slope
        values += intercept
    return Volume(values, grid, header, warnings)


def _nifti_grid(header: Any) -> tuple[Grid, tuple[str, ...]]:
    mm = _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    forms = [header.get_sform()] if header["sform_code"] > 0 else []
    if header["qform_code"] > 0:
        header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1  # the standard reads 0 as 1
        try:
            forms.append(header.get_qform())
        except Exception:  # a broken qform matters only where there is no sform
            if not forms:
                raise
    if not forms:
        raise Refusal(
            "it has no orientation (neither qform nor sform is set), so left and right are unknown. "
            "Convert it again from DICOM."
        )
    affines = [np.diag([mm, mm, mm, 1]) @ RAS_TO_LPS @ form for form in forms]
    grid = Grid(header.get_data_shape()[:3], affines[0])
    last = np.array([[0, 0, 0, 1], [*grid.shape, 1]]).T
    if np.abs((affines[0] - affines[-1]) @ last).max() > 0.5 * grid.spacing_mm.min():
        return grid, ("The file's qform and sform differ. The sform was used.",)
    return grid, ()


def _read_itk(file: File) -> Volume:
    require_extra("itk", "Reading MHA and NRRD", "SimpleITK")
    import SimpleITK

    # SimpleITK mishandles accents in Windows paths and cannot read from a zip, so it is given a copy.
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / f"volume{Path(file.name).suffix.lower()}"
        with file.open() as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        reader = SimpleITK.ImageFileReader()
        reader.SetFileName(str(copy))
        reader.ReadImageInformation()
        shape, dimensions = reader.GetSize(), reader.GetDimension()
        check_size(shape)
        if dimensions < 3 or math.prod(shape[3:]) > 1 or reader.GetNumberOfComponents() > 1:
            raise Refusal(f"it is not one static 3D volume (its shape is {shape}). Give one frame.")
        if copy.suffix == ".nrrd" and not reader.HasMetaDataKey("NRRD_space"):
            raise Refusal("it has no orientation (no `space` field), so left and right are unknown. Convert it again.")
        image = reader.Execute()
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (dimensions, -1))[:3, :3] * image.GetSpacing()[:3]
    affine[:3, 3] = image.GetOrigin()[:3]
    return Volume(SimpleITK.GetArrayFromImage(image).T.reshape(shape[:3]), Grid(shape[:3], affine))
