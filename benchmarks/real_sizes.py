"""One training and one prediction step of each network at the paper's size, under bf16.

python -m benchmarks.real_sizes [NAME ...] runs on a GPU if there is one.
"""

import sys
import time
from contextlib import nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from benchmarks.common import report
from mamip.models import volumes
from mamip.models.detectors.specs import DETECTORS
from mamip.models.volumes.networks.retinanet import RetinaNet3d
from mamip.models.volumes.networks.running import build_segmenter
from mamip.models.weights import device
from mamip.networks.detectors import build

aten = torch.ops.aten
PRODUCTS = (aten.convolution, aten.convolution_backward, aten.mm, aten.addmm, aten.bmm, aten.baddbmm)


class SummedInFloat32(TorchDispatchMode):
    """As bf16 hardware multiplies: operands and results in bf16, sums in float32. Other CPUs would take hours."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function.overloadpacket not in PRODUCTS or arguments[0].dtype != torch.bfloat16:
            return function(*arguments, **options or {})
        assert {argument.dtype for argument in arguments if torch.is_tensor(argument)} == {torch.bfloat16}
        result = function(*tree_map_only(torch.Tensor, torch.Tensor.float, arguments), **options or {})
        return tree_map_only(torch.Tensor, torch.Tensor.bfloat16, result)


def detector(name):
    network = build(name).to(device())
    side = network.size_multiple * -(-288 // network.size_multiple)
    images, boxes = (
        torch.rand(2, 1, side, side, device=device()),
        [torch.tensor([[20.0, 24, 31, 36]]), torch.zeros(0, 4)],
    )
    return (
        network,
        images,
        lambda: sum(term.sum() for term in network.loss(images, boxes).values()),
        lambda: network.predict(images[:1], 0)[0],
    )


def volume(entry):
    network = (build_segmenter(entry.name, "paper") if entry.draws_outlines else RetinaNet3d("paper")).to(device())
    labels = torch.zeros(1, 1, *[network.patch] * 3, device=device())
    labels[..., 5:9, 20:24, 11:15] = 1
    images = labels + 0.2 * torch.rand_like(labels)
    return network, images, lambda: network.loss(images, labels), lambda: network.eval().predict(images[0])


def steps(name, network, images, loss, predict):
    start = time.perf_counter()
    with torch.autocast(device().type, torch.bfloat16):
        value = loss()
    value.backward()
    norm = torch.nn.utils.clip_grad_norm_(network.parameters(), 10)
    torch.optim.SGD(network.parameters(), 1e-4).step()
    with torch.autocast(device().type, torch.bfloat16):
        found = predict()
    assert value.isfinite() and norm.isfinite() and norm > 0 and all(output.isfinite().all() for output in found), name
    size = " x ".join(map(str, images.shape[2:]))
    report(f"{name}, {size}", f"loss {value.item():.2f}, {time.perf_counter() - start:.0f} s")


def main(*names):
    torch.manual_seed(0)
    for name in DETECTORS:
        if name in names or not names:
            steps(name, *detector(name))
    for entry in volumes.ARCHITECTURES:
        if entry.name in names or not names:
            steps(entry.name, *volume(entry))


if __name__ == "__main__":
    with SummedInFloat32() if device().type == "cpu" else nullcontext():
        main(*sys.argv[1:])
