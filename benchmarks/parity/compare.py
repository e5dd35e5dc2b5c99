"""Compares the detectors with mmDetection's, on the same weights and input, and prints the docs' table.

    python benchmarks/parity/compare.py MMDET_ENV/bin/python [NAME...] [--keep FOLDER]

The exit status is 1 if a parameter count differs, a tensor is not imported, or a difference is over 1e-4.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from settings import ALL, CONFIGS, MIN_SCORE, PROPOSALS

from mamip.networks.detectors import build, import_mmdetection
from mamip.networks.detectors.parts.boxes import clip, sides
from mamip.networks.detectors.renaming import our_name

TOLERANCE = 1e-4
TERMS = {
    "cls": "score",
    "bbox": "box",
    "centerness": "quality",
    "iou": "quality",
    "dfl": "distribution",
    "positive_bag": "positive",
    "negative_bag": "negative",
    "rpn_cls": "proposal_score",
    "rpn_bbox": "proposal_box",
    "bbox_rf": "box",
    "pts_init": "first",
    "pts_refine": "box",
    "det": "heat",
    "off": "offset",
    "guiding": "guide",
    "centripetal": "shift",
}


def our_term(name, key):
    """Ours for a loss of theirs, such as s1.loss_cls. The stages of the query-based detectors are summed."""
    stage, _, term = key.replace("loss_", "").replace("_loss", "").rpartition(".")
    if name in ("cascade-rcnn", "dcnv2", "tridentnet") and "rpn" not in term:
        return f"{TERMS[term]}_{int(stage[1:] or 0) + 1}"
    exceptions = {("vfnet", "bbox"): "first", ("sparse-rcnn", "iou"): "overlap", ("deformable-detr", "iou"): "overlap"}
    return exceptions.get((name, term), TERMS[term])


def difference(ours, theirs):
    """The largest difference, as a share of their largest value where that is over 1."""
    ours, theirs = torch.as_tensor(ours).flatten(), torch.as_tensor(theirs).flatten()
    if ours.shape != theirs.shape:
        return float("inf")
    return float(((ours - theirs).abs().max() / theirs.abs().max().clamp(min=1)).nan_to_num(torch.inf))


def loss_difference(detector, theirs):
    worst = 0.0
    for epoch, terms in theirs["losses"].items():
        detector.set_epoch(epoch)
        ours, summed = detector.loss(theirs["images"], theirs["boxes"]), {}
        for key, value in terms.items():
            summed[our_term(detector.name, key)] = summed.get(our_term(detector.name, key), 0) + value
        assert ours.keys() == summed.keys(), (list(ours), list(summed))
        worst = max(worst, *(difference(ours[key], summed[key]) for key in ours))
    return worst


def box_difference(ours, theirs, images):
    """Each box against the nearest of the other side's. Theirs are clipped, and held to the floor, as ours are."""
    boxes, scores = clip(theirs[0], images), theirs[1]
    keep = (sides(boxes) > 0).all(1) & (scores > MIN_SCORE)
    a, b = (
        torch.cat([corners / max(images.shape), score[:, None]], 1)
        for corners, score in (ours, (boxes[keep], scores[keep]))
    )
    if len(a) != len(b) or not len(a):
        return float("inf"), f"{len(a)}, not {len(b)}"
    distances = torch.cdist(a, b, p=torch.inf)
    return float(max(distances.amin(0).max(), distances.amin(1).max())), len(a)


@torch.no_grad()
def compare(name, folder):
    """A row of the table, and whether it passes."""
    theirs, options = torch.load(folder / f"{name}.results"), {}
    if name in ("cascade-rcnn", "dcnv2", "tridentnet"):
        options = {
            "anchor_samples": ALL,
            "region_samples": ALL,
            "proposals": PROPOSALS,
            "training_proposals": PROPOSALS,
        }
    detector = build(name, mmdetection=True, **options).eval()
    report = import_mmdetection(detector, folder / f"{name}.pth")
    if left := [key for key in report.unused + report.unfilled if key != "bbox_head.integral.project"]:
        print(f"{name}: not imported: {', '.join(left)}", file=sys.stderr)
    losses, raw = loss_difference(detector, theirs), {}
    # When predicting, CentripetalNet runs only its last hourglass's heads here.
    wanted = {
        key: output for key, output in theirs["raw"].items() if name != "centripetalnet" or key.split(".")[2] == "1"
    }
    for key in wanted:
        layer = detector.get_submodule(our_name(name, f"{key}.weight").removesuffix(".weight"))
        layer.register_forward_hook(lambda _, __, output, key=key: raw.setdefault(key, []).append(output.clone()))
    image = theirs["images"][:1]
    boxes, count = box_difference(detector.predict(image, MIN_SCORE)[0], theirs["found"], image)
    outputs = max(difference(*pair) for key in wanted for pair in zip(raw[key], wanted[key], strict=True))
    parameters = sum(weight.numel() for weight in detector.parameters())
    same = parameters == theirs["parameters"]
    counted = f"{parameters:,}" if same else f"{parameters:,}, not {theirs['parameters']:,}"
    row = f"| `{name}` | {CONFIGS[name]} | {counted} | {outputs:.0e} | {losses:.0e} | {boxes:.0e} | {count} |"
    return row, same and not left and max(outputs, losses, boxes) <= TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="the Python of an environment with mmDetection 3.3")
    parser.add_argument("names", nargs="*", default=list(CONFIGS))
    parser.add_argument("--keep", type=Path, help="store mmDetection's results here (5 GB), and reuse them")
    arguments, passed = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        if missing := [name for name in arguments.names if not (folder / f"{name}.results").exists()]:
            subprocess.run([arguments.python, Path(__file__).with_name("yardstick.py"), folder, *missing], check=True)
        print("| Detector | mmDetection's config | Parameters in both | Raw outputs | Losses | Final boxes | Boxes |")
        print("|---|---|--:|--:|--:|--:|--:|")
        for name in arguments.names:
            row, good = compare(name, folder)
            print(row, flush=True)
            passed &= good
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
