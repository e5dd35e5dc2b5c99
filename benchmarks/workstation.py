"""The report and `compare` at full size, in Chromium: python -m benchmarks.workstation"""

import shutil
import threading
import time

from playwright.sync_api import sync_playwright

import mamip
from benchmarks.common import report, run_mamip, scratch
from benchmarks.inputs import fine_ct, usual_body, with_lesions
from mamip.apps.worklist.desk import Desk
from mamip.apps.worklist.server import Server
from mamip.io.nifti import write_nifti, write_suv
from tests.support.browser import new_page, show

FRAMES = """async (change) => {
    const times = [], step = eval(change);
    for (let n = 0; n < 40; n++) {
        await new Promise(requestAnimationFrame);
        const start = performance.now();
        step(n);
        drawNow();
        for (const pane of panes) pane.context.getImageData(0, 0, 1, 1);
        document.body.offsetHeight;
        times.push(performance.now() - start);
    }
    return times.sort((a, b) => a - b);
}"""
CHANGES = {
    "scrolling": "(n) => scroll(slices[0], n < 20 ? 1 : -1)",
    "the live threshold": "(n) => setThreshold(20 + n, 'percent')",
    "turning the MIP": "(n) => turn(n)",
}


def in_browser(page, name, folder):
    start = time.perf_counter()
    show(page, folder)
    report(
        f"{name}: the report",
        f"{(folder / 'report.html').stat().st_size / 1e6:.1f} MB, ready in {time.perf_counter() - start:.2f} s",
    )
    page.evaluate("select(lesionsOf(view.read).sort((a, b) => b.voxels.length - a.voxels.length)[0].id)")
    for what, change in CHANGES.items():
        times = page.evaluate(FRAMES, change)
        report(f"  a frame of {what}", f"median {times[20]:.0f} ms, 9 in 10 under {times[36]:.0f} ms")
    with Server(Desk(folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.evaluate("stored.pending = 0")
        show(page, f"{server.url}{folder.name}/report.html")
        for which in ("the first Save", "a later Save"):
            page.evaluate("setThreshold(30 + 10 * stored.reading.revision, 'percent')")
            time.sleep(3)  # a reader looks first
            start = time.perf_counter()
            page.evaluate("save()")
            report(f"  {which} in `mamip open`", f"{time.perf_counter() - start:.2f} s")
        server.shutdown()


def main():
    folder = scratch()
    write_suv((body := usual_body()).study, folder / "pet.nii.gz")
    write_nifti(fine_ct(body), folder / "ct.nii.gz")
    report(
        "detect with the CT",
        run_mamip("detect", folder / "pet.nii.gz", "--ct", folder / "ct.nii.gz", "-o", folder / "few"),
    )
    crowded = with_lesions(body, 300)
    scans = {
        "a usual scan": folder / "few/pet",
        "300 lesions": mamip.measure(*crowded, ct=folder / "ct.nii.gz").save(folder / "many"),
    }
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, own in scans.items():
            in_browser(new_page(browser, (1920, 1080))[0], name, own)
    for name, (study, labels) in (("3 lesions", (body.study, body.labels.values)), ("300 lesions", crowded)):
        grid = study.grid.part((170, 170, 320), (1.12, 1.12, 0.92), (1.5, 1.5, 2))
        later = mamip.Study(study.pet.resample(grid)), mamip.Image(labels, study.grid).resample(grid, "nearest").values
        pair = [mamip.measure(*own).save(scratch()) for own in ((study, labels), later)]
        runs = (run_mamip("compare", *pair, "-o", scratch()) for _ in range(2))
        report(f"compare, {name} in each scan", min(runs, key=lambda run: run.seconds))


if __name__ == "__main__":
    main()
