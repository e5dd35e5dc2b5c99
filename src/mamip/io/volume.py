"""Reads volumes from files and from memory: NIfTI, and through SimpleITK also MHA and NRRD."""

import io
import math
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip
from numpy.typing import DTypeLike

from mamip.imaging.grid import RAS_TO_LPS, Grid, check_size
from mamip.imaging.image import Image
from mamip.imaging.layout import laid_upright, slabs_of
from mamip.io.tree import File
from mamip.notices import Notice
from mamip.plumbing.errors import Misuse, Refusal, one_line, require_extra
from mamip.plumbing.files import plain_temporary_folder

_ENDING = re.compile(r"\.((nii|hdr)(\.gz)?|mha|nrrd)$", re.I)
_BLOCK_BYTES = 1 << 22
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_FORMS = (
    *("qform_code", "sform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units"),
)


@dataclass(frozen=True, eq=False)
class Volume:
    """A volume has a file's values in their stored axis order, with the header's scale applied, and their grid."""

    image: Image
    nifti_forms: dict[str, Any] | None = None
    notices: tuple[Notice, ...] = ()

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(map(str, self.notices))


def is_volume(name: str) -> bool:
    return bool(_ENDING.search(name))


def is_nifti(name: str) -> bool:
    return is_volume(name) and not name.lower().endswith((".mha", ".nrrd"))


def stem(name: str) -> str:
    """Give a volume file's name without its ending."""
    return _ENDING.sub("", name)


def voxels_file(file: File) -> File:
    """Give the file itself, or the .img beside a .hdr."""
    if not (ending := re.search(r"\.hdr(\.gz)?$", file.name, re.I)):
        return file
    choices = [file.with_ending(ending[0], new) for new in (".img", ".IMG", ".img.gz")]
    return next((choice for choice in choices if choice.exists()), choices[0])


def header_file(file: File) -> File:
    """Give the .hdr beside an .img, or else the file itself."""
    ending = re.search(r"\.img(\.gz)?$", file.name, re.I)
    choices = [file.with_ending(ending[0], new) for new in (".hdr", ".HDR", ".hdr.gz")] if ending else []
    return next((choice for choice in choices if choice.exists()), file)


def read_volume(file: File, slices: int | None = None, upright_as: DTypeLike | None = None) -> Volume:
    """Read a volume file. With `slices`, a NIfTI file is read only that far.

    With `upright_as`, the values get that type, and their upright view is in C order. That spares a later copy.
    """
    with _failures_named():
        if is_nifti(file.name):
            return _read_nifti(file, slices, upright_as)
        image = from_itk(read_itk(file)).image
        if upright_as is not None:
            image = Image(laid_upright(slabs_of(image.values), image.grid, upright_as), image.grid)
        return Volume(image)


def nifti_shape(file: File) -> tuple[int, ...]:
    """Give the shape that a NIfTI file's header states."""
    with _failures_named():
        return tuple(_nifti_header(file).get_data_shape())


def from_nibabel(image: Any) -> Volume:
    import nibabel

    if not isinstance(image.header, nibabel.Nifti1Header):
        raise Refusal(f"a {type(image).__name__} does not state left and right as NIfTI does. Give a NIfTI image.")
    header = image.header.copy()
    if image.affine is not None and not np.allclose(image.affine, header.get_best_affine(), atol=1e-3):
        header.set_sform(image.affine, "aligned")  # it was changed in memory
        header.set_qform(None)
    _check_static(image.shape, image.get_data_dtype())
    grid, notices = _nifti_grid(header)
    with _failures_named():
        return Volume(Image(np.asanyarray(image.dataobj).reshape(grid.shape), grid), _forms(header), notices)


def from_itk(image: Any) -> Volume:
    import SimpleITK

    values = SimpleITK.GetArrayFromImage(image).T
    _check_static((*image.GetSize(), image.GetNumberOfComponentsPerPixel())[: values.ndim], values.dtype)
    return Volume(Image(values.reshape(image.GetSize()[:3]), itk_grid(image)))


def from_array(values: np.ndarray, ras_affine: np.ndarray) -> Volume:
    _check_static(values.shape, values.dtype)
    if np.shape(ras_affine) != (4, 4):
        raise Misuse(f"`ras_affine=` must be a 4 x 4 matrix, not one of shape {np.shape(ras_affine)}.")
    return Volume(Image(values.reshape(values.shape[:3]), Grid(values.shape[:3], RAS_TO_LPS @ ras_affine)))


