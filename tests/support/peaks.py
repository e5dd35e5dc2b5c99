"""A finder and an outliner as a user would write them, with mamip's public names alone."""

import json

import numpy as np
from scipy import ndimage

import mamip


class Peaks:
    def __init__(self, least_suv):
        self.least_suv = least_suv

    def find(self, study):
        labels, count = ndimage.label(study.suv >= self.least_suv)
        peaks = np.array(ndimage.maximum_position(study.suv, labels, range(1, count + 1)), int).reshape(-1, 3)
        score = 1 - self.least_suv / 2 / study.pet.at(peaks)
        return mamip.Proposals(mamip.Candidates.around(study.grid, peaks, score, 15))


class Cuboids:
    digest = ""

    def outline(self, pet, candidates, taken):
        regions = []
        for low, high in candidates.cuboids:
            whole = mamip.Region.of_voxels(pet.grid, low + np.argwhere(np.ones(high - low + 1)))
            regions.append(whole - mamip.Region.union(pet.grid, [taken, *regions]))
        return regions


def train(job):
    labelled = (case.load() for case in job.data.train)
    heights = [scan.pet.at(region.voxels).max() for scan in labelled for region in scan.regions.values()]
    (job.folder / "weights.json").write_text(json.dumps(0.9 * float(np.median(heights))))
    return mamip.Trained()


def load(model, recipe):
    return Peaks(json.loads((model.folder / "weights.json").read_text()))


PEAKS = mamip.Architecture("peaks", load=lambda model, recipe: Peaks(3))
LEARNT = mamip.Architecture("learnt-peaks", load=load, train=train)
CUBOIDS = mamip.Architecture("cuboids", load=lambda recipe: Cuboids(), role="outliner")
