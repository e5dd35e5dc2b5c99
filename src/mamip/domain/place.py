"""A lesion's place is its site, its region after PROMISE V2 (Seifert et al. 2023), and its side."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

Site = Literal["local", "regional_node", "distant_node", "bone", "visceral"]
SITES: tuple[Site, ...] = get_args(Site)
Side = Literal["left", "right", "midline"]
NamedSide = Literal["left", "right", "midline", "unknown"]
"""A reader may also say that the side is unknown, which takes the proposed side away."""
MIDLINE_MM = 8
"""Up to this far from the middle, a place has no side."""
AT_INJECTION_SITE, AT_SKIN, IN_LIMB_MUSCLE = "elbow, forearm or hand", "skin", "soft tissue of a limb"
WITHOUT_SITE = {
    AT_INJECTION_SITE: "at or beyond the elbow, and may be the injection site",
    AT_SKIN: "at the skin, and may be contamination or the injection site",
    IN_LIMB_MUSCLE: "in a limb where the CT shows no bone, and may be the injection site or a vessel",
}
"""A focus in one of these tissues is proposed no site, since it is more often stray tracer than a metastasis."""


class BodyRegion(NamedTuple):
    """A body region is one of PROMISE's regions, with its site and its names."""

    site: Site
    words: str
    code: str
    """The miTNM line and an exported structure's name use this."""
    sided: bool = True


BODY_REGIONS = {
    "prostate": BodyRegion("local", "prostate or its bed", "prostate"),
    "seminal_vesicle": BodyRegion("local", "seminal vesicle", "SV"),
    "internal_iliac": BodyRegion("regional_node", "internal iliac node", "II"),
    "external_iliac": BodyRegion("regional_node", "external iliac node", "EI"),
    "obturator": BodyRegion("regional_node", "obturator node", "OB"),
    "presacral": BodyRegion("regional_node", "presacral node", "PS", sided=False),
    "other_pelvic": BodyRegion("regional_node", "other pelvic node", "OP", sided=False),
    "common_iliac": BodyRegion("distant_node", "common iliac node", "CI"),
    "retroperitoneal": BodyRegion("distant_node", "retroperitoneal node", "RP", sided=False),
    "supradiaphragmatic": BodyRegion("distant_node", "node above the diaphragm", "SD", sided=False),
    "other_extrapelvic": BodyRegion("distant_node", "inguinal or other node", "OE", sided=False),
    "skull": BodyRegion("bone", "skull", "skull", sided=False),
    "spine": BodyRegion("bone", "spine", "spine", sided=False),
    "ribs": BodyRegion("bone", "rib", "rib"),
    "sternum": BodyRegion("bone", "sternum", "sternum", sided=False),
    "shoulders": BodyRegion("bone", "scapula or clavicle", "shoulder"),
    "pelvis": BodyRegion("bone", "pelvic bone", "pelvis"),
    "limbs": BodyRegion("bone", "bone of a limb", "limb"),
    "liver": BodyRegion("visceral", "liver", "liver", sided=False),
    "lung": BodyRegion("visceral", "lung", "lung"),
    "adrenal": BodyRegion("visceral", "adrenal gland", "adrenal"),
    "brain": BodyRegion("visceral", "brain", "brain", sided=False),
    "other": BodyRegion("visceral", "other soft tissue", "other", sided=False),
}


def side_at(left_mm: float) -> Side:
    return "midline" if abs(left_mm) <= MIDLINE_MM else "left" if left_mm > 0 else "right"


@dataclass(frozen=True)
class Zone:
    """A zone is one of the regions of a confluent lesion. Each voxel belongs to the zone with the nearest point."""

    region: str
    side: Side | None
    points_mm: tuple[tuple[int, int, int], ...]


@dataclass(frozen=True)
class Place:
    """A place says where a lesion lies, as in `Place("bone", "ribs", "left", "rib 5")`. What is None is unknown."""

    site: Site | None = None
    region: str | None = None
    side: Side | None = None
    structure: str = ""
    """This is the exact bone, such as "T8" or "rib 5", or for a place without a site a key of `WITHOUT_SITE`."""
    uncertain: bool = False
    zones: tuple[Zone, ...] = ()
    """This is empty unless the lesion lies in several regions. The other fields then describe the largest part."""

    def __post_init__(self) -> None:
        if self.region is not None and self.region not in BODY_REGIONS:
            raise ValueError(f"the region {self.region!r} is none of {', '.join(BODY_REGIONS)}")
        if self.region and self.site != BODY_REGIONS[self.region].site:
            raise ValueError(f"the region {self.region} does not belong to the site {self.site}")

    def corrected(self, site: Site | None, region: str | None, side: NamedSide | None) -> "Place":
        """Let what a reader names win, for the whole lesion. Of the rest, what still fits stays."""
        named = site or (BODY_REGIONS[region].site if region else None)
        region = region or (self.region if named in (None, self.site) else None)
        still_fits = not named if self.outside_sites else region == self.region and side in (None, self.side)
        structure = self.structure if still_fits else ""
        new_side = None if side == "unknown" else side or self.side
        if named:
            return Place(named, region, new_side, structure)
        zones = tuple(replace(zone, side=new_side) for zone in self.zones) if side else self.zones
        return Place(self.site, region, new_side, structure, self.uncertain, zones)

    @property
    def outside_sites(self) -> str:
        """This says why no site is proposed, as in "at the skin, and may be…". It is empty for any other place."""
        return "" if self.site else WITHOUT_SITE.get(self.structure, "")

    @property
    def each_region(self) -> tuple["Place", ...]:
        """This holds the place itself, or for a confluent lesion one place for each zone."""
        places = (Place(BODY_REGIONS[x.region].site, x.region, x.side, uncertain=self.uncertain) for x in self.zones)
        return tuple(places) or (self,)

    @property
    def shown_side(self) -> str:
        """This is "left" or "right", and empty in the midline or for a region that has no sides."""
        tells = self.side in ("left", "right") and (not self.region or BODY_REGIONS[self.region].sided)
        return str(self.side) if tells else ""

    def describe(self) -> str:
        """Name the place for a reader, as in "rib 5, left". An unknown place has no name."""
        if not self.site:
            return self._name() if self.outside_sites else ""
        names = " and ".join(dict.fromkeys(place._name() for place in self.each_region))
        return f"{names} (uncertain)" if self.uncertain else names

    def _name(self) -> str:
        general = BODY_REGIONS[self.region].words if self.region else str(self.site).replace("_", " ")
        return ", ".join(filter(None, (self.structure or general, self.shown_side)))
