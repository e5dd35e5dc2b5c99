"""The CT that a cohort's layout puts beside a PET's volume file."""

import re

from mamip.domain.study import AIR_HU, Ct
from mamip.io.tree import File
from mamip.io.volume import read_volume, stem
from mamip.plumbing.errors import Refusal


def ct_beside(file: File) -> tuple[Ct | None, tuple[str, ...]]:
    name = stem(file.name)
    if re.search(r"_000[01]$", name):
        others = [name[:-1] + str(1 - int(name[-1]))]
    else:
        others = ["CTres", "CT"] if name.upper() in ("PET", "SUV") else []
    for other in (file.with_ending(file.name, other + file.name[len(name) :]) for other in others):
        try:
            if other.exists() and (image := read_volume(other).image).values.min() < AIR_HU / 2:
                return Ct(image.thinned), ()
        except Refusal as error:
            return None, (f"The CT {other.name} is not used: {error}",)
    return None, ()
