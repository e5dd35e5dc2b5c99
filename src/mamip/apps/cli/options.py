"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from mamip.plumbing.errors import Misuse, Refusal

if TYPE_CHECKING:
    from mamip.io.overrides import Overrides

Out = Annotated[Path, Option("--output", "-o", help="The folder to write to.")]
Series = Annotated[str | None, Option(help="The DICOM series to use: its number, description, UID or folder name.")]
Weight = Annotated[float | None, Option(help="The patient's weight in kg, in place of the header's.")]
Height = Annotated[float | None, Option(help="The patient's height in cm or m.")]
Sex = Annotated[str | None, Option(help="M, F or O.")]
Dose = Annotated[float | None, Option(help="The injected dose in MBq (or Bq, from 10000 on).")]
InjectionTime = Annotated[str | None, Option(help='As 10:35, or "2025-01-31 10:35".')]
HalfLife = Annotated[float | None, Option(help="The nuclide's half-life in seconds.")]
SuvFactor = Annotated[float | None, Option(help="SUV for each unit of the image. Replaces the whole calculation.")]
Patients = Annotated[Path | None, Option(help="A CSV or .xlsx table of the SUV options, by patient and date.")]
Tracer = Annotated[str | None, Option(help="Of a mixed cohort, take psma (the default), fdg or all.")]
Structures = Annotated[str | None, Option(help="A pattern for the names of the RTSTRUCT or SEG structures to read.")]
MedSam = Annotated[
    str | None, Option(help="MedSAM's weights: a hub name, a folder, a checkpoint or a fine-tuned model.")
]
Cohort = Annotated[Path, Argument(help="A cohort's folder, or a table of images and masks.")]
Seed = Annotated[int, Option(min=0, help="Of the split and the training.")]
Size = Annotated[Literal["paper", "small", "tiny"], Option(help="Of the network. The small sizes train on a CPU.")]
Epochs = Annotated[int | None, Option(min=1, help="The most epochs; training stops early without gain.")]
Steps = Annotated[int | None, Option(min=1, help="Batches in an epoch.")]
Pretrained = Annotated[bool, Option(help="Fetch ImageNet weights for the backbone.")]
SkipBroken = Annotated[bool, Option("--skip-broken", help="Go on without the scans that cannot be read.")]
Lift = Annotated[Literal["depth", "backproject", "osem"] | None, Option(help="From boxes to 3D; depth by default.")]
Outline = Annotated[Literal["threshold", "medsam"] | None, Option(help="threshold by default.")]
Match = Annotated[Literal["overlap", "iou", "hottest"], Option("--match", help="When two lesions match.")]
WorkerCount = Annotated[int, Option("--workers", min=1, help="Processes on this machine.")]
Scheduler = Annotated[str | None, Option(help="The address of a Dask scheduler whose workers share this storage.")]


@contextmanager
def usage() -> Iterator[None]:
    """Report a refused option value as wrong usage."""
    try:
        yield
    except Refusal as error:
        raise Misuse(str(error)) from None
    except ValueError as error:
        problem: Any = error.errors()[0] if hasattr(error, "errors") else {"loc": [""], "msg": error}
        raise Misuse(f"--{str(problem['loc'][0]).replace('_', '-')}: {problem['msg']}") from None


def overrides_of(*values: Any) -> "Overrides":
    from mamip.io.overrides import Overrides

    with usage():
        return Overrides(*values)
