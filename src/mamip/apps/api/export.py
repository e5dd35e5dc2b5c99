"""This module exports an output folder as the tables of a clinical study."""

from pathlib import Path

from mamip.domain.outline import DEFAULT_RULE
from mamip.domain.recipe import Recipe
from mamip.export.study import Export, Request, export_study
from mamip.plumbing.errors import Misuse, Refusal, require_extra
from mamip.plumbing.files import real


def export(
    results: str | Path,
    out: str | Path,
    *,
    volume_rule: str | None = None,
    patients: str | Path | None = None,
    reviewed_only: bool = False,
    second_read: str | Path | None = None,
    first_answer: bool = False,
    images: bool = False,
    radiomics: bool = False,
    identities: bool = False,
    key: str | Path | None = None,
    workers: int | None = None,
) -> Export:
    """Write the tables of a study, without identities, and a page that describes its cohort. No result is changed.

    Args:
        results: The output folder of `detect`.
        out: The study's folder. It must be empty, or that of an earlier export.
        volume_rule: The rule for lesion volumes. The default is the one that all scans were read under, or else "suv4".
        patients: A CSV or .xlsx table with each scan's patient and date, which volume files lack, and its PSA.
        reviewed_only: Whether to leave out the scans with findings that no reader has decided on.
        second_read: Another output folder with the same scans, for the agreement of the two reads.
        first_answer: Whether to give the agreement of the reader with what the model found before the review.
        images: Whether to add the reviewed scans' PETs and masks, as a cohort for `train`. A PET still shows a face.
        radiomics: Whether to add each lesion's radiomics. It needs the extra of that name.
        identities: Whether to add IDs, names, dates and comments, for tables that stay in the hospital.
        key: The file of the pseudonyms' key, which is made if it is not there. By default it lies in `results`.
        workers: The number of processes on this machine. The default is one for each core.
    """
    if second_read and first_answer:
        raise Misuse("`second_read=` and `first_answer=` each name the second read. Give one of them.")
    if second_read and real(second_read) == real(results):
        raise Misuse("`second_read=` is the first read itself. Give another output folder, or use `first_answer=`.")
    if key and Path(key).is_dir():
        raise Refusal(f"`key=` names a file, and {key} is a folder.")
    if radiomics:
        require_extra("radiomics", "Radiomics", "mirp")
    request = Request(
        real(results),
        Path(out),
        volume_rule=(Recipe(volume_rule=volume_rule).volume_rule or DEFAULT_RULE) if volume_rule else None,
        patients=Path(patients) if patients else None,
        key=Path(key) if key else None,
        reviewed_only=reviewed_only,
        second_read=real(second_read) if second_read else None,
        first_answer=first_answer,
        images=images,
        radiomics=radiomics,
        identities=identities,
        workers=workers,
    )
    return export_study(request)
