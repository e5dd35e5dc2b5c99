"""Sites, stage, organs and reference SUVs: python -m benchmarks.staging [PART ...] [--model FOLDER] [--scans N]

bodies     two real bodies that served neither the atlas nor any training
points     the real lesion points of the test patients, against the atlas
limbs      simulated lesions down to the feet, and injection sites
simulated  simulated patients, whose skeletons are those of the training
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

import mamip
from benchmarks.accuracy import FIRST_SEED
from benchmarks.common import public, report, simulated_patients
from benchmarks.real_points import MAP_LABELS, real_studies
from benchmarks.unseen_bodies import UnseenBody
from mamip.clinical.atlas import COVERED, densities
from mamip.clinical.places import propose_places
from mamip.clinical.skin_and_limbs import in_a_limb
from mamip.clinical.staging import with_anatomy
from mamip.domain.anatomy import EXCRETED, ORGAN_LABELS
from mamip.domain.place import BODY_REGIONS, SITES
from mamip.domain.stage import Letter, Stage, Staged, categories
from mamip.imaging.region import Region, regions_of
from mamip.models.card import BUNDLED
from mamip.models.compact.survey import Surveyor
from mamip.simulate import simulate

REFERENCE_ORGANS = {"liver": "liver", "spleen": "spleen", "blood_pool": "heart", "parotid": "salivary_glands"}


def stage_of(places):
    """Give the N category, and the highest M."""
    line = str(Stage.of([Staged(0, place, 0) for place in places], Letter(), (-200, 700), True))
    return line.partition("miN")[2][0], categories([place.site for place in places]).get("m", "")


def true_suv(body, organ):
    """Give the mean of the organ's inner half, clear of lesions."""
    grid = body.pet.grid
    is_normal = mamip.Image(1.0 * (body.labels.values > 0), grid).smoothed(6).values < 0.02
    inside = (body.anatomy.organs.values == ORGAN_LABELS[organ]) & is_normal
    depth = mamip.Image(1.0 * inside, grid).smoothed(4).values[inside]
    return body.pet.values[inside][depth >= np.median(depth)].mean() if inside.sum() * grid.voxel_ml > 20 else None


def placed_both_ways(lesions, anatomy, ct):
    cts = {"PET alone": None, "with a CT": ct}
    return {name: propose_places(lesions, anatomy, shown, None) for name, shown in cts.items()}


def report_sites(name, pairs, in_detail=True):
    """Report on some pairs of a true region and a proposed place."""
    right = np.array([BODY_REGIONS[region].site == place.site for region, place in pairs])
    sure = np.array([not place.uncertain for _, place in pairs])
    regions = np.mean([region == place.region for region, place in pairs])
    report(
        f"{name}, {len(pairs)} lesions",
        f"site {right.mean():.1%}, region {regions:.0%}; uncertain {1 - sure.mean():.0%}, and site "
        f"{right[sure].mean():.1%} of the others; {sum(place.region == 'other' for _, place in pairs)} visceral, other",
    )
    for site in SITES if in_detail else ():
        called = Counter(place.site for region, place in pairs if BODY_REGIONS[region].site == site)
        report(f"  {site}, called each of the five and none", [called[found] for found in (*SITES, None)])


def bodies(surveyor, patients, count):
    """The atlas's spread was chosen on the first body, and nothing on the second."""
    folder = public("body-label-maps")
    for name, source in (("first body", "output_ct"), ("second body", "output_pet")):
        body, pairs = UnseenBody(folder / source / "merge.nii.gz"), defaultdict(list)
        for scan in map(body.scan, range(count or 12)):
            anatomy = surveyor(scan.pet).anatomy(scan.pet.grid)
            for way, places in placed_both_ways(scan.lesions, anatomy, scan.ct).items():
                pairs[way] += zip(scan.regions, places)
        for way, found in pairs.items():
            report_sites(f"{name}, {way}", found, in_detail=name == "second body")


def points(surveyor, patients, count):
    """No network runs here: the studies have no PET images."""
    studies = [study for study in real_studies(public("psma-anatomy"), patients) if len(study.lesions_mm)][:count]
    covered, places, organs = [], [], []
    for study in studies:
        covered += (densities(study.in_reference_body(study.lesions_mm)).sum(1) >= COVERED).tolist()
        places += propose_places(study.lesions(), study.anatomy(), None, None)
        organs += study.organ_regions()
    report(f"real lesion points in {len(studies)} studies", f"{len(places)}; the atlas covers {sum(covered)}")
    report("  called visceral, other", sum(place.region == "other" for place in places))
    report("  called each of the five and none", [sum(x.site == site for x in places) for site in (*SITES, None)])
    for region in MAP_LABELS:
        called = Counter(place.region for place, organ in zip(places, organs) if organ == region)
        outside = sum(place.region == region != organ for place, organ in zip(places, organs))
        report(f"  {called.total()} in the real {region}, called", f"{dict(called)}; so are {outside} outside it")