def read_itk(file: File) -> Any:
    """Read an MHA or NRRD file as a SimpleITK image, with its metadata."""
    require_extra("itk", "Reading MHA and NRRD", "SimpleITK")
    import SimpleITK

    # SimpleITK mishandles accents in Windows paths and cannot read from a zip, so it is given a copy.
    with _failures_named(), plain_temporary_folder() as folder:
        copy = Path(folder) / f"volume{Path(file.name).suffix.lower()}"
        with file.open() as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        reader = SimpleITK.ImageFileReader()
        reader.SetFileName(str(copy))
        reader.ReadImageInformation()
        check_size((*reader.GetSize(), reader.GetNumberOfComponents()))
        if copy.suffix == ".nrrd" and not reader.HasMetaDataKey("NRRD_space"):
            raise Refusal("it has no orientation (no `space` field), so left and right are unknown. Convert it again.")
        return reader.Execute()


def itk_grid(image: Any) -> Grid:
    affine, dimensions = np.eye(4), image.GetDimension()
    affine[:3, :3] = np.reshape(image.GetDirection(), (dimensions, -1))[:3, :3] * image.GetSpacing()[:3]
    affine[:3, 3] = image.GetOrigin()[:3]
    return Grid(image.GetSize()[:3], affine)


@contextmanager
def _failures_named() -> Iterator[None]:
    try:
        yield
    except (Refusal, MemoryError):
        raise
    except Exception as error:
        raise Refusal(f"the file is cut off, damaged or not a volume ({one_line(error)}). Copy it again.") from error


@contextmanager
def _unpacked(file: File) -> Iterator[IO[bytes]]:
    with file.open() as stream:
        yield igzip.open(stream) if file.name.lower().endswith(".gz") else stream


def _check_static(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    check_size(shape)
    if len(shape) < 3:
        raise Refusal(f"it has the shape {shape}, and a 3D volume is needed.")
    if math.prod(shape[3:]) > 1:
        raise Refusal(f"it is a dynamic or multi-channel volume of shape {shape}. Give one static frame.")
    if dtype.kind not in "biuf":
        raise Refusal(f"its voxels are of type {dtype}, not plain numbers. Give the volume itself.")


def _nifti_header(file: File) -> Any:
    import nibabel

    with _unpacked(file) as stream:
        start = stream.read(540)
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        if kind.may_contain_header(start):
            return kind(start[: kind.sizeof_hdr], check=False)
    if voxels_file(file) != file:
        raise Refusal("it is an Analyze or Interfile header, which does not state left and right. Convert it to NIfTI.")
    raise ValueError("it has no NIfTI header")


def _read_nifti(file: File, slices: int | None, upright_as: DTypeLike | None) -> Volume:
    header, voxels = _nifti_header(file), voxels_file(file)
    _check_static(header.get_data_shape(), header.get_data_dtype())
    grid, notices = _nifti_grid(header)
    grid = grid.part((*grid.shape[:2], min(slices, grid.shape[2]))) if slices else grid
    with _unpacked(voxels) as stream:
        stream.seek(max(header.get_data_offset(), header.single_vox_offset if voxels == file else 0))
        if upright_as is not None:
            shapes = (slab.shape for slab in slabs_of(np.broadcast_to(0, grid.shape)))
            values = laid_upright((_read_voxels(stream, header, shape) for shape in shapes), grid, upright_as)
        else:
            values = _read_voxels(stream, header, grid.shape)
        stream.read(io.DEFAULT_BUFFER_SIZE)  # reaching the end makes gzip compare its checksum
    return Volume(Image(values, grid), _forms(header), notices)


def _read_voxels(stream: IO[bytes], header: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Read and scale the next slices. They go into untouched memory, so that a header's false size costs none."""
    dtype = header.get_data_dtype()
    data = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
    for offset in range(0, len(data), _BLOCK_BYTES):
        block = data[offset : offset + _BLOCK_BYTES]
        if stream.readinto(block.data) != len(block):  # type: ignore[attr-defined]
            raise EOFError("it ends before its last voxel")
    values = data.view(dtype).reshape(shape, order="F")
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0):
        values = values.astype(np.float32)
        values *= slope
        values += intercept
    return values


def _forms(header: Any) -> dict[str, Any]:
    return {name: np.nan_to_num(header[name]).tolist() for name in _FORMS}


def _nifti_grid(header: Any) -> tuple[Grid, tuple[Notice, ...]]:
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
        return grid, (Notice("forms_differ"),)
    return grid, ()
