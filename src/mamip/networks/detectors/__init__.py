"""This package holds the 16 detectors of Toosi et al. 2025, one in each file, composed from the pieces in `parts`."""

from mamip.networks.detectors.catalogue import build
from mamip.networks.detectors.checkpoint import ImportReport, import_mmdetection
from mamip.networks.detectors.export import export_onnx
from mamip.networks.detectors.parts.base import BoxDetector

__all__ = ["BoxDetector", "ImportReport", "build", "export_onnx", "import_mmdetection"]
