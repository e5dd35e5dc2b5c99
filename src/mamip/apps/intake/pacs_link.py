"""Holds the PACS that a worklist uses. On a laptop it is set up in the page, and otherwise in the settings file."""

from pathlib import Path

from pydantic import BaseModel

from mamip.apps.node.settings import pacs_of
from mamip.apps.pacs.settings import PacsSettings, personal_settings_file
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import Version, version_of
from mamip.report.scan_view import View

_SHOWN = {"address", "ae_title", "move_port", "user"}
_TEST_SECONDS = 10


class PacsForm(BaseModel):
    address: str
    ae_title: str = ""
    move_port: str = ""
    user: str = ""
    password: str = ""


class PacsLink:
    def __init__(self, settings_file: Path | None, is_shared: bool) -> None:
        self.can_be_set_up = not settings_file and not is_shared
        self._of_department = pacs_of(settings_file) if settings_file else None
        self._personal: tuple[Version, PacsSettings | None, str] = None, None, ""

    def settings(self) -> PacsSettings | None:
        return self._read_personal()[0] if self.can_be_set_up else self._of_department

    def needed(self) -> PacsSettings:
        if not (settings := self.settings()):
            raise Refusal("no PACS is set up.")
        return settings

    def view(self) -> View:
        settings, problem = self._read_personal() if self.can_be_set_up else (self._of_department, "")
        form = settings.model_dump(include=_SHOWN) if settings and self.can_be_set_up else {}
        return {"is_set_up": bool(settings), "can_be_set_up": self.can_be_set_up, "form": form, "problem": problem}

    def set_up(self, form: PacsForm) -> None:
        """Test the settings, and keep them if the PACS lets mamip search. An empty address removes them."""
        from mamip.apps.pacs.archive import Archive

        if not self.can_be_set_up:
            raise Refusal("here the PACS is set in the department's settings file. Ask whoever looks after mamip.")
        if not form.address.strip():
            return personal_settings_file().unlink(missing_ok=True)
        typed = {name: text if name == "password" else text.strip() for name, text in form.model_dump().items()}
        settings, before = PacsSettings.of(**typed), self.settings()
        if before and (before.address, before.user) == (settings.address, settings.user):
            # A stored password or token goes to no other address, and what the page does not show stays.
            kept = PacsSettings.model_fields.keys() - _SHOWN - ({"password"} if form.password else set())
            settings = settings.model_copy(update={name: getattr(before, name) for name in kept})
        Archive(settings.model_copy(update={"timeout_seconds": _TEST_SECONDS})).check()
        settings.save(personal_settings_file())

    def _read_personal(self) -> tuple[PacsSettings | None, str]:
        """Give this user's settings, or the reason why their file cannot be read."""
        path = personal_settings_file()
        if (version := version_of(path)) != self._personal[0]:
            try:
                self._personal = version, PacsSettings.load(path) if version else None, ""
            except Refusal as error:
                self._personal = version, None, one_line(error)
        return self._personal[1:]
