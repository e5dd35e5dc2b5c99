"""An architecture is how a family of models describes itself to mamip."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Literal

from mamip.plumbing.errors import Misuse

Size = Literal["paper", "small", "tiny"]
Hook = Callable[..., Any] | str
"""A hook is a function or its import path, "package.module:name", so that nothing heavy is imported too early."""


@dataclass(frozen=True)
class Architecture:
    """An architecture names a kind of model, and gives the functions that load and train it.

    Example:
        >>> HOT_SPOTS = Architecture("hot-spots", load="my_package.finder:load")
        >>> mamip.detect("scan.nii.gz", model="my_package:HOT_SPOTS")
    """

    name: str
    load: Hook
    """This hook takes a Model and a Recipe and returns a Finder. An outliner's takes a Recipe and returns an Outliner.
    """
    train: Hook | None = None
    """This hook takes a TrainingJob, writes the weights to the job's folder, and returns a Trained."""
    role: Literal["finder", "outliner"] = "finder"
    inputs: Mapping[str, tuple[str, ...]] = field(default_factory=lambda: {"study": ("pet",)})
    """The architecture's networks take these inputs, unless a card says otherwise."""
    family: str = "plug-in"
    backbone: str = ""
    parameters: int | None = None
    small_parameters: int | None = None
    draws_outlines: bool = False
    """If this is true, the finder gives regions, and no outliner runs."""
    takes_backbone: bool = False
    """If this is true, it can be trained with another backbone, from an mmDetection checkpoint, or on the paper's grid.
    """
    may_take_ct: bool = False
    """If this is true, it can be trained with the CT as one more channel."""
    takes_effort: bool = False
    """If this is true, `Recipe.effort` trades its folds and mirroring for time."""
    groups: tuple[str, ...] = ()
    """A benchmark can ask for it, together with others, by these words."""
    tune: Hook = "mamip.train.tuning:tune_finder"
    """This hook takes a Model and validation cases, and returns the Thresholds that suit them."""
    adopt: Hook | None = None
    """This hook takes a folder that another program may have trained, and returns a Model or None."""
    estimate: Hook | None = None
    """This hook takes TrainingOptions and a number of scans, and returns the seconds for training and for one scan."""

    @property
    def uses_views(self) -> bool:
        """Tell whether it detects on the MIPs, and so needs a lift."""
        return "views" in self.inputs

    def call(self, hook: Literal["load", "train", "tune", "adopt", "estimate"], *arguments: Any) -> Any:
        function = getattr(self, hook)
        if function is None:
            raise Misuse(f"mamip cannot {hook} a model of the architecture {self.name}.")
        return (resolve_name(function) if isinstance(function, str) else function)(*arguments)
