"""Drives the real nnU-Net through planning, preprocessing and training, on our cohort and our split."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from mamip.imaging.grid import AxisOrder
from mamip.io.nifti import write_nifti
from mamip.io.nnunet import DATASET
from mamip.models.card import Model, ModelCard
from mamip.plumbing.errors import Misuse, Refusal, require_extra
from mamip.plumbing.files import last_line, write_text
from mamip.plumbing.progress import say, track
from mamip.train.detector import Design
from mamip.train.fit import finish
from mamip.train.material import Material, Plan
from mamip.train.tuning import tune_volumes


def nnunet_steps(plan: Plan, size: str) -> tuple[int, int]:
    """Epochs and batches in an epoch: nnU-Net's own at the usual size."""
    epochs, steps = (1000, 250) if size == "paper" else (10, 60)
    return plan.epochs or epochs, plan.steps or steps


def fit_nnunet(material: Material, out: Path, plan: Plan, design: Design) -> Model:
    require_extra("nnunet", "nnU-Net", "nnunetv2")
    if design.base or plan.ranks.count > 1:
        raise Misuse(
            "nnU-Net is trained from scratch and on one device. For more, use its own commands, and give "
            "their folder to `detect --model`."
        )
    work = material.work(out, plan, "nnunet", design.size).resolve()
    _export(material, work / "raw" / DATASET)
    names = [f"case_{n:05d}" for n in range(len(material.train) + len(material.validation))]
    split = [{"train": names[: len(material.train)], "val": names[len(material.train) :]}]
    write_text(work / "preprocessed" / DATASET / "splits_final.json", json.dumps(split))
    epochs, steps = nnunet_steps(plan, design.size)
    settings = {
        "small": design.size != "paper",
        "epochs": epochs,
        "steps": steps,
        "batch": plan.batch,
        "rate": plan.learning_rate,
        "seed": plan.seed,
    }
    folders = {f"nnUNet_{name}": str(work / name) for name in ("raw", "preprocessed", "results")}
    log_path = work / "nnunet.log"
    say(f"Running nnU-Net. Its log is {log_path}")
    # A process of its own, because nnU-Net spawns workers, and those would rerun the caller's script.
    with log_path.open("a", encoding="utf-8") as log:
        command = [sys.executable, "-m", "mamip.train.nnunet_process", str(work), json.dumps(settings)]
        failed = subprocess.run(command, env=os.environ | folders, stdout=log, stderr=subprocess.STDOUT).returncode
    if failed:
        raise Refusal(f"nnU-Net failed: {last_line(log_path)} See {log_path}")
    outcome = json.loads((work / "outcome.json").read_bytes())
    model = Model(
        work, ModelCard(name="", architecture="nnunet", options=outcome["options"], training=material.training(None))
    )
    return finish(
        model, lambda: tune_volumes(model, material.validation), material, None, {"nnunet": outcome["history"]}, out
    )


def _export(material: Material, raw: Path) -> None:
    """Every scan in one axis order, which nnU-Net takes for granted."""
    cases = material.train + material.validation
    for number, case in enumerate(track(cases, "Exporting for nnU-Net")):
        mask = raw / "labelsTr" / f"case_{number:05d}.nii.gz"
        if not mask.exists():
            labelled = case.load()
            scan = replace(labelled.scan, stored_order=AxisOrder(), nifti_header=None)
            write_nifti(scan.suv, scan, raw / "imagesTr" / f"case_{number:05d}_0000.nii.gz")
            write_nifti((labelled.labels > 0).astype(np.uint8), scan, mask)
    # Named CT, a channel is normalised by the whole data set's figures, which keeps SUVs comparable between scans.
    description = {"channel_names": {"0": "CT"}, "labels": {"background": 0, "lesion": 1}, "numTraining": len(cases)}
    write_text(raw / "dataset.json", json.dumps({**description, "file_ending": ".nii.gz"}))
