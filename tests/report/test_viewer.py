"""PET, CT and fusion side by side, and a table of a hundred lesions."""

import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from playwright.sync_api import expect

import mamip
from mamip.domain.place import BODY_REGIONS, Place
from mamip.domain.study import Ct
from tests.support import scans
from tests.support.browser import (
    answered,
    assert_nothing_is_cut_off,
    choose,
    click,
    colour_at,
    drag,
    on_screen,
    outlines,
    picture,
    save,
    show,
)
from tests.support.scans import LEFT

LAPTOP = {"width": 1366, "height": 768}
REGIONS = ("ribs", "liver", "spine", "obturator", "supradiaphragmatic")
CENTERS = [(x, 60, z) for x, z in product(range(24, 24 * 9, 24), range(24, 24 * 14, 24))][:102]
"""Lesion n lies at the nth of these, and in the regions in turn. The last two are equivocal."""
LESION_ML = 7 * 0.064
TO_DECIDE = (0xFF, 0xB0, 0)


@pytest.fixture(scope="module")
def crowded_results(tmp_path_factory):
    study = scans.spheres(shape=(54, 30, 84), spacing=4.0)
    balls = [scans.ball(study.grid, center, 8) for center in CENTERS]
    study = scans.with_suv(study, study.suv + 9 * sum(balls))
    reading = scans.reading_with(study, sum(number * ball for number, ball in enumerate(balls, 1)))
    lesions = []
    for lesion in reading.everything:
        region = REGIONS[lesion.id % len(REGIONS)]
        doubt = {"status": "candidate", "equivocal": True, "score": 0.01} if lesion.id > 100 else {}
        lesions.append(lesion.changed(proposed_place=Place(BODY_REGIONS[region].site, region, "left"), **doubt))
    reading, out = reading.with_lesions(lesions), tmp_path_factory.mktemp("crowded")
    ct = Ct.of(mamip.Image(np.full(study.grid.shape, 40, np.int16), study.grid))
    reading.save(out / "pet", "scan", dicom=False)
    replace(reading, study=replace(study, find_ct=lambda: (ct, ()))).save(out / "pet-ct", "scan", dicom=False)
    return out


def group(page, key):
    return page.locator(f"tr[data-group={key}]")


def test_pet_ct_and_fusion_stand_side_by_side_in_each_plane(page, folder):
    show(page, folder)
    beside_lesion = np.add(LEFT, (-12, 0, -8)), np.add(LEFT, (0, -12, -8))
    page.uncheck("#marks")
    for plane, away in (("axial", (-40, 30, 0)), ("coronal", (-40, 0, 30)), ("sagittal", (0, -40, 30))):
        choose(page, 1, "d")
        expect(page.locator("#layout")).to_have_value(plane)
        pet, ct, fused = (colour_at(page, pane, LEFT) for pane in ("pet", "ct", "fused"))
        assert max(pet) < 10 and min(ct) > 245 and fused[0] > 245 and fused[2] < 80, plane
        page.mouse.move(*on_screen(page, "fused", LEFT))
        page.keyboard.press("+")
        lengths = [np.subtract(*(on_screen(page, pane, x) for x in beside_lesion)) for pane in ("pet", "ct", "fused")]
        np.testing.assert_allclose(lengths[1:], [lengths[0]] * 2, atol=0.01)
        click(page, "ct", np.add(LEFT, away))
        crosshair = page.evaluate("station.viewer.grid.toWorld(station.viewer.cursor)")
        assert crosshair == pytest.approx(np.add(LEFT, away), abs=3), plane
    show(page, folder)
    expect(page.locator("#fused")).to_be_visible()


