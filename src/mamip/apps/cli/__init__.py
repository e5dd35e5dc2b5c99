"""The command line: parsing and printing only. Each command imports its work when it runs."""

import atexit
import gc
import io
import os
import sys

import typer

from mamip.apps.cli import (
    architectures,
    benchmark,
    challenge,
    compare,
    convert,
    demo,
    detect,
    evaluate,
    inspect,
    measure,
    nndetection,
    open,
    release,
    review,
    serve,
    simulate,
    status,
    train,
    views,
)
from mamip.apps.cli.options import Command
from mamip.plumbing.errors import Misuse, Refusal, one_line
from mamip.plumbing.imports import import_lightly
from mamip.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
_READING = (demo, detect, open, inspect, convert, review, measure, compare)
_RESEARCH = (views, simulate, train, architectures, evaluate, benchmark, challenge)
for _module in (*_READING, *_RESEARCH, serve, status, release):
    app.command(_module.__name__.rpartition(".")[2], cls=Command)(_module.command)
app.add_typer(nndetection.app, name="nndetection")


_BRIEF = [[name] for name in ("detect", "compare", "review", "measure", "evaluate", "convert", "inspect", "challenge")]
"""Commands that often take only a second or two."""


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mamip {__version__}")
        raise typer.Exit


@app.callback()
def _main(version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version.")) -> None:
    """Find, outline and measure prostate-cancer lesions in PSMA PET. For research use."""


def main(arguments: list[str] | None = None) -> None:
    """Exit status: 0 done, 1 something was refused or failed, 2 wrong usage."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if arguments is None and sys.argv[1:2] in _BRIEF and "--help" not in sys.argv:
        # A sixth of one scan's time would go to searching the libraries' objects for garbage, at import and at exit.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on the cores that ours need
        import_lightly()
    try:
        app(arguments, prog_name="mamip")
    except (Refusal, OSError) as error:
        from mamip.plumbing.progress import say

        say(f"mamip: {one_line(error)}", "red")
        sys.exit(2 if isinstance(error, Misuse) else 1)
