"""Runs mmDetection, in its own environment, and stores what it gives: python yardstick.py FOLDER NAME...

For each detector, NAME.pth is a checkpoint as mmengine writes it, with random weights, and NAME.results holds the
input, the outputs of the heads' last layers, the losses and the final boxes.
"""

import sys
import warnings
from pathlib import Path

import mmdet
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.utils import register_all_modules
from mmengine import Config, MessageHub, MMLogger
from mmengine.runner.checkpoint import save_checkpoint
from mmengine.structures import InstanceData
from settings import ALL, BOXES, CONFIGS, MIN_SCORE, PROPOSALS, SHAPE, SHAPES
from torch import nn


def edit(config, **values):
    """Set these keys wherever they occur."""
    if isinstance(config, dict):
        config.update({key: value for key, value in values.items() if key in config})
    for child in config.values() if isinstance(config, dict) else config if isinstance(config, list) else ():
        edit(child, **values)


def build(name):
    """One class; no cap on the final boxes; fewer proposals, and samplers that take them all."""
    path = next((Path(mmdet.__file__).parent / ".mim/configs").glob(f"*/{CONFIGS[name]}_coco.py"))
    config = Config.fromfile(path).model
    edit(config, num_classes=1, init_cfg=None, num=ALL, score_thr=MIN_SCORE)
    edit(config.test_cfg, nms_pre=ALL, max_per_img=config.get("num_queries", 100 if "sparse" in name else ALL))
    if "sparse" not in name and "rpn_head" in config:
        for limits in (config.test_cfg.rpn, config.train_cfg.rpn_proposal):
            limits.update(nms_pre=PROPOSALS[0], max_per_img=PROPOSALS[1])
    return MODELS.build(config)


@torch.no_grad()
def randomise(model, name):
    """Weights that keep activations near 1, with no layer left at zero, where it would hide a difference."""
    closing = "bn2.weight" if name == "centripetalnet" else "bn3.weight"  # The last norm of a residual unit.
    for key, value in model.state_dict().items():
        if not value.is_floating_point() or key.endswith("integral.project"):
            continue
        if key.endswith("init_proposal_bboxes.weight"):
            value.uniform_(0.2, 0.8)
        elif value.ndim > 1:
            gain = 0.3 if "conv_offset" in key or "fc_reg" in key or "rpn_reg" in key else 1
            value.normal_(0, 1 if "embed" in key else gain * value[0].numel() ** -0.5)
        elif key.endswith(("running_var", "weight", "scale")):
            value.uniform_(0.8, 1.2).mul_(0.4 if key.endswith(closing) else 1)
        else:
            value.normal_(0, 0.1)
    if name == "tridentnet":  # Its input is in 0..255.
        model.backbone.conv1.weight /= 60
    if name == "fsaf":  # Boxes with no area would be most of them.
        model.bbox_head.retina_reg.bias += 0.5
    if name == "centripetalnet":  # Corners pair only where they point far enough, and at the same centre.
        for branch in (*model.bbox_head.tl_centripetal_shift, *model.bbox_head.br_centripetal_shift):
            branch[1].conv.weight *= 0.1
            branch[1].conv.bias += 1.5


def batch(model, images, boxes):
    samples = [DetDataSample(metainfo={"img_shape": images.shape[2:], "scale_factor": (1, 1)}) for _ in boxes]
    for sample, truth in zip(samples, boxes):
        sample.gt_instances = InstanceData(bboxes=truth, labels=torch.zeros(len(truth), dtype=torch.long))
    data = model.data_preprocessor({"inputs": list(255 * images.expand(-1, 3, -1, -1)), "data_samples": samples})
    return data["inputs"], data["data_samples"]


def losses(model, data, epoch):
    """In training mode, but for batch norm and dropout."""
    MessageHub.get_current_instance().update_info("epoch", epoch)
    for module in model.train().modules():
        if isinstance(module, nn.BatchNorm2d | nn.Dropout | nn.MultiheadAttention):
            module.eval()
    terms = model.loss(*data)
    return {key: float(sum(term) if isinstance(term, list) else term) for key, term in terms.items() if "loss" in key}


@torch.no_grad()
def run(name, folder):
    torch.manual_seed(0)
    model = build(name)
    randomise(model, name)
    images = torch.rand(len(BOXES), 1, *SHAPES.get(name, SHAPE))
    boxes = [torch.tensor(corners).reshape(-1, 4) for corners in BOXES]
    epochs = (0, 4) if name == "tood" else (0,)
    terms = {epoch: losses(model, batch(model, images, boxes), epoch) for epoch in epochs}
    raw = {}
    for key, module in model.named_modules():
        last = isinstance(module, nn.Conv2d | nn.Linear) and len(module.weight) <= 68 and "conv_offset" not in key
        if last and "head" in key:
            module.register_forward_hook(lambda _, __, output, key=key: raw.setdefault(key, []).append(output.clone()))
    found = model.eval().predict(*batch(model, images[:1], boxes[:1]), rescale=False)[0].pred_instances
    meta = {"message_hub": MessageHub.get_current_instance().state_dict(), "cfg": Config({"name": name})}
    save_checkpoint({"meta": meta, "state_dict": model.state_dict()}, str(folder / f"{name}.pth"))
    results = {"images": images, "boxes": boxes, "raw": raw, "losses": terms, "found": (found.bboxes, found.scores)}
    torch.save(
        results | {"parameters": sum(weight.numel() for weight in model.parameters())}, folder / f"{name}.results"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    MMLogger.get_current_instance().setLevel("ERROR")
    register_all_modules()
    for name in sys.argv[2:]:
        run(name, Path(sys.argv[1]))