def limbs(surveyor, patients, count):
    variants = ("limb_lesions", 1.0), ("extravasation", 1.0)
    settings = replace(simulated_patients(patients), variants=variants, weight_kg=(45, 160), burdens=("many",))
    called = defaultdict(Counter)
    for number in range(count or 24):
        body = simulate(FIRST_SEED + 2000 + number, settings, lesions=20)
        pet, true = body.study.pet, body.anatomy
        foci = [("limb bone", x) for n, x in regions_of(body.labels).items() if body.place(n).region == "limbs"]
        excreted = np.argwhere(true.organs.values == EXCRETED)
        in_body_mm = true.in_reference_body(pet.grid.to_world(excreted))
        if len(in_arm := excreted[in_a_limb(in_body_mm) & (np.abs(in_body_mm[:, 0]) > 100)]):
            suv = pet.at(in_arm)
            foci.append(("injection site", Region.of_voxels(pet.grid, in_arm[suv >= 0.41 * suv.max()])))
        lesions = [mamip.Lesion(n, region, pet) for n, (_, region) in enumerate(foci, 1)]
        for way, places in placed_both_ways(
            lesions, surveyor(pet).anatomy(pet.grid), body.simulated_ct.preview
        ).items():
            for (kind, _), place in zip(foci, places):
                called[kind, way][place.region or "no site"] += 1
    for (kind, way), counts in sorted(called.items()):
        report(f"{counts.total()} of {kind}, {way}, called", dict(counts.most_common()))


def simulated(surveyor, patients, count):
    sites, stages, dice, errors = defaultdict(list), defaultdict(list), defaultdict(list), defaultdict(list)
    confidently_other = []
    for number in range(count or 100):
        burden = ("usual", "usual", "usual", "many")[number % 4]
        settings = replace(simulated_patients(patients), burdens=(burden,), spreading=1.0 * (number % 5 == 4))
        body = simulate(FIRST_SEED + 1000 + number, settings)
        measured, pet = mamip.measure(body.study, body.labels.values), body.study.pet
        unsurveyed = replace(measured, anatomy=None, references={}, covered_mm=None)
        reading = with_anatomy(unsurveyed, surveyor(pet).anatomy(pet.grid))
        true = [body.place(lesion.id) for lesion in reading.lesions]
        if not settings.spreading:
            proposed = placed_both_ways(reading.lesions, reading.anatomy, body.simulated_ct.preview)
            confidently_other += [
                a.site != b.site and not (a.uncertain or b.uncertain) for a, b in zip(*proposed.values())
            ]
            for name, places in proposed.items():
                sites[name] += zip((place.region for place in true), places)
                if burden == "usual":
                    stages[name].append([a == b for a, b in zip(stage_of(true), stage_of(places))])
        for name, label in ORGAN_LABELS.items():
            found, drawn = (anatomy.organs.values == label for anatomy in (reading.anatomy, body.anatomy))
            if drawn.sum() * body.pet.grid.voxel_ml > 20:
                dice[name].append(2 * (found & drawn).sum() / (found.sum() + drawn.sum()))
        for name, organ in REFERENCE_ORGANS.items():
            if suv := true_suv(body, organ):
                errors[name].append(abs(reading.reference_suv.get(name, (np.nan,))[0] / suv - 1))

    report(
        "sure of two different sites, with and without the CT", f"{sum(confidently_other)} of {len(confidently_other)}"
    )
    report("mean Dice", ", ".join(f"{name} {np.mean(values):.2f}" for name, values in dice.items()))
    for name, values in errors.items():
        limit = 0.1 if name == "liver" else 0.2
        report(
            f"reference SUV, {name}",
            f"{np.sum(np.less(values, limit))}/{len(values)} within {limit:.0%}, {np.isnan(values).sum()} null",
        )
    for name, pairs in sites.items():
        report_sites(f"simulated, {name}", pairs, in_detail=False)
        report(
            f"  N, M and both, {len(stages[name])} scans",
            ", ".join(f"{x:.0%}" for x in (*np.mean(stages[name], 0), np.all(stages[name], 1).mean())),
        )


def main():
    parts = {part.__name__: part for part in (bodies, points, limbs, simulated)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all four")
    parser.add_argument("--model", type=Path, default=BUNDLED, help="a folder that holds anatomy.onnx")
    parser.add_argument("--patients", choices=("train", "validation", "test"), default="test")
    parser.add_argument("--scans", type=int, help="fewer scans in each part, to try it")
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"there is no part called {', '.join(unknown)}")
    surveyor = Surveyor(options.model)
    for name in options.parts or parts:
        parts[name](surveyor, options.patients, options.scans)


if __name__ == "__main__":
    main()
