"""This module lists the open models that learnt from patients, and knows where a fetched one lies."""

import os
from dataclasses import dataclass
from pathlib import Path

from mamip.datasets.public import LEARNT, MAY_HAVE_LEARNT
from mamip.models.card import Training

RECEIPT = "fetched.json"
"""This file in a fetched model's folder says which model that is and where its files came from."""


@dataclass(frozen=True)
class Published:
    """A published model has a name, a licence, a home page and a description of its training."""

    name: str
    title: str
    licence: str
    page: str
    training: Training
    channels: tuple[str, ...] = ("ct", "pet")
    folds: int = 5

    @property
    def folder(self) -> Path:
        """Give the folder into which `mamip fetch` puts the model, and to which its name leads."""
        from platformdirs import user_data_path

        home = os.environ.get("MAMIP_MODELS") or user_data_path("mamip", appauthor=False) / "models"
        return Path(home) / self.name


LION = Published(
    "lion",
    "LION, by ENHANCE-PET",
    "Apache-2.0",
    "https://github.com/ENHANCE-PET/LION",
    Training(data="2,046 PSMA PET scans of patients, by ENHANCE-PET", scans=2046, cohorts=[MAY_HAVE_LEARNT]),
    channels=("pet",),
    folds=1,
)
LESIONTRACER = Published(
    "lesiontracer",
    "LesionTracer, by the DKFZ, the winner of autoPET III",
    "CC BY 4.0",
    "https://zenodo.org/records/14007247",
    Training(
        data="autoPET III's 597 PSMA and 1,014 FDG PET/CT scans of patients, by the DKFZ",
        scans=1611,
        psma_pattern=False,
        validated_on_patients="autoPET III's hidden test set",
        cohorts=[LEARNT],
    ),
)
PSMASEGMENTATOR = Published(
    "psmasegmentator",
    "PSMASegmentator, by the University of Western Australia",
    "GPL-3.0",
    "https://github.com/UWA-Medical-Physics-Research-Group/PSMASegmentator",
    Training(
        data="autoPET III's 597 PSMA PET/CT scans of patients and 438 from Western Australia",
        scans=1035,
        cohorts=[LEARNT],
    ),
)
PUBLISHED = {model.name: model for model in (LION, LESIONTRACER, PSMASEGMENTATOR)}


def is_model_name(model: str | Path) -> bool:
    """Tell whether a setting is a model's name, rather than a path relative to the file in which it stands."""
    return str(model).lower() in ("bundled", *PUBLISHED)
