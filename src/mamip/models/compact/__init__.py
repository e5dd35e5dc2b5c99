"""The bundled family: an anatomy network, a heat-map detector on the MIPs, and a 3D rechecker."""

from mamip.models.architecture import Architecture
from mamip.models.card import Inputs

RECHECK_INPUTS: Inputs = {
    "peaks": ("hidden", "hot"),
    "cubes": ("fine", "middle", "body", "column"),
    "features": ("peak", "shape", "noise", "course", "anatomy"),
}
"""A rechecker that is trained today takes this. None of it depends on the far parts of the scan."""
SURVEY_INPUTS: Inputs = {"study": ("pet", "anatomy")}
CT_CUBES = ("ct_fine", "ct_middle")
"""A rechecker that takes the CT has these after its other cubes. They lie where the first two of those do."""
UNDECLARED_RECHECK_INPUTS: dict[int, Inputs] = {
    1: {"cubes": ("fine", "maxima"), "features": ("peak", "place")},
    2: {"cubes": ("fine", "blank", "middle", "body"), "features": ("peak", "place", "whole_scan", "shape")},
}
"""The keys are the formats of the cards that did not declare their inputs."""
COMPACT = Architecture(
    "compact",
    load="mamip.detection.view_finder:load_compact",
    train="mamip.train.compact:train_compact",
    tune="mamip.train.tuning:tune_lifts",
    estimate="mamip.study.estimate:compact_seconds",
    inputs={"study": ("pet",), "views": ("faint", "logarithm")},
    family="2D heat map, anatomy, 3D recheck",
    backbone="its own U-Net",
    parameters=1_493_933,
    may_take_ct=True,
)
ARCHITECTURES = (COMPACT,)


def recheck_inputs(ct: bool, like: Inputs = RECHECK_INPUTS) -> Inputs:
    """Give the inputs of a rechecker that takes of the PET what another takes."""
    declared = {kind: names for kind, names in like.items() if kind in RECHECK_INPUTS}
    return declared | {"cubes": pet_cubes(like) + (CT_CUBES if ct else ())}


def pet_cubes(inputs: Inputs) -> tuple[str, ...]:
    return tuple(name for name in inputs["cubes"] if name not in CT_CUBES)


def survey_inputs(ct: bool) -> Inputs:
    return SURVEY_INPUTS | {"survey": ("pet", "ct")} if ct else SURVEY_INPUTS


def surveys_ct(inputs: Inputs) -> bool:
    """Tell whether the anatomy network takes the CT. In earlier models that take it, only the detector does."""
    return "ct" in inputs.get("survey", ())
