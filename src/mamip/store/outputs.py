"""Writes every file that a reading gives into an empty folder."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path

from PIL.Image import Image as Picture

from mamip.domain.reading import TABLE_COLUMNS, Reading
from mamip.domain.sign_off import SignOff
from mamip.imaging.image import Image
from mamip.io.csv_files import write_csv
from mamip.io.nifti import write_like, write_nifti
from mamip.plumbing.files import digest, write_text
from mamip.report.pdf import write_pdf
from mamip.report.picture import overview, picture_series
from mamip.report.referral import Referral
from mamip.report.scan_page import Applied, ScanPixels, scan_page
from mamip.store.findings import Edition
from mamip.store.names import DICOM, MASK, ORGANS, OUTLINES, PDF, PICTURE, REPORT, TABLE, TEXT
from mamip.store.state import write_outlines
from mamip.version import __version__


def write_outputs(
    reading: Reading,
    folder: Path,
    title: str,
    sign_off: SignOff,
    edition: Edition | None,
    applied: Applied,
    pixels: ScanPixels | None,
) -> None:
    """Write all but findings.json, and with an edition the DICOM objects too."""
    with ThreadPoolExecutor(2) as beside:  # compressing leaves the interpreter to the rest
        referral = replace(Referral.of(reading, title), sign_off=sign_off)
        compressing = [
            beside.submit(write_report, referral, folder / REPORT, title, applied, pixels),
            beside.submit(write_mask, reading, folder / MASK),
            beside.submit(_write_organs, reading, folder / ORGANS),
        ]
        picture = overview(reading)
        compressing.append(beside.submit(picture.save, folder / PICTURE, compress_level=1))
        write_outlines(reading, folder / OUTLINES)
        write_csv(folder / TABLE, TABLE_COLUMNS, reading.table())
        write_text(folder / TEXT, referral.text())
        write_pdf(referral, folder / PDF)
        if edition:
            _write_dicom(reading, sign_off, picture.copy(), folder, edition)
        for written in compressing:
            written.result()


def _write_dicom(reading: Reading, sign_off: SignOff, picture: Picture, folder: Path, edition: Edition) -> None:
    from mamip.io.dicom_results import write_dicom
    from mamip.io.dicom_results.context import Predecessor

    predecessors, pdf = [Predecessor(**uids) for uids in edition.supersedes], (folder / PDF).read_bytes()
    write_dicom(reading, picture_series(reading, picture), pdf, folder / DICOM, predecessors, edition.made, sign_off)


def write_report(referral: Referral, path: Path, title: str, applied: Applied, pixels: ScanPixels | None) -> None:
    write_text(path, scan_page(referral, title, applied, pixels))


def _write_organs(reading: Reading, path: Path) -> None:
    if reading.anatomy:
        write_like(
            reading.anatomy.organs.values, reading.study, path, "research use; see organ_labels in findings.json"
        )


def write_mask(reading: Reading, path: Path) -> None:
    model, flag = reading.model, "UNLIKE TRAINING DATA; " if reading.unlike_training_data else ""
    if any(notice.code == "series_cropped" for notice in reading.notices):
        flag += "CROPPED SERIES; "
    learnt, rule = "simulation" if model.simulated_only else model.trained_on, reading.recipe.volume_rule or "default"
    description = f"{flag}research use; {model.name}; {learnt}; rule {rule}"
    write_nifti(Image(reading.mask(), reading.study.stored_grid), path, description, reading.study.nifti_forms)


def next_edition(
    reading: Reading, sign_off: SignOff, last: Edition | None, last_objects: Path, sent: list[str] | None
) -> Edition:
    """Give the last edition again if the objects would say the same, and otherwise one that supersedes it.

    `sent` holds the reports that a node has sent, and is None for a folder that users take their objects from.
    """
    from mamip.io.dicom_results import as_predecessor

    study, last = reading.study, last or Edition()
    said = [(reading.row(x), x.region.checksum) for x in reading.lesions]
    whole = reading.letter, reading.references, reading.volume_rule
    warnings = sorted(str(notice) for notice in reading.notices if notice.code != "supersedes")
    cited = study.dicom, study.ct and study.ct.series
    stated = reading.run, reading.revision, reading.state, reading.written_on, study.pet.digest, study.tracer
    signed = sign_off.cautions(), sign_off.closing("")
    content = digest(stated, said, whole, warnings, cited, signed, __version__)
    if content == last.content:
        return last
    earlier = as_predecessor(last_objects)
    has_left = earlier is not None and (sent is None or earlier.report_uid in sent)
    supersedes = [*last.supersedes, *([asdict(earlier)] if earlier and has_left else [])]
    made = datetime.now().replace(microsecond=0) if supersedes or sign_off.signature else None
    return Edition(content=content, supersedes=supersedes, made=made)
