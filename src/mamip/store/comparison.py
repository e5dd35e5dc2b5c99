"""Writes a comparison's folder: comparison.json, the page, the referrer's report, and the reader's links."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from shutil import copyfile, rmtree
from typing import Any

from filelock import FileLock
from pydantic_core import to_jsonable_python

from mamip.clinical.follow_up import Registration, compare_in_turn, in_order
from mamip.clinical.registration import register
from mamip.domain.comparison import Comparison, Relinking
from mamip.domain.course import along_course
from mamip.domain.reading import Reading
from mamip.domain.sign_off import UNSIGNED, Signature
from mamip.editing.parts import differing
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import check_replaceable, make_private_folder, real, replacing, write_text
from mamip.plumbing.threads import thread_map
from mamip.report.comparison_page import comparison_page
from mamip.report.follow_up import with_follow_up
from mamip.report.pdf import write_pdf
from mamip.report.referral import Referral
from mamip.store.dependents import (
    OUT_OF_DATE,
    compared_folders,
    comparisons_of,
    folder_entry,
    is_out_of_date,
    mark_out_of_date,
    register_comparison,
)
from mamip.store.findings import Findings, Source
from mamip.store.folder import ScanFolder
from mamip.store.journal import Journal, combined
from mamip.store.links import Links, with_links
from mamip.store.names import COMPARISON, FINDINGS, JOURNAL, LINKS, LOCK, OUTDATED, PDF, REPORT, SIGNED, TEXT
from mamip.store.response import keep_signed_response, response_sign_off, why_not_signable
from mamip.version import __version__

_OUTPUTS = (COMPARISON, TEXT, PDF, REPORT)


def check_folder(out: Path) -> None:
    if (out / FINDINGS).exists() or ((out / REPORT).exists() and not (out / COMPARISON).exists()):
        raise Refusal(f"{out} holds another report. Choose another folder for the comparison.")


def write_comparison(
    comparisons: Sequence[Comparison],
    out: Path,
    folders: Sequence[str],
    given: Links | None = None,
    asked_rule: str | None = None,
    one_patient: bool = False,
) -> list[Comparison]:
    """Write every output with the folder's saved links and the given ones, and return what was written.

    `folders` are the scans', in their order. A reading that was never saved has an empty one.
    """
    check_folder(out)
    if given and given.pairs.keys() - _keys(comparisons):
        raise Refusal("the links were made for other scans, or for other runs of them.")
    make_private_folder(out)
    with FileLock(out / LOCK):
        if given:
            save_links(out, Journal(out / JOURNAL), given)
        return write_outputs(comparisons, out, [Path(x) if x else None for x in folders], asked_rule, one_patient)


def save_links(
    out: Path, journal: Journal, given: Links | None = None, author: str | None = None, name: str = ""
) -> None:
    """Put the journal's edits, and then the given links, into links.json. The caller holds the folder's lock."""
    saved = journal.latest("saved")
    unsaved = combined(journal.changes_after(saved.number if saved else 0))
    links = Links.saved_in(out).with_parts({name: change.after for name, change in unsaved.items()})
    if given and (changes := differing(links.parts, {**links.parts, **given.parts})):
        journal.append("edit", author, name=name, words="Applied a links file", changes=changes)
        links = links.with_parts(given.parts)
    write_text(out / LINKS, links.model_dump_json(indent=2))
    journal.append("saved", author, name=name, words="Saved the links")


def with_saved_links(comparisons: Sequence[Comparison], out: Path) -> list[Comparison]:
    links, keys = Links.saved_in(out), _keys(comparisons)
    if any(relinking != Relinking() for key, relinking in links.pairs.items() if key not in keys):
        comparisons = [comparison.noting(Notice("links_not_applied")) for comparison in comparisons]
    return with_links(comparisons, links)


def write_outputs(
    comparisons: Sequence[Comparison], out: Path, folders: Sequence[Path | None], rule: str | None, one_patient: bool
) -> list[Comparison]:
    """The caller holds the folder's lock. Until the last file is written, the folder says that it is out of date."""
    comparisons = along_course(with_saved_links(comparisons, out))
    _write_linked(comparisons, out, folders, rule, one_patient)
    return comparisons


