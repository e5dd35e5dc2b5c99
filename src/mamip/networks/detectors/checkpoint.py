"""This module reads an mmDetection checkpoint into a detector, without running any code from the file."""

import pickle
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from mamip.networks.detectors.parts.base import BoxDetector
from mamip.networks.detectors.renaming import our_name
from mamip.plumbing.errors import Refusal, one_line

_STORAGES = {f"{kind}Storage" for kind in ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Byte", "Bool")}


@dataclass(frozen=True)
class ImportReport:
    """An import report says which tensors of a checkpoint and of the detector were left over."""

    unused: list[str]
    """These tensors of the file have no counterpart here, or another shape. They go by their names in the file."""
    unfilled: list[str]
    """These tensors of the detector keep the values that they had."""
    used: int


class _Inert:
    """This class stands in for every class and function that a pickle names, and ignores whatever it is given."""

    def __init__(self, *args: Any, **keywords: Any) -> None: ...
    def __call__(self, *args: Any, **keywords: Any) -> "_Inert":
        return self

    def __setstate__(self, state: Any) -> None: ...
    def __setitem__(self, key: Any, value: Any) -> None: ...
    def extend(self, values: Any) -> None: ...
    def append(self, value: Any) -> None: ...


def _tensor(storage: Any, offset: int, size: Any, stride: Any, *rest: Any) -> Tensor:
    return torch._utils._rebuild_tensor(storage, offset, size, stride)


class _TensorsOnly(pickle.Unpickler):
    """This unpickler builds only tensors and plain containers. Nothing that the file names is imported."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        # Each of these is made anew, since a pickle can set attributes on what it is handed.
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *args: _tensor(*args)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda data, *rest: data
        if module == "torch" and name in _STORAGES:
            return torch.serialization.StorageType(name)
        return type("Inert", (_Inert,), {})


_PICKLE = SimpleNamespace(
    __name__="tensors_only", Unpickler=_TensorsOnly, load=lambda file, **keywords: _TensorsOnly(file, **keywords).load()
)


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Read a checkpoint's weights. PyTorch's `weights_only` would refuse the mmengine objects that lie beside them."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        with path.open("rb") as file:
            _check_format(file)
            content = torch.load(file, "cpu", _PICKLE, weights_only=False)
        weights = content.get("state_dict", content)
        return {key.removeprefix("module."): value for key, value in weights.items() if isinstance(value, Tensor)}
    except Exception as error:
        raise Refusal(
            f"{path} cannot be read as an mmDetection checkpoint ({one_line(error)[:200]}). Choose a whole .pth file."
        ) from error


def _check_format(file: Any) -> None:
    """Refuse other formats, since `torch.load` would run a TorchScript archive and unpack a tar file."""
    start = file.read(4)
    file.seek(0)
    if start == b"PK\x03\x04":
        if "constants.pkl" in torch._C.PyTorchFileReader(file).get_all_records():
            raise ValueError("it is a TorchScript program")
    elif start != b"\x80\x02\x8a\x0a":
        raise ValueError("it was not written by torch.save")
    file.seek(0)


def import_mmdetection(detector: BoxDetector, path: Path | str) -> ImportReport:
    """Load every tensor that fits. COCO's 80-class layers do not, and are reported.

    A file that fills under half of the detector's weights is refused, and leaves the detector as it was.
    """
    theirs, ours = read_tensors(Path(path)), detector.state_dict()
    fitting, unused = {}, []
    for key, value in theirs.items():
        name = our_name(detector.name, key)
        if name in ours and ours[name].shape == value.shape:
            fitting[name] = value
        else:
            unused.append(key)
    share = sum(value.numel() for value in fitting.values()) / sum(value.numel() for value in ours.values())
    if share < 0.5:
        raise Refusal(
            f"{path} fills only {share:.0%} of the weights of {detector.name} with the backbone "
            f"{detector.options['backbone']}. Choose the architecture, size and backbone that it was trained with."
        )
    if not all(value.isfinite().all() for value in fitting.values()):
        raise Refusal(f"{path} holds weights that are not finite. Choose another checkpoint.")
    detector.load_state_dict(fitting, strict=False)
    unfilled = [name for name in ours if name not in fitting and not name.endswith("num_batches_tracked")]
    return ImportReport(unused, unfilled, len(fitting))
