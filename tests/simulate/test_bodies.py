"""Patients of any weight, and what surgery or disease has changed in them."""

import json
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

import mamip
from mamip.domain.anatomy import ORGAN_LABELS
from mamip.plumbing.errors import Misuse
from mamip.simulate import PRESETS, Settings, simulate
from mamip.simulate.body import Body
from mamip.simulate.patient import Patient
from mamip.simulate.scanner import Scanner
from mamip.simulate.settings import VARIANTS, with_every_body, with_real_organs

CLEAN = Settings(
    tracers=("dcfpyl",),
    burdens=("usual",),
    voxels_mm=((5.0, 5.0),),
    psf_fwhm_mm=(6, 6),
    liver_cov=(0, 0),
    calibration=(1, 1),
    partial_coverage=0,
    coverage_mm=(-100, 330),
)
WHOLE = {"voxels_mm": ((8.0, 8.0),), "coverage_mm": None}
SEEDS = range(4)


@cache
def scan(seed, variant=None, lesions=0, **changes):
    return simulate(seed, replace(CLEAN, variants=((variant, 1),) if variant else (), **changes), lesions)


def mask(labelled, organ):
    return labelled.anatomy.organs.values == ORGAN_LABELS[organ]


def places(labelled, voxels):
    """Where the voxels of a mask lie in the reference body."""
    return labelled.anatomy.in_reference_body(labelled.pet.grid.to_world(np.argwhere(voxels)))


def ml(labelled, voxels):
    return voxels.sum() * labelled.pet.grid.voxel_ml


def hounsfield(labelled):
    return labelled.simulated_ct.load((0, 0)).values


def outside_the_skin(labelled):
    """Where in the reference body normal uptake borders on air."""
    return places(labelled, mask(labelled, "other_uptake") & ndimage.binary_dilation(hounsfield(labelled) < -700))


@pytest.fixture(params=["drawn", "real"])
def anatomy(request):
    if request.param == "drawn":
        return {}
    public = request.getfixturevalue("public")
    real = with_real_organs(CLEAN, str(public("psma-anatomy") / "organs"), "test")
    return {"organs": real.organs, "patients": real.patients, "deformed_mm": real.deformed_mm}


@pytest.mark.parametrize(
    ("preset", "shape", "mean_suv", "lesion_voxels"),
    [
        ("standard", (61, 42, 102), 0.3248290, 26),
        ("training", (61, 42, 102), 0.2967425, 24),
        ("shifted", (66, 45, 102), 0.4712132, 15),
    ],
)
def test_the_presets_give_the_scans_that_the_bundled_model_knows(preset, shape, mean_suv, lesion_voxels):
    labelled = simulate(7, replace(PRESETS[preset], voxels_mm=((8.0, 8.0),)), 3)
    assert labelled.pet.grid.shape == shape and np.count_nonzero(labelled.labels.values) == lesion_voxels
    assert labelled.pet.values.mean(dtype=float) == pytest.approx(mean_suv, rel=1e-5)


def test_a_patient_who_draws_no_variant_is_the_ordinary_one():
    rare = simulate(0, replace(CLEAN, variants=tuple((name, 1e-9) for name in VARIANTS)), 0)
    assert rare.pet.digest == scan(0).pet.digest


def test_variants_come_in_their_shares_and_never_with_a_rival():
    settings = with_every_body(CLEAN)
    drawn = [Patient.draw(seed, settings).variants for seed in range(1500)]
    counts = Counter(name for variants in drawn for name in variants)
    assert counts.keys() == set(VARIANTS) and counts["extravasation"] / 1500 == pytest.approx(0.07, abs=0.02)
    assert not any(len(variants & {"conduit", "neobladder", "prostatectomy"}) > 1 for variants in drawn)
    always = replace(CLEAN, variants=(("prostatectomy", 0.9), ("conduit", 1)))
    assert {Patient.draw(seed, always).variants for seed in range(30)} == {frozenset({"conduit"})}


@pytest.mark.parametrize(("weight_kg", "lean_kg"), [(45, 42.5), (160, 83.2)])
def test_a_body_has_its_weight_and_suvs_to_match(weight_kg, lean_kg):
    whole = {**WHOLE, "coverage_mm": (-1000, 1000)}
    bodies = [scan(seed, weight_kg=(weight_kg, weight_kg), **whole) for seed in SEEDS]
    assert np.mean([ml(x, hounsfield(x) > -900) for x in bodies]) / 1000 == pytest.approx(weight_kg, rel=0.12)
    for seed, body in zip(SEEDS, bodies):
        belly = hounsfield(body)[..., slice(*body.pet.grid.nearest_voxels([(0, 0, 0), (0, 0, 300)])[:, 2])]
        assert belly[:, [0, -1]].max() < -900  # the field of view holds it
        usual = scan(seed, weight_kg=(82, 82), **whole)
        ratio = np.median(body.pet.values[mask(body, "liver")]) / np.median(usual.pet.values[mask(usual, "liver")])
        assert ratio == pytest.approx((weight_kg / lean_kg) / (82 / 61.3), rel=0.08)


