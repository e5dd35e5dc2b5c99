"""A recipe says how a scan is read."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from mamip.domain.volume_rule import VolumeRule
from mamip.plumbing.errors import Misuse

Lift = Literal["depth", "backproject", "osem"]
Effort = Literal["full", "medium", "low"]
RecipeName = Literal["fast", "paper"]


class Recipe(BaseModel):
    """These are the choices by which a scan is read. What is None comes from the model."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    views: int | None = Field(default=None, ge=2, le=360)
    lift: Lift = "depth"
    iterations: int | None = Field(default=None, ge=1, le=100)
    subsets: int | None = Field(default=None, ge=1, le=180)
    outline: str = "threshold"
    """This is the name of an outliner in the registry."""
    medsam: str | None = None
    """The outliner's weights may be a hub name, a folder, a checkpoint or a fine-tuned model folder."""
    min_score: float | None = Field(default=None, ge=0, le=1)
    outline_fraction: float | None = Field(default=None, gt=0, lt=1)
    volume_rule: str | None = None
    """Every outline is drawn again by this published rule."""
    effort: Effort | None = None
    """An nnU-Net runs every fold with mirroring, as its owners do; every fold without; or one fold without."""

    @classmethod
    def named(cls, name: RecipeName, **choices: Any) -> Self:
        """Give the fast recipe or the paper's, changed by the choices that are not None."""
        preset: dict[str, Any] = {"views": 36, "lift": "osem", "outline": "medsam"} if name == "paper" else {}
        try:
            return cls(**(preset | {key: value for key, value in choices.items() if value is not None}))
        except ValidationError as error:
            problem = error.errors()[0]
            raise Misuse(f"`{problem['loc'][0]}=`: {problem['msg']}") from None

    @field_validator("volume_rule")
    @classmethod
    def _one_spelling(cls, name: str | None) -> str | None:
        return rule.name if name is not None and (rule := VolumeRule.named(name)) else None

    @property
    def rule(self) -> VolumeRule | None:
        return VolumeRule.named(self.volume_rule or "default")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.iterations or self.subsets) and self.lift != "osem":
            raise Misuse("`iterations=` and `subsets=` belong to `lift=osem`.")
        if self.medsam and self.outline == "threshold":
            raise Misuse("`medsam=` belongs to `outline=medsam`.")
        return self
