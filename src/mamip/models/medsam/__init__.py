"""This module registers MedSAM as an outliner."""

from mamip.domain.recipe import Recipe
from mamip.models.architecture import Architecture
from mamip.models.protocol import Outliner
from mamip.plumbing.errors import require_extra

ARCHITECTURES = (
    Architecture(
        "medsam",
        load="mamip.models.medsam:load",
        train="mamip.train.medsam:train_medsam",
        role="outliner",
        family="outline from a box",
        backbone="SAM ViT-B",
        parameters=93_735_728,
    ),
)


def load(recipe: Recipe) -> Outliner:
    require_extra("train", "MedSAM", "torch", "transformers")
    from mamip.models.medsam.outliner import MedSam

    return MedSam(recipe.medsam)
