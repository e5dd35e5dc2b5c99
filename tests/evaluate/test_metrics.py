import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.metrics import compute_dice, compute_hausdorff_distance
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import ndimage

from mamip import Grid
from mamip.domain.study import Study
from mamip.evaluate import voxels
from mamip.evaluate.boxes import mean_average_precision
from mamip.evaluate.matching import Matching, detection_scores
from mamip.evaluate.scoring import Prediction, Reference, score_scan
from mamip.evaluate.summary import froc, summarise
from mamip.imaging.image import Image
from mamip.imaging.region import Region, regions_of
from tests.support import scans

GRID = Grid.aligned((20, 16, 12), (2, 2.5, 4))


def blobs(seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=GRID.shape), 1)
    return field > np.quantile(field, 0.95)


def line(*spans):
    """Labels along one row of voxels, each 0.02 mL."""
    labels = np.zeros(GRID.shape, np.uint8)
    for number, (start, stop) in enumerate(spans, 1):
        labels[start:stop, 3, 3] = number
    return labels


def scored(predicted, reference, rule="overlap", name="a"):
    scan = Study(Image(np.indices(GRID.shape, np.float32)[0] + 1, GRID))
    return score_scan(
        Prediction(regions_of(Image(predicted, GRID))),
        Reference(name, name, GRID, regions_of(Image(reference, GRID)), scan),
        Matching(rule, 0.3),
    )


@given(st.integers(0, 999))
@pytest.mark.filterwarnings("ignore")
def test_against_monai_and_a_plain_labelling(seed):
    a, b = blobs(seed), blobs(seed + 1000)
    regions, tensors = (
        [Region(GRID, np.flatnonzero(m)) for m in (a, b)],
        [torch.from_numpy(m)[None, None] for m in (a, b)],
    )
    assert voxels.dice(*regions) == pytest.approx(compute_dice(*tensors).item(), abs=1e-6)
    theirs = compute_hausdorff_distance(*tensors, include_background=True, percentile=95, spacing=(2.0, 2.5, 4.0))
    assert voxels.hd95_mm(*regions) == pytest.approx(theirs.item(), rel=1e-5)
    components, count = ndimage.label(a, ndimage.generate_binary_structure(3, 2))
    plain = sum((components == n).sum() for n in range(1, count + 1) if not b[components == n].any())
    assert voxels.untouched_ml(*regions) == pytest.approx(plain * 0.02)


def test_the_papers_counts():
    assert detection_scores(40, 22, 14) == pytest.approx({"precision": 0.65, "recall": 0.74, "f1": 0.69}, abs=0.005)


def test_a_worked_example():
    row = scored(line((0, 6), (10, 13)), line((1, 2), (3, 8), (16, 20))).scan
    expected = {"tp": 1, "fp": 1, "fn": 2, "dice": 8 / 19, "sensitivity": 0.4, "volume_error_percent": 10}
    expected |= {
        "false_positive_ml": 0.06,
        "false_negative_ml": 0.08,
        "reference_dmax_mm": 33,
        "predicted_tla": 57 * 0.02,
    }
    assert {key: row[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("rule", "found"), [("overlap", [2, 3]), ("iou", [2]), ("hottest", [1, 3])])
def test_matching_rules(rule, found):
    rows = scored(line((0, 6), (19, 20)), line((1, 2), (3, 8), (16, 20)), rule).lesions
    assert [row["reference_id"] for row in rows if row["outcome"] == "tp"] == found


def test_empty_references_and_predictions():
    pairs = [(line((0, 4)), line((0, 4))), (line(), line((0, 4))), (line((0, 4)), line()), (line(), line())]
    metrics = summarise([scored(*pair, name=str(n)) for n, pair in enumerate(pairs)])
    expected = {"tp": 1, "fp": 1, "fn": 1, "dice": 0.5, "hd95_mm": 0, "empty_references": 2, "empty_predictions": 1}
    assert {key: metrics["summary"][key] for key in expected} == expected
    assert metrics["intervals"]["recall"] == [0, 1]


def test_froc():
    ranked = [(0.9, True), (0.8, False), (0.7, True), (0.5, False), (0.5, True), (0.5, False)]
    assert list(froc(ranked, lesions=4, scans=4)["sensitivity"].values()) == [0.25, 0.5, 0.5, 0.75, 0.75, 0.75, 0.75]


def test_box_map_against_pycocotools():
    rng = np.random.default_rng(0)
    truths = [np.c_[rng.uniform(0, 80, (4, 2)), rng.uniform(8, 20, (4, 2))] for _ in range(6)]
    guesses = [np.r_[boxes, boxes[:2]] + rng.normal(0, 1.2, (6, 4)) for boxes in truths]
    scores = rng.random((6, 6))
    reference = COCO()
    boxes = [
        {"image_id": n, "category_id": 1, "bbox": list(b), "area": 99, "iscrowd": 0}
        for n in range(6)
        for b in truths[n]
    ]
    images = [{"id": n} for n in range(6)]
    reference.dataset = {
        "info": {},
        "images": images,
        "categories": [{"id": 1}],
        "annotations": [{**b, "id": n} for n, b in enumerate(boxes, 1)],
    }
    reference.createIndex()
    found = [
        {"image_id": n, "category_id": 1, "bbox": list(b), "score": s}
        for n in range(6)
        for b, s in zip(guesses[n], scores[n])
    ]
    judge = COCOeval(reference, reference.loadRes(found), "bbox")
    judge.evaluate(), judge.accumulate(), judge.summarize()

    def corners(b):
        return np.c_[b[:, :2], b[:, :2] + b[:, 2:]]

    assert mean_average_precision(
        [(corners(g), s, corners(t)) for g, s, t in zip(guesses, scores, truths)]
    ) == pytest.approx(judge.stats[0])


def test_two_masks_and_two_folders(cli, tmp_path):
    for path, labels, order in (("p/a", line((0, 4)), 7), ("r/a", line((0, 4), (9, 11)), 0), ("r/b", line((0, 4)), 0)):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        scans.nifti(labels, GRID, scans.ORDERS[order]).to_filename(tmp_path / f"{path}.nii.gz")

    def summary(*arguments):
        assert "share a voxel" in cli("evaluate", *arguments, "-o", tmp_path / "out").out
        found = json.loads((tmp_path / "out/metrics.json").read_text())["summary"]
        return [found[key] for key in ("tp", "fp", "fn", "dice")]

    assert summary(tmp_path / "p/a.nii.gz", tmp_path / "r/a.nii.gz") == [1, 0, 1, 0.8]
    assert "no prediction: b" in cli("evaluate", tmp_path / "p", tmp_path / "r", "-o", tmp_path / "out", status=1).err
    assert summary(tmp_path / "p", tmp_path / "r", "--missing", "miss") == [1, 0, 2, 0.4]
