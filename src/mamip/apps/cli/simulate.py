from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from mamip.apps.cli import options as shared

Range = tuple[float, float] | None


def command(
    out: shared.Out,
    count: Annotated[int, Option("--count", "-n", min=1, help="The number of scans.")] = 10,
    seed: Annotated[int, Option(min=0, help="The first scan's seed; each further scan takes the next.")] = 0,
    preset: Annotated[
        Literal["standard", "training", "shifted"],
        Option(help="The set of ranges that the other options change. See docs/how-to/simulator.md."),
    ] = "standard",
    burden: Annotated[
        Literal["none", "usual", "many", "high", "spreading"] | None, Option(help="How many lesions a scan has.")
    ] = None,
    tracer: Annotated[
        Literal["dcfpyl", "psma-11", "psma-1007"] | None, Option(help="Simulate only this tracer.")
    ] = None,
    blur: Annotated[Range, Option(min=2, max=20, help="The range of the point spread's FWHM, in mm.")] = None,
    noise: Annotated[Range, Option(min=0, max=1, help="The range of the liver's coefficient of variation.")] = None,
    uptake: Annotated[Range, Option(min=0.2, max=5, help="The range of a factor on all normal uptake.")] = None,
    coverage: Annotated[
        Range, Option(min=-900, max=900, help="Where the scan begins and ends, in mm above the bladder.")
    ] = None,
    weight: Annotated[Range, Option(help="The range of the patients' weight, in kg.")] = None,
    width: Annotated[Range, Option(help="The range of a factor that stretches each body across.")] = None,
    height: Annotated[Range, Option(help="The range of a factor that stretches each body along its length.")] = None,
    variants: Annotated[
        list[str] | None,
        Option(
            "--variants",
            metavar="NAME[=SHARE]",
            help="mix, or any of prostatectomy, transplant, conduit, neobladder, nephrostomy, diverticulum, "
            "hydronephrosis, dilated_ureter, extravasation, drained, limb_lesions, pelvic_kidney and fistula, "
            "with commas between them.",
        ),
    ] = None,
    organs: Annotated[
        Path | None, Option(help="A folder of organ label maps, to paint in place of drawn organs.")
    ] = None,
    patients: Annotated[
        Literal["all", "train", "validation", "test"], Option(help="With --organs, whose label maps are used.")
    ] = "all",
    torsos: Annotated[Path | None, Option(help="With --organs, a folder of whole-torso label maps.")] = None,
    ct: Annotated[bool, Option("--ct", help="Write a CT beside each PET.")] = False,
    workers: shared.WorkerCount = 1,
    scheduler: shared.Scheduler = None,
) -> None:
    """Simulate a cohort of scans with known lesions."""
    from mamip.apps.api.research import simulate
    from mamip.apps.cli import show

    ranges = {"blur": blur, "noise": noise, "uptake": uptake, "coverage": coverage}
    ranges |= {"weight": weight, "width": width, "height": height}
    sites = simulate(
        out,
        count,
        seed=seed,
        preset=preset,
        burden=burden,
        tracer=tracer,
        variants=variants or (),
        organs=organs,
        patients=patients,
        torsos=torsos,
        ct=ct,
        workers=workers,
        scheduler=scheduler,
        **ranges,
    )
    show.line(f"Wrote {count} simulated scans with {sum(map(len, sites.values()))} lesions to {out}")
