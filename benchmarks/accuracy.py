"""A model on simulations with unseen anatomy: python -m benchmarks.accuracy [MODEL [PATIENTS]]"""

import sys
from dataclasses import replace

import numpy as np

import mamip
from benchmarks.common import report, simulated_patients
from mamip.evaluate import voxels
from mamip.evaluate.matching import Matching, match
from mamip.imaging.region import Region
from mamip.simulate import simulate
from tests.support import scans

FIRST_SEED = 3_000_000


class Tally:
    def __init__(self):
        self.found, self.suv_max, self.beside_bladder, self.dice, self.scored = [], [], [], [], []
        self.shown, self.other_marks = [], []
        self.false = self.scans = self.flagged = 0

    def add(self, result, reference, ignore=()):
        """`ignore` holds voxels in which a finding counts neither way."""
        ours = result.regions()
        pairs = match(Matching().eligible(ours, reference))
        hits = {r for r, _ in pairs.values()}
        marks = [lesion.region for lesion in result.lesions + result.equivocal]
        marked = Region.union(result.study.grid, marks)
        for number, region in reference.items():
            self.shown.append(len(region & marked) > 0)
            self.found.append(number in hits)
            self.suv_max.append(result.study.pet.at(region.voxels).max())
            if np.linalg.norm(region.center_mm) <= 60:
                self.beside_bladder.append(number in hits)
        self.dice += [2 * shared / (len(ours[p]) + len(reference[r])) for p, (r, shared) in pairs.items()]
        self.false += sum(p not in pairs and not np.isin(found.flat, ignore).any() for p, found in ours.items())
        truth = Region.union(result.study.grid, reference.values())
        self.other_marks.append(sum(not len(mark & truth) and not np.isin(mark.flat, ignore).any() for mark in marks))
        self.scored += [(x.score, len(x.region & truth) > 0) for x in result.everything]
        self.scans += 1
        self.flagged += result.unlike_training_data

    def __str__(self):
        tp, lesions = sum(self.found), len(self.found)
        text = f"F1 {2 * tp / (tp + self.false + lesions):.2f}, recall {tp}/{lesions} = {tp / lesions:.2f}, "
        text += f"{self.false / self.scans:.2f} false a scan, Dice {np.mean(self.dice):.2f}; "
        return text + f"{np.mean(self.shown):.2f} shown, with {np.mean(self.other_marks):.1f} other marks a scan"


def detection(pipeline, name, settings, count):
    tally = Tally()
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        labelled = simulate(seed, settings)
        tally.add(pipeline(labelled.study), labelled.regions)
    report(f"{name}, {count} scans", tally)
    report("  recall beside the bladder", f"{sum(tally.beside_bladder)}/{len(tally.beside_bladder)}")
    found, band = np.array(tally.found), np.digitize(tally.suv_max, (3, 5))
    recalls = (f"{found[band == n].sum()}/{np.count_nonzero(band == n)}" for n in range(3))
    report("  recall at an SUVmax under 3, to 5, and over", ", ".join(recalls))
    hot = np.array(tally.shown)[band == 2]
    report("  lesions over SUV 5 that are shown, as a finding or as equivocal", f"{hot.sum()}/{len(hot)}")
    report("  flagged as unlike the training data", tally.flagged)
    scores, true = np.array(tally.scored).T
    bins = [(scores >= low) & (scores < low + 0.2) for low in np.arange(0, 1, 0.2) + 1e-9]
    report(
        "  mean score -> share true",
        ", ".join(f"{scores[b].mean():.2f} -> {true[b].mean():.2f}" for b in bins if b.any()),
    )


def clear(pipeline, settings):
    readings = (pipeline(simulate(FIRST_SEED + n, settings, 0).study) for n in range(500, 540))
    counts, equivocal = zip(*((len(reading.lesions), len(reading.equivocal)) for reading in readings))
    report("scans without a lesion that have no finding", f"{counts.count(0)}/{len(counts)}")
    report("  their equivocal foci", f"{np.mean(equivocal):.1f} a scan, at most {max(equivocal)}")


def burdened(pipeline, name, settings):
    ratios, dice = [], []
    for seed in range(FIRST_SEED, FIRST_SEED + 30):
        labelled = simulate(seed, replace(settings, partial_coverage=0))
        found, true = (
            Region.union(labelled.pet.grid, regions.values())
            for regions in (pipeline(labelled.study).regions(), labelled.regions)
        )
        if len(true):
            ratios.append(len(found) / len(true))
            dice.append(voxels.dice(found, true))
    within = np.count_nonzero(np.abs(np.subtract(ratios, 1)) <= 0.15)
    spread = f"from {min(ratios):.2f} to {max(ratios):.2f}, {within}/{len(ratios)} within 15%"
    report(f"{name}, found volume over true", f"median {np.median(ratios):.2f}, {spread}; Dice {np.mean(dice):.2f}")


def regridded(scan, mm):
    shape = np.floor((np.array(scan.grid.shape) - 1) * scan.grid.spacing_mm / mm) + 1
    grid = mamip.Grid.aligned(shape, mm, scan.grid.affine[:3, 3])
    return mamip.Study.of(scan.pet.resample(grid))


def with_chest_disease(scan):
    for place in np.random.default_rng(0).uniform((-110, -40, 430), (110, 80, 520), (12, 3)):
        scan = scans.with_spot(scan, place, 15, 14)
    return scan


def padded(scan):
    grid = scan.grid.part(np.add(scan.grid.shape, (40, 40, 16)), first=(-20, -20, -8))
    return mamip.Study.of(scan.pet.resample(grid))


def cropped(scan):
    low, high = (int(scan.grid.to_index((0, 0, mm))[2]) for mm in (-130, 560))
    return mamip.Study(scan.pet.cropped(np.s_[:, :, max(low, 0) : high]))


def stability(pipeline, settings):
    """Of the findings in the pelvis and the abdomen."""
    changes = {f"resampled to {mm} mm": lambda scan, mm=mm: regridded(scan, mm) for mm in (2, 5)}
    changes |= {
        "scaled by 1.2": lambda scan: scans.with_suv(scan, 1.2 * scan.suv),
        "padded": padded,
        "cut off at the neck and the thighs": cropped,
    }
    changes |= {"12 lesions are added in the chest": with_chest_disease}
    counts = {name: np.zeros(2, int) for name in changes}

    def places(scan):
        return [lesion.peak_mm for lesion in pipeline(scan).lesions if -110 < lesion.peak_mm.superior < 340]

    for seed in range(FIRST_SEED, FIRST_SEED + 30):
        scan = simulate(seed, settings, 8).study
        before = places(scan)
        for name, change in changes.items():
            after = places(change(scan))
            kept = sum(any(np.linalg.norm(np.subtract(a, b)) < 12 for b in after) for a in before)
            counts[name] += len(before) + len(after) - 2 * kept, len(before) + len(after) - kept
    for name, (changed, total) in counts.items():
        report(f"findings that come or go when {name}", f"{changed}/{total}")


def main(model=None, patients="test"):
    pipeline = mamip.Pipeline(model)
    settings = simulated_patients(patients)
    detection(pipeline, f"{patients} patients", settings, 150)
    clear(pipeline, settings)
    burdened(pipeline, "high burden", replace(settings, burdens=("high",)))
    burdened(pipeline, "spreading disease", replace(settings, spreading=1))
    stability(pipeline, settings)


if __name__ == "__main__":
    main(*sys.argv[1:])
