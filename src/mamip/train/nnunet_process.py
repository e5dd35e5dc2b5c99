"""`python -m mamip.train.nnunet_process WORK SETTINGS` lets nnU-Net plan, preprocess and train."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from mamip.io.nnunet import DATASET

_CONFIGURATION = "3d_fullres"
_SMALL_STAGES = 3


def _shrink(plans: dict[str, Any]) -> None:
    """Cut the planned network down to three narrow stages on patches of 32 voxels."""
    plan = plans["configurations"][_CONFIGURATION]
    plan.update(patch_size=[32] * 3, batch_size=4, batch_dice=True)
    plan["architecture"]["arch_kwargs"].update(
        n_stages=_SMALL_STAGES,
        features_per_stage=[8, 16, 32],
        kernel_sizes=[[3] * 3] * _SMALL_STAGES,
        strides=[[1] * 3] + [[2] * 3] * (_SMALL_STAGES - 1),
        n_conv_per_stage=[1, 2, 2],
        n_conv_per_stage_decoder=[1] * (_SMALL_STAGES - 1),
    )


def main(work: Path, settings: dict[str, Any]) -> None:
    import torch
    from nnunetv2.experiment_planning import plan_and_preprocess_api as api
    from nnunetv2.run.run_training import get_trainer_from_args

    from mamip.models.nnunet.network import read_checkpoint
    from mamip.models.weights import save_weights
    from mamip.plumbing.threads import thread_count

    gpu, small = torch.cuda.is_available(), settings["small"]
    prepared, processes = work / "preprocessed" / DATASET, min(thread_count(), 4)
    if not (prepared / "done").exists():
        api.extract_fingerprint_dataset(1, num_processes=processes, verbose=False)
        plans, _ = api.plan_experiment_dataset(
            1, overwrite_target_spacing=(4.0,) * 3 if small else None, overwrite_plans_name="plans"
        )
        if small:
            _shrink(plans)
        if settings["batch"]:
            plans["configurations"][_CONFIGURATION]["batch_size"] = settings["batch"]
        (prepared / "plans.json").write_text(json.dumps(plans), encoding="utf-8")
        api.preprocess_dataset(1, "plans", (_CONFIGURATION,), (processes,))
        (prepared / "done").touch()

    if not gpu:  # augment in this process, where the cores are needed for the network
        os.environ.setdefault("nnUNet_n_proc_DA", "0")
    torch.manual_seed(settings["seed"])
    resuming = bool(list(work.glob("results/*/*/fold_0/checkpoint_[fl]*.pth")))
    # Its usual SGD spends a short training predicting background alone.
    kind, device = "nnUNetTrainerAdam" if small else "nnUNetTrainer", torch.device("cuda" if gpu else "cpu")
    trainer = get_trainer_from_args(DATASET, _CONFIGURATION, 0, kind, "plans", resuming, device)
    trainer.num_epochs, trainer.num_iterations_per_epoch = settings["epochs"], settings["steps"]
    trainer.num_val_iterations_per_epoch, trainer.save_every = max(1, settings["steps"] // (10 if small else 5)), 1
    trainer.initial_lr = settings["rate"] or trainer.initial_lr
    if small:
        trainer.oversample_foreground_percent = 0.6
    folder = Path(trainer.output_folder)
    if resuming:
        trainer.load_checkpoint(str(min(folder.glob("checkpoint_[fl]*.pth"))))
    if not (folder / "checkpoint_final.pth").exists():
        trainer.run_training()

    final = read_checkpoint(folder / "checkpoint_final.pth")
    save_weights(getattr(trainer.network, "_orig_mod", trainer.network), model := Path(settings["model"]), "network")
    for name in ("plans.json", "dataset.json"):
        shutil.copyfile(folder.parent / name, model / name)
    log = final["logging"]
    history = [
        {"epoch": epoch, "loss": float(loss), "validation": float(dice)}
        for epoch, (loss, dice) in enumerate(zip(log["train_losses"], log["mean_fg_dice"]), 1)
    ]
    options = {
        "configuration": _CONFIGURATION,
        "mirroring": None if small else final["inference_allowed_mirroring_axes"],
    }
    (work / "outcome.json").write_text(json.dumps({"history": history, "options": options}), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
