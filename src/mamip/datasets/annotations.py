"""This module writes the lesions' boxes on projection images in the COCO, Pascal VOC and YOLO formats."""

import json
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from mamip.plumbing.files import write_text

_CLASS = "lesion"


@dataclass(frozen=True)
class Picture:
    """A picture is one projection image's name and size, with the box and the label of each lesion in it."""

    name: str
    width: int
    height: int
    corners: np.ndarray
    """Each of the n rows holds a box's left, top, right and bottom edges, in whole pixels."""
    lesions: np.ndarray


def write_coco(images: list[Picture], out: Path) -> None:
    boxes = [
        (n, *box, lesion)
        for n, i in enumerate(images, 1)
        for box, lesion in zip(i.corners.tolist(), i.lesions.tolist())
    ]
    coco = {
        "info": {"description": "MA-MIPs with occlusion-refined boxes"},
        "licenses": [],
        "categories": [{"id": 1, "name": _CLASS}],
        "images": [
            {"id": n, "file_name": f"{image.name}.png", "width": image.width, "height": image.height}
            for n, image in enumerate(images, 1)
        ],
        "annotations": [
            {
                "id": number,
                "image_id": image,
                "category_id": 1,
                "bbox": [left, top, right - left, bottom - top],
                "area": (right - left) * (bottom - top),
                "iscrowd": 0,
                "lesion": lesion,
            }
            for number, (image, left, top, right, bottom, lesion) in enumerate(boxes, 1)
        ],
    }
    write_text(out / "coco.json", json.dumps(coco))


def write_voc(images: list[Picture], out: Path) -> None:
    """Write a Pascal VOC file for each image. VOC counts pixels from 1, and a box includes its last pixel."""

    def add(parent: ElementTree.Element, tag: str, **children: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag)
        for name, value in children.items():
            ElementTree.SubElement(element, name).text = str(value)
        return element

    for image in images:
        root = add(ElementTree.Element("file"), "annotation", folder="images", filename=f"{image.name}.png")
        add(root, "size", width=image.width, height=image.height, depth=1)
        for left, top, right, bottom in image.corners.tolist():
            lesion = add(root, "object", name=_CLASS, pose="Unspecified", truncated=0, difficult=0)
            add(lesion, "bndbox", xmin=left + 1, ymin=top + 1, xmax=right, ymax=bottom)
        write_text(out / "voc" / f"{image.name}.xml", ElementTree.tostring(root, "unicode"))


def write_yolo(images: list[Picture], out: Path) -> None:
    for image in images:
        low, high = image.corners[:, :2], image.corners[:, 2:]
        boxes = np.c_[(low + high) / 2, high - low] / np.tile([image.width, image.height], 2)
        lines = ("0 " + " ".join(f"{value:.6f}" for value in box) + "\n" for box in boxes)
        write_text(out / "labels" / f"{image.name}.txt", "".join(lines))
    write_text(out / "classes.txt", f"{_CLASS}\n")


FORMATS = {"coco": write_coco, "voc": write_voc, "yolo": write_yolo}
