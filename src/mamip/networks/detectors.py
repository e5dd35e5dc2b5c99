"""The paper's 16 detectors as PyTorch modules. See docs/reference/detectors.md."""

from mamip.models.detectors.networks import BoxDetector, ImportReport, build, export_onnx, import_mmdetection

__all__ = ["BoxDetector", "ImportReport", "build", "export_onnx", "import_mmdetection"]
