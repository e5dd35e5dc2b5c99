"""This module trains a 2D detector on cached views."""

import math
from functools import partial
from typing import Any

from torch import Tensor, nn

from mamip.evaluate.boxes import COCO_IOUS, mean_average_precision
from mamip.models.inputs import encode_views
from mamip.plumbing.progress import say
from mamip.train.job import TrainingJob
from mamip.train.loop import Task, fit
from mamip.train.options import Schedule, TrainingOptions
from mamip.train.views_data import Crops, WholeViews, collate

_LOOSE_IOUS = (0.2, 0.35, 0.5)
"""These thresholds suit views of 3 mm pixels, where most boxes are 3 to 5 pixels wide. Finer views use COCO's."""
Batch = tuple[Tensor, list[Tensor]]


class BoxTask(Task):
    """A box task trains a detector on crops of `crop_mm`, and validates it on at most `validation_views` views."""

    figure = "validation box mAP"
    network: Any

    def __init__(
        self, network: nn.Module, schedule: Schedule, options: TrainingOptions, crop_mm: float, validation_views: int
    ) -> None:
        super().__init__(network, schedule)
        self.preprocessing = options.preprocessing.model_copy(update={"tile": self.network.size_multiple})
        self.channels, self.validation_views = (
            options.with_ct(dict(options.architecture.inputs))["views"],
            validation_views,
        )
        self.crop = self.preprocessing.tile * math.ceil(crop_mm / self.preprocessing.pixel_mm / self.preprocessing.tile)

    def quality(self, outputs: list[Any]) -> float:
        return mean_average_precision(outputs, _LOOSE_IOUS if self.preprocessing.pixel_mm > 2 else COCO_IOUS)


def fit_detector(task: BoxTask, job: TrainingJob) -> None:
    say("Training the detector.")
    encode = partial(encode_views, channels=task.channels)
    crops = Crops(job.cached(job.data.train), encode, task.crop)
    views = WholeViews(job.cached(job.data.validation), encode, task.preprocessing.tile, task.validation_views)
    fit(task, crops, views, job.scratch / "detector.ckpt", collate)
