"""This package runs a trained nnU-Net as nnU-Net's predictor would, in a fraction of the time."""

from functools import partial

import numpy as np
from safetensors.torch import load_file
from scipy.special import expit

from mamip.domain.recipe import Effort
from mamip.domain.study import AIR_HU, Study
from mamip.imaging.grid import AxisOrder, Window
from mamip.imaging.image import window_of
from mamip.io.nnunet import label_names
from mamip.io.structure_names import role_of
from mamip.io.tree import File
from mamip.models.card import Model
from mamip.models.nnunet.folder import TrainedFolder, read_json
from mamip.models.nnunet.network.loading import Weights, check_whole, read_checkpoint, used_weights
from mamip.models.nnunet.network.plan import Plan
from mamip.models.nnunet.network.sliding import Folds
from mamip.models.nnunet.resampling import Resizing, along_axes, lion_resampled, lion_restored
from mamip.models.nnunet.windows import Windows
from mamip.models.published import LION
from mamip.models.volumes.candidates import encode_volume, volume_planes
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.progress import say

__all__ = ["NnUNet", "read_checkpoint"]
_LION_TUMOUR = 6
_QUICK_OPERATIONS = 1e12
"""A scan that costs less than this takes seconds, and keeps every window."""


class NnUNet:
    """This network gives each voxel of a scan its probability of tumour, against the likeliest other label."""

    def __init__(self, model: Model, effort: Effort | None = None) -> None:
        self.name, self.effort = model.card.name, effort or "full"
        self.channels, self.encodes = model.card.inputs["study"], model.card.options.get("encoded", False)
        self.trained = TrainedFolder.find(model.folder) if model.weights else None
        self.is_lion = bool(self.trained and self.trained.published is LION)
        try:
            self._load(model)
        except Refusal as error:
            raise Refusal(f"the model {model.folder}: {error}") from error
        except (LookupError, TypeError, ValueError, RuntimeError, AssertionError) as error:
            raise Refusal(f"the model {model.folder} is not as nnU-Net writes one ({one_line(error)}).") from error

    def _load(self, model: Model) -> None:
        if self.trained:
            plans, dataset, checkpoints = self.trained.plans, self.trained.dataset, self.trained.folds
            for checkpoint in checkpoints:
                check_whole(checkpoint)
            stored = read_checkpoint(checkpoints[0])
            first, configuration = used_weights(stored), stored["init_args"]["configuration"]
            mirror_axes = stored.get("inference_allowed_mirroring_axes")
        else:
            plans, dataset = (read_json(File(model.folder / name)) for name in ("plans.json", "dataset.json"))
            checkpoints = [File(model.folder / "network.safetensors")]
            first, configuration = self._weights(checkpoints[0]), model.card.options["configuration"]
            mirror_axes = model.card.options["mirroring"]
        if any(np.size(value) > 1 for value in dataset["labels"].values()):
            raise Refusal("it was trained on regions, which is not supported. Give a model with plain labels.")
        names = {value: name for value, name in label_names(dataset).items() if name != "ignore"}
        named = [value for value, name in names.items() if len(names) == 1 or role_of(name, "") == "lesion"]
        self.tumour = [_LION_TUMOUR] if self.is_lion else named
        if not self.tumour or not names.keys() >= {*self.tumour}:
            raise Refusal("its dataset.json has several labels, and none is named tumour or lesion.")
        self.plan = Plan.of(plans, configuration)
        self.mirror_axes = tuple(mirror_axes or ()) if self.effort == "full" else ()
        self.reorients = "Reorient" in plans.get("image_reader_writer", "")
        readers = [partial(self._weights, file) for file in (checkpoints[:1] if self.effort == "low" else checkpoints)]
        self.folds = Folds(self.plan, len(self.channels), len(names) + 1, readers, first)

    def _weights(self, file: File) -> Weights:
        return used_weights(read_checkpoint(file)) if self.trained else load_file(file.path)

    def __call__(self, study: Study) -> np.ndarray:
        order, planes = self._order(study), volume_planes(study, study.grid, "ct" in self.channels)
        if self.encodes:
            channels = list(encode_volume(planes))
        else:
            channels = [planes[0] if name == "pet" else planes[1] + AIR_HU for name in self.channels]
        channels, suv = [order.undo(channel).T for channel in channels], order.undo(study.suv).T
        spacing_mm = order.undo_grid(study.grid).spacing_mm[::-1].tolist()
        if self.is_lion:
            # LION hands the plans' spacing to SimpleITK, whose axes run the other way, and then to nnU-Net.
            planned_mm = self.plan.settings["spacing"]
            resampled = lion_resampled(suv, spacing_mm, planned_mm[::-1])
            found = self._probabilities([resampled], resampled, planned_mm)
            return np.ascontiguousarray(order.apply(lion_restored(found, planned_mm[::-1], suv.shape, spacing_mm).T))
        return np.ascontiguousarray(order.apply(self._probabilities(channels, suv, spacing_mm).T))

    def _order(self, study: Study) -> AxisOrder:
        """Give the axis order that the network expects.

        nnU-Net takes arrays as their files store them, unless its reader turns them. LION turns DICOM.
        """
        if not self.trained:
            return AxisOrder()
        if self.is_lion:
            return AxisOrder(flipped=(1,)) if study.dicom else study.stored_order
        return AxisOrder(flipped=(0, 1)) if self.reorients else study.stored_order

    def _probabilities(self, channels: list[np.ndarray], suv: np.ndarray, spacing_mm: list[float]) -> np.ndarray:
        """Transpose, crop to what is not zero, normalise, resample, predict, and go back."""
        probabilities, axes = np.zeros(suv.shape, np.float32), self.plan.axes
        channels, spacing_mm = [values.transpose(axes) for values in channels], [spacing_mm[axis] for axis in axes]
        crop = window_of(np.logical_or.reduce([values != 0 for values in channels])) or (slice(None),) * 3
        channels, suv = self.plan.normalised([values[crop] for values in channels]), suv.transpose(axes)[crop]
        there, back = self.plan.resizings(suv.shape, spacing_mm)
        windows = self._windows(there, suv, spacing_mm)
        image = np.stack([there.box(values, windows.box) for values in channels])
        del channels
        logits, box = _restored(self.folds.logits(image, windows, self.mirror_axes), windows.box, back)
        margin = logits[self.tumour].max(0) - np.delete(logits, self.tumour, 0).max(0)
        probabilities.transpose(axes)[crop][box] = expit(np.where(margin == 0, -1e-3, margin))  # a tie is no tumour
        return probabilities

    def _windows(self, resizing: Resizing, suv: np.ndarray, spacing_mm: list[float]) -> Windows:
        windows = Windows.over(resizing.new, self.plan.window)
        is_quick = len(windows) * self.folds.operations < _QUICK_OPERATIONS
        if not is_quick and not self.plan.is_2d:
            windows = windows.without_air(suv, spacing_mm)
        if self.trained or not is_quick:
            say(self._forecast(len(windows)), "dim")
        return windows

    def _forecast(self, windows: int) -> str:
        folds, mirrorings = len(self.folds), 2 ** len(self.mirror_axes)
        one_pass = windows * self.folds.window_seconds
        seconds = one_pass * folds * mirrorings
        words = f"{self.name} will take {_duration(seconds)} for this scan"
        words += f" (windows: {windows}, folds: {folds}, mirrorings: {mirrorings})."
        if seconds > 60 and mirrorings > 1:
            words += f" With the effort set to medium, it takes {_duration(one_pass * folds)}."
        if seconds > 60 and folds > 1:
            words += f" With the effort set to low, it takes {_duration(one_pass)}."
        return words


def _restored(logits: np.ndarray, box: Window, back: Resizing) -> tuple[np.ndarray, Window]:
    """Resample a box of logits to the scan's grid. Return them with the box of that grid which they fill."""
    matrices = [matrix[:, part] for matrix, part in zip(back.matrices(), box)]
    filled = [np.flatnonzero(np.abs(matrix.sum(1) - 1) < 1e-3) for matrix in matrices]
    restored_box = tuple(slice(rows[0], rows[-1] + 1) for rows in filled)
    matrices = [matrix[part] for matrix, part in zip(matrices, restored_box)]
    return np.stack([along_axes(values, matrices) for values in logits]), restored_box


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"about {max(round(seconds), 1)} s"
    return f"about {round(seconds / 60)} min" if seconds < 7200 else f"about {seconds / 3600:.1f} h"
