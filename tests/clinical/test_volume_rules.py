import json

import numpy as np
import pytest

import mamip
from mamip.domain.volume_rule import VolumeRule
from tests.support import scans

SCAN = scans.spheres(((40, 50, 40), 24, 10), ((90, 50, 40), 12, 3.5), fwhm_mm=7)
ROUGH = scans.ball(SCAN.grid, (40, 50, 40), 14) + 2 * scans.ball(SCAN.grid, (90, 50, 40), 8)


@pytest.mark.parametrize(("rule", "level"), [("suv3", 3), ("suv4", 4), ("41%", 0.41 * SCAN.suv.max())])
def test_an_outline_is_all_that_is_joined_above_the_threshold(rule, level):
    reading = mamip.measure(SCAN, ROUGH, volume_rule=rule)
    np.testing.assert_array_equal(reading.mask() == 1, (SCAN.suv >= level) & scans.ball(SCAN.grid, (40, 50, 40), 50))


def test_a_lesion_under_the_threshold_is_kept_and_named():
    reading = mamip.measure(SCAN, ROUGH, volume_rule="suv4")
    assert len(reading[2].region) == 1 and "kept as one voxel: lesion 2" in " ".join(reading.warnings)


def test_the_livers_threshold():
    rule = VolumeRule.named("liver")
    assert (rule.level(20, "bone", None), rule.level(20, "local", (5, 1))) == pytest.approx((3, 5.16))
    with pytest.raises(mamip.Refusal, match="no reference SUV"):
        mamip.measure(SCAN, ROUGH, volume_rule="liver")


def test_a_low_threshold_does_not_flood_the_organs():
    body = scans.body(1, 0)
    in_liver = body.pet.grid.to_world(np.argwhere(body.anatomy.organs.values == 1).mean(0)) - (20, 0, 0)
    scan = scans.with_spot(body.study, in_liver, 25)
    assert mamip.measure(scan, scans.ball(scan.grid, in_liver, 12), volume_rule="suv3").totals.volume_ml < 40


def test_every_output_names_the_rule(cli, public, tmp_path):
    run = cli("detect", sorted(public("pet-ct").glob("*/"))[0], "-o", tmp_path, "--volume-rule", "SUV 4")
    (folder,) = tmp_path.glob("[!.]*/")
    assert "suv4" in run.out and json.loads((folder / "findings.json").read_text())["settings"]["volume_rule"] == "suv4"
    for name in (*scans.OUTPUTS_WITH_WARNINGS, "lesions.csv", "../lesions.csv", "report.txt"):
        assert b"suv4 (SUV 4 and over)" in (folder / name).read_bytes(), name
