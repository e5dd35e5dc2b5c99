"""The paper's recipe on a simulated cohort of the paper's size: python -m benchmarks.paper_recipe FOLDER [MEDSAM]

Run again, it goes on from what the folder holds. Given MedSAM's weights, it outlines a sample of the test scans.
"""

import sys
from collections import Counter
from functools import lru_cache
from pathlib import Path

import mamip
from benchmarks.accuracy import Tally
from benchmarks.common import report
from mamip.apps.simulation import simulation_settings
from mamip.detection.boxes import visible_boxes
from mamip.evaluate.matching import Matching, match
from mamip.io.csv_files import write_csv
from mamip.simulate.cases import simulated_cases
from mamip.store.cohort import open_cohort
from mamip.train.candidates import labels_at

ONE_SITE = {"tracer": "dcfpyl", "noise": (0.08, 0.16), "blur": (5.5, 8)}
PARTS = ["train"] * 267 + ["validation"] * 20 + ["test"] * 30
FURTHER_TESTS = 40
"""The paper's 30 test patients have under 100 lesions."""
OUTLINED = 4


def cohort(folder):
    parts = PARTS + ["test"] * FURTHER_TESTS
    table = folder / "cohort/paper.csv"
    if not table.exists():
        mamip.simulate(table.parent, len(parts), burden="usual", **ONE_SITE)
        rows = [
            {"image": f"imagesTr/sim_{n:04d}_0000.nii.gz", "mask": f"labelsTr/sim_{n:04d}.nii.gz", "split": part}
            for n, part in enumerate(parts)
        ]
        write_csv(table, list(rows[0]), rows)
    return table


def trained(table, folder):
    if not (folder / "freeanchor/model.json").exists():
        network = {"recipe": "paper", "size": "small", "backbone": "resnet18.a1_in1k"}
        mamip.train(table, folder / "freeanchor", **network, epochs=10, steps=320, cache=folder / "cache")
    return folder / "freeanchor"


def losses(tally, seen, candidates, reading, labelled):
    """How many lesions are left after each stage."""
    shown, labels = visible_boxes(seen.views, labelled.labels)
    middles = (seen.boxes.corners[:, :2] + seen.boxes.corners[:, 2:]) / 2
    inside = (middles >= shown.corners[:, None, :2]).all(2) & (middles <= shown.corners[:, None, 2:]).all(2)
    boxed = (inside & (shown.view[:, None] == seen.boxes.view)).any(1)
    tally["lesions"] += len(labelled.regions)
    tally["shown in a view"] += len(set(labels))
    tally["given a box"] += len(set(labels[boxed]))
    tally["lifted"] += len(set(labels_at(labelled, candidates.voxels)) - {0})
    tally["over the threshold"] += len(match(Matching().eligible(reading.regions(), labelled.regions)))


def lifts(model, name, cases):
    """The network reads each scan once, and each lift takes its boxes."""
    pipelines = {lift: mamip.Pipeline(model, mamip.Recipe(lift=lift)) for lift in ("osem", "backproject", "depth")}
    look_at = lru_cache(1)(pipelines["osem"].finder.look_at)
    tallies, left = {lift: Tally() for lift in pipelines}, Counter()
    for pipeline in pipelines.values():
        pipeline.finder.look_at = look_at
    for number, case in enumerate(cases, 1):
        labelled = case.load().without_air()
        for lift, pipeline in pipelines.items():
            tallies[lift].add(reading := pipeline(labelled.study), labelled.regions)
            if lift == "osem":
                seen = look_at(reading.study)
                losses(left, seen, pipeline.finder.lift(seen), reading, labelled)
        if number == PARTS.count("test"):
            report(f"{name}, the first {number}, osem", tallies["osem"])
    for lift, tally in tallies.items():
        report(f"{name}, {len(cases)} scans, {lift}", tally)
    report("  with OSEM", ", ".join(f"{count} {stage}" for stage, count in left.items()))


def outlines(model, cases, weights):
    for recipe in (mamip.Recipe(lift="osem"), mamip.Recipe.named("paper", medsam=weights)):
        pipeline, tally = mamip.Pipeline(model, recipe), Tally()
        for labelled in (case.load() for case in cases):
            tally.add(pipeline(labelled.study), labelled.regions)
        report(f"the first {len(cases)} test scans, outlined by {recipe.outline}", tally)


def main(folder, weights=None):
    model = trained(table := cohort(Path(folder)), Path(folder))
    tests = [case for case in open_cohort(table).cases if case.part == "test"]
    if weights:
        return outlines(model, tests[:OUTLINED], weights)
    lifts(model, "test patients", tests)
    crowded = simulation_settings(burden="many", **ONE_SITE)
    lifts(model, "crowded", simulated_cases(range(1000, 1012), crowded))


if __name__ == "__main__":
    main(*sys.argv[1:])
