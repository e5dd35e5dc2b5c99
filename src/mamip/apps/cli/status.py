from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    out: Annotated[Path, Argument(help="The node's output folder.")],
    as_json: Annotated[bool, Option("--json", help="Print every series as JSON.")] = False,
) -> None:
    """Show what has become of each series at the node."""
    import json
    from collections import Counter
    from contextlib import closing
    from datetime import datetime

    from mamip.apps.cli import show
    from mamip.apps.node.queue import Queue

    with closing(Queue(out)) as queue:
        entries, earlier = queue.entries(), {lookup.name: lookup.reason for lookup in queue.lookups()}
    if as_json:
        keys = ("name", "modality", "state", "reason", "images", "last_image", "changed")
        rows = [
            {key: getattr(entry, key) for key in keys} | {"earlier": earlier.get(entry.name, "")} for entry in entries
        ]
        print(json.dumps(rows, indent=1))
        return
    for entry in entries:
        reason = entry.reason or ("for the quiet period, or its turn" if entry.state == "waiting" else "")
        state = ": ".join(filter(None, (entry.state, reason)))
        state = "; ".join(filter(None, (state, earlier.get(entry.name))))
        when = f"{datetime.fromtimestamp(entry.last_image):%Y-%m-%d %H:%M}"
        show.line(f"{entry.name}  {when}  {entry.modality:2} {entry.images:4} images  {state}")
    counts = Counter(entry.state for entry in entries)
    show.line(", ".join(f"{count} {state}" for state, count in counts.items()) or "Nothing has been received.", "bold")
