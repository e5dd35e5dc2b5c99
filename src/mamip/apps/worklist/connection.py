"""One open page: its requests become edits, and it is told whatever has changed. See report/page/protocol.d.ts."""

import json
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import to_json

from mamip.apps.worklist.identity import Identity, local_identity
from mamip.apps.worklist.signer import Signing
from mamip.editing.base import Stated
from mamip.plumbing.errors import Refusal, first_problem, one_line, spelled
from mamip.report.scan_view import View
from mamip.store.editor import Editing, Editor


class Request(BaseModel):
    request: int
    action: Literal["edit", "preview", "save", "sign", "send"]
    seen: int
    edit: dict[str, Any] | None = None
    gesture: str | None = Field(default=None, max_length=200)
    confirmed: bool = False
    signing: Signing = Signing()


class Connection(ABC):
    EDITS: ClassVar[TypeAdapter[Any]]

    def __init__(self, editor: Editor[Any], page: str, identity: Identity | None = None) -> None:
        self.editor, self.page, self.identity = editor, page, identity or local_identity()

    def respond(self, text: str) -> list[str]:
        """Carry out a request, if there is one, and give the messages for the page: any update, and then the reply."""
        reply = self._reply(text) if text else None
        update = self.update()
        return [to_json(message).decode() for message in (update and {"update": update}, reply) if message]

    @abstractmethod
    def update(self) -> View | None:
        """Give what the page has not been told yet."""

    @abstractmethod
    def _carry_out(self, action: str, edit: Stated | None, by: Editing) -> View:
        """Give the reply's message, and its other keys."""

    def _sign(self, signing: Signing) -> View:
        raise Refusal("This cannot be signed.")

    def _edited(self, edit: Stated, by: Editing) -> View:
        """The caller holds the folder's lock."""
        result = self.editor.apply_locked(edit, by)
        if result.question:
            return {"outcome": "question", "message": result.question}
        return {"message": f"{result.words}.", "lesion": result.lesion}

    def _progress(self) -> View:
        steps = self.editor.steps(self.page)
        return {
            "seen": self.editor.journal.last,
            "has_unsaved_edits": self.editor.has_unsaved_edits,
            "undo": steps.done[-1][-1].words if steps.done else None,
            "redo": steps.undone[-1][-1].words if steps.undone else None,
        }

    def _reply(self, text: str) -> View:
        try:
            request = Request.model_validate_json(text)
            edit = self.EDITS.validate_python(request.edit) if request.action in ("edit", "preview") else None
            login, name = self.identity.login, self.identity.name if self.identity.is_verified else ""
            by = Editing(self.page, request.seen, login, request.gesture or "", request.confirmed, name)
            answer = (
                self._sign(request.signing) if request.action == "sign" else self._carry_out(request.action, edit, by)
            )
            return {"reply": request.request, "outcome": "done"} | answer
        except Exception as error:
            return {"reply": _number_of(text), "outcome": "refused", "message": in_words(error)}


def in_words(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return f"That cannot be done ({first_problem(error)})."
    if isinstance(error, Refusal):
        return spelled(one_line(error)[:1].upper() + one_line(error)[1:])
    if isinstance(error, OSError):
        return f"{error.strerror or error}. Check the disk and the folder, and try again."
    return f"A fault in mamip: {type(error).__name__}: {one_line(error)}"


def _number_of(text: str) -> int:
    """Even a request that makes no sense is answered under its own number, where it has one."""
    try:
        return int(json.loads(text)["request"])
    except (ValueError, TypeError, KeyError, OverflowError):
        return 0
