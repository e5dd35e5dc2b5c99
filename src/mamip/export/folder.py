"""This module writes a study's folder, which holds what the last export wrote and nothing of an earlier one."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from mamip.export.columns import TABLES, Column
from mamip.export.images import COHORT, COHORT_COLUMNS, FOLDERS
from mamip.export.page import FIGURES, PAGE, write_study_page
from mamip.export.pseudonyms import Key
from mamip.export.radiomics import feature_columns
from mamip.export.rows import Row
from mamip.export.workbook import write_workbook
from mamip.io.csv_files import write_csv
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import check_replaceable, make_private_folder, real, write_text
from mamip.version import __version__

WORKBOOK, _ABOUT, _SIMULATED = "study.xlsx", "export.json", "simulation.json"
_WRITTEN = (
    *(f"{name}.csv" for name in TABLES),
    *(WORKBOOK, PAGE, COHORT, _SIMULATED),
    *(f"{FIGURES}/{name}.{ending}" for name in ("waterfall", "courses", "bland-altman") for ending in ("png", "svg")),
    *(f"{folder}/S-*.nii.gz" for folder in FOLDERS.values()),
)
"""These patterns cover all that an export may write. Other files in the folder are the user's, and stay."""


def claim_folder(folder: Path, key_file: Path, kept_apart: Iterable[Path]) -> Key:
    """Take a folder for the export, and return the key of the pseudonyms.

    A folder is refused if it holds something else, would hold identities, or was made with another key.
    """
    for path in (key_file, *kept_apart):
        if real(path).is_relative_to(real(folder)):
            raise Refusal(f"{path} names patients, so it must not lie in the study's folder. Choose another folder.")
    is_export = (folder / _ABOUT).exists()
    if not is_export and folder.exists() and (not folder.is_dir() or _other_files(folder, ())):
        raise Refusal(f"{folder} holds other files. Choose an empty folder, or that of an earlier export.")
    key = Key.at(key_file, folder if is_export else None)
    if not is_export:
        make_private_folder(folder)
        write_text(folder / _ABOUT, json.dumps({"format": 1, "key": key.fingerprint, "complete": False}))
    elif key.fingerprint not in (folder / _ABOUT).read_text(encoding="utf-8", errors="replace"):
        raise Refusal(
            f"{folder} was made with another key than {key_file}. Name it with `key=`, or choose a new folder."
        )
    check_replaceable(*(path for path in _written_before(folder) if path.parent == folder))
    return key


def others_in(folder: Path) -> list[str]:
    """Name what no export has put into a study's folder."""
    return _other_files(folder, {_ABOUT, *(pattern.partition("/")[0] for pattern in _WRITTEN)})


def _other_files(folder: Path, known: Collection[str]) -> list[str]:
    return sorted(path.name for path in folder.iterdir() if path.name not in known and not path.name.startswith("."))


def published(tables: Mapping[str, Sequence[Row]], identities: bool) -> dict[str, list[Row]]:
    """Give the tables with their named columns alone, and the dictionary of those. Empty text becomes None."""
    columns = _columns(tables, identities)
    dictionary = [
        {"table": table, "column": column.name, "unit": column.unit, "definition": column.definition}
        for table, of_table in columns.items()
        for column in of_table
        if table != "dictionary"
    ]
    rows = {**tables, "dictionary": dictionary}
    return {
        table: [{x.name: None if (value := row.get(x.name)) == "" else value for x in of_table} for row in rows[table]]
        for table, of_table in columns.items()
    }


def write_folder(
    folder: Path,
    tables: Mapping[str, Sequence[Row]],
    cohort: Sequence[Row],
    notes: Sequence[str],
    key: Key,
    identities: bool,
) -> None:
    """Write the published tables. Until the last file is written, export.json says that the export is not complete."""
    about = {
        "format": 1,
        "mamip_version": __version__,
        "key": key.fingerprint,
        "identities": identities,
        "notes": notes,
    }
    write_text(folder / _ABOUT, json.dumps(about | {"complete": False}, indent=1))
    names = {table: [column.name for column in columns] for table, columns in _columns(tables, identities).items()}
    for table, rows in tables.items():
        write_csv(folder / f"{table}.csv", names[table], rows, marked=True)
    write_workbook(folder / WORKBOOK, tables, names)
    written = {*(folder / f"{table}.csv" for table in tables), folder / WORKBOOK}
    written |= set(write_study_page(folder, tables, notes))
    if cohort:
        write_csv(folder / COHORT, COHORT_COLUMNS, cohort, marked=True)
        written |= {folder / COHORT, *(folder / row[column] for row in cohort for column in FOLDERS)}
        if all(row["is_simulated"] for row in cohort):  # by this file, a model's card says what it learnt from
            write_text(folder / _SIMULATED, "{}")
            written.add(folder / _SIMULATED)
    for path in set(_written_before(folder)) - written:
        path.unlink()
    write_text(folder / _ABOUT, json.dumps(about | {"complete": True}, indent=1))


def _columns(tables: Mapping[str, Sequence[Row]], identities: bool) -> dict[str, list[Column]]:
    chosen = {
        table: [column for column in columns if identities or not column.identifies]
        for table, columns in TABLES.items()
        if table in tables or table == "dictionary"
    }
    if "radiomics" in chosen:
        chosen["radiomics"] += feature_columns(tables["radiomics"])
    return chosen


def _written_before(folder: Path) -> list[Path]:
    return [path for pattern in _WRITTEN for path in folder.glob(pattern)]
