"""Every network is trained with this Lightning loop."""

import logging
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any, Literal

import lightning
import torch
from lightning.pytorch.callbacks import EarlyStopping, RichProgressBar
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, Sampler

from mamip.models.weights import cpu_has_bfloat16
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import replacing
from mamip.plumbing.progress import errors, say
from mamip.train.options import Schedule


class Task(lightning.LightningModule):
    """A task trains one network. Subclasses give the loss and the validation metric.

    The best weights so far are kept in the checkpoint.
    """

    figure = "validation"

    def __init__(self, network: nn.Module, schedule: Schedule) -> None:
        super().__init__()
        self.network, self.schedule = network, schedule
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Tensor] = {}
        self.best_quality = -math.inf
        self._losses: list[Tensor] = []
        self._outputs: list[Any] = []

    def loss(self, batch: Any) -> Tensor:
        raise NotImplementedError

    def predict_batch(self, batch: Any) -> list[Any]:
        raise NotImplementedError

    def quality(self, outputs: list[Any]) -> float:
        """Compute the validation metric from the outputs of `predict_batch`. Higher is better."""
        raise NotImplementedError

    def rate_factor(self, progress: float) -> float:
        return min(1, 0.01 + 1.6 * (1 - progress))

    def start_from(self, quality: float) -> None:
        """Take the present weights as the best so far."""
        self.best = {name: value.cpu().clone() for name, value in self.network.state_dict().items()}
        self.best_quality = quality

    def training_step(self, batch: Any, index: int) -> Tensor:
        loss = self.loss(batch)
        self._losses.append(loss.detach())
        return loss

    def validation_step(self, batch: Any, index: int) -> None:
        self._outputs += self.predict_batch(batch)

    def on_validation_epoch_end(self) -> None:
        outputs = self._outputs
        if self.trainer.world_size > 1:
            gathered: list[Any] = [None] * self.trainer.world_size
            torch.distributed.all_gather_object(gathered, outputs)
            outputs = [output for part in gathered for output in part]
        quality = self.quality(outputs)
        loss = self.trainer.strategy.reduce(torch.stack(self._losses).float().mean()).item()
        self._outputs, self._losses = [], []
        if not math.isfinite(loss) and not self.best:
            raise Refusal("the training diverged in its first epoch. Give a lower `learning_rate=`.")
        if math.isfinite(loss) and (quality >= self.best_quality or not self.schedule.keeps_best):
            self.start_from(quality)
        self.history.append(
            {"epoch": self.current_epoch + 1, "loss": loss, "validation": quality, "validated": len(outputs)}
        )
        self.log("quality", quality, prog_bar=True, sync_dist=True)
        if self.trainer.is_global_zero:
            say(f"Epoch {len(self.history)} of {self.schedule.epochs}: loss {loss:.4f}, {self.figure} {quality:.4f}")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = self.history, self.best, self.best_quality

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history, self.best, self.best_quality = checkpoint["progress"]

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            self.network.parameters(), self.schedule.learning_rate, weight_decay=self.schedule.weight_decay
        )

    def configure_optimizers(self) -> Any:
        optimiser = self.optimiser()
        total = self.schedule.epochs * self.schedule.steps
        warm = max(1, min(200, total // 10))
        rate = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / warm, self.rate_factor(step / total))
        )
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": rate, "interval": "step"}}


