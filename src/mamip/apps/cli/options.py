"""Options that several commands share."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, confirm

from mamip.apps.cli.command_classes import FOR_RESEARCH
from mamip.io.overrides import OPTIONS

FOR_THE_SUV = "If the DICOM header is wrong or incomplete"
FOR_OTHER_OUTLINES = "Outlines from elsewhere"


def for_research(text: str, *flags: str, **limits: Any) -> Any:
    """Give an option that the help lists last, under its own heading."""
    return Option(*flags, help=text, rich_help_panel=FOR_RESEARCH, **limits)


Out = Annotated[Path, Option("--output", "-o", help="The folder to write to.")]
Series = Annotated[str | None, Option(help="The PET series to read: its number, description, UID or folder name.")]
Patients = Annotated[
    Path | None,
    Option(
        help="A CSV or Excel table of weights, doses and the like, with a row for each patient and date.",
        rich_help_panel=FOR_THE_SUV,
    ),
]
VolumeRule = Annotated[
    str | None, Option(help="Outline the lesions by a published threshold: suv3, suv4, 40%, 41%, 50% or liver.")
]
Ct = Annotated[
    Path | None, Option(help="The CT, if it is not with the PET: a DICOM folder or zip, or an image such as NIfTI.")
]
Structures = Annotated[
    str | None,
    Option(
        help="Which structures of an RTSTRUCT or SEG are lesions: a pattern for their names.",
        rich_help_panel=FOR_OTHER_OUTLINES,
    ),
]
Anatomy = Annotated[
    Path | None,
    Option(
        help="TotalSegmentator's segmentation of the CT, as a folder or one file. It gives more exact sites.",
        rich_help_panel=FOR_OTHER_OUTLINES,
    ),
]
Yes = Annotated[bool, Option("--yes", "-y", help="Show the size and the licence, and download without asking.")]

ModelName = Annotated[
    Path | None,
    for_research(
        "Another model than the bundled one: its folder or zip, or a name that `mamip fetch` has downloaded.", "--model"
    ),
]
Effort = Annotated[
    Literal["full", "medium", "low"] | None,
    for_research(
        "How thoroughly an nnU-Net model is run. full is as its authors run it, medium leaves out the mirroring, "
        "and low also uses only one fold."
    ),
]
Lift = Annotated[
    Literal["depth", "backproject", "osem"] | None,
    for_research("How boxes in the MIPs become points in 3D. The default is depth."),
]
Outline = Annotated[
    str | None, for_research("How lesions are segmented: threshold (the default), medsam, or the name of a plug-in.")
]
MedSam = Annotated[
    str | None, for_research("MedSAM's weights: a name on Hugging Face, a folder, a checkpoint or a fine-tuned model.")
]
WorkerCount = Annotated[int, Option("--workers", min=1, help="How many processes share the work on this computer.")]
Scheduler = Annotated[
    str | None, for_research("The address of a Dask scheduler. Its workers must see the same files as this computer.")
]

Cohort = Annotated[Path, Argument(help="A cohort's folder, or a table of images and masks.")]
Tracer = Annotated[
    str | None, Option(help="Which scans to take from a cohort of several tracers: psma (the default), fdg or all.")
]
Seed = Annotated[int, Option(min=0, help="The random seed of the split and the training.")]
Size = Annotated[
    Literal["paper", "small", "tiny"], Option(help="The size of the network. small and tiny can be trained on a CPU.")
]
Epochs = Annotated[int | None, Option(min=1, help="The most epochs. Training stops earlier once it gains nothing.")]
Steps = Annotated[int | None, Option(min=1, help="The number of batches in an epoch.")]
TakesCt = Annotated[bool, Option("--ct", help="Give the networks the CT as well as the PET.")]
Pretrained = Annotated[bool, Option(help="Download ImageNet weights for the backbone.")]
SkipBroken = Annotated[bool, Option("--skip-broken", help="Go on without the scans that cannot be read.")]
Match = Annotated[
    Literal["overlap", "iou", "hottest"],
    Option("--match", help="The rule by which a predicted lesion matches a reference lesion."),
]


def confirmation(yes: bool) -> Callable[[], bool]:
    """Give the question before a download. It is asked only where somebody can answer."""
    return lambda: yes or not sys.stdin.isatty() or confirm("Download it under this licence?", default=True, err=True)


def with_suv_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `**suv` by the SUV's options, since Typer reads the options from the signature."""
    signature = inspect.signature(command)
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "suv"]
    for name, (kind, text) in OPTIONS.items():
        option = Option("--" + name.replace("_", "-"), help=text, rich_help_panel=FOR_THE_SUV)
        annotation = Annotated[kind, option]  # type: ignore[valid-type]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
