"""Simulated cohorts on disk, and the demonstration."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mamip.apps.batch import Batch
from mamip.datasets.case import LabelledStudy
from mamip.domain.anatomy import ORGAN_LABELS
from mamip.domain.lesion import Lesion
from mamip.domain.place import Place, Site
from mamip.domain.recipe import Recipe
from mamip.evaluate.matching import Matching, match
from mamip.imaging.image import Image
from mamip.io.csv_files import write_csv
from mamip.io.nifti import write_nifti, write_suv
from mamip.models.registry import open_model
from mamip.plumbing.errors import Misuse, Refusal
from mamip.plumbing.files import real, write_text
from mamip.plumbing.progress import progress_bar
from mamip.plumbing.workers import Workers
from mamip.simulate import PRESETS, Settings, simulate
from mamip.simulate.organ_maps import maps_in
from mamip.simulate.patient import Patient
from mamip.simulate.settings import MIX, VARIANTS, Variant
from mamip.simulate.torso import torsos_in
from mamip.store.findings import Findings
from mamip.store.folder import ScanFolder

Range = tuple[float, float] | None
_BODY_LIMITS = {"weight_kg": (35, 200), "width": (0.6, 1.6), "height": (0.7, 1.3)}
_DEMO_LESIONS = 4
_DEMO = Settings(voxels_mm=((3.64, 3.27),), liver_cov=(0.1, 0.15), partial_coverage=0, min_suv=4)
"""This is a whole body on a common scanner, with lesions that are plain to see."""


def _write(labelled: LabelledStudy, image: Path, mask: Path) -> None:
    write_suv(labelled.study, image)
    write_nifti(labelled.labels, mask, "simulated lesions")


def _paths(seed: int) -> tuple[str, str, str]:
    name = f"sim_{seed:04d}"
    return name, f"imagesTr/{name}_0000.nii.gz", f"labelsTr/{name}.nii.gz"


def _simulate_one(seed: int, settings: Settings, out: Path, ct: bool) -> tuple[int, dict[int, Place]]:
    labelled, (name, image, mask) = simulate(seed, settings), _paths(seed)
    _write(labelled, out / image, out / mask)
    assert labelled.anatomy and labelled.simulated_ct
    write_nifti(labelled.anatomy.organs, out / f"organsTr/{name}.nii.gz", "simulated organs")
    if ct:
        hu = labelled.simulated_ct.load((0, 0))
        write_nifti(Image(hu.values.astype(np.int16), hu.grid), out / f"imagesTr/{name}_0001.nii.gz", "simulated HU")
    return seed, {number: labelled.place(number) for number in labelled.sites}


def _lost(seed: int, reason: str) -> tuple[int, dict[int, Place]]:
    raise Refusal(f"{_paths(seed)[0]} could not be simulated: {reason}")


def _records_the_same(marker: Path, record: str) -> bool:
    """Tell whether a folder was begun with these settings. One that its record lacks had its default."""
    try:
        stored = json.loads(marker.read_text(encoding="utf-8"))
        stored["settings"] = asdict(Settings()) | stored["settings"]
    except (ValueError, KeyError, TypeError):
        return False
    return bool(json.loads(json.dumps(stored)) == json.loads(record))


def _describe(patient: Patient) -> dict[str, Any]:
    return {"weight_kg": patient.weight_kg and round(patient.weight_kg, 1), "variants": sorted(patient.variants)}


def simulate_cohort(
    count: int,
    out: str | Path,
    settings: Settings = PRESETS["standard"],
    seed: int = 0,
    workers: Workers | None = None,
    ct: bool = False,
) -> dict[str, dict[int, Site]]:
    """Write scans with the seeds from `seed` on, in nnU-Net's raw layout. Give each scan's lesion sites."""
    out = real(out)
    record = json.dumps({"first_seed": seed, "settings": asdict(settings), "ct": ct}, indent=2)
    marker = out / "simulation.json"
    if out.exists() and any(out.iterdir()):
        beyond = len(list(out.glob("labelsTr/sim_*"))) > count
        if beyond or not marker.exists() or not _records_the_same(marker, record):
            raise Refusal(
                f"{out} is not empty, and does not hold the start of this same cohort. Choose another folder."
            )
    if settings.organs:
        maps_in(settings.organs, settings.patients)  # refuses before anything is written
    if settings.torsos:
        torsos_in(settings.torsos)
    write_text(marker, record)
    with progress_bar() as bar:
        made = (workers or Workers()).map(
            partial(_simulate_one, settings=settings, out=out, ct=ct), range(seed, seed + count), _lost
        )
        places = dict(sorted(bar.track(made, count, description="Simulating")))
    sites = {n: {k: place.site for k, place in of_scan.items() if place.site} for n, of_scan in places.items()}
    known = {
        _paths(n)[0]: {k: {"region": x.region, "side": x.side} for k, x in of_scan.items()}
        for n, of_scan in places.items()
    }
    write_text(out / "regions.json", json.dumps({"organ_labels": ORGAN_LABELS, "scans": known}, indent=1))
    rows = [
        {
            **dict(zip(("patient", "image", "mask"), _paths(n))),
            "sites": " ".join(f"{k}:{v}" for k, v in of_scan.items()),
        }
        for n, of_scan in sites.items()
    ]
    write_csv(out / "cohort.csv", ["image", "mask", "patient", "sites"], rows)
    named = {_paths(n)[0]: of_scan for n, of_scan in sites.items()}
    write_text(out / "sites.json", json.dumps(named, indent=1))
    if settings.weight_kg or settings.variants:
        patients = {_paths(n)[0]: _describe(Patient.draw(n, settings)) for n in sites}
        write_text(out / "bodies.json", json.dumps(patients, indent=1))
    description = {
        "channel_names": {"0": "PET", "1": "CT"} if ct else {"0": "PET"},
        "labels": {"background": 0, "lesion": 1},
        "numTraining": count,
    }
    write_text(out / "dataset.json", json.dumps({**description, "file_ending": ".nii.gz"}, indent=2))
    return named


@dataclass(frozen=True)
class Demo:
    folder: Path
    planted: list[Lesion]
    findings: Findings
    found_as: dict[int, int]
    """It gives the finding's id for each planted lesion that was found."""


