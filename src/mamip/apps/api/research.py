"""This module simulates cohorts and trains models."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from mamip.apps.simulation import Range, simulate_cohort, simulation_settings
from mamip.domain.place import Site
from mamip.domain.recipe import RecipeName
from mamip.models.architecture import Size
from mamip.models.card import Model
from mamip.plumbing.errors import Misuse, require_extra
from mamip.plumbing.files import real
from mamip.plumbing.workers import Workers
from mamip.simulate.settings import Patients, with_real_organs
from mamip.store.cohort import open_cohort


def simulate(
    out: str | Path,
    count: int = 10,
    *,
    seed: int = 0,
    preset: Literal["standard", "training", "shifted"] = "standard",
    burden: Literal["none", "usual", "many", "high", "spreading"] | None = None,
    tracer: Literal["dcfpyl", "psma-11", "psma-1007"] | None = None,
    blur: Range = None,
    noise: Range = None,
    uptake: Range = None,
    coverage: Range = None,
    weight: Range = None,
    width: Range = None,
    height: Range = None,
    variants: str | Iterable[str] = (),
    organs: str | Path | None = None,
    patients: Patients = "all",
    torsos: str | Path | None = None,
    ct: bool = False,
    workers: int = 1,
    scheduler: str | None = None,
) -> dict[str, dict[int, Site]]:
    """Write a labelled synthetic cohort in nnU-Net's layout, and return the site of each lesion of each scan.

    Args:
        out: An empty folder, or the start of this same cohort.
        count: The number of scans.
        seed: The first scan's random seed. Each further scan takes the next.
        preset: A named group of settings, as described in docs/how-to/simulator.md.
        burden: How many lesions a scan has.
        tracer: The one tracer to simulate. The default is a mix.
        blur: The range of the point spread's FWHM, in mm.
        noise: The range of the liver's coefficient of variation.
        uptake: The range of a factor on all normal uptake.
        coverage: The lower and upper end of the field of view, in mm above the bladder.
        weight: The range of the patients' weight, in kg.
        width: The range of a factor that stretches each body across.
        height: The range of a factor that stretches each body along its length.
        variants: What surgery or disease has changed, such as "conduit", "transplant=0.2" or "mix".
        organs: A folder of organ label maps, to paint in place of drawn organs.
        patients: Whose label maps are used: all, or one part of a fixed split by patient.
        torsos: With `organs`, a folder of whole-torso label maps, for bones, vessels and bowel.
        ct: Whether to write a CT beside each PET.
        workers: The number of processes on this machine.
        scheduler: The address of a Dask scheduler whose workers share this storage.
    """
    settings = simulation_settings(
        preset, burden, tracer, blur, noise, uptake, coverage, weight, width, height, variants
    )
    if organs:
        settings = with_real_organs(settings, str(real(Path(organs))), patients, str(real(torsos)) if torsos else None)
    elif patients != "all" or torsos:
        raise Misuse("`patients=` and `torsos=` go with the label maps of `organs=`.")
    return simulate_cohort(count, out, settings, seed, Workers(workers, scheduler), ct)


def train(
    cohort: str | Path,
    out: str | Path,
    *,
    arch: str | None = None,
    base: str | Path | None = None,
    recipe: RecipeName | None = None,
    size: Size = "paper",
    backbone: str | None = None,
    pretrained: bool = True,
    epochs: int | None = None,
    steps: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    ct: bool = False,
    fold: int | Literal["all"] | None = None,
    folds: int = 5,
    tracer: str | None = None,
    structures: str | None = None,
    skip_broken: bool = False,
    unreviewed: bool = False,
    cache: str | Path | None = None,
    devices: int = 1,
    nodes: int = 1,
) -> Model:
    """Train or fine-tune a model. After a kill, the same call goes on from the last finished epoch.

    Args:
        cohort: A cohort's folder, a table of images and masks, or an output folder with reviewed scans.
        out: The model folder to write.
        arch: A name from `mamip architectures`, or a plug-in's import path. The default is "compact".
        base: "bundled", a model folder or a checkpoint to start from.
        recipe: "paper" trains FreeAnchor on the upsampled grid.
        size: The size of the network. "small" and "tiny" train on a CPU.
        backbone: For the paper's detectors, a timm name.
        pretrained: Whether to fetch ImageNet weights for the backbone.
        epochs: The largest number of epochs. Training stops early when validation no longer improves.
        steps: The number of batches in an epoch.
        batch: The number of items in a batch, on each device.
        learning_rate: The peak learning rate. The default depends on the architecture.
        seed: The random seed of the split and the training.
        ct: Whether the network is given the CT too.
        fold: For cross-validation, the fold to hold out, from 0. "all" trains each, pools their scores, and returns
            their ensemble.
        folds: The number of folds, unless the cohort comes with folds.
        tracer: Which scans of a mixed cohort to use: "psma", "fdg" or "all".
        structures: A pattern for the names of the structures or segments to read.
        skip_broken: Whether to go on without the scans that cannot be read.
        unreviewed: Whether to learn also from an output folder's findings that no reader has checked.
        cache: A folder for the cached views, to share them between runs.
        devices: The number of GPUs, or CPU processes, on each node. Lightning starts the calling program for each.
        nodes: The number of machines.
    """
    require_extra("train", "Training", "torch", "lightning", "safetensors", "onnx")
    from mamip.datasets.split import Split
    from mamip.study.cross_validation import cross_validate
    from mamip.train.cohort import checked, claim, say_split, train_cohort
    from mamip.train.options import TrainingOptions

    options = TrainingOptions(
        arch,
        str(base) if base else None,
        recipe,
        size,
        backbone,
        pretrained,
        epochs,
        steps,
        batch,
        learning_rate,
        seed=seed,
        devices=devices,
        nodes=nodes,
        ct=ct,
    )
    if fold == "all" and options.architecture.role != "finder":
        raise Misuse(f"{options.architecture.name} finds no lesions, so its folds cannot be pooled. Give one `fold=`.")
    found, out = open_cohort(cohort, tracer, structures, unreviewed=unreviewed), Path(out)
    claim(out)
    cache = Path(cache or out / "work" / "cache")
    found = checked(found, options, cache, skip_broken)
    if fold == "all":
        return cross_validate(found, out, options, folds, cache)
    split = Split.of(found.cases, seed) if fold is None else Split.of_fold(found.cases, fold, folds, seed)
    say_split(found, split, options, cache)
    return train_cohort(found, out, options, split, cache)