def test_the_tools_work_in_each_of_the_three(served, folder):
    grid = mamip.load(folder).study.grid
    served.select_option("#layout", "coronal")
    volumes = [len(outlines(served, grid)[1])]
    for pane, key, towards in (("pet", "b", (-30, 0, 0)), ("ct", "b", (0, 0, 30)), ("fused", "e", (0, 0, -30))):
        choose(served, 1, key)
        drag(served, pane, LEFT, np.add(LEFT, towards))
        answered(served)
        volumes.append(len(outlines(served, grid)[1]))
    assert np.sign(np.diff(volumes)).tolist() == [1, 1, -1]
    served.keyboard.press("l")
    drag(served, "ct", LEFT, np.add(LEFT, (-80, 0, 60)))
    assert float(served.text_content("#status").split()[0]) == pytest.approx(100, abs=3)


def test_a_hundred_lesions_are_read_by_keyboard(page, crowded_results, tmp_path, serving):
    out = shutil.copytree(crowded_results / "pet", tmp_path / "out")
    show(page, serving(out) + "scan/report.html")
    order = page.locator("tr.group").evaluate_all("(rows) => rows.map((row) => row.dataset.group)")
    assert order == ["obturator", "supradiaphragmatic", "spine", "ribs", "liver", "equivocal"]
    expect(group(page, "spine")).to_contain_text(f"20 lesions, {20 * LESION_ML:.1f} mL20 to check")
    expect(page.locator("#layout")).to_be_disabled()

    page.keyboard.type("r")
    for key in ("Shift+A", "g", "Shift+ArrowDown", "Shift+R"):
        page.keyboard.press(key)
    expect(group(page, "obturator")).to_contain_text(f"19 lesions, {19 * LESION_ML:.1f} mL")
    expect(group(page, "supradiaphragmatic")).to_contain_text("none counted")
    expect(page.locator("tr[data-id]")).to_have_count(82)
    for key in ("n", "Shift+A") * 3:
        page.keyboard.press(key)
    answered(page)
    for key in ("n", "Shift+A"):
        page.keyboard.press(key)
    expect(page.locator("#status")).to_contain_text("one by one")
    expect(page.locator("#total-open")).to_have_text("2")
    page.keyboard.type("anr")
    page.select_option("#side", "unknown")
    save(page)

    reading = mamip.load(out / "scan")
    accepted, rejected = (reading.with_status(status) for status in ("accepted", "rejected"))
    assert reading.reviewed and (len(accepted), len(rejected)) == (80, 22)
    assert {x.place.region for x in accepted if x.id <= 100} == set(REGIONS) - {"supradiaphragmatic"}
    assert [x.id > 100 for x in reading.everything if x.place.side is None] == [True]


def test_lesions_have_their_sites_colour_and_equivocal_findings_stand_apart(page, crowded_results):
    show(page, crowded_results / "pet/scan")
    legend = page.locator("#legend span").evaluate_all(
        "(all) => Object.fromEntries(all.map((x) => [x.textContent, x.firstChild.style.backgroundColor]))"
    )
    for number, words in ((41, "Visceral"), (42, "Bone"), (43, "Regional nodes"), (44, "Distant nodes")):
        tint = 0.78 * np.array(legend[words][4:-1].split(","), float)
        assert colour_at(page, "mip", CENTERS[number - 1]) == pytest.approx(tint, abs=12), words
    assert max(colour_at(page, "mip", CENTERS[100])) < 30
    expect(page.locator("#total-count")).to_have_text("100")
    page.click("#to-decide")
    expect(page.locator("tr[aria-selected=true]")).to_contain_text("To decide")
    expect(page.locator("tr[aria-selected=true]")).to_be_in_viewport(ratio=0.99)
    for pane in ("mip", "axial", "coronal", "sagittal"):
        assert (np.abs(picture(page, pane) - TO_DECIDE) < 25).all(2).sum() > 20, pane


@pytest.mark.parametrize("name", ["pet", "pet-ct"])
def test_nothing_is_cut_off_on_a_laptop(page, crowded_results, name):
    page.set_viewport_size(LAPTOP)
    show(page, crowded_results / name / "scan").keyboard.press("r")
    assert_nothing_is_cut_off(page)
    for tab in ("stage", "letter"):
        page.keyboard.press("d")
        page.click(f"button[value={tab}]")
        assert_nothing_is_cut_off(page)
