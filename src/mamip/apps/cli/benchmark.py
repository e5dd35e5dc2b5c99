from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from mamip.apps.cli import options as shared
from mamip.plumbing.errors import require_extra


def command(
    cohort: shared.Cohort,
    out: shared.Out,
    methods: Annotated[
        str,
        Option(
            help="The methods, with commas between them: architectures, model folders, bundled, downloaded "
            "models, or the sets paper, detectors and 3d."
        ),
    ] = "bundled,compact,freeanchor,unet",
    predictions: Annotated[
        list[str] | None, Option(help="Add a row for predictions that were made elsewhere.", metavar="NAME=FOLDER")
    ] = None,
    size: shared.Size = "paper",
    recipe: Annotated[
        Literal["fast", "paper"] | None, Option(help="paper uses the upsampled grid, OSEM and MedSAM.")
    ] = None,
    lift: shared.Lift = None,
    outline: shared.Outline = None,
    medsam: shared.MedSam = None,
    effort: shared.Effort = None,
    ablate: Annotated[
        str | None, Option(help="The 2D method to score again with other views, lifts and outlines, or none.")
    ] = None,
    match: shared.Match = "overlap",
    epochs: shared.Epochs = None,
    steps: shared.Steps = None,
    pretrained: shared.Pretrained = True,
    ct: shared.TakesCt = False,
    seed: shared.Seed = 0,
    tracer: shared.Tracer = None,
    structures: shared.Structures = None,
    skip_broken: shared.SkipBroken = False,
    estimate: Annotated[bool, Option("--estimate", help="Stop after estimating the time.")] = False,
    workers: shared.WorkerCount = 1,
    scheduler: shared.Scheduler = None,
) -> None:
    """Train and score many methods on one split of a cohort.

    Run the same command again to resume.
    """
    require_extra("train", "A benchmark", "torch", "lightning", "psutil")
    from mamip.apps.cli import show
    from mamip.domain.recipe import Recipe
    from mamip.evaluate.matching import Matching
    from mamip.plumbing.workers import Workers
    from mamip.study.experiment import Experiment, expand_methods
    from mamip.study.run import benchmark

    experiment = Experiment(
        cohort=str(cohort),
        tracer=tracer,
        structures=structures,
        size=size,
        recipe=recipe,
        reading=Recipe.named(recipe or "fast", lift=lift, outline=outline, medsam=medsam, effort=effort),
        matching=Matching(match),
        epochs=epochs,
        steps=steps,
        pretrained=pretrained,
        ct=ct,
        seed=seed,
    )
    rows = benchmark(
        experiment,
        out,
        expand_methods(methods),
        predictions={name: Path(folder) for name, _, folder in (text.partition("=") for text in predictions or [])},
        ablate=ablate,
        skip_broken=skip_broken,
        estimate_only=estimate,
        workers=Workers(workers, scheduler, timeout_s=None),
    )
    if rows:
        keys = {"tp": "TP", "fp": "FP", "fn": "FN", "f1": "F1", "dice": "Dice", "seconds_per_scan": "Seconds"}
        cells = ([f"{row['method']} (failed)" if row["failed"] else row["method"], *map(row.get, keys)] for row in rows)
        show.table(["Method", *keys.values()], cells, text_columns=1)
        show.warnings([row["warning"] for row in rows if row.get("warning")])
        show.line(f"Rule: {experiment.matching.describe()}. Open {out / 'report.html'}")
    raise typer.Exit(int(any(row["failed"] for row in rows)))
