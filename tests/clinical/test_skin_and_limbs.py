"""A focus in a limb, at an injection site or on the skin is never a visceral metastasis.

The body here is a set of cylinders that is its own reference body, so no network has a say.
"""

import numpy as np
import pytest

from mamip import Grid, Image, Lesion
from mamip.clinical.places import propose_places
from mamip.domain.anatomy import Anatomy
from mamip.domain.place import AT_INJECTION_SITE, AT_SKIN, IN_LIMB_MUSCLE, Place
from mamip.imaging.region import Region

GRID = Grid.aligned((111, 56, 381), 5, (-275, -135, -950))
X, Y, Z = GRID.points_mm().T.reshape(3, *GRID.shape).astype(np.float32)
LIMBS = (((-210, 20), 35, -100, 500), ((175, -30), 35, 500, 900), ((95, 15), 60, -920, -80), ((-95, 15), 60, -920, -80))
"""The right arm hangs, and the left is raised. Each limb has its axis, its radius and its ends."""


def limbs(radius_mm=None):
    each = [(np.hypot(X - x, Y - y) < (radius_mm or r)) & (low < Z) & (high > Z) for (x, y), r, low, high in LIMBS]
    return np.any(each, 0)


BODY = (
    limbs() | ((np.hypot(X / 165, Y / 120) < 1) & (abs(Z - 220) < 320)) | ((np.hypot(X, Y) < 80) & (abs(Z - 660) < 140))
)
PET = Image(0.5 * BODY.astype(np.float32), GRID)
CT = Image(np.where(limbs(11), 600, np.where(BODY, 30, -1000)).astype(np.int16), GRID)
ANATOMY = Anatomy(Image(np.zeros(GRID.shape, np.uint8), GRID), tuple(Image(axis, GRID) for axis in (X, Y, Z)))


def placed(point_mm, ct=None, pet=PET):
    lesion = Lesion(1, Region.of_voxels(GRID, GRID.nearest_voxels([point_mm])), pet)
    return propose_places([lesion], ANATOMY, ct, None)[0]


@pytest.mark.parametrize(
    ("point_mm", "alone", "with_ct"),
    [
        ((95, 15, -400), "limbs", "limbs"),
        ((-95, 15, -890), "limbs", "limbs"),
        ((175, -30, 630), "limbs", "limbs"),
        ((-210, 20, 380), "limbs", "limbs"),
        ((-210, 20, 100), AT_INJECTION_SITE, "limbs"),
        ((-210, -5, 200), AT_INJECTION_SITE, AT_INJECTION_SITE),
        ((175, -55, 780), AT_INJECTION_SITE, AT_INJECTION_SITE),
        ((95, 45, -400), "limbs", IN_LIMB_MUSCLE),
        ((95, -40, -250), AT_SKIN, AT_SKIN),
        ((30, -115, 140), AT_SKIN, AT_SKIN),
        ((10, -10, 600), "spine", "spine"),
    ],
    ids=[
        "thigh",
        "foot",
        "raised arm",
        "hanging arm",
        "forearm",
        "elbow",
        "raised elbow",
        "muscle",
        "skin",
        "belly",
        "neck",
    ],
)
def test_the_place_with_and_without_a_ct(point_mm, alone, with_ct):
    places = placed(point_mm), placed(point_mm, CT)
    assert [place.region or place.structure for place in places] == [alone, with_ct]
    assert places[0].uncertain or alone == "spine"


def test_no_point_of_a_limb_is_visceral():
    points_mm = GRID.to_world(
        np.random.default_rng(0).choice(np.argwhere(limbs() & ((Z < -120) | (abs(X) > 170))), 150)
    )
    assert {placed(point, ct).site for point in points_mm for ct in (None, CT)} == {"bone", None}


def test_a_leg_that_the_network_takes_for_the_belly_is_still_a_limb():
    misplaced = Anatomy(ANATOMY.organs, tuple(Image(np.full_like(X, mm), GRID) for mm in (90, -80, 170)))
    lesions = [
        Lesion(1, Region.of_voxels(GRID, GRID.nearest_voxels([at])), PET) for at in ((95, 15, -400), (0, 0, 170))
    ]
    assert [place.region for place in propose_places(lesions, misplaced, None, None)] == ["limbs", "other"]
    piece = PET.cropped((slice(45, 65), slice(17, 37), slice(210, 240)))
    in_piece = Lesion(1, Region.of_voxels(piece.grid, np.array([[10, 10, 14]])), piece)
    assert propose_places([in_piece], misplaced, None, None)[0].region == "other"


def test_the_end_of_a_scan_is_no_skin():
    cut = Image(PET.values * (Z > -402), GRID)
    assert placed((95, 15, -400), pet=cut).region == "limbs"


def test_a_reader_who_names_the_site_overrules_the_doubt():
    proposed = placed((-210, -5, 200))
    assert proposed.describe() == "elbow, forearm or hand, right" and "injection site" in proposed.outside_sites
    assert proposed.corrected("bone", None, None) == Place("bone", None, "right")
    assert proposed.corrected(None, None, "left").outside_sites
