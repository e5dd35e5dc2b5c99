from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from mamip.apps.cli import options as shared
from mamip.apps.cli.options import FOR_OTHER_OUTLINES, for_research


@shared.with_suv_options
def command(
    inputs: Annotated[
        list[Path],
        Argument(metavar="SCANS", help="DICOM folders or zips, images such as NIfTI, or folders of many scans."),
    ],
    out: shared.Out,
    series: shared.Series = None,
    ct: shared.Ct = None,
    volume_rule: shared.VolumeRule = None,
    dicom: Annotated[bool, Option(help="Write the results of a DICOM scan as DICOM too, for a PACS.")] = True,
    force: Annotated[
        bool, Option("--force", help="Read scans again that were read before. A reviewed scan is never read again.")
    ] = False,
    workers: shared.WorkerCount = 1,
    patients: shared.Patients = None,
    first_read: Annotated[
        Path | None,
        Option(
            help="Your own segmentation, as NIfTI, SEG or RTSTRUCT. mamip says which lesions only one of you found.",
            rich_help_panel=FOR_OTHER_OUTLINES,
        ),
    ] = None,
    proposals: Annotated[
        Path | None,
        Option(
            help="Another program's segmentation, or a folder of them. Its lesions become the findings to check.",
            rich_help_panel=FOR_OTHER_OUTLINES,
        ),
    ] = None,
    proposals_by: Annotated[
        str | None, Option(help="That program's name, for the report.", rich_help_panel=FOR_OTHER_OUTLINES)
    ] = None,
    structures: shared.Structures = None,
    anatomy: shared.Anatomy = None,
    model: shared.ModelName = None,
    effort: shared.Effort = None,
    min_score: Annotated[float | None, for_research("The lowest score at which a candidate is a lesion.")] = None,
    views: Annotated[int | None, for_research("The number of MIPs round the body.")] = None,
    recipe: Annotated[
        Literal["fast", "paper"], for_research("paper uses 36 MIPs, OSEM and MedSAM. It needs --model.")
    ] = "fast",
    lift: shared.Lift = None,
    iterations: Annotated[int | None, for_research("The number of OSEM's iterations.")] = None,
    subsets: Annotated[int | None, for_research("The number of OSEM's subsets.")] = None,
    outline: shared.Outline = None,
    medsam: shared.MedSam = None,
    outline_fraction: Annotated[
        float | None, for_research("The threshold, as a fraction of a lesion's uptake above its background.")
    ] = None,
    scheduler: shared.Scheduler = None,
    **suv: Any,
) -> None:
    """Find, outline and measure the lesions in PET scans."""
    from mamip.apps.api.readings import detect_all, recipe_for
    from mamip.apps.cli import show
    from mamip.models.registry import open_model
    from mamip.plumbing.progress import say
    from mamip.store.job import Outcome

    opened = open_model(model)
    chosen = recipe_for(
        opened,
        recipe,
        effort=effort,
        views=views,
        lift=lift,
        iterations=iterations,
        subsets=subsets,
        outline=outline,
        medsam=medsam,
        min_score=min_score,
        outline_fraction=outline_fraction,
    )
    footnotes = set()

    def report(outcome: Outcome, batch_size: int) -> None:
        if not outcome.findings:
            say(f"{outcome.status.capitalize()} {outcome.label}: {outcome.message}", "red")
            return
        skipped = f" (skipped: {outcome.message})" if outcome.status == "skipped" else ""
        show.line(f"{outcome.name}: {outcome.findings.summary()}{skipped}", "bold")
        if batch_size == 1:
            show.lesions(outcome.findings)
        show.warnings(outcome.findings.warnings)
        footnotes.add(show.credit(outcome.findings.model.info()))
        footnotes.update(show.volume_rule(outcome.findings))

    outcomes = detect_all(
        inputs,
        out,
        model=opened,
        recipe=chosen,
        volume_rule=volume_rule,
        ct=ct,
        anatomy=anatomy,
        patients=patients,
        series=series,
        proposals=proposals,
        proposals_by=proposals_by,
        first_read=first_read,
        structures=structures,
        dicom=dicom,
        force=force,
        workers=workers,
        scheduler=scheduler,
        on_outcome=report,
        **suv,
    )
    failed = sum(not outcome.ok for outcome in outcomes)
    for footnote in sorted(footnotes):
        show.line(footnote, "dim")
    if len(outcomes) > 1:
        show.line(f"{len(outcomes) - failed} of {len(outcomes)} scans are done. Open {out / 'index.html'}")
    elif not failed:
        show.line(f"Open {out / outcomes[0].name / 'report.html'}")
    if failed < len(outcomes):
        show.line(f"To check and correct the findings, run: mamip open {show.as_typed(out)}")
    raise typer.Exit(int(failed > 0))
