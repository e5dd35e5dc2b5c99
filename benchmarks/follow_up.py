"""`compare` on simulated pairs of real patients' anatomy: python -m benchmarks.follow_up [PATIENTS [PAIRS]]"""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np

import mamip
from benchmarks.common import report, simulated_patients
from mamip.domain.response import recip
from mamip.evaluate.matching import Matching
from mamip.simulate.follow_up import simulate_pair

COURSES = ("unchanged", "response", "progression", "mixed")
FIRST_SEEDS = {"validation": 1_300_000, "test": 1_600_000}


def shifted(scan, rng):
    """In the coordinates of another scanner."""
    affine = scan.pet.grid.affine.copy()
    affine[:3, 3] += rng.uniform(-400, 400, 3)
    return mamip.Study(mamip.Image(scan.pet.values, mamip.Grid(scan.pet.grid.shape, affine)))


def true_recip(pair, comparison):
    """From the true outlines and links, over the part that the comparison found both to cover."""
    volumes = [sum(own.volume_ml for own in side.values()) for side in comparison.sightings]
    seen = [{n for n, own in side.items() if own.seen != "outside"} for side in comparison.sightings]
    is_clear = not pair.later.sites and len(seen[0]) == len(pair.earlier.sites)
    return recip(*volumes, len(seen[1] - {second for _, second in pair.links}), is_clear)


def score(tally, comparison, links, category, course):
    """A link is right if both lesions stand in one match."""
    found = {(first, second) for match in comparison.matches for first in match.earlier for second in match.later}
    tally.update(true=len(links), kept=len(links & found), pairs=1, recip=comparison.recip == category)
    chained = {(a, d) for a, b in links for c, e in links if b == e for f, d in links if c == f}
    tally.update(found=len(found), right=len(found & chained))
    tally.update(unchanged=course == "unchanged", pd=course == "unchanged" and comparison.recip == "PD")


def main(patients="test", count=40):
    pipeline = mamip.Pipeline()
    for burden, pairs in (("usual", int(count)), ("many", int(count)), ("high", int(count) // 3)):
        settings = replace(simulated_patients(patients), burdens=(burden,))
        tallies = {"true outlines": Counter(), "detect's findings": Counter()}
        refused = 0
        for number in range(pairs):
            course, rng = COURSES[number % 4], np.random.default_rng(number)
            pair = simulate_pair(FIRST_SEEDS[patients] + number, settings, course)
            scans = [(shifted(scan, rng), scan) for scan in (pair.earlier, pair.later)]
            found = [pipeline(study) for study, _ in scans]
            given = [with_true_outlines(reading, scan) for reading, (_, scan) in zip(found, scans)]
            try:
                comparison, own_comparison = mamip.compare(*given), mamip.compare(*found)
            except mamip.Refusal:
                refused += 1
                continue
            category = true_recip(pair, comparison)
            score(tallies["true outlines"], comparison, pair.links, category, course)
            same = [Matching().eligible(own.regions(), true.regions()) for own, true in zip(found, given)]
            links = {(p, q) for p, r, _ in same[0] for q, s, _ in same[1] if (r, s) in pair.links}
            score(tallies["detect's findings"], own_comparison, links, category, course)
        report(f"{burden} burden, pairs that are refused", f"{refused}/{pairs}")
        for name, own in tallies.items():
            links = f"{own['kept']}/{own['true']} true links found, {own['right']}/{own['found']} found links true"
            response = f"RECIP right in {own['recip']}/{own['pairs']}, PD in {own['pd']}/{own['unchanged']} unchanged"
            report(f"{burden} burden, {name}", f"{links}; {response}")


def with_true_outlines(reading, scan):
    pet = reading.study.pet
    lesions = (mamip.Lesion(n, mamip.Region(pet.grid, own.flat), pet, 1.0) for n, own in scan.regions.items())
    return replace(reading, everything=tuple(lesions))


if __name__ == "__main__":
    main(*sys.argv[1:])
