"""Boxes that nnDetection predicted. It is trained and run elsewhere."""

from mamip.models.architecture import Architecture

IMPORTED = Architecture("nndetection", load="mamip.models.nndetection.boxes:StoredBoxes", family="3D detection")
ARCHITECTURES = (IMPORTED,)
