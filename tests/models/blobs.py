"""Views with hot spots to find and larger hot organs to ignore, and a plain training loop."""

import torch
from torchvision.ops import box_iou


def views(count, rows, columns, seed):
    """Images (count, 1, rows, columns) and their boxes: one to three lesions, each 3 to 8 pixels wide."""
    random = torch.Generator().manual_seed(seed)
    y, x = torch.arange(rows)[:, None] + 0.5, torch.arange(columns) + 0.5
    images, boxes = 0.05 + 0.05 * torch.rand(count, 1, rows, columns, generator=random), []
    for image in images:
        places = torch.randperm((rows // 16) * (columns // 16), generator=random)
        corners = torch.stack([places % (columns // 16), places // (columns // 16)], 1) * 16
        image += 0.7 * torch.exp(-((((x - corners[0, 0] - 8) / 8) ** 2 + ((y - corners[0, 1] - 8) / 7) ** 2) ** 2))
        lesions = int(torch.randint(1, 4, (), generator=random))
        size = torch.randint(3, 8, (lesions, 1), generator=random) + torch.randint(2, (lesions, 2), generator=random)
        start = corners[1 : lesions + 1] + torch.randint(2, 8, (lesions, 2), generator=random)
        for (left, top), (width, height) in zip(start, size):
            distance = ((x - left) / width - 0.5) ** 2 + ((y - top) / height - 0.5) ** 2
            image += (0.4 + 0.5 * torch.rand((), generator=random)) * torch.exp(-3.7 * distance)
        boxes.append(torch.cat([start, start + size], 1).float())
    return images.clamp(max=1), boxes


def train(detector, batches, steps):
    optimiser = detector.train().optimiser()
    rate = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 10, 1, 2 * (1 - step / steps)))
    for step in range(steps):
        detector.set_epoch(12 * step // steps)
        optimiser.zero_grad()
        sum(detector(*batches(step)).values()).backward()
        torch.nn.utils.clip_grad_norm_(detector.parameters(), detector.clip_norm)
        optimiser.step()
        rate.step()


def average_precision(detector, images, boxes, min_iou=0.3):
    marks = []
    for (found, scores), truth in zip(detector.predict(images, 0.02), boxes):
        free = torch.ones(len(truth))
        for overlaps, score in zip(box_iou(found[:100], truth), scores):
            best, index = (overlaps * free).max(0)
            marks.append((float(score), bool(best >= min_iou)))
            free[index] *= best < min_iou
    hits = torch.tensor([hit for _, hit in sorted(marks, key=lambda mark: -mark[0])], dtype=torch.float32)
    return float((hits * hits.cumsum(0) / torch.arange(1, len(hits) + 1)).sum()) / sum(map(len, boxes))
