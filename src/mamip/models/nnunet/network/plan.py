"""This module reads one configuration of an nnU-Net's plans, and does the steps before and after its network."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from nnunetv2.preprocessing.cropping.cropping import create_nonzero_mask
from nnunetv2.preprocessing.normalization import default_normalization_schemes as schemes
from nnunetv2.preprocessing.resampling.default_resampling import compute_new_shape, determine_do_sep_z_and_axis
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from mamip.models.nnunet.resampling import Resizing
from mamip.plumbing.errors import Refusal

_SCHEMES = {
    scheme.__name__: scheme
    for scheme in (
        schemes.CTNormalization,
        schemes.ZScoreNormalization,
        schemes.NoNormalization,
        schemes.RescaleTo01Normalization,
    )
}
_DEFAULT_RESAMPLING, _LINEAR_RESAMPLING = "resample_data_or_seg_to_shape", "resample_torch_fornnunet"


@dataclass(frozen=True)
class Plan:
    """A plan is one configuration. Its axes are the network's: the file's, reversed and then transposed by `axes`."""

    settings: dict[str, Any]
    axes: tuple[int, ...]
    intensities: dict[str, Any]

    @classmethod
    def of(cls, plans: dict[str, Any], configuration: str) -> "Plan":
        with warnings.catch_warnings(action="ignore"):  # of plans in an older format, which it converts
            manager = PlansManager(plans)
            settings = manager.get_configuration(configuration).configuration
        if settings.get("previous_stage"):
            raise Refusal("it is the second stage of a cascade, which is not supported. Give a 3d_fullres or 2d model.")
        named = (*settings["normalization_schemes"], settings["resampling_fn_data"])
        for name in (*named, settings["resampling_fn_probabilities"]):
            if name not in (*_SCHEMES, _DEFAULT_RESAMPLING, _LINEAR_RESAMPLING):
                raise Refusal(f"its plans name {name}, which is not one of nnU-Net's own steps.")
        return cls(settings, tuple(manager.transpose_forward), manager.foreground_intensity_properties_per_channel)

    @property
    def is_2d(self) -> bool:
        return len(self.settings["patch_size"]) == 2

    @property
    def window(self) -> tuple[int, ...]:
        return (1, *self.settings["patch_size"])[-3:]

    def spacing_for(self, spacing_mm: Sequence[float]) -> list[float]:
        """Give the spacing at which the network works. A 2D network keeps the scan's slices."""
        return [spacing_mm[0], *self.settings["spacing"]][-3:]

    def normalised(self, channels: list[np.ndarray]) -> list[np.ndarray]:
        masked = self.settings["use_mask_for_norm"]
        outside = create_nonzero_mask(np.stack(channels)).astype(np.int8) - 1 if any(masked) else None
        return [
            _SCHEMES[name](masked[number], self.intensities[str(number)]).run(
                np.array(values, np.float32, order="C"), outside
            )
            for number, (name, values) in enumerate(zip(self.settings["normalization_schemes"], channels, strict=True))
        ]

    def resizings(self, shape: tuple[int, ...], spacing_mm: Sequence[float]) -> tuple[Resizing, Resizing]:
        """Give the resizing of the image to the network's spacing, and that of the logits back."""
        wanted = self.spacing_for(spacing_mm)
        new = tuple(compute_new_shape(shape, spacing_mm, wanted).tolist())
        there = self._resizing("resampling_fn_data", shape, new, spacing_mm, wanted)
        return there, self._resizing("resampling_fn_probabilities", new, shape, wanted, spacing_mm)

    def _resizing(
        self, step: str, old: tuple[int, ...], new: tuple[int, ...], old_mm: Sequence[float], new_mm: Sequence[float]
    ) -> Resizing:
        arguments, is_default = self.settings[f"{step}_kwargs"], self.settings[step] == _DEFAULT_RESAMPLING
        separate = arguments.get("force_separate_z", False if is_default else None)
        axis = determine_do_sep_z_and_axis(separate, old_mm, new_mm)[1]
        order = arguments.get("order", 3) if is_default else 1
        return Resizing(old, new, order, None if axis is None else int(axis), arguments.get("order_z", 0))
