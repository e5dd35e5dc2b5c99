"""Simulated cohorts on disk, and the demonstration."""

import json
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from mamip.apps.batch import detect_all
from mamip.domain.measurements import measure
from mamip.domain.study import LabelledScan, Site
from mamip.evaluate.matching import Matching, match
from mamip.imaging.region import flat_lesions
from mamip.io.csv_files import write_csv
from mamip.io.nifti import write_nifti, write_suv
from mamip.plumbing.errors import Refusal
from mamip.plumbing.files import write_text
from mamip.plumbing.progress import progress_bar
from mamip.plumbing.workers import Workers
from mamip.simulate import PRESETS, Settings, simulate
from mamip.store.findings import Findings, Lesion
from mamip.store.results import FINDINGS, read_findings, read_outlines

_DEMO_LESIONS = 4
_DEMO = Settings(voxels_mm=((3.64, 3.27),), liver_cov=(0.1, 0.15), partial_coverage=0, min_suv=4)
"""A whole body on a common scanner, with lesions that are plain to see."""


def _write(labelled: LabelledScan, image: Path, mask: Path) -> None:
    write_suv(labelled.scan, image)
    write_nifti(labelled.labels, labelled.scan, mask, "simulated lesions")


def _paths(seed: int) -> tuple[str, str, str]:
    name = f"sim_{seed:04d}"
    return name, f"imagesTr/{name}_0000.nii.gz", f"labelsTr/{name}.nii.gz"


def _simulate_one(seed: int, settings: Settings, out: Path) -> tuple[int, dict[int, Site]]:
    labelled = simulate(seed, settings)
    _write(labelled, *(out / path for path in _paths(seed)[1:]))
    return seed, labelled.sites


def _lost(seed: int, reason: str) -> tuple[int, dict[int, Site]]:
    raise Refusal(f"{_paths(seed)[0]} could not be simulated: {reason}")


def simulate_cohort(
    count: int, out: str | Path, settings: Settings = PRESETS["standard"], seed: int = 0, workers: Workers | None = None
) -> dict[str, dict[int, Site]]:
    """Write scans with the seeds from `seed` on, in nnU-Net's raw layout. Returns each scan's lesion sites."""
    out = Path(out).resolve()
    record = json.dumps({"first_seed": seed, "settings": asdict(settings)}, indent=2)
    marker = out / "simulation.json"
    if out.exists() and any(out.iterdir()):
        beyond = len(list(out.glob("labelsTr/sim_*"))) > count
        if beyond or not marker.exists() or marker.read_text(encoding="utf-8") != record:
            raise Refusal(
                f"{out} is not empty, and does not hold the start of this same cohort. Choose another folder."
            )
    write_text(marker, record)
    with progress_bar() as bar:
        made = (workers or Workers()).map(
            partial(_simulate_one, settings=settings, out=out), range(seed, seed + count), _lost
        )
        sites = dict(sorted(bar.track(made, count, description="Simulating")))
    rows = [
        {**dict(zip(("patient", "image", "mask"), _paths(n))), "sites": " ".join(f"{k}:{v}" for k, v in own.items())}
        for n, own in sites.items()
    ]
    write_csv(out / "cohort.csv", ["image", "mask", "patient", "sites"], rows)
    named = {_paths(n)[0]: own for n, own in sites.items()}
    write_text(out / "sites.json", json.dumps(named, indent=1))
    description = {"channel_names": {"0": "PET"}, "labels": {"background": 0, "lesion": 1}, "numTraining": count}
    write_text(out / "dataset.json", json.dumps({**description, "file_ending": ".nii.gz"}, indent=2))
    return named


@dataclass(frozen=True)
class Demo:
    folder: Path
    planted: list[Lesion]
    findings: Findings
    found_as: dict[int, int]
    """For each planted lesion that was found, the finding's id."""


def demo(out: str | Path, seed: int = 3) -> Demo:
    """Simulate a scan, and run `detect` on its file."""
    out = Path(out)
    labelled = simulate(seed, _DEMO, lesions=_DEMO_LESIONS)
    image = out / "simulated" / "demo.nii.gz"
    _write(labelled, image, image.with_name("planted.nii.gz"))
    (outcome,) = detect_all([image], out)
    if not outcome.ok:
        raise Refusal(f"{outcome.label}: {outcome.message}")
    folder = out / outcome.name
    findings, outlines, planted = read_findings(folder / FINDINGS), read_outlines(folder), flat_lesions(labelled.labels)
    pairs = match(Matching().eligible({n.id: outlines[n.id] for n in findings.lesions if n.id in outlines}, planted))
    measured = [measure(labelled.scan, v, n).model_copy(update={"site": labelled.sites[n]}) for n, v in planted.items()]
    return Demo(folder, measured, findings, {reference: found for found, (reference, _) in pairs.items()})
