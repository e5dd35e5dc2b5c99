"""This module drives the real nnU-Net through planning, preprocessing and training, on mamip's cohort and split."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from mamip.datasets.case import Case
from mamip.imaging.image import Image
from mamip.io.nifti import write_nifti
from mamip.io.nnunet import DATASET
from mamip.models.volumes.candidates import encode_volume, volume_planes
from mamip.plumbing.errors import Misuse, Refusal, require_extra
from mamip.plumbing.files import last_line, real, write_text
from mamip.plumbing.progress import say, track
from mamip.train.job import Trained, TrainingJob
from mamip.train.options import TrainingOptions


def nnunet_steps(options: TrainingOptions) -> tuple[int, int]:
    """Give the number of epochs and of batches in each. At the usual size they are nnU-Net's defaults."""
    epochs, steps = (1000, 250) if options.size == "paper" else (10, 60)
    return options.epochs or epochs, options.steps or steps


def train_nnunet(job: TrainingJob) -> Trained:
    require_extra("nnunet", "nnU-Net", "nnunetv2")
    data, options, work = job.data, job.options, real(job.scratch)
    if options.base or options.devices * options.nodes > 1:
        raise Misuse(
            "nnU-Net is trained from scratch and on one device. For more, use its own commands, and give "
            "their folder to `mamip detect` as the model."
        )
    _export(data.train + data.validation, options.takes_ct, work / "raw" / DATASET)
    names = [f"case_{n:05d}" for n in range(len(data.train) + len(data.validation))]
    split = [{"train": names[: len(data.train)], "val": names[len(data.train) :]}]
    write_text(work / "preprocessed" / DATASET / "splits_final.json", json.dumps(split))
    epochs, steps = nnunet_steps(options)
    settings = {
        "small": options.size != "paper",
        "epochs": epochs,
        "steps": steps,
        "batch": options.batch,
        "rate": options.learning_rate,
        "seed": options.seed,
        "model": str(real(job.folder)),
    }
    folders = {f"nnUNet_{name}": str(work / name) for name in ("raw", "preprocessed", "results")}
    log_path = work / "nnunet.log"
    say(f"Running nnU-Net. Its log is {log_path}")
    # nnU-Net runs in a separate process, because it spawns workers, and those would rerun the caller's script.
    with log_path.open("a", encoding="utf-8") as log:
        command = [sys.executable, "-m", "mamip.train.nnunet_process", str(work), json.dumps(settings)]
        failed = subprocess.run(command, env=os.environ | folders, stdout=log, stderr=subprocess.STDOUT).returncode
    if failed:
        raise Refusal(f"nnU-Net failed: {last_line(log_path)} See {log_path}")
    outcome = json.loads((work / "outcome.json").read_bytes())
    return Trained(outcome["options"] | {"encoded": True}, history={"nnunet": outcome["history"]})


def _export(cases: list[Case], ct: bool, raw: Path) -> None:
    """Export every scan in the same axis order, which nnU-Net takes for granted."""
    for number, case in enumerate(track(cases, "Exporting for nnU-Net")):
        mask = raw / "labelsTr" / f"case_{number:05d}.nii.gz"
        if not mask.exists():
            labelled = case.load()
            grid = labelled.pet.grid
            for channel, values in enumerate(encode_volume(volume_planes(labelled.study, grid, ct))):
                write_nifti(Image(values, grid), raw / "imagesTr" / f"case_{number:05d}_{channel:04d}.nii.gz")
            write_nifti(Image((labelled.labels.values > 0).astype(np.uint8), grid), mask)
    # Its scheme for CT would clip all that is fainter than the lesions, and its z-score would lose the SUV's scale.
    channels = {str(channel): "noNorm" for channel in range(1 + ct)}
    description = {"channel_names": channels, "labels": {"background": 0, "lesion": 1}, "numTraining": len(cases)}
    write_text(raw / "dataset.json", json.dumps({**description, "file_ending": ".nii.gz"}))
