from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mamip.apps.cli import fetch_psma
from mamip.apps.cli import options as shared
from mamip.apps.cli.command_classes import Command

app = typer.Typer(no_args_is_help=True, help="Download the public cohort or a published model.", rich_markup_mode=None)
_MODELS = {
    "lion": "Download LION, which needs only the PET.",
    "lesiontracer": "Download LesionTracer, which needs the CT too.",
    "psmasegmentator": "Download PSMASegmentator, which needs the CT too.",
}
_Elsewhere = Annotated[
    Path | None, Option("--output", "-o", help="Download it into this folder, and then give the folder as --model.")
]


def _model_command(name: str) -> Callable[..., None]:
    def command(out: _Elsewhere = None, yes: shared.Yes = False) -> None:
        from mamip.apps.cli import show
        from mamip.fetch.models import fetch_model
        from mamip.plumbing.errors import Refusal, require_extra
        from mamip.plumbing.progress import say

        fetch_model(name, out, shared.confirmation(yes))
        show.line(f"{name} is ready. Run it with: mamip detect INPUT -o OUT --model {out or name}")
        try:
            require_extra("nnunet", "Running it", "torch", "nnunetv2")
        except Refusal as lacking:
            say(str(lacking), "yellow")

    return command


app.command("psma", cls=Command)(fetch_psma.command)
for _name, _words in _MODELS.items():
    app.command(_name, cls=Command, help=_words)(_model_command(_name))
