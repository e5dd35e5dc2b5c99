"""Makes HTML pages from templates, with all text escaped."""

import base64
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
    environment.globals["import_map"] = _import_map
    return environment


@cache
def _import_map(folder: str) -> dict[str, dict[str, str]]:
    """Put a page's ES modules into data URLs, under the names that they import each other by.

    A page on disk may load no module from a file, and has to stay one file. package.json gives Node.js the same names.
    """
    imports = {}
    for path in sorted([*(_SCRIPTS / "common").glob("*.js"), *(_SCRIPTS / folder).glob("*.js")]):
        name = path.relative_to(_SCRIPTS).as_posix()
        source = path.read_bytes() + f"//# sourceURL={name}".encode()
        imports[f"#page/{name}"] = f"data:text/javascript;base64,{base64.b64encode(source).decode()}"
    return {"imports": imports}


def write_page(template: str, path: Path, **values: Any) -> None:
    write_text(path, render_page(template, **values))


def render_page(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def as_served(page: str, facts: dict[str, Any]) -> str:
    """Tell a page that `mamip open` serves it, so that it asks for the live view."""
    place = '<script id="served" type="application/json">{}</script>'
    return page.replace(place.format("null"), place.format(htmlsafe_json_dumps(facts)), 1)
