"""Takes a review along when its series comes again. What was saved stays saved, and the rest stays in the journal."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from mamip.domain.reading import Reading
from mamip.domain.study import Study
from mamip.editing.parts import changes_between
from mamip.notices import Notice
from mamip.plumbing.errors import Refusal
from mamip.store.assigned import assignable
from mamip.store.carrying import carried_over, numbered_like, on_corrected, without_text
from mamip.store.folder import ScanFolder
from mamip.store.open_review import OpenReview
from mamip.store.seen import stand_in
from mamip.store.state import State


class Corrected(NamedTuple):
    """This is what is to be written into the scan's folder."""

    reading: Reading
    saved_through: int
    """This is the number of the journal's last entry that the reading holds."""
    first_answer: Reading | None = None


def with_other_suvs(folder: ScanFolder, current: State, kept: Study | None, fresh: Reading) -> Corrected:
    """Put the review on a fresh reading of the series. `kept` is the study that was reviewed, if the folder has it."""
    opened = _opened(folder, kept or stand_in(current, fresh.study))
    onto = fresh = numbered_like(opened.value, fresh)
    if kept and not math.isclose(before := kept.suv.max(), after := fresh.study.suv.max(), rel_tol=1e-3):
        onto = fresh.noting(Notice.of("suvs_corrected", before=before, after=after))
    corrected = _followed(opened, partial(carried_over, onto=onto, same_ids=True))
    return corrected._replace(first_answer=fresh) if corrected.reading.revision else corrected


def with_other_header(folder: ScanFolder, kept: Study | None, study: Study) -> Corrected:
    """Put the review on the same voxels under a corrected header, or with another CT."""
    return _followed(_opened(folder, kept or study), partial(on_corrected, study=study))


def assign_patient(folder: ScanFolder, facts: Mapping[str, str], author: str, author_name: str = "") -> None:
    """Give a scan the patient's ID or the date that its files lack, or correct what was given before."""
    with folder.locked():
        opened = OpenReview(folder)
        opened.follow_folder()
        findings = opened.state.findings
        if not facts.keys() <= set(assignable(findings.source, opened.journal)):
            raise Refusal("the scan's files state its patient or its date. Correct that in the PACS, and add it again.")
        if all(getattr(findings.source, name) == value for name, value in facts.items()):
            return
        study = replace(opened.saved.study, **facts)  # type: ignore[arg-type]
        verb = "Corrected" if opened.journal.latest("assigned") else "Gave"
        words = f"{verb} the scan's patient ID and date"
        opened.journal.append("assigned", author, opened.saved_through, name=author_name, words=words, edit=dict(facts))
        was_anothers = findings.source.patient_id not in ("", study.patient_id)
        if was_anothers and changes_between(without_text(opened.value), opened.value):
            corrected = _followed(opened, lambda reading: reading.on(study))
        else:
            corrected = Corrected(opened.saved.on(study), opened.saved_through)
        folder.write(
            corrected.reading,
            job=findings.job,
            dicom=bool(folder.dicom_objects()),
            keeps_study=True,
            saved_through=corrected.saved_through,
        )


def _opened(folder: ScanFolder, study: Study) -> OpenReview:
    opened = OpenReview(folder, study)
    opened.follow_folder()
    return opened


def _followed(opened: OpenReview, follow: Callable[[Reading], Reading]) -> Corrected:
    saved = replace(follow(opened.saved), revision=opened.saved.revision)
    live = follow(opened.value) if opened.has_unsaved_edits else saved
    journal, number = opened.journal, opened.saved_through
    if saved.study.patient_id != opened.state.findings.source.patient_id:
        text = changes_between(without_text(live), live)
        words = "The scan now has another patient ID, so the reader's text was set aside"
        journal.append("held", after=number, words=words, run=saved.run, changes=text)
        saved, live = without_text(saved), without_text(live)
    number = max(journal.last, number)
    if unsaved := changes_between(saved, live):
        words = "The edits that were not saved went over to the corrected series"
        journal.append("edit", after=number, words=words, run=saved.run, changes=unsaved)
    return Corrected(saved, number)
