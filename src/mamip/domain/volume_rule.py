"""These published rules outline a lesion. The volumes of different rules cannot be compared with each other."""

import re
from dataclasses import dataclass
from typing import Literal

from mamip.domain.place import Site
from mamip.plumbing.errors import Misuse, Refusal

PUBLISHED = ("suv3", "suv4", "40%", "41%", "50%", "liver")
BONE_SUV, LIVER_SUV = 3.0, 4.3
"""qPSMA (Gafita et al. 2019) has this threshold in bone, and scales its other threshold to this liver SUV."""


@dataclass(frozen=True)
class VolumeRule:
    """A volume rule sets each lesion's threshold: at a fixed SUV, at a share of its SUVmax, or from the liver."""

    kind: Literal["suv", "percent", "liver"]
    value: float = 0

    @classmethod
    def named(cls, name: str) -> "VolumeRule | None":
        """Read a rule as a user types it. The default rule is None."""
        words = re.sub(r"[\s_=:-]|fixed|ofthe|of|(?<=%)suvmax", "", name.lower().replace(",", "."))
        if words in ("default", "liver", "qpsma"):
            return None if words == "default" else cls("liver")
        if (match := re.fullmatch(r"suv(\d+(\.\d+)?)", words)) and float(match[1]) > 0:
            return cls("suv", float(match[1]))
        if match := re.fullmatch(r"(?:(?:suv)?max|percent|pct)?([1-9]\d(\.\d+)?)(%|percent|pct)?(suvmax|max)?", words):
            return cls("percent", float(match[1]))
        raise Misuse(f"`volume_rule=` takes default, {', '.join(PUBLISHED)}, or another SUV or share, not {name!r}.")

    @property
    def name(self) -> str:
        return {"suv": f"suv{self.value:g}", "percent": f"{self.value:g}%", "liver": "liver"}[self.kind]

    def describe(self) -> str:
        words = {
            "suv": f"SUV {self.value:g} and over",
            "percent": f"{self.value:g}% of each lesion's SUVmax",
            "liver": "qPSMA's threshold from the liver, and SUV 3 in bone",
        }
        return f"{self.name} ({words[self.kind]})"

    def level(self, suv_max: float, site: Site | None, liver: tuple[float, float] | None) -> float:
        """Give the threshold for a lesion. `liver` is the liver's mean SUV and standard deviation."""
        if self.kind != "liver":
            return self.value if self.kind == "suv" else self.value / 100 * suv_max
        if site == "bone":
            return BONE_SUV
        if not liver:
            raise Refusal("the liver has no reference SUV in this scan. Choose another `volume_rule=`.")
        return LIVER_SUV / liver[0] * sum(liver)
