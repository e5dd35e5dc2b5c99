"""Holds nnU-Net's conventions for its data sets and its trained folders."""

import re
from typing import Any

import numpy as np

DATASET = "Dataset001_mamip"
"""This is the name under which a cohort is given to nnU-Net."""


def is_pet_name(channel: object) -> bool:
    return bool(re.search(r"pet|suv|^pt$", str(channel), re.I))


def label_names(dataset: dict[str, Any]) -> dict[int, str]:
    """Give the name that dataset.json gives each value but the background.

    A value in several regions takes the last.
    """
    labels = dataset.get("labels", {})
    if all(name.isdigit() for name in labels):  # nnU-Net's first version has them the other way round
        labels = {str(name): int(value) for value, name in labels.items()}
    values = {name: np.ravel(value).astype(int).tolist() for name, value in labels.items()}
    return {value: name for name, of_name in values.items() for value in of_name if value}