def test_the_largest_body_fits_in_memory():
    settings = Settings(voxels_mm=((1.65, 3),), weight_kg=(160, 160), width=(1.25, 1.25), coverage_mm=(-900, 900))
    rng = np.random.default_rng(0)
    body = Body(rng, settings.body_scale, patient=Patient.draw(0, settings)).stretched()
    assert np.prod(Scanner.draw(rng, settings, body).grid.shape) < 31e6


def test_a_heavy_patients_scan_is_noisier():
    def noise(weight_kg):
        clean, noisy = (scan(1, weight_kg=(weight_kg, weight_kg), liver_cov=(cov, cov)) for cov in (0, 0.15))
        return np.std(noisy.pet.values[mask(clean, "liver")] / clean.pet.values[mask(clean, "liver")])

    assert noise(160) > 1.5 * noise(45)


def test_a_stretch_takes_the_organs_and_the_place_map_along(anatomy):
    usual, stretched = (scan(1, width=(x, x), height=(z, z), **anatomy) for x, z in ((1, 1), (1.4, 0.85)))
    for organ in ("kidneys", "bladder"):
        assert ml(stretched, mask(stretched, organ)) / ml(usual, mask(usual, organ)) == pytest.approx(1.666, rel=0.1)
        here, there = (np.abs(places(x, mask(x, organ))).mean(0) for x in (usual, stretched))
        np.testing.assert_allclose(here, there, atol=2.5)


def test_the_skin_is_where_the_ct_has_it():
    patient = Patient.draw(2, replace(CLEAN, weight_kg=(150, 150)))
    body = Body(np.random.default_rng(2), CLEAN.body_scale, patient=patient)
    ct = scan(2, weight_kg=(150, 150)).simulated_ct.load((0, 0))
    for turn in (-0.6, 0, 0.5, 2.6):
        inside, outside = (body.skin(turn, 120, mm) for mm in (-12, 8))
        assert body.over_skin_mm(np.array([inside, outside])) == pytest.approx((-12, 8))
        fat, air = ct.sample(np.array([inside, outside]) * patient.stretch)
        assert -200 < fat < -40 and air < -900


@pytest.mark.parametrize("seed", SEEDS)
def test_after_a_prostatectomy_the_bladder_funnels_down(seed, anatomy):
    labelled = scan(seed, "prostatectomy", **anatomy)
    bladder = places(labelled, mask(labelled, "bladder"))
    tip = bladder[bladder[:, 2] < bladder[:, 2].min() + 6]
    assert -62 < tip[:, 2].min() < -33 and np.abs(tip[:, 0]).max() < 20


def test_relapses_lie_against_the_neck():
    scans, gaps_mm = [scan(seed, "prostatectomy", 1, coverage_mm=(-100, 120)) for seed in range(12)], []
    for labelled in (x for x in scans if x.body_regions.get(1) == "prostate"):
        gaps_mm.append(ndimage.distance_transform_edt(~mask(labelled, "bladder"), 5)[labelled.labels.values > 0].min())
    assert len(gaps_mm) >= 7 and np.median(gaps_mm) <= 10


@pytest.mark.parametrize("seed", SEEDS)
def test_a_transplant_is_one_hot_kidney_in_the_pelvis(seed, anatomy):
    labelled = scan(seed, "transplant", **anatomy)
    kidneys = mask(labelled, "kidneys")
    where, suv = places(labelled, kidneys), labelled.pet.values[kidneys]
    graft = where[:, 2] < 160
    assert 80 < graft.sum() * labelled.pet.grid.voxel_ml < 400 and 45 < abs(where[graft, 0].mean()) < 90
    assert suv[graft].mean() > 1.5 * suv[~graft].mean()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_conduit_leads_to_the_belly_and_leaves_no_bladder(seed, anatomy):
    def on_the_belly(labelled):
        _, y, z = outside_the_skin(labelled).T
        return np.count_nonzero((y < -70) & (z > 0) & (z < 180))

    labelled = scan(seed, "conduit", **anatomy)
    assert not mask(labelled, "bladder").any()
    assert on_the_belly(labelled) > 20 + on_the_belly(scan(seed, **anatomy))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_nephrostomy_leaves_by_the_back(seed, anatomy):
    outside = outside_the_skin(scan(seed, "nephrostomy", **anatomy))
    assert ((outside[:, 1] > 50) & (outside[:, 2] > 130)).any()


