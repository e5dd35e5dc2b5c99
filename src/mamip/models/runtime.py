"""Runs exported networks through ONNX Runtime."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from mamip.plumbing.errors import Refusal, one_line

Network = Callable[..., np.ndarray]


def load_network(path: Path) -> Network:
    """Load a network that has one output."""
    outputs = load_outputs(path)
    return lambda *arrays: outputs(*arrays)[0]


def load_outputs(path: Path) -> Callable[..., list[np.ndarray]]:
    """Load a network as a function from its inputs to its outputs.

    It runs on a CUDA GPU if onnxruntime-gpu is installed.

    Each call uses one thread. Callers spread their batches over threads, which is faster for networks this small.
    """
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False
    wanted = ("CUDAExecutionProvider", "CPUExecutionProvider")
    providers = [name for name in wanted if name in onnxruntime.get_available_providers()]
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=providers)
    except Exception as error:
        raise Refusal(f"{path} cannot be loaded ({one_line(error)}). Copy the model folder again.") from error
    names = [entry.name for entry in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays)))