def demo_scan(seed: int = 3) -> LabelledStudy:
    """Simulate the sample scan that `mamip demo` and the worklist read."""
    return simulate(seed, _DEMO, lesions=_DEMO_LESIONS)


def demo(out: str | Path, seed: int = 3) -> Demo:
    """Simulate a scan, and run `detect` on its file."""
    out = Path(out)
    labelled = demo_scan(seed)
    image = out / "simulated" / "demo.nii.gz"
    _write(labelled, image, image.with_name("planted.nii.gz"))
    (outcome,) = Batch([image], out, open_model(), Recipe()).run(Workers())
    state = ScanFolder(out / outcome.name).current()
    if not outcome.ok or not state:
        raise Refusal(f"{outcome.label}: {outcome.message}")
    pairs = match(Matching().eligible(state.reading(labelled.study).regions(), labelled.regions))
    planted = [
        Lesion(n, region, labelled.pet, proposed_place=labelled.place(n)) for n, region in labelled.regions.items()
    ]
    return Demo(state.folder, planted, state.findings, {reference: found for found, (reference, _) in pairs.items()})


def simulation_settings(
    preset: str = "standard",
    burden: str | None = None,
    tracer: str | None = None,
    blur: Range = None,
    noise: Range = None,
    uptake: Range = None,
    coverage: Range = None,
    weight: Range = None,
    width: Range = None,
    height: Range = None,
    variants: str | Iterable[str] = (),
) -> Settings:
    """Give a preset, in which the given ranges replace the usual ones."""
    ranges = {"psf_fwhm_mm": blur, "liver_cov": noise, "calibration": uptake, "coverage_mm": coverage}
    ranges |= {"weight_kg": weight, "width": width, "height": height}
    changes: dict[str, Any] = {name: tuple(sorted(map(float, pair))) for name, pair in ranges.items() if pair}
    changes |= {name: (value,) for name, value in (("burdens", burden), ("tracers", tracer)) if value}
    if burden == "spreading":
        changes |= {"burdens": ("usual",), "spreading": 1.0}
    for name, (least, most) in _BODY_LIMITS.items():
        if not all(least <= value <= most for value in changes.get(name, ())):
            raise Misuse(f"`{name.removesuffix('_kg')}=` must lie between {least} and {most}.")
    return replace(PRESETS[preset], **changes, variants=_shares_of(variants))


def _shares_of(variants: str | Iterable[str]) -> tuple[tuple[Variant, float], ...]:
    """Read entries such as "mix", "conduit" and "transplant=0.2". One that names a variant wins over the mix."""
    given = [variants] if isinstance(variants, str) else variants
    entries = [entry.strip().lower() for text in given for entry in text.split(",") if entry.strip()]
    shares = dict(MIX) if "mix" in entries else {}
    for entry in entries:
        if entry == "mix":
            continue
        name, has_share, share = entry.partition("=")
        variant = next((known for known in VARIANTS if known == name.strip().replace("-", "_")), None)
        if not variant:
            raise Misuse(f"the variant {name!r} is none of mix, {', '.join(VARIANTS)}.")
        try:
            shares[variant] = float(share) if has_share else 1.0
        except ValueError:
            shares[variant] = np.nan
        if not 0 <= shares[variant] <= 1:
            raise Misuse(f"the share of {variant} must be a number from 0 to 1, as in {variant}=0.2.")
    return tuple((variant, shares[variant]) for variant in VARIANTS if shares.get(variant))
