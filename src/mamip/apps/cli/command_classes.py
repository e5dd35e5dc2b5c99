"""How commands read their options and lay out their help."""

import re
from collections import Counter, defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup

from mamip.io.overrides import OPTIONS
from mamip.plumbing.errors import Refusal, spelled, spelling

FOR_RESEARCH = "For research"
"""The heading of the options that a physician never needs. It comes last."""
_TYPE_WORDS = {
    r"<float,float>\.*": "LOW HIGH",
    r"<(int|float)( range)?>": "NUMBER",
    r"<(str|list\[str\])>": "TEXT",
    r"<(path|list\[Path\])>": "PATH",
}
_COMMAND_WITH_SETTING = {**dict.fromkeys((*OPTIONS, "series"), "convert"), "scan": "review"}
"""The command to turn to, for a setting that the running one lacks."""


class Commands(TyperGroup):
    """Lists the commands under the headings of their users."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for name, command in self.commands.items():
            heading = getattr(command, "rich_help_panel", None) or "Commands"
            sections[heading].append((name, command.get_short_help_str(limit=200)))
        name_width = max(map(len, self.commands))
        _write(
            formatter,
            {heading: [(name.ljust(name_width), text) for name, text in rows] for heading, rows in sections.items()},
        )


class Command(TyperCommand):
    """Lists options under headings, refuses one that is given twice, and has messages name settings as options."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list, {"Arguments": [], "Options": []})
        for parameter in self.get_params(ctx):
            if row := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
                sections[getattr(parameter, "rich_help_panel", None) or usual].append(_without_python(*row))
        sections[FOR_RESEARCH] = sections.pop(FOR_RESEARCH, [])
        _write(formatter, sections)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(args=list(args))[2]
        for parameter, count in Counter(given).items():
            if count > 1 and not parameter.multiple:
                ctx.fail(f"{parameter.opts[0]} is given {count} times. Give it once.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with spelling(self._as_option):
            try:
                return super().invoke(ctx)
            except Refusal as error:
                raise type(error)(spelled(str(error))) from error

    def _as_option(self, setting: str, value: str) -> str:
        flags = {parameter.name: parameter.opts[0] for parameter in self.params}
        option = f"{flags.get(setting, '--' + setting.replace('_', '-'))} {value.removesuffix('True')}".strip()
        if setting in flags:
            return option
        if setting in _COMMAND_WITH_SETTING:
            return f"`mamip {_COMMAND_WITH_SETTING[setting]} {option}`"
        return f"its {setting.replace('_', ' ')}"


def _without_python(usage: str, text: str) -> tuple[str, str]:
    """Take Python's types and the numeric limits out of a row of the help. A value beyond a limit is told it."""
    for python_type, word in _TYPE_WORDS.items():
        usage = re.sub(python_type, word, usage)
    if not usage.startswith("-"):
        usage = usage.split()[0]
    return usage, re.sub(r"(  \[|; )[-\d.<=]*x[<>]=?[-\d.]+\]$", lambda limit: "]" if limit[1] == "; " else "", text)


def _write(formatter: Any, sections: dict[str, list[tuple[str, str]]]) -> None:
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows)