def sign_response(linked: Sequence[Comparison], out: Path, folders: Sequence[Path], signature: Signature) -> None:
    """Sign the comparisons, which have the folder's saved links. The caller holds the folder's lock."""
    comparisons = along_course(list(linked))
    if obstacle := why_not_signable(folders):
        raise Refusal(obstacle)
    scans = _stored_findings(comparisons, folders)
    if is_out_of_date(out) or not all(scans):
        raise Refusal(OUT_OF_DATE)
    check_replaceable(*(out / name for name in _OUTPUTS))
    referral, signature = _referral(comparisons, folders, scans), replace(signature, summary=_summary(comparisons[-1]))
    keep_signed_response(comparisons, referral, out, list(filter(None, scans)), signature)
    _write_linked(comparisons, out, folders, *asked_of(out))


def _write_linked(
    comparisons: Sequence[Comparison], out: Path, folders: Sequence[Path | None], rule: str | None, one_patient: bool
) -> None:
    check_replaceable(*(out / name for name in _OUTPUTS))
    last, readings, scans = comparisons[-1], _readings(comparisons), _stored_findings(comparisons, folders)
    sign_off = response_sign_off(comparisons, out, scans)
    content = {
        "format": 1,
        "mamip_version": __version__,
        "out_of_date": False,
        **_pair(last),
        "asked_rule": rule,
        "one_patient": one_patient,
        "scans": [folder_entry(out, folder) | _scan(reading) for reading, folder in zip(readings, folders)],
        "earlier_pairs": list(map(_pair, comparisons[:-1])),
        "sign_off": to_jsonable_python(sign_off),
    }
    for name in (PDF, TEXT):
        (out / name).unlink(missing_ok=True)
    write_text(out / COMPARISON, json.dumps(content | {"out_of_date": True}, indent=1))
    referral = replace(_referral(comparisons, folders, scans), sign_off=sign_off)
    write_text(out / REPORT, comparison_page(comparisons, [x.key for x in comparisons], referral.patient))
    _write_documents(referral, comparisons, out)
    write_text(out / COMPARISON, json.dumps(content, indent=1))
    rmtree(out / OUTDATED, ignore_errors=True)
    for folder in filter(None, folders):
        with suppress(PermissionError):  # a scan's folder may be read-only, and then it does not change either
            register_comparison(folder, out)
    if any(folder and not scan for folder, scan in zip(folders, _stored_findings(comparisons, folders))):
        mark_out_of_date(out)
    if sign_off.last_signature and folders[-1]:
        with suppress(OSError):  # the worklist makes a scan's row anew when its journal seems to have changed
            os.utime(folders[-1] / JOURNAL)


def _write_documents(referral: Referral, comparisons: Sequence[Comparison], out: Path) -> None:
    """Write the report for the referrer. A signed one is never made anew, but copied from what was signed."""
    if signature := referral.sign_off.signature:
        for name in (TEXT, PDF):
            with replacing(out / name) as copy:
                copyfile(out / SIGNED.format(signature.number) / name, copy)
        return
    write_text(out / TEXT, referral.text())
    with replacing(out / PDF) as pdf:
        write_pdf(referral, pdf, comparisons)


def asked_of(out: Path) -> tuple[str | None, bool]:
    """Give the volume rule that a comparison was asked for, and whether its scans were said to be one patient's."""
    content = json.loads((out / COMPARISON).read_bytes()) if (out / COMPARISON).exists() else {}
    return content.get("asked_rule"), content.get("one_patient", False)


def says_one_patient(out: Path, folders: Sequence[str]) -> bool:
    """Say whether the user has said of these very scans, or of more, that they are one patient's."""
    return asked_of(out)[1] and all(folder and real(folder) in compared_folders(out) for folder in folders)


