"""Makes the manual's pictures from simulated scans, in Chromium: python -m benchmarks.pictures [FOLDER]

The scans are read by the bundled model and shown by `mamip open`, so the pictures show what a reader would get.
"""

import io
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from benchmarks.common import report, run_mamip, scratch
from benchmarks.workstation import opened
from mamip.simulate import Settings, simulate
from mamip.simulate.follow_up import simulate_pair
from tests.support import dicom, scans
from tests.support.browser import answered, new_page, save, show, write

SCREEN = (1366, 768)
GREYS = 64
SETTINGS = Settings(voxels_mm=((3.3, 3.3),), liver_cov=(0.09, 0.11), psf_fwhm_mm=(6, 7), partial_coverage=0, min_suv=5)
FEW, MANY, FOLLOWED = "SIM-1", "SIM-2", "SIM-3"
"""The patients' IDs: one with a few lesions, one with very many, and one with two scans."""


def write_as_dicom(body, folder, patient_id, name, date):
    pet = dicom.of_scan(body.study, PatientID=patient_id, PatientName=f"Simulated^{name}", **dicom.on_day(date))
    ct = body.simulated_ct.load((0, 0))
    dicom.save(pet, folder / patient_id / date / "pet")
    slices = dicom.ct_beside(pet, ct.values, tuple(ct.grid.spacing_mm.round(6)), ct.grid.affine[:3, 3])
    dicom.save(dicom.edit(slices, **dicom.on_day(date)), folder / patient_id / date / "ct")


def read_simulated_scans(source, out):
    write_as_dicom(simulate(3, SETTINGS, 4), source, FEW, "Adam", "20250714")
    write_as_dicom(simulate(5, replace(SETTINGS, burdens=("high",)), 100), source, MANY, "Bruno", "20250715")
    pair = simulate_pair(2, replace(SETTINGS, burdens=("many",)), "progression")
    write_as_dicom(pair.earlier, source, FOLLOWED, "Carl", "20250131")
    write_as_dicom(pair.later, source, FOLLOWED, "Carl", "20250716")
    run_mamip("detect", source, "-o", out)


def scans_of(out, patient_id):
    """Give the names of a patient's scans, the earliest first."""
    rows = [row for row in scans.rows(out).values() if row["patient_id"] == patient_id]
    return [row["scan"] for row in sorted(rows, key=lambda row: row["date"])]


def keep(page, path):
    """A palette makes the file small and keeps the text sharp. Its even greys keep the images smooth."""
    page.mouse.move(0, 0)
    page.evaluate("() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    palette = picture.quantize(256 - GREYS, Image.Quantize.FASTOCTREE)
    greys = [round(255 * step / (GREYS - 1)) for step in range(GREYS) for _ in "RGB"]
    palette.putpalette(palette.getpalette() + greys)
    picture.quantize(palette=palette, dither=Image.Dither.NONE).save(path, optimize=True)
    report(path.name, f"{path.stat().st_size / 1000:.0f} kB")


def show_worklist(page, url):
    page.goto(url)
    page.wait_for_selector("body[data-ready]")


def picture_the_viewer(page, folder, few_url, many_url):
    keep(show(page, many_url), folder / "many-lesions.png")
    keep(show(page, few_url), folder / "report.png")
    page.select_option("#layout", "axial")
    keep(page, folder / "side-by-side.png")
    page.select_option("#layout", "planes")


def picture_signing(page, folder):
    """Accept the open scan's lesions, reject its equivocal findings, and sign it."""
    page.click("#accept-rest")
    answered(page)
    page.keyboard.type("nr" * int(page.text_content("#total-open")))
    page.locator("#rows tr[data-id] td").first.click()
    write(page, "#conclusion", "PSMA-avid disease, as listed.")
    save(page)
    page.click("#sign")
    page.fill("#signer", "Dr Anna Example")
    keep(page, folder / "signing.png")
    page.click("#sign-confirm")
    expect(page.locator("#sign")).to_be_hidden(timeout=60_000)


def take_pictures(page, out, folder):
    with opened(scratch()) as url:
        show_worklist(page, url)
        page.wait_for_selector("#add-sample")
        keep(page, folder / "first-page.png")
        page.goto("about:blank")
    (few,), (many,), (earlier, later) = (scans_of(out, patient_id) for patient_id in (FEW, MANY, FOLLOWED))
    with opened(out) as url:
        picture_the_viewer(page, folder, f"{url}{few}/report.html", f"{url}{many}/report.html")
        picture_signing(page, folder)
        keep(show(page, f"{url}{later}/follow-up/{earlier}/report.html"), folder / "comparison.png")
        show_worklist(page, url)
        expect(page.locator("#rows")).to_contain_text("Anna Example", timeout=30_000)
        keep(page, folder / "worklist.png")
        page.goto("about:blank")


def main(folder="docs/pictures"):
    out, folder = scratch("out"), Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    read_simulated_scans(scratch(), out)
    with sync_playwright() as playwright:
        page, faults = new_page(playwright.chromium.launch(executable_path=shutil.which("chromium")), SCREEN)
        take_pictures(page, out, folder)
    assert not faults, faults


if __name__ == "__main__":
    main(*sys.argv[1:])
