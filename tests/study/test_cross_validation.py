import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

import mamip
from mamip import Candidates, Proposals, Region
from mamip.datasets.split import Split
from mamip.detection.ensemble import Ensemble
from mamip.models.card import LiftTuning
from mamip.store.cohort import open_cohort
from tests.support import scans
from tests.support.contract import check_finder

SHORT = ("--epochs", 1, "--steps", 2, "--folds", 2)


def test_the_docs_path_from_a_cohort_to_a_pooled_table(cli, cohort, tmp_path, monkeypatch):
    shutil.copytree(cohort, tmp_path / "autopet")
    (tmp_path / "new-scans").mkdir()
    shutil.copy(cohort / "imagesTr/sim_0000_0000.nii.gz", tmp_path / "new-scans/scan.nii.gz")
    page = (Path(__file__).parents[2] / "docs/how-to/training.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    train, detect = (shlex.split(line)[1:] for line in re.findall(r"```console\n(.*?)```", page, re.S)[1].splitlines())
    cli(*train, *SHORT)
    cli(*detect)

    rows = {row["fold"]: row for row in csv.DictReader(Path("folds/pooled/folds.csv").read_text().splitlines())}
    each = [
        mamip.evaluate(predicted(cli, f"folds/fold_{n}"), "autopet", split=f"folds/fold_{n}")["summary"] for n in (0, 1)
    ]
    assert [int(rows["pooled"][key]) for key in ("scans", "tp", "fp", "fn")] == [
        sum(summary[key] for summary in each) for key in ("scans", "tp", "fp", "fn")
    ]
    assert int(rows["pooled"]["scans"]) == 7 and float(rows["pooled"]["f1"]) > 0.5
    assert float(rows["SD of the folds"]["f1"]) == pytest.approx(
        np.std([summary["f1"] for summary in each], ddof=1), abs=1e-3
    )
    assert "pooled & 7 &" in Path("folds/pooled/folds.tex").read_text() and "not clinical" in rows["pooled"]["note"]
    assert len(scans.findings_in(Path("found/scan"))["lesions"]) > 2
    check_finder(Path("folds"), mamip.read_scan("new-scans/scan.nii.gz"))
    assert "every patient" in cli("evaluate", "found", "autopet", "-o", "s", "--split", "folds", status=1).err

    run = cli("benchmark", "autopet", "-o", "study", "--methods", "folds", "--ablate", "none")
    assert all("too good" in text for text in (run.err, Path("study/table3.tex").read_text()))


def predicted(cli, model):
    cli("detect", "autopet", "-o", out := Path(model).name, "--model", model)
    return out


def test_a_held_out_folds_labels_change_nothing_in_its_model(cli, cohort, tmp_path):
    """With folds of the cohort's own, as autoPET has them."""
    cohort, names = shutil.copytree(cohort, tmp_path / "cohort"), [f"sim_{n:04d}" for n in range(7)]
    folds = [{"train": sorted(set(names) - set(held_out)), "val": held_out} for held_out in (names[:3], names[3:])]
    (cohort / "splits_final.json").write_text(json.dumps(folds))
    arguments = ("--arch", "unet", "--size", "tiny", "--epochs", 2, "--steps", 4, "--fold", "all")
    cli("train", cohort, "-o", tmp_path / "a", *arguments)
    assert Split.load(tmp_path / "a/fold_0").test == names[:3] and not (tmp_path / "a/fold_2").exists()
    for name in names[:3]:
        mask = nibabel.load(cohort / f"labelsTr/{name}.nii.gz")
        nibabel.Nifti1Image(np.asarray(mask.dataobj)[::-1].copy(), mask.affine).to_filename(mask.get_filename())
    cli("train", cohort, "-o", tmp_path / "b", *arguments)
    same = [
        [
            (tmp_path / "a" / fold / name).read_bytes() == (tmp_path / "b" / fold / name).read_bytes()
            for name in ("network.safetensors", "model.json")
        ]
        for fold in ("fold_0", "fold_1")
    ]
    assert all(same[0]) and not same[1][0]


def test_a_small_validation_set_chooses_nothing(cli, cohort, tmp_path):
    empty = nibabel.load(cohort / "labelsTr/sim_0002.nii.gz")
    nibabel.Nifti1Image(np.zeros(empty.shape, np.uint8), empty.affine).to_filename(tmp_path / "empty.nii.gz")
    rows = [f"{cohort}/imagesTr/sim_000{n}_0000.nii.gz,{cohort}/labelsTr/sim_000{n}.nii.gz,train" for n in (0, 1)]
    rows.append(f"{cohort}/imagesTr/sim_0002_0000.nii.gz,empty.nii.gz,validation")
    (table := tmp_path / "cohort.csv").write_text("\n".join(["image,mask,split", *rows]))
    run = cli("train", table, "-o", tmp_path / "m", "--from", "bundled", "--epochs", 1, "--steps", 2)
    card, bundled = (mamip.Pipeline(model).model.card for model in (tmp_path / "m", None))
    assert "too small to choose by" in run.err and not card.training.validation_chose
    assert card.thresholds == bundled.thresholds and "discarded" not in card.validation


def test_folds_leave_a_cohorts_own_test_part_alone(cohort, tmp_path):
    rows = [
        f"{cohort}/imagesTr/sim_000{n}_0000.nii.gz,{cohort}/labelsTr/sim_000{n}.nii.gz,{'test' if n == 6 else 'train'}"
        for n in range(7)
    ]
    (table := tmp_path / "cohort.csv").write_text("\n".join(["image,mask,split", *rows]))
    cases = open_cohort(table).cases
    splits = [Split.of_fold(cases, fold, 3) for fold in range(3)]
    assert sorted(patient for split in splits for patient in split.held_out) == [case.patient for case in cases[:6]]
    assert all(
        split.test == [cases[6].patient] and not set(split.held_out + split.test) & set(split.seen())
        for split in splits
    )


class Fixed:
    def __init__(self, grid, spans, scores, draws):
        peaks = [(0, 0, first) for first, _ in spans]
        regions = [Region(grid, np.arange(*span)) for span in spans]
        self.find = lambda study: Proposals(Candidates.around(grid, peaks, scores, 5), regions if draws else None)


@pytest.mark.parametrize("draws", [False, True])
def test_an_ensemble_averages_scores_and_votes_on_voxels(draws):
    study = mamip.Study.of(mamip.Image(np.linspace(2, 1, 60).reshape(1, 1, 60), mamip.Grid.aligned((1, 1, 60), 2)))
    found = (([(2, 6), (40, 44)], [0.9, 0.6]), ([(3, 6)], [0.6]), ([(2, 9)], [0.3]))
    proposals = Ensemble([(Fixed(study.grid, *member, draws), LiftTuning(threshold=0)) for member in found]).find(study)
    assert proposals.candidates.score == pytest.approx([0.6, 0.2])
    assert proposals.candidates.voxels[:, 2].tolist() == [2, 40]
    assert not draws or [region.flat.tolist() for region in proposals.regions] == [[2, 3, 4, 5], [40, 41, 42, 43]]
