from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option

from mamip.apps.cli import options as shared


def command(
    cohort: shared.Cohort,
    out: shared.Out,
    arch: Annotated[
        str | None, Option(help="One of `mamip architectures`, or an import path. By default, compact.")
    ] = None,
    base: Annotated[
        str | None, Option("--from", help="`bundled`, a model folder, or a checkpoint to start from.")
    ] = None,
    recipe: Annotated[
        Literal["fast", "paper"] | None, Option(help="paper trains FreeAnchor on the upsampled grid.")
    ] = None,
    size: shared.Size = "paper",
    backbone: Annotated[
        str | None, Option(help="The backbone of one of the paper's detectors, as timm names it.")
    ] = None,
    pretrained: shared.Pretrained = True,
    epochs: shared.Epochs = None,
    steps: shared.Steps = None,
    batch: Annotated[int | None, Option(min=1, help="The size of a batch on each device.")] = None,
    learning_rate: Annotated[float | None, Option(min=0, help="By default, the architecture chooses it.")] = None,
    seed: shared.Seed = 0,
    ct: shared.TakesCt = False,
    fold: Annotated[str | None, Option(help="For cross-validation: the fold to hold out, from 0, or all.")] = None,
    folds: Annotated[int, Option(min=2, help="The number of folds in cross-validation.")] = 5,
    tracer: shared.Tracer = None,
    structures: shared.Structures = None,
    skip_broken: shared.SkipBroken = False,
    unreviewed: Annotated[
        bool, Option("--unreviewed", help="Also learn from findings of `mamip detect` that nobody has checked.")
    ] = False,
    cache: Annotated[Path | None, Option(help="Keep the cached views here, to share them between runs.")] = None,
    devices: Annotated[int, Option(min=1, help="The number of GPUs, or of CPU processes, on each computer.")] = 1,
    nodes: Annotated[int, Option(min=1, help="The number of computers.")] = 1,
) -> None:
    """Train or fine-tune a model.

    Run the same command again to resume.
    """
    from mamip.apps.api.research import train
    from mamip.apps.cli import show
    from mamip.models.registry import architecture

    if fold is not None and not (fold.isdecimal() or fold.lower() == "all"):
        raise BadParameter("give a fold's number, from 0, or all.", param_hint="--fold")
    model = train(
        cohort,
        out,
        arch=arch,
        base=base,
        recipe=recipe,
        size=size,
        backbone=backbone,
        pretrained=pretrained,
        epochs=epochs,
        steps=steps,
        batch=batch,
        learning_rate=learning_rate,
        seed=seed,
        devices=devices,
        nodes=nodes,
        ct=ct,
        fold=None if fold is None else int(fold) if fold.isdecimal() else "all",
        folds=folds,
        tracer=tracer,
        structures=structures,
        skip_broken=skip_broken,
        unreviewed=unreviewed,
        cache=cache,
    )
    show.table(
        ("Held out" if model.card.folds else "Validation", "TP", "FP", "FN", "F1", "Dice of found"),
        (
            [name, *(row.get(key) for key in ("tp", "fp", "fn", "f1", "lesion_dice"))]
            for name, row in model.card.validation.items()
        ),
        text_columns=1,
    )
    if model.card.folds:
        show.line(f"Open {out / 'pooled' / 'report.html'}")
    kind = architecture(model.card.architecture)
    use = f"--outline {kind.name} --medsam" if kind.role == "outliner" else "--model"
    show.line(f"Wrote the model. Run it with: mamip detect INPUT -o OUT {use} {out}")
