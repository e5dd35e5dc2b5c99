"""Makes the program small and its files few. Explorer's unzipping and a virus scanner take their time for each file."""

import py_compile
import shutil
import warnings
from pathlib import Path
from zipfile import ZipFile

_UNUSED_IN_PYTHON = (
    *("Lib/ensurepip", "Lib/idlelib", "Lib/lib2to3", "Lib/pydoc_data", "Lib/site-packages", "Lib/test", "Lib/venv"),
    *("Lib/distutils", "Lib/msilib", "Lib/tkinter", "Lib/turtle*", "Lib/**/__pycache__"),
    *("_ctypes_test.pyd", "_msi.pyd", "_test*.pyd", "_tkinter.pyd", "winsound.pyd", "xx*.pyd"),
)
_UNUSED_IN_PACKAGES = (
    *("bin", "share", ".lock", "*.whl", "**/tests", "**/py.typed", "*.dist-info/direct_url.json"),
    *(f"**/*.{ending}" for ending in ("a", "c", "cpp", "exe", "h", "lib", "pxd", "pxi", "pyi", "pyx")),
    *("mamip/bundled/*.safetensors", "matplotlib/mpl-data/sample_data", "matplotlib/backends/web_backend"),
    *(
        "numba/cuda",
        "numba/np/ufunc/tbbpool.*",
        "numpy/distutils",
        "numpy/f2py/src",
        "numpy/random/_examples",
        "PIL/_avif.*",
        "PIL/_imagingtk.*",
    ),
    *("onnxruntime/capi/onnxruntime.dll", "onnxruntime/datasets", "onnxruntime/quantization"),
    *("onnxruntime/tools", "onnxruntime/transformers", "pydicom/data/test_files", "pydicom/data/charset_files"),
    *("pynetdicom/apps", "reportlab/fonts/*.[ap]f[bm]", "reportlab/fonts/DarkGarden*", "reportlab/fonts/hb-test.ttf"),
)
_READ_FROM_ARCHIVES = ("tzdata",)
"""These packages hold data, which is read from an archive as well as from a folder."""
REPLACEABLE = ("bidi",)
"""These packages are under the LGPL. They stay as their source, in a folder that a user can replace."""


def remove_unused(program: Path) -> None:
    for folder, patterns in ((program, _UNUSED_IN_PYTHON), (program / "packages", _UNUSED_IN_PACKAGES)):
        for pattern in patterns:
            for path in list(folder.glob(pattern)):
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink(missing_ok=True)


def compile_and_pack(program: Path, archive_name: str) -> None:
    """Move the standard library and the packages that are only Python into one archive, and compile the others."""
    packages = [path for path in (program / "packages").iterdir() if path.name not in REPLACEABLE]
    packed = [path for path in packages if path.name in _READ_FROM_ARCHIVES or _is_only_python(path)]
    with ZipFile(program / archive_name, "w") as archive:
        for root, folder in [(program / "Lib", program / "Lib"), *((path.parent, path) for path in packed)]:
            for file in sorted(filter(Path.is_file, folder.rglob("*"))):
                stored = _compile(file, root, file.with_suffix(".pyc")) if file.suffix == ".py" else file
                archive.write(stored, stored.relative_to(root))
            shutil.rmtree(folder)
    for package in set(packages) - set(packed):
        for source in package.rglob("*.py") if package.is_dir() else [package]:
            if source.suffix == ".py":
                _compile(source, package.parent)


def _is_only_python(package: Path) -> bool:
    """Tell whether it has neither data nor an extension, nor a folder that only Python's search on disk would find."""
    folders = [package, *(path for path in package.rglob("*") if path.is_dir())]
    return all((folder / "__init__.py").is_file() for folder in folders) and all(
        path.is_dir() or path.suffix == ".py" for path in package.rglob("*")
    )


def _compile(source: Path, root: Path, target: Path | None = None) -> Path:
    """Write byte code that Python takes whatever the source's date is, since unzipping changes that."""
    with warnings.catch_warnings(action="ignore"):
        written = py_compile.compile(
            str(source),
            cfile=str(target) if target else None,
            dfile=source.relative_to(root).as_posix(),
            doraise=True,
            invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
        )
    return Path(str(written))
