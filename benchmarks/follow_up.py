"""`compare` on simulated pairs of real patients' anatomy: python -m benchmarks.follow_up [PATIENTS [PAIRS]]"""

import sys
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

import mamip
from benchmarks.common import report, simulated_patients
from mamip.evaluate.matching import Matching
from mamip.simulate.follow_up import simulate_pair

COURSES = ("unchanged", "response", "progression", "mixed", "fading", "relapse")
BURDENS = ("usual", "many") * 3 + ("high",)
FIRST_SEEDS = {"validation": 1_300_000, "test": 1_600_000}


def drawn_pair(settings, patients, number):
    """Give the pair with its burden and its course. Every 42 pairs have each burden with each course."""
    burden, course = BURDENS[number % len(BURDENS)], COURSES[number % len(COURSES)]
    return simulate_pair(FIRST_SEEDS[patients] + number, replace(settings, burdens=(burden,)), course), burden, course


def shifted(scan, rng):
    """Give a scan in the coordinates of another scanner."""
    affine = scan.pet.grid.affine.copy()
    affine[:3, 3] += rng.uniform(-400, 400, 3)
    return mamip.Study(mamip.Image(scan.pet.values, mamip.Grid(scan.pet.grid.shape, affine)))


def true_recip(pair):
    """Apply the manual's definitions to what the simulator planted. Nothing of the comparison is used."""
    scans = pair.earlier, pair.later
    highest = max(scan.pet.values[scan.labels.values > 0].max(initial=0) for scan in scans)
    threshold = 4 if highest >= 6 else 3 if highest >= 4.5 else 2
    covered = [{x.label for x in lesions if x.in_other_scan.mean() >= 0.5} for lesions in pair.lesions]
    covered = [labels | {link[side] for link in pair.links} for side, labels in enumerate(covered)]
    inside_ml, outside_ml = [], []
    for scan, lesions, labels in zip(scans, pair.lesions, covered):
        inside_ml.append(volume_ml(scan, [x.voxels[x.in_other_scan] for x in lesions if x.label in labels], threshold))
        outside_ml.append(volume_ml(scan, [x.voxels for x in lesions if x.label not in labels], threshold))
    if not any(covered) or shared_trunk(scans) < 0.5 or np.greater(outside_ml, inside_ml).any():
        return None
    if not pair.lesions[1] and all(x.label in covered[0] and not x.is_faint_in_other_scan for x in pair.lesions[0]):
        return "CR"
    before, after = inside_ml
    has_new = bool(covered[1] - {later for _, later in pair.links})
    if has_new and after >= 1.2 * before:
        return "PD"
    if {x.label for x in pair.lesions[1]} - covered[1] and after + outside_ml[1] >= 1.2 * before:
        return None
    return "PR" if before and after <= 0.7 * before and not has_new else "SD"


def volume_ml(scan, parts, threshold):
    """Give the volume of the voxels that reach the threshold, among those where a lesion gives most of the uptake."""
    voxels = np.unique(np.concatenate([np.empty((0, 3), int), *parts]), axis=0)
    return np.count_nonzero(scan.pet.at(voxels) >= threshold) * scan.pet.grid.voxel_ml


def shared_trunk(scans):
    """Of the trunk that either scan shows, give the share that both do, by the simulator's own places in the body."""
    ends = []
    for scan in scans:
        slices, shape = np.flatnonzero(scan.pet.values.any((0, 1))), scan.pet.grid.shape
        ends_mm = scan.pet.grid.to_world(np.array([(shape[0] / 2, shape[1] / 2, slices[n]) for n in (0, -1)]))
        ends.append(scan.anatomy.in_reference_body(ends_mm)[:, 2].clip(-100, 650))
    lows, highs = np.transpose(ends)
    return (highs.min() - lows.max()) / (highs.max() - lows.min())


def score(comparison, links, category, course):
    """A link is found if both lesions stand in one match. A refused pair is right only if it has no response."""
    matches, recip = (comparison.matches, comparison.recip) if comparison else ([], None)
    found = {(first, second) for match in matches for first in match.earlier for second in match.later}
    chained = {(a, d) for a, b in links for c, e in links if b == e for f, d in links if c == f}
    tally = Counter(pairs=1, recip=recip == category, without=category is None, refused=not comparison)
    tally.update(true=len(links), kept=len(links & found), found=len(found), right=len(found & chained))
    tally.update(unchanged=course == "unchanged", pd=course == "unchanged" and recip == "PD")
    return tally


def compared(earlier, later):
    try:
        return mamip.compare(earlier, later)
    except mamip.Refusal:
        return None


def described(tally):
    return (
        "{kept}/{true} true links found, {right}/{found} found links true; RECIP right in {recip}/{pairs} "
        "({without} have none, {refused} refused), PD in {pd}/{unchanged} unchanged"
    ).format_map(tally)


def main(patients="test", count=84):
    """`detect` reads the first third of the pairs too."""
    pipeline, settings, tallies = mamip.Pipeline(), simulated_patients(patients), defaultdict(Counter)
    for number in range(int(count)):
        pair, burden, course = drawn_pair(settings, patients, number)
        rng, category = np.random.default_rng(number), true_recip(pair)
        studies = [shifted(scan, rng) for scan in (pair.earlier, pair.later)]
        given = [mamip.measure(study, scan.labels.values) for study, scan in zip(studies, (pair.earlier, pair.later))]
        outlined = {"true": (given, pair.links)}
        if number < int(count) / 3:
            found = list(map(pipeline, studies))
            same = [Matching().eligible(reading.regions(), true.regions()) for reading, true in zip(found, given)]
            outlined["detect's"] = found, {(p, q) for p, r, _ in same[0] for q, s, _ in same[1] if (r, s) in pair.links}
        for outlines, (readings, links) in outlined.items():
            comparison = compared(*readings)
            tally = score(comparison, links, category, course)
            if outlines == "true" and not tally["recip"]:
                report(f"pair {number}, {burden} burden, {course}", f"{comparison} for {category}")
            for group in ("all", f"{burden} burden", f"course: {course}"):
                tallies[f"{outlines} outlines, {group}"].update(tally)
    for name, tally in sorted(tallies.items()):
        report(name, described(tally))


if __name__ == "__main__":
    main(*sys.argv[1:])
