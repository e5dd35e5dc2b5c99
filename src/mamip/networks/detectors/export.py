"""This module writes a detector as one ONNX graph, from the image to the final boxes."""

import copy
import io
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from mamip.networks.detectors.parts.base import BoxDetector
from mamip.plumbing.errors import one_line
from mamip.plumbing.files import replacing
from mamip.plumbing.progress import say

MIN_SCORE = 0.02


class _Graph(nn.Module):
    def __init__(self, detector: BoxDetector) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, view: Tensor) -> Tensor:
        boxes, scores = self.detector.detect(view, MIN_SCORE)[0]
        return torch.cat([boxes, scores[:, None]], 1)


def _spots(channels: int, rows: int, columns: int) -> Tensor:
    """Make a noisy view with hot spots of several sizes, so that a trained detector has something to find."""
    random = torch.Generator().manual_seed(0)
    view = 0.1 * torch.rand(rows, columns, generator=random)
    y, x = torch.arange(rows)[:, None], torch.arange(columns)
    for a, b, c in torch.rand(6, 3, generator=random):
        view += 0.8 * torch.exp(-((x - a * columns) ** 2 + (y - b * rows) ** 2) / (2 + 12 * c))
    return view.clamp(max=1).repeat(1, channels, 1, 1)


def _same(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Tell whether both hold the same boxes. Rounding may tip a few over the score floor, or turn a tie in NMS."""
    a, b = (torch.from_numpy(boxes) * torch.tensor([1, 1, 1, 1, 50]) for boxes in (ours, theirs))
    if not len(a) or not len(b):
        return bool((torch.cat([a, b])[:, 4] < 50 * MIN_SCORE + 0.05).all())
    nearest = [torch.cdist(boxes[:200], other, p=1).amin(1) for boxes, other in ((a, b), (b, a))]
    return bool((torch.cat(nearest) < 0.1).float().mean() >= 0.9)


def export_onnx(detector: BoxDetector, path: Path | str) -> bool:
    """Write the graph and return True, or write nothing and return False where ONNX cannot give the same boxes.

    Its input is (1, channels, rows, columns), in any multiples of `size_multiple`. Its output is (k, 5): x1, y1, x2, y2
    and score, after NMS, for the scores over 0.02.
    """
    if not detector.exports:
        return False
    graph, step = _Graph(copy.deepcopy(detector).cpu()).eval(), max(32, detector.size_multiple)
    written, other = io.BytesIO(), _spots(detector.options["channels"], 4 * step, 3 * step)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = torch.get_num_threads(), 4
    try:
        # The tracing exporter needs no further package, and stores no source paths in the file.
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                graph,
                (_spots(detector.options["channels"], 2 * step, 4 * step),),
                written,  # type: ignore[arg-type]
                input_names=["view"],
                output_names=["boxes"],
                dynamic_axes={"view": {2: "rows", 3: "columns"}, "boxes": {0: "count"}},
                opset_version=17,
                dynamo=False,
            )
        session = onnxruntime.InferenceSession(written.getvalue(), settings, ["CPUExecutionProvider"])
        theirs = session.run(None, {"view": other.numpy()})[0]
    except Exception as error:  # A backbone of the user's choice may hold any operator.
        say(f"{detector.name} does not export to ONNX ({one_line(error)[:200]}).")
        return False
    boxes, scores = graph.detector.predict(other, MIN_SCORE)[0]
    if not _same(torch.cat([boxes, scores[:, None]], 1).numpy(), theirs):
        say(f"{detector.name} is not exported to ONNX, where it gave other boxes than in PyTorch.")
        return False
    with replacing(Path(path)) as partial:
        partial.write_bytes(written.getvalue())
    return True
