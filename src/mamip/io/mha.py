"""Writes a volume as MHA."""

import shutil
from pathlib import Path

from mamip.imaging.image import Image
from mamip.plumbing.errors import require_extra
from mamip.plumbing.files import plain_temporary_folder, replacing


def write_mha(image: Image, path: Path) -> None:
    require_extra("itk", "Writing MHA", "SimpleITK")
    import SimpleITK

    grid, volume = image.grid, SimpleITK.GetImageFromArray(image.values.T)
    volume.SetSpacing(grid.spacing_mm.tolist())
    volume.SetOrigin(grid.affine[:3, 3].tolist())
    volume.SetDirection((grid.affine[:3, :3] / grid.spacing_mm).ravel().tolist())
    with plain_temporary_folder() as folder, replacing(path) as partial:
        SimpleITK.WriteImage(volume, plain := str(Path(folder, "volume.mha")), useCompression=True)
        shutil.copyfile(plain, partial)
