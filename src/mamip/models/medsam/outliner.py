"""MedSAM (Ma et al. 2024) outlines a cuboid, each axial slice of which is prompted with its cross-section."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import SamModel

from mamip.domain.candidates import Candidates
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.imaging.region import Region
from mamip.models.inputs import encode_views
from mamip.models.medsam.weights import load_sam
from mamip.models.weights import device
from mamip.plumbing.files import digest
from mamip.plumbing.progress import errors, say, track

_PROMPTS_AT_ONCE = 8


def _extent(grid: Grid) -> np.ndarray:
    """Give a slice's width and height as shares of SAM's square picture."""
    mm = np.array(grid.shape[:2]) * grid.spacing_mm[:2]
    return mm / mm.max()


@torch.no_grad()
def embed(sam: SamModel, pet: Image, index: int) -> Tensor:
    """Give one slice's (1, channels, rows, columns) embedding. Its greys run from 0 to 1, as in MedSAM's training."""
    side = sam.prompt_encoder.input_image_size
    width, height = np.rint(_extent(pet.grid) * side).astype(int).tolist()
    encoded = encode_views(pet.values[..., index].T[None], ("grey",), float(pet.values.max()))
    grey = torch.from_numpy(encoded[None]).to(sam.device)
    picture = F.interpolate(grey, (height, width), mode="bicubic").clamp(0, 1)
    return sam.get_image_embeddings(F.pad(picture, (0, side - width, 0, side - height)).expand(1, 3, -1, -1))


def pixel_size(grid: Grid) -> np.ndarray:
    """Give a voxel's width and height as shares of SAM's picture."""
    return _extent(grid) / grid.shape[:2]


def decode(sam: SamModel, embedding: Tensor, boxes: np.ndarray, pixel: np.ndarray) -> Tensor:
    """Give SAM's coarse logits, (n, 1, rows, columns), for n boxes on a slice, each as its first and last voxel."""
    edges = (boxes + np.array([[0], [1]])) * pixel * sam.prompt_encoder.input_image_size
    prompts = torch.as_tensor(edges.reshape(1, -1, 4), dtype=torch.float32, device=embedding.device)
    return sam(image_embeddings=embedding, input_boxes=prompts, multimask_output=False).pred_masks[0]


def at_voxels(logits: Tensor, box: np.ndarray, pixel: np.ndarray) -> Tensor:
    """Sample one prompt's logits at the centres of the voxels from `box[0]` to `box[1]`, as an (x, y) array."""
    x, y = (
        (torch.arange(low, high + 1) + 0.5) * size * 2 - 1 for low, high, size in zip(*box.tolist(), pixel.tolist())
    )
    points = torch.stack(torch.meshgrid(x, y, indexing="ij"), -1)[None].to(logits.device)
    return F.grid_sample(logits[None].float(), points, padding_mode="border", align_corners=False)[0, 0]


def with_margin(box: np.ndarray, grid: Grid, voxels: int = 1) -> np.ndarray:
    return np.clip(box + np.array([[-voxels], [voxels]]), 0, np.array(grid.shape[:2]) - 1)


class MedSam:
    """This outliner lets MedSAM segment each candidate's cuboid."""

    def __init__(self, source: str | None) -> None:
        sam = load_sam(source)
        self.digest = digest([f"{tensor.double().sum():.8g}" for tensor in sam.mask_decoder.state_dict().values()])
        self.sam = sam.to(device())

    def outline(self, pet: Image, candidates: Candidates, taken: Region) -> list[Region]:
        """Outline each candidate. Where two masks overlap, the one with the better score keeps the voxels."""
        regions = _drawn(self.sam, pet, candidates)
        for number in np.argsort(-candidates.score, kind="stable"):
            regions[number] -= taken
            taken = Region.union(pet.grid, (taken, regions[number]))
        return regions


@torch.no_grad()
def _drawn(sam: SamModel, pet: Image, candidates: Candidates) -> list[Region]:
    """Segment every cuboid. Each slice is encoded once, however many cuboids cross it."""
    crossing = defaultdict(list)
    for number, cuboid in enumerate(candidates.cuboids):
        for index in range(cuboid[0, 2], cuboid[1, 2] + 1):
            crossing[index].append(number)
    pixel = pixel_size(pet.grid)
    parts: list[list[np.ndarray]] = [[] for _ in candidates.cuboids]
    for done, index in enumerate(track(sorted(crossing), "MedSAM, slices"), 1):
        if not errors.is_terminal:
            say(f"MedSAM: slice {done} of {len(crossing)}")
        embedding = embed(sam, pet, index)
        for start in range(0, len(crossing[index]), _PROMPTS_AT_ONCE):
            numbers = crossing[index][start : start + _PROMPTS_AT_ONCE]
            boxes = candidates.cuboids[numbers, :, :2]
            for number, box, logits in zip(numbers, boxes, decode(sam, embedding, boxes, pixel)):
                window = with_margin(box, pet.grid)
                x, y = (np.argwhere(at_voxels(logits, window, pixel).cpu().numpy() > 0) + window[0]).T
                parts[number].append(np.c_[x, y, np.full(len(x), index)])
    return [Region.of_voxels(pet.grid, np.concatenate(slices)) for slices in parts]
