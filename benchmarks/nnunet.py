"""Times `detect` beside nnU-Net's predictor, each as a whole process: python -m benchmarks.nnunet [SECONDS]

nnU-Net makes its default plan for the scan. Its weights are untrained, which costs the same time. With mirroring it is
stopped after SECONDS, if given, and the ratio is then a lower bound.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from benchmarks.common import detect, report, scratch, usual_scan
from mamip.io.nifti import write_like, write_suv

PROGRAMS = Path(sys.executable).parent


def planned_model(root):
    raw, scan = root / "raw/Dataset001_pet", usual_scan()
    # Real scans have a trace of activity outside the body. nnU-Net would crop the simulator's exact zeros away.
    scan.suv[...] += np.random.default_rng(0).exponential(0.002, scan.suv.shape)
    write_suv(scan, raw / "imagesTr/scan_0000.nii.gz")
    write_like((scan.suv > 4).astype(np.uint8), scan, raw / "labelsTr/scan.nii.gz")
    dataset = {
        "channel_names": {"0": "PET"},
        "labels": {"background": 0, "lesion": 1},
        "numTraining": 1,
        "file_ending": ".nii.gz",
    }
    (raw / "dataset.json").write_text(json.dumps(dataset))
    os.environ.update({f"nnUNet_{name}": str(root / name) for name in ("raw", "preprocessed", "results")})
    subprocess.run(
        [PROGRAMS / "nnUNetv2_plan_and_preprocess", "-d", "1", "--no_pp", "-npfp", "1"], check=True, capture_output=True
    )
    model = root / "model"
    (model / "fold_0").mkdir(parents=True)
    shutil.copy(root / "preprocessed/Dataset001_pet/nnUNetPlans.json", model / "plans.json")
    shutil.copy(raw / "dataset.json", model)
    plans = PlansManager(str(model / "plans.json"))
    configuration = plans.get_configuration("3d_fullres")
    report("nnU-Net's patch", configuration.patch_size)
    stored = {
        "network_weights": nnUNetTrainer.build_network_architecture(plans, configuration, 1, 2, False).state_dict()
    }
    stored |= {"trainer_name": "nnUNetTrainer", "init_args": {"configuration": "3d_fullres"}}
    torch.save({**stored, "inference_allowed_mirroring_axes": (0, 1, 2)}, model / "fold_0/checkpoint_final.pth")
    return model, raw / "imagesTr"


def main(limit=None):
    model, images = planned_model(scratch())
    ours = detect(images / "scan_0000.nii.gz")
    report("mamip detect", ours)
    command = [PROGRAMS / "nnUNetv2_predict_from_modelfolder", "-i", images, "-m", model]
    command += ["-f", "0", "-device", "cpu", "-npp", "1", "-nps", "1"]
    for name, more, timeout in (("without mirroring", ["--disable_tta"], None), ("with mirroring", [], limit)):
        start, bound = time.perf_counter(), ""
        process = subprocess.Popen([*command, "-o", scratch(), *more], stdout=sys.stderr, start_new_session=True)
        try:
            assert process.wait(timeout and float(timeout)) == 0
        except subprocess.TimeoutExpired:
            bound = "over "
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with its workers
        seconds = time.perf_counter() - start
        report(f"nnU-Net {name}", f"{bound}{seconds:.0f} s: {bound}{seconds / ours.seconds:.0f} x detect")


if __name__ == "__main__":
    main(*sys.argv[1:])
