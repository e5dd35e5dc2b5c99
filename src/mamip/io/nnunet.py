"""nnU-Net's conventions for its data sets and its trained folders."""

import re
from pathlib import Path
from typing import Any

DATASET = "Dataset001_mamip"
"""The name under which a cohort is given to nnU-Net."""


def is_pet_name(channel: object) -> bool:
    return bool(re.search(r"pet|suv|^pt$", str(channel), re.I))


def tumour_labels(dataset: dict[str, Any]) -> tuple[int, ...]:
    """The only label that dataset.json gives, or those of several that are named as disease."""
    labels = dataset.get("labels", {})
    if all(name.isdigit() for name in labels):  # nnU-Net's first version has them the other way round
        labels = {str(name): int(value) for value, name in labels.items()}
    values = {name: value for name, value in labels.items() if isinstance(value, int) and value}
    return tuple(
        v for name, v in values.items() if len(values) == 1 or re.search("tumou?r|lesion|metasta|ttb", name, re.I)
    )


def checkpoints(folder: Path) -> list[Path]:
    """One for each trained fold. The folds' ensemble is preferred to a model trained on all cases."""
    for pattern in ("fold_[0-9]*/checkpoint_final.pth", "fold_all/checkpoint_final.pth", "fold_*/checkpoint_best.pth"):
        if found := sorted(folder.glob(pattern)):
            return found
    return []
