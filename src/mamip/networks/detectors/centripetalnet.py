"""CentripetalNet (Dong et al. 2020) finds corners, and pairs two that point to the same centre."""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mamip.networks.detectors.parts.assignment import inside
from mamip.networks.detectors.parts.backbones import Stages
from mamip.networks.detectors.parts.base import BoxDetector, Found, Options, Terms
from mamip.networks.detectors.parts.boxes import areas, around, centres, iou, sides
from mamip.networks.detectors.parts.deformable import SteeredConv, cells
from mamip.networks.detectors.parts.hourglass import SHAPES, Hourglasses
from mamip.networks.detectors.parts.layers import RARE, block, normed, predictor
from mamip.networks.detectors.parts.locations import in_a_row
from mamip.networks.detectors.parts.losses import cross_entropy
from mamip.networks.detectors.parts.pyramid import Pyramid

Corners = dict[str, Tensor]
WEIGHTS = {"offset": 1, "guide": 0.05, "shift": 1}


def _branch(width: int, outputs: int, bias: float = 0) -> nn.Sequential:
    return nn.Sequential(block(width, width), predictor(width, outputs, bias, kernel=1))


class _CornerHead(nn.Module):
    """This head gives one kind of corner a heat map, an offset within the cell, and two shifts towards the centre."""

    def __init__(self, width: int, top_left: bool) -> None:
        super().__init__()
        self.top_left = top_left
        self.vertical, self.horizontal = normed(width, width // 2), normed(width, width // 2)
        self.pooled, self.bypass = normed(width // 2, width, relu=False), normed(width, width, 1, relu=False)
        self.merge = normed(width, width)
        self.heat, self.offset = _branch(width, 1, RARE), _branch(width, 2)
        self.guide, self.shift = _branch(width, 2), _branch(width, 2)
        self.star, self.adapt = nn.Conv2d(2, 18, 1, bias=False), SteeredConv(width)
        nn.init.normal_(self.star.weight, std=0.1)

    def _pool(self, maps: Tensor, axis: int) -> Tensor:
        """Do corner pooling, which takes the highest value on the way from each cell across the object."""
        return maps.flip(axis).cummax(axis).values.flip(axis) if self.top_left else maps.cummax(axis).values

    def forward(self, maps: Tensor) -> Corners:
        pooled = self._pool(self.vertical(maps), 2) + self._pool(self.horizontal(maps), 3)
        maps = self.merge((self.pooled(pooled) + self.bypass(maps)).relu())
        guide = self.guide(maps)
        shift = self.shift(self.adapt(maps, self.star(guide.detach())))
        outputs = {"heat": self.heat(maps), "offset": self.offset(maps), "guide": guide, "shift": shift}
        return {key: value.float() for key, value in outputs.items()}


class CentripetalNet(BoxDetector):
    """This detector pairs the best `corners` of each kind. A pyramid brings other backbones than hourglasses to
    `level`.
    """

    name = "centripetalnet"
    paper: ClassVar = {"backbone": "hourglass104", "level": 2, "top": 5, "width": 256, "corners": 100}
    small: ClassVar = {"backbone": "hourglass-slim", "top": 4, "width": 16}
    coco: ClassVar[Options] = {}
    clips_first = False
    exports = False
    weight_decay = 0

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        level, self.stride = options["level"], 2 ** options["level"]
        self.pyramid: nn.Module = nn.Identity()
        if options["backbone"] in SHAPES:
            self.backbone = Hourglasses(options["backbone"], level)
            widths = self.backbone.widths
        else:
            self.backbone, widths = Stages(options["backbone"], range(level, options["top"] + 1)), [options["width"]]
            self.pyramid = Pyramid(self.backbone.widths, [level], widths[0], "output")
        self.top_left = nn.ModuleList(_CornerHead(width, True) for width in widths)
        self.bottom_right = nn.ModuleList(_CornerHead(width, False) for width in widths)

    def _loss(self, images: Tensor, boxes: list[Tensor]) -> Terms:
        maps = self.pyramid(self.backbone(images))
        terms = dict.fromkeys(("heat", *WEIGHTS), images.new_zeros((), dtype=torch.float32))
        for heads, top_left in ((self.top_left, True), (self.bottom_right, False)):
            wanted = _targets([truth.cpu() / self.stride for truth in boxes], maps[0].shape[2:], top_left)
            wanted = {key: value.to(images.device) for key, value in wanted.items()}
            peak = wanted["heat"] == 1
            count = 2 * peak.sum().clamp(min=1)
            for head, features in zip(heads, maps):
                outputs = head(features)
                focus = (outputs["heat"].sigmoid() - peak.float()) ** 2 * torch.where(
                    peak, 1, (1 - wanted["heat"]) ** 4
                )
                terms["heat"] = terms["heat"] + (cross_entropy(outputs["heat"], peak) * focus).sum() / count
                for key, weight in WEIGHTS.items():
                    misfit = F.smooth_l1_loss(outputs[key], wanted[key], reduction="none") * peak
                    terms[key] = terms[key] + weight * misfit.sum() / count
        return terms

    def _candidates(self, images: Tensor) -> list[Found]:
        maps = self.pyramid(self.backbone(images))[-1]
        first, second = self._corners(self.top_left[-1](maps), 1), self._corners(self.bottom_right[-1](maps), -1)
        found = []
        for a, b in zip(first, second):
            a, b = torch.broadcast_tensors(a[:, None], b[None])
            boxes, aims = torch.cat([a[..., :2], b[..., :2]], -1), torch.cat([a[..., 2:4], b[..., 2:4]], -1)
            middle = around(centres(boxes), sides(boxes) / torch.where(areas(boxes) > 3500, 2.1, 2.4)[..., None])
            paired = inside(middle, aims[..., :2], 0) & inside(middle, aims[..., 2:], 0)
            paired &= areas(aims).abs() <= 0.5 * areas(middle)
            found.append((boxes[paired], (a[..., 4] + b[..., 4])[paired] / 2))
        return found

    def _corners(self, outputs: Corners, way: int) -> Tensor:
        """Give (n, k, 5) for the highest peaks: each corner, the centre that it points to, and its score."""
        heat = outputs["heat"].sigmoid()
        heat = (heat * (heat == F.max_pool2d(heat, 3, 1, 1))).flatten(1)
        scores, at = heat.topk(min(self.options["corners"], heat.shape[1]))
        offset, shift = (in_a_row([outputs[key]], 1).take_along_dim(at[..., None], 1) for key in ("offset", "shift"))
        columns = outputs["heat"].shape[3]
        corner = torch.stack([at % columns, at // columns], -1) + offset
        points = (self.stride * torch.cat([corner, corner + way * shift.exp()], -1)).clamp(min=0)
        return torch.cat([points, scores[..., None]], -1)

    def detect(self, images: Tensor, min_score: float) -> list[Found]:
        return [
            (boxes[scores > min_score], scores[scores > min_score])
            for boxes, scores in super().detect(images, min_score)
        ]

    def _suppress(self, boxes: Tensor, scores: Tensor) -> Found:
        """Apply Soft-NMS (Bodla et al. 2017), in which a better box lowers the score of each box that it overlaps."""
        decay, left = (-(iou(boxes[:, None], boxes) ** 2) / 0.5).exp().cpu().numpy(), scores.cpu().numpy().copy()
        order, final = [], []
        while len(left) and left.max() >= 1e-3:
            order.append(best := int(left.argmax()))
            final.append(float(left[best]))
            left *= decay[best]
            left[best] = 0
        return boxes[order], scores.new_tensor(final)


def _radius(width: int, height: int, overlap: float = 0.3) -> int:
    """Give how far both corners may lie inside a box while the IoU stays above `overlap`: the strictest case."""
    both = width + height
    return int((both - math.sqrt(both**2 - 4 * (1 - overlap) * width * height)) / 4)


def _targets(boxes: list[Tensor], shape: tuple[int, ...], top_left: bool) -> Corners:
    """Give the outputs that a corner head should learn, for boxes measured in cells."""
    rows, columns = shape
    wanted = {key: torch.zeros(len(boxes), 1 if key == "heat" else 2, rows, columns) for key in ("heat", *WEIGHTS)}
    x, y = cells(wanted["heat"])
    for at, truth in enumerate(boxes):
        for box in truth:
            corner, size = box[:2] if top_left else box[2:], sides(box)
            column, row = (min(max(int(value), 0), count - 1) for value, count in zip(corner, (columns, rows)))
            cell, radius = torch.tensor([column, row]), _radius(*size.ceil().tolist())
            near = ((x - column).abs() <= radius) & ((y - row).abs() <= radius)
            bump = near * (-((x - column) ** 2 + (y - row) ** 2) * 18 / (2 * radius + 1) ** 2).exp()
            wanted["heat"][at, 0] = torch.maximum(wanted["heat"][at, 0], bump)
            wanted["offset"][at, :, row, column] = corner - cell
            wanted["guide"][at, :, row, column] = (centres(box) - cell) * (1 if top_left else -1)
            wanted["shift"][at, :, row, column] = (size / 2).log()
    return wanted
