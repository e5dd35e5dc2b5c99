"""This is MONAI's 3D RetinaNet, with the ATSS matching and hard-negative sampling of MONAI's detection tutorial."""

import torch
from monai.apps.detection.networks.retinanet_detector import RetinaNetDetector
from monai.apps.detection.networks.retinanet_network import RetinaNet, resnet_fpn_feature_extractor
from monai.apps.detection.utils.anchor_utils import AnchorGeneratorWithAnchorShape
from monai.networks.nets import resnet
from scipy.ndimage import find_objects
from torch import Tensor, nn

from mamip.models.volumes.networks.segmenters import PATCH

_NO_LIMIT = 100_000


class RetinaNet3d(nn.Module):
    """This network detects cuboids. They are (k, 6) low and high edges, where voxel i spans i to i + 1."""

    learning_rate = 1e-3

    def __init__(self, size: str, channels: int = 1) -> None:
        super().__init__()
        small, self.patch = size != "paper", PATCH[size]
        backbone = resnet.ResNet(
            "basic" if small else "bottleneck",
            [1, 1, 1, 1] if small else [3, 4, 6, 3],
            [8, 16, 16, 16] if small else resnet.get_inplanes(),
            n_input_channels=channels,
            conv1_t_size=3 if small else 7,
            feed_forward=False,
        )
        features = _small_pyramid(backbone) if small else resnet_fpn_feature_extractor(backbone, 3, False, [1, 2])
        shapes = [(3, 3, 3), (5, 5, 5)] if small else [(3, 3, 3), (4, 4, 4), (6, 6, 6)]
        anchors = AnchorGeneratorWithAnchorShape([1, 2, 4], shapes)
        self.detector = RetinaNetDetector(RetinaNet(3, 1, len(shapes), features, size_divisible=8), anchors)
        self.detector.set_atss_matcher(num_candidates=4, center_in_gt=False)
        self.detector.set_hard_negative_sampler(
            batch_size_per_image=64, positive_fraction=0.3, min_neg=16, pool_size=20
        )
        self.detector.set_box_selector_parameters(0.1, 1000, nms_thresh=0.22, detections_per_img=_NO_LIMIT)
        self.detector.set_sliding_window_inferer((128, 128, 128), overlap=0.25, mode="constant")

    def loss(self, volumes: Tensor, labels: Tensor) -> Tensor:
        targets = [
            {"boxes": boxes, "labels": boxes.new_zeros(len(boxes), dtype=torch.long)} for boxes in map(boxes_of, labels)
        ]
        return torch.stack(list(self.detector(volumes, targets).values())).sum()

    @torch.no_grad()
    def predict(self, volume: Tensor) -> tuple[Tensor, Tensor]:
        """Give the boxes and scores of one (channels, x, y, z) volume, by a sliding window if it is large."""
        (found,) = self.detector([volume], use_inferer=volume[0].numel() > 2 * 128**3)
        return found["boxes"].float(), found["labels_scores"].float()


def boxes_of(labels: Tensor) -> Tensor:
    windows = [window for window in find_objects(labels[0].cpu().numpy().astype(int)) if window]
    edges = [[side.start for side in window] + [side.stop for side in window] for window in windows]
    return torch.tensor(edges, dtype=torch.float32, device=labels.device).reshape(-1, 6)


def _small_pyramid(backbone: resnet.ResNet) -> nn.Module:
    from monai.networks.blocks.backbone_fpn_utils import BackboneWithFPN

    return BackboneWithFPN(backbone, {"layer1": "0", "layer2": "1"}, [8, 16], out_channels=16, spatial_dims=3)