def test_a_neobladder_is_taller_than_a_bladder():
    def height_mm(variant):
        return np.mean([np.ptp(places(x, mask(x, "bladder"))[:, 2]) for x in (scan(seed, variant) for seed in SEEDS)])

    assert height_mm("neobladder") > 1.4 * height_mm(None)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_diverticulum_is_urine_that_hangs_on_the_bladder(seed, anatomy):
    before, after = scan(seed, **anatomy), scan(seed, "diverticulum", **anatomy)
    pouch = mask(after, "bladder") & ~mask(before, "bladder")
    assert ml(after, pouch) > 1 and np.median(hounsfield(after)[pouch]) < 25
    assert (ndimage.binary_dilation(mask(before, "bladder")) & pouch).any()


def test_hydronephrosis_is_water_in_the_kidney(anatomy):
    def water_ml(labelled):
        is_water = np.abs(ndimage.median_filter(hounsfield(labelled)[15:-15, 15:-5, 45:], 3) - 8) < 10
        return ml(labelled, is_water & mask(labelled, "kidneys")[15:-15, 15:-5, 45:])

    for seed in range(2):
        assert water_ml(scan(seed, "hydronephrosis", **anatomy)) > 4 + water_ml(scan(seed, **anatomy))


def test_a_dilated_ureter_holds_more_urine():
    def hottest(labelled):
        """Behind the bowel, where a ureter crosses the iliac vessels."""
        x, y, z = places(labelled, excreted := mask(labelled, "other_uptake")).T
        return labelled.pet.values[excreted][(np.abs(x) < 60) & (y > -5) & (z > 80) & (z < 180)].sum()

    assert np.median([hottest(scan(seed, "dilated_ureter")) / hottest(scan(seed)) for seed in SEEDS]) > 2


@pytest.mark.parametrize("seed", SEEDS)
def test_an_extravasation_is_in_view_and_is_normal_uptake(seed):
    labelled = scan(seed, "extravasation", **WHOLE)
    depot = places(labelled, mask(labelled, "other_uptake") & (labelled.pet.values > 4))
    assert np.count_nonzero((np.abs(depot[:, 0]) > 140) | (depot[:, 2] > 740)) > 5 and not labelled.sites


def test_drained_organs_are_faint_and_come_with_a_heavy_burden():
    for seed in SEEDS:
        usual, drained = scan(seed), scan(seed, "drained")
        for organ in ("liver", "kidneys"):
            assert (
                0.08
                < np.median(drained.pet.values[mask(drained, organ)] / np.median(usual.pet.values[mask(usual, organ)]))
                < 0.8
            )
    burdened = scan(0, "drained", None, **WHOLE)
    assert ml(burdened, burdened.labels.values > 0) > 200


def test_lesions_in_the_limbs_lie_in_bone_and_reach_beyond_the_usual_scan():
    heights = []
    for labelled in (scan(seed, "limb_lesions", 6, **WHOLE) for seed in SEEDS):
        assert labelled.place(1).region == "limbs" and hounsfield(labelled)[labelled.labels.values == 1].max() > 200
        heights += places(labelled, labelled.labels.values > 0)[:, 2].tolist()
    assert min(heights) < -350


def test_the_command(cli, tmp_path):
    options = "--coverage", 0, 40, "--weight", 50, 55, "--width", 0.8, 0.9, "--height", 0.9, 1
    cli(
        "simulate",
        "-n",
        1,
        "-o",
        tmp_path,
        *options,
        "--variants",
        "Dilated-Ureter, drained=0",
        "--variants",
        "conduit",
    )
    body = json.loads((tmp_path / "bodies.json").read_text())["sim_0000"]
    assert 50 <= body["weight_kg"] <= 55 and body["variants"] == ["conduit", "dilated_ureter"]
    listed = cli("simulate", "--help").out
    assert all(variant in listed for variant in VARIANTS)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"variants": "stoma"}, "none of mix, prostatectomy"),
        ({"variants": ["conduit=20"]}, "from 0 to 1"),
        ({"variants": "conduit=often"}, "from 0 to 1"),
        ({"weight": (100, 350)}, "between 35 and 200"),
        ({"width": (0, 1)}, "between 0.6 and 1.6"),
    ],
)
def test_a_body_that_cannot_be_is_refused(tmp_path, options, reason):
    with pytest.raises(Misuse, match=reason):
        mamip.simulate(tmp_path / "out", 1, **options)
    assert not (tmp_path / "out").exists()


def test_a_cohort_whose_record_lacks_these_settings_can_be_continued(tmp_path):
    mamip.simulate(tmp_path, 1, coverage=(0, 30))
    record = json.loads((tmp_path / "simulation.json").read_text())
    for name in ("weight_kg", "width", "height", "variants"):
        del record["settings"][name]
    (tmp_path / "simulation.json").write_text(json.dumps(record))
    with pytest.raises(mamip.Refusal, match="same cohort"):
        mamip.simulate(tmp_path, 2, coverage=(0, 30), variants="mix")
    assert len(mamip.simulate(tmp_path, 2, coverage=(0, 30))) == 2