class _Seeds(Sampler[int]):
    """This sampler gives new indices in every epoch, and the same again on resuming. Data sets use them as seeds."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def __len__(self) -> int:
        return self.task.schedule.steps * self.task.schedule.batch

    def __iter__(self) -> Iterator[int]:
        turn = self.task.current_epoch * self.task.trainer.world_size + self.task.global_rank
        first = (self.task.schedule.seed << 40) + turn * len(self)
        return iter(range(first, first + len(self)))


class _Share(Sampler[int]):
    """This sampler gives one process's part of the validation set. Unlike PyTorch's, it never repeats an item."""

    def __init__(self, task: Task, count: int) -> None:
        self.task, self.count = task, count

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.task.global_rank, self.count, self.task.trainer.world_size))

    def __len__(self) -> int:
        return len(list(iter(self)))


class _Checkpoint(lightning.Callback):
    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_epoch_end(self, trainer: lightning.Trainer, task: lightning.LightningModule) -> None:
        with replacing(self.path) if trainer.is_global_zero else nullcontext(self.path) as partial:
            trainer.save_checkpoint(partial, weights_only=False)  # every process calls it, and the first writes


def _precision(schedule: Schedule) -> Literal["bf16-mixed", "16-mixed", "32-true"]:
    if torch.cuda.is_available():
        return "bf16-mixed" if torch.cuda.is_bf16_supported(False) else "16-mixed"
    return "bf16-mixed" if schedule.bfloat16_on_cpu and cpu_has_bfloat16() else "32-true"


def fit(
    task: Task,
    train: Dataset[Any],
    validation: Any,
    checkpoint: Path,
    collate: Any = None,
    val_batch: int = 1,
) -> None:
    """Train, going on from the checkpoint if there is one, and leave the best weights in the task's network.

    With several processes, Lightning runs this program again for each. All but the first exit when the loop ends.
    """
    schedule = task.schedule
    if len(validation) < schedule.processes:
        raise Refusal(
            f"there are {len(validation)} validation items for {schedule.processes} processes. Use fewer devices."
        )
    if torch.cuda.is_available() and schedule.devices > torch.cuda.device_count():
        raise Refusal(f"`devices=` is {schedule.devices}, and this machine has {torch.cuda.device_count()} GPUs.")
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    gpu = torch.cuda.is_available()
    stopping = [EarlyStopping("quality", patience=schedule.patience, mode="max")] if schedule.keeps_best else []
    callbacks = [*stopping, _Checkpoint(checkpoint)]
    trainer = lightning.Trainer(
        accelerator="cuda" if gpu else "cpu",
        devices=schedule.devices,
        num_nodes=schedule.nodes,
        strategy=DDPStrategy(find_unused_parameters=True, broadcast_buffers=False)
        if schedule.processes > 1
        else "auto",
        use_distributed_sampler=False,
        precision=_precision(schedule),
        max_epochs=task.schedule.epochs,
        gradient_clip_val=task.schedule.clip_norm,
        callbacks=[*callbacks, RichProgressBar()] if errors.is_terminal else callbacks,
        enable_progress_bar=errors.is_terminal,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
    )
    # Worker processes would rerun the caller's script where they are spawned, so they are only ever forked.
    workers: dict[str, Any] = {}
    if gpu and hasattr(os, "sched_getaffinity"):
        workers = {"num_workers": min(8, len(os.sched_getaffinity(0)) - 1), "pin_memory": True}
        workers["multiprocessing_context"] = "fork" if workers["num_workers"] else None
    if checkpoint.exists():
        say("Going on from the last finished epoch.")
    with warnings.catch_warnings(), ExitStack() as stack:
        torch.set_flush_denormal(True)  # the far tails of the heat maps would slow a CPU down
        stack.callback(torch.set_flush_denormal, False)
        warnings.filterwarnings("ignore", ".*(does not have many workers|LeafSpec|in eval mode).*")
        trainer.fit(
            task,
            DataLoader(train, task.schedule.batch, sampler=_Seeds(task), collate_fn=collate, **workers),
            DataLoader(validation, val_batch, sampler=_Share(task, len(validation)), collate_fn=collate),
            ckpt_path=checkpoint if checkpoint.exists() else None,
            weights_only=True,
        )
    if schedule.processes > 1:
        first = trainer.is_global_zero
        torch.distributed.destroy_process_group()
        if not first:
            raise SystemExit(0)
    task.network.load_state_dict(task.best)
    task.network.cpu().eval()
