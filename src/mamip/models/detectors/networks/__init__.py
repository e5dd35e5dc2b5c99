"""The 16 detectors of Toosi et al. 2025. Each has a file of its own, and is composed from what lies in `parts`."""

from mamip.models.detectors.networks.catalogue import build
from mamip.models.detectors.networks.checkpoint import ImportReport, import_mmdetection
from mamip.models.detectors.networks.export import export_onnx
from mamip.models.detectors.networks.parts.base import BoxDetector

__all__ = ["BoxDetector", "ImportReport", "build", "export_onnx", "import_mmdetection"]
