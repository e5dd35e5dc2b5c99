from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    out: Annotated[Path, Argument(help="The node's output folder.")],
    scan: Annotated[str, Argument(help="The scan's name, as `mamip status` shows it.")],
    discard: Annotated[bool, Option("--discard", help="Give it up, so that its images are removed in time.")] = False,
) -> None:
    """Have the node send a held result, or read a series again."""
    from mamip.apps.cli import show
    from mamip.apps.node.release import release

    show.line(f"{scan}: {release(out, scan, discard)}")
