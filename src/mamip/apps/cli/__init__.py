"""The command line: parsing and printing only. Each command imports its work when it runs."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module

import typer

from mamip.apps.cli.options import Command
from mamip.plumbing.errors import Misuse, Refusal, one_line
from mamip.plumbing.imports import import_lightly
from mamip.version import __version__

_READING = ("demo", "detect", "open", "inspect", "convert", "review", "measure", "compare", "export")
_RESEARCH = ("views", "simulate", "train", "architectures", "evaluate", "benchmark", "challenge", "nndetection")
_COMMANDS = (*_READING, "fetch", *_RESEARCH, "pull", "serve", "status", "release", "users")
_BRIEF = ("detect", "compare", "review", "measure", "evaluate", "convert", "inspect", "challenge")
"""Commands that often take only a second or two."""


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mamip {__version__}")
        raise typer.Exit


def _main(version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version.")) -> None:
    """Find, outline and measure prostate-cancer lesions in PSMA PET. For research use."""


def _app(named: str) -> typer.Typer:
    """With only the command that is named, if one is: building them all is slow."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_main)
    for name in [named] if named in _COMMANDS else _COMMANDS:
        module = import_module(f"{__name__}.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name, cls=Command)(module.command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Exit status: 0 done, 1 something was refused or failed, 2 wrong usage."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    named = next(iter(sys.argv[1:] if arguments is None else arguments), "")
    if arguments is None and named in _BRIEF and "--help" not in sys.argv:
        # A sixth of one scan's time would go to searching the libraries' objects for garbage, at import and at exit.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on the cores that ours need
        sys.setswitchinterval(0.0002)  # a thread that unpacks a scan would wait 5 ms for the GIL after each block
        import_lightly()
    try:
        _app(named)(arguments, prog_name="mamip")
    except (Refusal, OSError) as error:
        from mamip.plumbing.progress import say

        say(f"mamip: {one_line(error)}", "red")
        sys.exit(2 if isinstance(error, Misuse) else 1)
