"""The command line: parsing and printing only. Each command imports its work when it runs."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module

import typer

from mamip.apps.cli.command_classes import Command, Commands
from mamip.plumbing.errors import Misuse, Refusal, one_line
from mamip.plumbing.imports import import_lightly
from mamip.version import __version__

_USERS = {
    "For a physician": ("start", "detect", "open", "compare", "review", "measure", "inspect", "demo"),
    "For a department": ("pull", "serve", "status", "release", "users"),
    "For a researcher": (
        *("export", "convert", "fetch", "views", "simulate", "train", "architectures", "evaluate", "benchmark"),
        *("challenge", "nndetection"),
    ),
}
"""The commands under their headings in the help. Each is the module of that name in this folder."""
_HEADINGS = {name: heading for heading, names in _USERS.items() for name in names}
_BRIEF = ("detect", "compare", "review", "measure", "evaluate", "convert", "inspect", "challenge")
"""These commands often take only a second or two."""


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mamip {__version__}")
        raise typer.Exit


def _main(version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version.")) -> None:
    """Find, outline and measure prostate-cancer lesions in PSMA PET. For research use."""


def _app(named: str) -> typer.Typer:
    """Build the command that is named, or all of them if none is. Building all is slow."""
    app = typer.Typer(
        cls=Commands,
        epilog="Begin with `mamip start`. `mamip COMMAND --help` explains one command.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_main)
    for name in [named] if named in _HEADINGS else _HEADINGS:
        module = import_module(f"{__name__}.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name, rich_help_panel=_HEADINGS[name])
        else:
            app.command(name, cls=Command, rich_help_panel=_HEADINGS[name])(module.command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run a command. The exit status is 0 when it is done, 1 if something was refused, and 2 for wrong usage."""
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
