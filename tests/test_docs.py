"""What the site's own build does not check."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_pages_that_are_named_outside_the_site_exist():
    files = [ROOT / "README.md", ROOT / "Makefile", *ROOT.glob("deploy/*"), *ROOT.glob("src/**/*.py")]
    named = {page for file in files for page in re.findall(r"docs/[\w/-]+\.\w+", file.read_text(encoding="utf-8"))}
    assert len(named) > 5 and [page for page in named if not (ROOT / page).exists()] == []


def test_a_researchers_first_steps(cli, tmp_path, monkeypatch):
    page = (ROOT / "docs/start/researcher.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    for command in re.search(r"```console\n(.*?)```", page, re.S)[1].splitlines():
        words = shlex.split(command)[1:]
        cli(*words, *["--steps", 1] * (words[0] == "train"))
    assert "not clinical accuracy" in Path("scores/table3.tex").read_text()
