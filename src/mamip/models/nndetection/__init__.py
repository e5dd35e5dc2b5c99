"""This module registers nnDetection, which is trained and run elsewhere and whose boxes mamip imports."""

from mamip.models.architecture import Architecture

IMPORTED = Architecture("nndetection", load="mamip.models.nndetection.boxes:StoredBoxes", family="3D detection")
ARCHITECTURES = (IMPORTED,)
