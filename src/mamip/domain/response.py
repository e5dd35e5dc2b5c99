"""This module applies RECIP 1.0 (Gafita et al. 2022), and PPP (Fanti et al. 2020) as far as images can."""

from typing import Literal

Recip = Literal["CR", "PR", "SD", "PD"]
Ppp = Literal["progression", "depends", "none", "unknown"]
LIMITS = {"fall": 0.7, "rise": 1.2, "lesion_rise": 1.3, "rounding": 1e-9}
DISTANT = ("distant_node", "bone", "visceral")
RECIP_WORDS = {"CR": "complete response", "PR": "partial response", "SD": "stable disease", "PD": "progressive disease"}
PPP_WORDS = {
    "progression": "progression: two or more new distant lesions",
    "depends": "a lesion is new, or has risen by 30% in size or uptake, "
    "which is progression only if clinical or laboratory data agree",
    "none": "no sign of progression in the images",
    "unknown": "not assessed",
}


def recip(earlier_ml: float, later_ml: float, new: int, is_clear: bool) -> Recip:
    """Judge a patient who has a lesion in either scan. `is_clear` is whether no uptake is left.

    A lesion under the threshold has no volume. From no volume, any new lesion is progression, however faint.
    """
    if is_clear:
        return "CR"
    if earlier_ml and later_ml <= (LIMITS["fall"] + LIMITS["rounding"]) * earlier_ml and not new:
        return "PR"
    return "PD" if later_ml >= (LIMITS["rise"] - LIMITS["rounding"]) * earlier_ml and new else "SD"


def ppp(new: int, new_distant: int, has_risen: bool) -> Ppp:
    """Judge by the numbers of new lesions, and by whether any other has risen by 30% in diameter or uptake."""
    return "progression" if new_distant >= 2 else "depends" if new or has_risen else "none"
