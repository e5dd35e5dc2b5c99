"""Sees that every DLL that the program imports is in the zip, or in a plain Windows 10."""

import re
import shutil
from functools import cache
from pathlib import Path

import pefile

_IN_WINDOWS_10 = {
    *("advapi32", "bcrypt", "bcryptprimitives", "comctl32", "crypt32", "dbghelp", "dxgi", "gdi32", "iphlpapi"),
    *("kernel32", "msvcrt", "ntdll", "ole32", "oleaut32", "propsys", "psapi", "rpcrt4", "setupapi", "shell32"),
    *("shlwapi", "ucrtbase", "user32", "userenv", "version", "winhttp", "ws2_32", "wsock32"),
}
_API_SET = re.compile(r"api-ms-win-(core|crt)-.*")
"""Windows 10 resolves these names by itself."""
_IMPORT_TABLES = ("IMPORT", "DELAY_IMPORT")


def binaries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".dll", ".exe", ".pyd"))


def add_imported(program: Path, source: Path) -> None:
    """Copy from `source` the DLLs that the program lacks, and those that they import in turn."""
    offered = {path.name.lower(): path for path in binaries(source)}
    waiting = binaries(program)
    while waiting:
        binary = waiting.pop()
        for name in _imports(binary):
            if name in offered and not _is_in_windows(name) and not _found(name, binary, program):
                waiting.append(Path(shutil.copy(offered[name], program)))


def unmet_imports(program: Path) -> list[str]:
    """Name each missing DLL, and each function that a DLL of the zip lacks, as one of an older runtime would."""
    faults = []
    for binary in binaries(program):
        for name, functions in _imports(binary).items():
            if _is_in_windows(name):
                continue
            if not (library := _found(name, binary, program)):
                faults.append(
                    f"{binary.relative_to(program)} imports {name}, which neither the zip nor Windows 10 has."
                )
            elif lacking := sorted(functions - _exports(library)):
                faults.append(f"{binary.relative_to(program)} imports {lacking[0].decode()}, which {name} lacks.")
    return faults


def _is_in_windows(name: str) -> bool:
    return name.removesuffix(".dll") in _IN_WINDOWS_10 or bool(_API_SET.fullmatch(name))


def _found(name: str, binary: Path, program: Path) -> Path | None:
    """Look where Python does: beside the binary, in its package's `.libs` folder, and beside python.exe."""
    package = binary.relative_to(program).parts[1:2]
    folders = (binary.parent, *(program / "packages" / f"{top}.libs" for top in package), program)
    return next((path for folder in folders for path in folder.glob("*") if path.name.lower() == name), None)


@cache
def _imports(binary: Path) -> dict[str, set[bytes]]:
    """Give the names of the DLLs that a binary imports, with the functions that it takes from each."""
    imports: dict[str, set[bytes]] = {}
    with _parsed(binary, *_IMPORT_TABLES) as image:
        for table in _IMPORT_TABLES:
            for entry in getattr(image, f"DIRECTORY_ENTRY_{table}", []):
                named = (
                    function.name for function in entry.imports if function.name and not function.import_by_ordinal
                )
                imports.setdefault(entry.dll.decode().lower(), set()).update(named)
    return imports


@cache
def _exports(library: Path) -> set[bytes]:
    with _parsed(library, "EXPORT") as image:
        return {symbol.name for symbol in image.DIRECTORY_ENTRY_EXPORT.symbols}


def _parsed(binary: Path, *tables: str) -> pefile.PE:
    image = pefile.PE(binary, fast_load=True, max_symbol_exports=1 << 16)
    image.parse_data_directories([pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{table}"] for table in tables])
    return image
