import re

import pytest
from rich.console import Console

from mamip.apps.cli import show


def sections(text):
    parts = re.split(r"^(\w[^:\n]*):\n", text, flags=re.M)
    return dict(zip(parts[1::2], parts[2::2]))


def commands_in(section):
    return re.findall(r"^  ([a-z]+)  ", section, re.M)


def test_the_help_groups_the_commands_by_user(cli):
    listed = sections(cli("--help").out)
    assert list(listed) == ["Options", "For a physician", "For a department", "For a researcher"]
    assert {"start", "detect", "compare"} <= set(commands_in(listed["For a physician"]))
    assert "serve" in commands_in(listed["For a department"])
    assert {"train", "fetch"} <= set(commands_in(listed["For a researcher"]))


def test_research_options_come_last(cli):
    listed = sections(cli("detect", "--help").out)
    heading, research = listed.popitem()
    assert heading == "For research" and "--output" in listed["Options"]
    for option in ("--lift", "--iterations", "--recipe", "--medsam", "--scheduler"):
        assert option in research and option not in "".join(listed.values())


def test_no_help_shows_pythons_types(cli):
    for command in commands_in(cli("--help").out):
        assert not re.search(r"<(str|int|float|path|list|tuple)\b|x>=|<=x", cli(command, "--help").out), command


@pytest.mark.parametrize("width", [40, 60, 80])
def test_a_table_breaks_no_word(width, monkeypatch, capsys):
    monkeypatch.setattr(show, "console", Console(width=width, markup=False))
    headings = ("#", "Site", "SUVmax", "SUVmean", "SUVpeak", "mL", "TLA", "Score")
    site = "retroperitoneal node, supradiaphragmatic; added"
    show.table(headings, [(112, site, 123.45, 45.67, 101.01, 1234.56, 56789.01, None)], text_columns=2)
    printed = capsys.readouterr().out
    figures = ["112", "123.45", "45.67", "101.01", "1234.56", "56789.01", "-"]
    assert sorted(printed.replace("─", "").split()) == sorted([*headings, *site.split(), *figures])
    assert max(map(len, printed.splitlines())) <= 80
