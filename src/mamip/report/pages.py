"""HTML pages from templates, with all text escaped."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from mamip.plumbing.files import write_text

_TEMPLATES = Path(__file__).parent / "templates"
_SCRIPTS = Path(__file__).parent / "page"


def _number(value: float | None, digits: int = 2) -> str:
    return "–" if value is None else f"{value:.{digits}f}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    with suppress(OSError, RuntimeError):  # the temporary files cannot be written, or not safely
        environment.bytecode_cache = jinja2.FileSystemBytecodeCache()
    environment.filters["number"] = _number
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals["asset"] = lambda name: Markup((_SCRIPTS / name).read_text(encoding="utf-8"))
    return environment


def write_page(template: str, path: Path, **values: Any) -> None:
    write_text(path, render_page(template, **values))


def render_page(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def as_served(page: str, facts: dict[str, Any]) -> str:
    """A page that `mamip open` serves, told so."""
    place = '<script id="served" type="application/json">{}</script>'
    return page.replace(place.format("null"), place.format(htmlsafe_json_dumps(facts)), 1)
