"""This module registers the paper's 16 detectors."""

from mamip.models.architecture import Architecture
from mamip.models.detectors.specs import DETECTORS

ARCHITECTURES = tuple(
    Architecture(
        spec.name,
        load="mamip.detection.view_finder:load_box_detector",
        train="mamip.train.box_detectors:train_box_detector",
        tune="mamip.train.tuning:tune_lifts",
        estimate="mamip.study.estimate:box_detector_seconds",
        inputs={"study": ("pet",), "views": ("grey",)},
        family=f"2D {spec.family}",
        backbone=spec.backbone,
        parameters=spec.parameters,
        small_parameters=spec.small_parameters,
        takes_backbone=True,
        may_take_ct=True,
        groups=("paper", "detectors"),
    )
    for spec in DETECTORS.values()
)
PAPERS_BEST = "freeanchor"
