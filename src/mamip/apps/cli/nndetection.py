from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mamip.apps.cli import options as shared
from mamip.apps.cli.command_classes import Command

app = typer.Typer(no_args_is_help=True, help="Exchange files with nnDetection.", rich_markup_mode=None)


@app.command("export", cls=Command)
def export(
    cohort: shared.Cohort,
    out: Annotated[Path, Option("--output", "-o", help="The task's folder, named like Task001_PSMA.")],
    seed: shared.Seed = 0,
    tracer: shared.Tracer = None,
    structures: shared.Structures = None,
) -> None:
    """Write a cohort as an nnDetection task.

    It has the same split as in `mamip benchmark`.
    """
    from mamip.apps.cli import show
    from mamip.datasets.nndetection import export_task
    from mamip.datasets.split import Split
    from mamip.plumbing.errors import Refusal
    from mamip.store.cohort import open_cohort

    found = open_cohort(cohort, tracer, structures)
    for line in found.describe():
        show.line(line)
    if found.broken:
        raise Refusal(" ".join(found.broken))
    export_task(found, Split.with_test(found.cases, seed), out)
    show.line(f"Wrote {len(found.cases)} scans to {out}")


@app.command("import", cls=Command)
def bring_in(
    predictions: Annotated[Path, Argument(help="The folder of CASE_boxes.pkl files.")],
    cohort: shared.Cohort,
    out: shared.Out,
    min_score: Annotated[float, Option(help="The lowest score at which a box is a lesion.")] = 0.5,
    outline: shared.Outline = None,
    medsam: shared.MedSam = None,
    tracer: shared.Tracer = None,
    structures: shared.Structures = None,
) -> None:
    """Outline and measure nnDetection's boxes.

    `mamip evaluate` scores the folders that this writes.
    """
    from mamip.apps.cli import show
    from mamip.apps.nndetection import import_boxes
    from mamip.domain.recipe import Recipe
    from mamip.store.cohort import open_cohort

    recipe = Recipe.named("fast", min_score=min_score, outline=outline, medsam=medsam)
    show.line(f"Wrote {import_boxes(predictions, open_cohort(cohort, tracer, structures), out, recipe)} scans to {out}")
