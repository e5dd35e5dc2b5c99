"""The stage at which hot lesions of the pelvis are lost: python -m benchmarks.losses [SCANS [MODEL [PATIENTS]]]

Each simulated test patient has five lesions of SUV 5 or more, and every other one has had a prostatectomy. A lesion
has no peak if a hotter voxel lies next to its hottest one: it is then only a bulge of what it touches.
"""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np

import mamip
from benchmarks.common import simulated_patients
from mamip.imaging.peaks import highest_neighbour
from mamip.imaging.region import Region
from mamip.simulate import simulate
from mamip.train.candidates import labels_at

FIRST_SEED = 3_200_000
KINDS = {"local": "Prostate and its bed", "regional_node": "Pelvic nodes"}
FATES = "Finding", "Equivocal", "Lost: no peak", "Lost: no candidate", "Lost: low score", "Lost in outlining"


def fates(pipeline, labelled):
    pet, reading = labelled.pet, pipeline.unplaced(labelled.study)
    peaks = pipeline.finder.find(labelled.study).calibrated(pipeline.tuning).candidates
    labels = labels_at(labelled, peaks.voxels)
    found, doubted = (Region.union(pet.grid, (x.region for x in part)) for part in (reading.lesions, reading.equivocal))
    for number, lesion in labelled.regions.items():
        top = tuple(lesion.voxels[pet.at(lesion.voxels).argmax()].tolist())
        scores = peaks.score[labels == number]
        has_no_peak = highest_neighbour(pet.values, *top) != top
        is_low = (scores < pipeline.recipe.min_score).all()
        reasons = len(lesion & found) > 0, len(lesion & doubted) > 0, has_no_peak, not len(scores), is_low, True
        yield labelled.sites[number], FATES[np.argmax(reasons)]


def main(scans=60, model=None, patients="test"):
    pipeline, counts = mamip.Pipeline(model), Counter()
    settings = replace(simulated_patients(patients), min_suv=5, variants=(("prostatectomy", 0.5),))
    for seed in range(FIRST_SEED, FIRST_SEED + int(scans)):
        counts.update(fates(pipeline, simulate(seed, settings, 5)))
    print(f"| Lesions | {' | '.join(FATES)} |\n|---|{'--:|' * len(FATES)}")
    for site, name in KINDS.items():
        print(f"| {name} | {' | '.join(str(counts[site, fate]) for fate in FATES)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
