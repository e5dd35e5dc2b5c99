from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mamip.apps.cli import options as shared


def command(
    prediction: Annotated[Path, Argument(metavar="PRED", help="A mask, a folder of masks, or `detect`'s output.")],
    reference: Annotated[
        Path, Argument(metavar="REF", help="A mask, a folder of masks, a cohort, or reviewed results.")
    ],
    out: shared.Out,
    match: shared.Match = "overlap",
    min_iou: Annotated[float, Option(min=0, max=1, help="The least IoU that matches, with --match iou.")] = 0.1,
    missing: Annotated[
        Literal["error", "miss"], Option(help="Whether a scan without a prediction is an error, or counts as missed.")
    ] = "error",
    split: Annotated[Path | None, Option(help="Score only the held-out patients of this model folder.")] = None,
    images: Annotated[Path | None, Option(help="The PET of a mask, or a folder of them, for the SUV metrics.")] = None,
    tracer: shared.Tracer = None,
    structures: shared.Structures = None,
    skip_broken: shared.SkipBroken = False,
    first_answer: Annotated[
        bool, Option("--first-answer", help="Score PRED as it was before its review. This is implied if PRED is REF.")
    ] = False,
) -> None:
    """Score predicted lesions against a reference."""
    from mamip.apps.api.evaluation import evaluate
    from mamip.apps.cli import show

    metrics = evaluate(
        prediction,
        reference,
        out,
        match=match,
        min_iou=min_iou,
        missing=missing,
        split=split,
        images=images,
        tracer=tracer,
        structures=structures,
        skip_broken=skip_broken,
        first_answer=first_answer,
    )
    keys = {
        "scans": "Scans",
        "tp": "TP",
        "fp": "FP",
        "fn": "FN",
        "precision": "Precision",
        "recall": "Recall",
        "f1": "F1",
    }
    keys |= {"dice": "Dice", "hd95_mm": "HD95 mm"}
    show.table(keys.values(), [[metrics["summary"][key] for key in keys]])
    if sites := metrics["sites"]:
        stage = ", ".join(f"{name.upper()} {part['accuracy']:.2f}" for name, part in metrics["stage"].items() if part)
        show.line(f"Right site: {sites['accuracy']:.2f} of {sites['count']} lesions. Right stage: {stage}.")
    show.line(f"Rule: {metrics['matching']}.", "dim")
    show.warnings(metrics["warnings"])
    show.line(f"Open {out / 'report.html'}")
