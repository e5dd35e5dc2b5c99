"""These losses are computed for each element, from logits. Their callers sum and normalise them."""

from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import sigmoid_focal_loss

from mamip.networks.detectors.parts.boxes import iou


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets.to(logits.dtype), reduction="none")


def focal(logits: Tensor, positive: Tensor) -> Tensor:
    """Give the focal loss (Lin et al. 2017), with alpha 0.25 and gamma 2."""
    return sigmoid_focal_loss(logits, positive.to(logits.dtype))


def quality_focal(logits: Tensor, quality: Tensor) -> Tensor:
    """Give the focal loss for targets anywhere from 0 to 1 (Li et al. 2020)."""
    return cross_entropy(logits, quality) * (logits.sigmoid() - quality) ** 2


def log_iou(boxes: Tensor, wanted: Tensor) -> Tensor:
    """Give the IoU loss (Yu et al. 2016)."""
    return -iou(boxes, wanted).clamp(min=1e-6).log()


def weighted_mean(losses: Tensor, weights: Tensor, least: float = 1) -> Tensor:
    return (losses * weights).sum() / weights.sum().clamp(min=least)
