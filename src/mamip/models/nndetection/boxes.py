"""This module reads nnDetection's predictions. They are pickles, in which only containers and arrays are admitted."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from mamip.datasets.case import Case
from mamip.datasets.nndetection import case_id
from mamip.domain.recipe import Recipe
from mamip.domain.study import Study
from mamip.io.discovery import find_one
from mamip.io.volume import is_volume
from mamip.models.card import Model
from mamip.models.nndetection import IMPORTED
from mamip.models.protocol import Proposals
from mamip.models.volumes.candidates import from_cuboids
from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import real

_MAX_BYTES = 50 * 2**20
_MIN_SCORE = 0.02
_NUMPY = {
    "ndarray": np.ndarray,
    "dtype": np.dtype,
    "_reconstruct": np.empty(0).__reduce__()[0],
    "scalar": np.float32(0).__reduce__()[0],
    "_frombuffer": np.empty(1).__reduce_ex__(5)[0],
}
_MODULES = {"numpy", *(f"numpy.{core}.{part}" for core in ("core", "_core") for part in ("multiarray", "numeric"))}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how the oldest protocols store bytes
            return lambda text, _: text.encode("latin-1")
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        if module in _MODULES and name == "dtype":
            return _plain_dtype
        if module in _MODULES and name in _NUMPY:
            return _NUMPY[name]
        raise Refusal(f"it asks for {module}.{name}, which is neither a container nor an array")


def _plain_dtype(*arguments: Any) -> np.dtype[Any]:
    dtype = np.dtype(*arguments)
    if dtype.kind not in "biufSU":
        raise Refusal("it holds an array of objects")
    return dtype


def read_boxes(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Read the boxes' (n, 2, 3) corners and their scores.

    The corners lie on the image file's grid, whose voxel i spans i - 0.5 to i + 0.5.
    """
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise Refusal("it is over the limit of 50 MB")
        with path.open("rb") as file:
            stored = _Unpickler(file).load()
        boxes, scores = (
            np.array(stored["pred_boxes"], float).reshape(-1, 6),
            np.array(stored["pred_scores"], float).ravel(),
        )
        if len(boxes) != len(scores) or not np.isfinite(boxes).all() or not ((scores >= 0) & (scores <= 1)).all():
            raise Refusal("its boxes and scores do not fit each other")
    except Exception as error:
        raise Refusal(f"{path} is not a prediction of nnDetection: {one_line(error)}.") from error
    # (z1, y1, z2, y2, x1, x2), each one voxel outside the lesion
    return np.stack([boxes[:, [4, 1, 0]] + 0.5, boxes[:, [5, 3, 2]] - 0.5], 1), scores


class StoredBoxes:
    """This finder reads a study's boxes from the file of predictions that the card names for the study's origin."""

    def __init__(self, model: Model, recipe: Recipe) -> None:
        self.folder, self.files = model.folder, model.card.options["files"]

    def find(self, study: Study) -> Proposals:
        edges, scores = read_boxes(self.folder / self.files[study.origin.series_uid or study.origin.path])
        kept = scores >= _MIN_SCORE
        return Proposals(from_cuboids(study.pet, edges[kept], scores[kept], study.stored_grid))


def boxes_file(folder: Path, case: Case) -> Path:
    return folder / f"{case_id(case)}_boxes.pkl"


def boxes_as_model(folder: Path, cases: list[Case]) -> Model:
    files = {_origin_of(case): boxes_file(folder, case).name for case in cases}
    predictions = sorted(folder.glob("*_boxes.pkl"))
    fields = {"inputs": dict(IMPORTED.inputs), "options": {"files": files}}
    return Model.made_elsewhere(folder, real(folder).name, IMPORTED.name, predictions, **fields)


def _origin_of(case: Case) -> str:
    """Give the path or the series UID by which a case's study will name its origin."""
    path = Path(case.aliases[0])
    if not path.exists() or is_volume(path.name):
        return case.aliases[0]
    origin = find_one(path)[0].origin()
    return origin.series_uid or origin.path
