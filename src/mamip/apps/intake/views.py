"""Words the arrivals for the worklist's page. See report/page/worklist/types.d.ts."""

from collections.abc import Collection
from urllib.parse import quote

from mamip.apps.intake.arrival import Arrival, ScanOutcome
from mamip.apps.intake.questions import FIELDS, Answer
from mamip.report.scan_view import View
from mamip.store.names import REPORT

_OUTCOME_WORDS = {"read": "Ready to review.", "known": "It was in the worklist already."}
_REVIEWED = "It has been reviewed."
_MOST_READY_SHOWN = 3


def arrival_view(arrival: Arrival, reviewed: Collection[str]) -> View:
    """Of many scans that went well, none is listed, since each has its row in the worklist.

    `reviewed` names the scans that have nothing left to check.
    """
    ready = [key for key, outcome in arrival.outcomes.items() if outcome.name]
    shown = {key: x for key, x in arrival.outcomes.items() if not x.name or len(ready) <= _MOST_READY_SHOWN}
    has_failed = arrival.can_retry or any(outcome.status == "failed" for outcome in shown.values())
    return {
        "id": arrival.id,
        "label": arrival.label,
        "is_under_way": arrival.step != "ended",
        "standing": _standing(arrival),
        "words": _progress_words(arrival, len(ready)),
        "share": arrival.done / arrival.total if arrival.total > 1 else None,
        "problem": arrival.problem,
        "notes": arrival.notes,
        "can_retry": arrival.step == "ended" and has_failed,
        "has_open_work": arrival.needs_files,
        "scans": [_outcome_view(key, x, arrival.answers.get(key, Answer()), reviewed) for key, x in shown.items()],
    }


def _standing(arrival: Arrival) -> str:
    if any(outcome.question for outcome in arrival.outcomes.values()):
        return "asking"
    if arrival.step != "ended":
        return "waiting" if arrival.step == "waiting" else "working"
    return "added" if arrival.went_well else "not_added"


def _progress_words(arrival: Arrival, ready: int) -> str:
    done, total = arrival.done, arrival.total
    match arrival.step:
        case "receiving":
            return f"Copying: {done / 1e6:.0f} of {total / 1e6:.0f} MB"
        case "retrieving":
            return f"Retrieving: {done} of {total} images" if total else "Asking the PACS"
        case "waiting":
            return "Waiting for its turn"
        case "reading":
            return f"Finding lesions: scan {min(done + 1, total)} of {total}" if total > 1 else "Finding lesions"
    return f"{ready} of {len(arrival.outcomes)} scans are in the worklist" if len(arrival.outcomes) > 1 else ""


def _outcome_view(key: str, outcome: ScanOutcome, answer: Answer, reviewed: Collection[str]) -> View:
    is_reviewed = outcome.status == "read" and outcome.name in reviewed
    view = {
        "key": key,
        "title": outcome.title,
        "status": outcome.status,
        "message": _REVIEWED if is_reviewed else _OUTCOME_WORDS.get(outcome.status, outcome.message),
        "address": f"{quote(outcome.name)}/{REPORT}" if outcome.name else None,
    }
    if not (question := outcome.question):
        return view | {"question": None}
    fields = [
        {"name": name, "value": answer.figures.get(name, ""), **FIELDS[name]._asdict()} for name in question.fields
    ]
    return view | {"question": question.model_dump() | {"fields": fields}}
