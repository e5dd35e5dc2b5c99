"""This module slides an nnU-Net's folds over an image, and tells beforehand how long that will take."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from mamip.models.nnunet.network.lean import LeanUNet, fastest_precision
from mamip.models.nnunet.network.loading import Weights, empty_network
from mamip.models.nnunet.network.plan import Plan
from mamip.models.nnunet.windows import Windows
from mamip.models.weights import device
from mamip.plumbing.errors import Refusal
from mamip.plumbing.progress import progress_bar
from mamip.plumbing.threads import thread_count

_NO_WINDOW_LOGIT = 30.0
"""The background gets this logit where no window lies."""
_MOST_TRIALS, _TRIALS_S = 6, 5
_SMALL_OPERATIONS = 2e10
"""A window that costs less than this gains nothing from bfloat16."""


class Folds:
    """The folds are the networks of one model. Only one of them is in memory at a time."""

    def __init__(
        self, plan: Plan, channels: int, classes: int, weights: Sequence[Callable[[], Weights]], first: Weights
    ) -> None:
        """Each of `weights` reads one fold's weights. The caller has read the first fold already, as `first`."""
        self.plan, self.channels, self.classes, self.weights = plan, channels, classes, weights
        self.device = device()
        is_small = self.operations < _SMALL_OPERATIONS
        self.precision = torch.float32 if is_small else fastest_precision()
        self._loaded = {0: self._network(first)}

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def operations(self) -> int:
        """Count the floating-point operations for one window."""
        with torch.device("meta"), FlopCounterMode(display=False) as counter:
            self._empty()(torch.empty(1, self.channels, *self.plan.settings["patch_size"]))
        return counter.get_total_flops()

    @cached_property
    def window_seconds(self) -> float:
        """Estimate the time of one pass over one window, from the best of a few trials on a part of a window."""
        strides = self.plan.settings["architecture"]["arch_kwargs"].get("strides")
        size = self.plan.window
        if strides and not self.plan.is_2d and self.operations >= _SMALL_OPERATIONS:
            steps = np.prod([np.broadcast_to(stride, 3) for stride in strides], 0).tolist()
            size = tuple(min(side, max(math.ceil(side / 2 / step), 2) * step) for side, step in zip(size, steps))
        trial, network = torch.zeros(1, self.channels, *size, device=self.device), next(iter(self._loaded.values()))
        seconds: list[float] = []
        with self._running():
            while len(seconds) < 2 or (len(seconds) < _MOST_TRIALS and sum(seconds) < _TRIALS_S):
                start = time.perf_counter()
                self._mirrored(network, trial, ())
                seconds.append(time.perf_counter() - start)
        return min(seconds) * math.prod(self.plan.window) / math.prod(size)

    def logits(self, image: np.ndarray, windows: Windows, mirror_axes: Sequence[int]) -> np.ndarray:
        """Give the weighted mean logits over folds, windows and mirrorings. They and the image span `windows.box`."""
        total = np.zeros((self.classes, *image.shape[1:]), np.float32)
        weight, bell, parts = np.zeros(image.shape[1:], np.float32), windows.bell(), windows.parts()
        with self._running(), progress_bar() as bar:
            task = bar.add_task("Windows", total=len(self) * len(windows))
            for fold, (in_image, in_window) in itertools.product(range(len(self)), parts):
                window = np.zeros((1, self.channels, *windows.size), np.float32)
                window[0][:, *in_window] = image[:, *in_image]
                answer = self._mirrored(self._fold(fold), torch.from_numpy(window).to(self.device), mirror_axes)
                total[:, *in_image] += answer[:, *in_window] * bell[in_window]
                weight[in_image] += bell[in_window]
                bar.advance(task)
        if not np.isfinite(total).all():
            raise Refusal("the model gave values that are no numbers. Copy or fetch it again.")
        np.divide(total, weight, out=total, where=weight > 0)
        total[0, weight == 0] = _NO_WINDOW_LOGIT
        return total

    def _mirrored(self, network: nn.Module, window: torch.Tensor, mirror_axes: Sequence[int]) -> np.ndarray:
        window = window[:, :, 0] if self.plan.is_2d else window
        dims = [axis + 2 for axis in mirror_axes]
        flips = [chosen for count in range(len(dims) + 1) for chosen in itertools.combinations(dims, count)]
        total = sum(network(window.flip(flip)).float().flip(flip) for flip in flips) / len(flips)
        return np.ascontiguousarray((total[0, :, None] if self.plan.is_2d else total[0]).cpu())  # type: ignore[index]

    def _fold(self, fold: int) -> nn.Module:
        if fold not in self._loaded:
            self._loaded.clear()
            self._loaded[fold] = self._network(self.weights[fold]())
        return self._loaded[fold]

    def _empty(self) -> nn.Module:
        return empty_network(self.plan.settings["architecture"], self.channels, self.classes).eval()

    def _network(self, weights: Weights) -> nn.Module:
        network = self._empty()
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            raise Refusal("its weights do not fit its plans: its trainer builds a network of its own.") from error
        if self.device.type == "cpu" and LeanUNet.suits(network):
            return LeanUNet(network, self.precision)
        return network.to(self.device)

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Run in half precision on a GPU, as nnU-Net does, and on a CPU with only the threads that this process may
        use.
        """
        threads = torch.get_num_threads()
        torch.set_num_threads(min(threads, thread_count()))
        try:
            with torch.inference_mode(), torch.autocast("cuda") if self.device.type == "cuda" else nullcontext():
                yield
        finally:
            torch.set_num_threads(threads)
