"""The checks against real files, none of which enters training: python -m benchmarks.real_scans [MODEL]"""

import csv
import sys
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

import mamip
from benchmarks.accuracy import Tally
from benchmarks.common import public, report
from mamip.domain.candidates import Candidates
from mamip.evaluate import voxels
from mamip.imaging.image import Image
from mamip.imaging.peaks import local_maxima
from mamip.imaging.region import Region, regions_of
from mamip.imaging.smooth import smooth
from mamip.simulate import PRESETS, simulate
from mamip.simulate.body import Body
from mamip.simulate.lesions import PlannedLesion, Planter, draw_lesion, draw_size
from mamip.simulate.scanner import Scanner
from tests.support import scans

SPHERES_MM = (37, 28, 22, 17, 13, 10)


def inserted_lesions(pipeline, fdg):
    """Into the muscle and the pelvis. A finding in the scan's own sarcoma, in the thigh, counts neither way."""
    as_it_is = pipeline(fdg)
    for name, foci in (("findings", as_it_is.lesions), ("equivocal foci", as_it_is.equivocal)):
        report(f"{name} on the FDG scan as it is", [(round(x.suv_max, 1), round(x.volume_ml, 1)) for x in foci])
    level = smooth(fdg.suv, 8 / fdg.grid.spacing_mm)
    warm, _ = ndimage.label(level[..., :50] > 2)
    ignore = np.ravel_multi_index(np.nonzero(warm == np.bincount(warm[warm > 0]).argmax()), level.shape)
    bladder = np.array(np.unravel_index(level[..., 55:70].argmax(), (128, 128, 15))) + np.array([0, 0, 55])
    tissue = np.argwhere((level > 0.35) & (level < 1.5))
    pelvis = tissue[np.linalg.norm((tissue - bladder) * fdg.grid.spacing_mm, axis=1) < 110]
    muscle = tissue[level[tuple(tissue.T)] < 0.8]
    rng, scanner = np.random.default_rng(0), Scanner(fdg.grid, np.full(3, 7.0), 0, 0, 1, True)
    for name, places in (("muscle", muscle), ("pelvis", pelvis)):
        tally = Tally()
        for _ in range(25):
            planter = Planter(fdg.suv.copy(), scanner, rng, 2, 2.5)
            while len(planter.sites) < 4:
                planter.plant(
                    PlannedLesion(
                        "visceral", fdg.grid.to_world(rng.choice(places) + rng.uniform(-0.5, 0.5, 3)), *draw_size(rng)
                    )
                )
            tally.add(
                pipeline(scans.with_suv(fdg, planter.image)), regions_of(Image(planter.finish()[0], fdg.grid)), ignore
            )
        report(f"lesions inserted into the FDG scan's {name}", tally)


def real_tumours(pipeline):
    """Sarcomas in FDG PET. Their masks take in cold parts, so Dice cannot be high."""
    dice, shown = [], 0
    for folder in sorted(public("real-tumours").glob("*/")):
        true = mamip.measure(folder / "PET.nii.gz", folder / "SEG.nii.gz", structures=".")
        if true.totals.suv_max > 4:
            reading = pipeline(true.study)
            found, tumour = (Region.union(true.study.grid, each.regions().values()) for each in (reading, true))
            dice.append(voxels.dice(found, tumour))
            shown += any(len(focus.region & tumour) for focus in reading.lesions + reading.equivocal)
    report(
        "real tumours with an SUVmax over 4 that are found",
        f"{np.count_nonzero(dice)}/{len(dice)}, Dice {np.mean(dice):.2f}; {shown} are shown",
    )


def nema_spheres(pipeline, nema):
    blurred = nema.pet.smoothed(5)
    peaks = local_maxima(blurred, 1.5 * np.median(nema.suv[nema.suv > 0.3]), 1.1)
    peaks = peaks[np.argsort(-blurred.at(peaks))[:6]]
    result = pipeline(nema)
    hottest = []
    for peak in peaks:
        part = nema.suv[tuple(map(slice, peak - 3, peak + 4))]
        hottest.append(peak - 3 + np.unravel_index(part.argmax(), part.shape))
    spheres = Candidates.around(nema.grid, hottest, 1, SPHERES_MM)
    for mm, voxel, region in zip(
        SPHERES_MM, hottest, pipeline.threshold.outline(nema.pet, spheres, Region.empty(nema.grid))
    ):
        found = "detected" if result.labels().values[tuple(voxel)] else "not detected"
        report(
            f"NEMA sphere of {mm} mm, {np.pi / 6000 * mm**3:.2f} mL",
            f"{region.volume_ml:.2f} mL, {found}",
        )


def texture(scan, low=0.3, high=0.8):
    """The coefficient of variation in even tissue, and the FWHM of its noise's blur across and along the body."""
    level = smooth(scan.suv, 10 / scan.grid.spacing_mm)
    disturbed = smooth((scan.suv < 0.1 * low) | (scan.suv > 4 * high), 8 / scan.grid.spacing_mm) > 0.003
    even = ndimage.binary_erosion((level > low) & (level < high) & ~disturbed)
    noise = (scan.suv / np.maximum(level, 0.01) - 1) * even
    neighbours = [np.clip((noise * np.roll(noise, 1, axis)).sum() / (noise**2).sum(), 0.01, 0.99) for axis in (0, 2)]
    return noise[even].std(), *(scan.grid.spacing_mm[::2] * np.sqrt(-2 * np.log(2) / np.log(neighbours)))


def realism(fdg, nema):
    simulated = [
        texture(simulate(seed, replace(PRESETS["training"], background=(0.45, 0.6)), 0).study) for seed in range(25)
    ]
    rows = {"FDG muscle": texture(fdg), "NEMA background": texture(nema, 0.6, 1.4)}
    rows |= {f"simulated muscle, {q}th percentile": np.nanpercentile(simulated, q, axis=0) for q in (5, 50, 95)}
    for name, figures in rows.items():
        report(f"noise, {name}", "CoV {:.2f}, FWHM {:.1f} mm across, {:.1f} mm along".format(*figures))

    folder = public("psma-anatomy")
    organs, points = (
        list(csv.DictReader((folder / name).read_text().splitlines())) for name in ("organs.csv", "lesion-points.csv")
    )
    bladders = {row["study"]: [float(row[k]) for k in "xyz"] for row in organs if row["organ"] == "bladder"}
    real = [
        np.subtract([float(row[k]) for k in "xyz"], bladders[row["study"]])
        for row in points
        if row["study"] in bladders
    ]
    bodies = [Body(np.random.default_rng(seed), (0.9, 1.12)) for seed in range(200)]
    ours = [draw_lesion(body, "many", 1).center_mm for body in bodies for _ in range(50)]
    distance = KDTree(ours).query(np.multiply(real, (-1, -1, 1)))[0]
    report(
        "real lesion points to the nearest of 10,000 simulated",
        f"median {np.median(distance):.0f} mm, {np.mean(distance < 25):.0%} within 25 mm",
    )


def main(model=None):
    pipeline, fdg = mamip.Pipeline(model), mamip.read_scan(public("fdg-whole-body"))
    nema = mamip.read_scan(public("nema-phantom"), suv_factor=1e-4)
    nema = scans.with_suv(nema, nema.suv / np.median(nema.suv[nema.suv > 0.03 * nema.suv.max()]))
    inserted_lesions(pipeline, fdg)
    real_tumours(pipeline)
    nema_spheres(pipeline, nema)
    realism(fdg, nema)


if __name__ == "__main__":
    main(*sys.argv[1:])