def compared_again(
    folders: Sequence[Path], out: Path, registration: Registration = register
) -> tuple[list[Comparison], list[Path]]:
    """Compare scans as they stand now, in the way that the folder's comparison was asked for, and give their order."""
    readings = thread_map(ScanFolder.reading, map(ScanFolder, folders))
    rule, one_patient = asked_of(out)
    if one_patient and [x.study.patient_id for x in readings] != _patient_ids(out):
        raise Refusal("a scan's patient ID has changed since they were said to be one patient's. Compare them anew.")
    return compare_in_turn(readings, rule, one_patient, registration), [
        folders[number] for number in in_order(readings)
    ]


def compare_folders(folders: Sequence[Path], out: Path) -> list[Comparison]:
    comparisons, ordered = compared_again(folders, out)
    return write_comparison(comparisons, out, list(map(str, ordered)), None, *asked_of(out))


def follow_scan(scan_folder: Path) -> list[str]:
    """Make a scan's comparisons again where they are out of date. The sentences say which cannot be, and why."""
    problems = []
    for out in filter(is_out_of_date, comparisons_of(scan_folder)):
        folders = compared_folders(out)
        try:
            if None in folders:
                raise Refusal("one of its readings has no folder")
            compare_folders(list(filter(None, folders)), out)
        except Refusal as error:
            problems.append(f"The comparison in {out} is out of date, and cannot be made again: {one_line(error)}")
    return problems


def _keys(comparisons: Sequence[Comparison]) -> set[str]:
    return {key for comparison in comparisons for key in (comparison.key, comparison.swapped_key)}


def _patient_ids(out: Path) -> list[str]:
    return [scan["patient_id"] for scan in json.loads((out / COMPARISON).read_bytes())["scans"]]


def _referral(
    comparisons: Sequence[Comparison], folders: Sequence[Path | None], scans: Sequence[Findings | None]
) -> Referral:
    referral = with_follow_up(comparisons[-1], folders[-1].name if folders[-1] else "later")
    return replace(referral, scan_sign_off=scans[-1].sign_off if scans[-1] else UNSIGNED)


def _summary(comparison: Comparison) -> str:
    return f"the response {comparison.recip} by RECIP 1.0" if comparison.recip else "no response by RECIP 1.0"


def _readings(comparisons: Sequence[Comparison]) -> list[Reading]:
    return [comparisons[0].earlier, *(comparison.later for comparison in comparisons)]


def _stored_findings(comparisons: Sequence[Comparison], folders: Sequence[Path | None]) -> list[Findings | None]:
    """Give each scan's findings, or None where it has no folder, or that holds another result than the compared one."""
    scans = []
    for reading, folder in zip(_readings(comparisons), folders):
        findings = state.findings if folder and (state := ScanFolder(folder).current()) else None
        stored = findings and (findings.run, findings.revision, findings.source.patient_id)
        scans.append(findings if stored == (reading.run, reading.revision, reading.study.patient_id) else None)
    return scans


def _scan(reading: Reading) -> dict[str, Any]:
    source = Source.of(reading.study).model_dump(include={"patient_id", "date", "tracer", "voxels"})
    facts = {"run": reading.run, "revision": reading.revision, "model": reading.model.describe()}
    return {**source, **facts, "mitnm": reading.mitnm, "totals": asdict(reading.totals)}


def _pair(comparison: Comparison) -> dict[str, Any]:
    return _response(comparison) | {
        "volume_rule": comparison.later.volume_rule.partition(";")[0],
        "cautions": comparison.cautions,
        "caution_codes": [notice.code for notice in comparison.notices],
        "by_site": {site: _both(figures) for site, figures in comparison.by_site.items()},
        "matches": list(map(asdict, comparison.matches)),
        **{
            name: far and _response(far) | {"scans_back": far.span}
            for name, far in (("baseline", comparison.baseline), ("nadir", comparison.nadir))
        },
    }


def _response(comparison: Comparison) -> dict[str, Any]:
    return {
        "recip": comparison.recip,
        "recip_withheld": comparison.withheld and comparison.withheld.code,
        "partial": comparison.is_partial,
        "ppp": comparison.ppp,
        "whole_body": _both(comparison.whole),
        "new_lesions": [lesion.id for lesion in comparison.new],
    }


def _both(figures: tuple[Any, Any]) -> dict[str, Any]:
    return dict(zip(("before", "after"), map(asdict, figures)))
