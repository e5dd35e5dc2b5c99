"""Trains the small sizes on simulated scans, and prints their table in docs/reference/detectors.md.

python benchmarks/parity/small_sizes.py FOLDER [NAME...] [--steps 500]
"""

import argparse
import time
from functools import partial
from pathlib import Path

import torch

from mamip.evaluate.boxes import mean_average_precision
from mamip.models.card import Preprocessing
from mamip.models.detectors.specs import DETECTORS
from mamip.models.inputs import encode_views
from mamip.networks.detectors import build
from mamip.simulate.cases import simulated_cases
from mamip.simulate.settings import Settings
from mamip.train.views_data import Crops, WholeViews, cache_views, collate


def measure(detector, batches, views):
    """CPU seconds a step, and the average precision on whole views at an IoU of 0.2 and of 0.5."""
    optimiser, steps, start = detector.optimiser(), len(batches), time.process_time()
    rate = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 30, 1, 2 * (1 - step / steps)))
    for step, batch in enumerate(batches):
        detector.set_epoch(12 * step // steps)
        optimiser.zero_grad()
        sum(detector.loss(*batch).values()).backward()
        torch.nn.utils.clip_grad_norm_(detector.parameters(), detector.clip_norm)
        optimiser.step()
        rate.step()
    seconds = (time.process_time() - start) / steps
    found = [[tensor.numpy() for tensor in (*detector.predict(view[None], 0.02)[0], boxes)] for view, boxes in views]
    return seconds, *(mean_average_precision(found, (least,)) for least in (0.2, 0.5))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the scans' views are cached")
    parser.add_argument("names", nargs="*", default=list(DETECTORS))
    parser.add_argument("--steps", type=int, default=500)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    paths = [cache_views(case, Preprocessing(), arguments.folder) for case in simulated_cases(range(36), Settings())]
    grey = partial(encode_views, channels=("grey",))
    crops, whole = Crops(paths[:24], grey, 96), WholeViews(paths[24:], grey, 32, most=48)
    batches = [collate([crops[8 * step + at] for at in range(8)]) for step in range(arguments.steps)]
    views = [whole[at] for at in range(len(whole))]
    print(f"{len(views)} views of 12 other scans hold {sum(len(boxes) for _, boxes in views)} boxes.\n")
    print("| Detector | Parameters | Seconds a step | AP at IoU 0.2 | AP at IoU 0.5 |\n|---|--:|--:|--:|--:|")
    for name in arguments.names:
        torch.manual_seed(0)
        detector = build(name, size="small")
        figures = " | ".join(f"{value:.2f}" for value in measure(detector, batches, views))
        print(f"| `{name}` | {sum(own.numel() for own in detector.parameters()):,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
