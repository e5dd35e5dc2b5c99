import json
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from pycocotools.coco import COCO

from tests.support import scans


def test_the_three_formats_hold_the_same_boxes(cli, tmp_path):
    cli("simulate", "-n", 1, "-o", tmp_path / "cohort", "--burden", "many")
    cli("views", tmp_path / "cohort", "-o", tmp_path, "--views", 8)
    coco = COCO(tmp_path / "coco.json")
    assert len(coco.imgs) == 8 and len(coco.anns) > 8 and (tmp_path / "sheets/sim_0000.jpg").exists()
    for number, image in coco.imgs.items():
        name, size = image["file_name"][:-4], np.array([image["width"], image["height"]])
        pixels = np.asarray(Image.open(tmp_path / "images" / image["file_name"]))
        boxes = np.reshape([annotation["bbox"] for annotation in coco.imgToAnns[number]], (-1, 4))
        tree = ElementTree.parse(tmp_path / f"voc/{name}.xml")
        voc = np.reshape([[int(edge.text) for edge in box] for box in tree.iter("bndbox")], (-1, 4))
        yolo = np.reshape([float(word) for word in (tmp_path / f"labels/{name}.txt").read_text().split()], (-1, 5))
        np.testing.assert_array_equal(np.c_[voc[:, :2] - 1, voc[:, 2:] - voc[:, :2] + 1], boxes)
        np.testing.assert_allclose(np.c_[(yolo[:, 1:3] - yolo[:, 3:] / 2) * size, yolo[:, 3:] * size], boxes, atol=1e-2)
        assert pixels.shape == tuple(size[::-1]) and all(
            pixels[y : y + h, x : x + w].max() > 25 for x, y, w, h in boxes
        )


def test_one_scan_with_and_without_labels(cli, tmp_path):
    body = scans.body()
    cli("views", scans.save(body.study, tmp_path / "scan.nii"), "-o", tmp_path / "bare", "--views", 4)
    assert len(list(tmp_path.glob("bare/images/*.png"))) == 4 and not (tmp_path / "bare/coco.json").exists()
    scans.nifti(body.labels.values, body.study.grid).to_filename(tmp_path / "mask.nii")
    cli("views", tmp_path / "scan.nii", "--labels", tmp_path / "mask.nii", "-o", tmp_path / "boxed", "--views", 6)
    assert {box["lesion"] for box in json.loads((tmp_path / "boxed/coco.json").read_text())["annotations"]} == {1, 2, 3}
