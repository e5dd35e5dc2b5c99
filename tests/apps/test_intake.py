"""Scans that come in through the worklist's page. One server, with its reading process, serves most of the tests."""

import copy
import io
import json
import os
import random
import re
import shutil
import zipfile

import pytest

import mamip
from mamip.apps.intake.arrival import INCOMING, Arrival, ArrivalFolder
from mamip.apps.intake.questions import Answer
from mamip.apps.intake.upload import MOST_FILES, PIECE_BYTES, DroppedFile, Upload, dropped_names
from mamip.apps.intake.worker import Worker, WorkerStopped
from mamip.apps.worklist.worklist import Worklist
from mamip.export.plan import plan_study
from mamip.export.pseudonyms import Key
from mamip.plumbing.errors import Refusal
from mamip.store.cohort import open_cohort
from tests.support import dicom, scans
from tests.support.front import Refused, front_of
from tests.support.pacs import encoded
from tests.support.processes import until
from tests.support.scans import PEAKS, SMALL, findings_in
from tests.support.tabs import Tab


def as_files(datasets, folder="Berg Anna 19500131"):
    return {f"{folder}/{dataset.SOPInstanceUID}": encoded(dataset) for dataset in datasets}


def as_nifti(factor):
    return scans.nifti(SMALL.suv * factor, SMALL.grid).to_bytes()


def as_zip(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for path, data in files.items():
            archive.writestr(path, data)
    return content.getvalue()


def left_by_a_kill(out, step, content):
    """Make what a server leaves that is killed while it receives a drop, or before it has read it."""
    folder = ArrivalFolder.create(out, arrival := Arrival(kind="drop", label=step, author="ab", step=step))
    Upload.begin(folder.files, [DroppedFile(path="pet.nii", size=len(content))]).write(0, content)
    folder.release()
    return arrival.id


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("intake") / "résultats"


@pytest.fixture(scope="module")
def left_over(out):
    return {step: left_by_a_kill(out, step, as_nifti(factor)) for step, factor in (("reading", 2), ("receiving", 3))}


@pytest.fixture(scope="module")
def front(out, left_over):
    with front_of(Worklist(out, model=PEAKS)) as started:
        yield started


def folder_of(out, arrival):
    (scan,) = arrival["scans"]
    return out / scan["address"].partition("/")[0]


def test_what_was_received_before_a_kill_is_read_and_half_a_drop_is_not(front, out, left_over):
    whole, half = (front.ended(left_over[step]) for step in ("reading", "receiving"))
    assert findings_in(folder_of(out, whole))["totals"]["suv_max"] == pytest.approx(2 * SMALL.suv.max(), rel=1e-3)
    assert "Not all of the files arrived" in half["problem"] and not half["scans"]
    until(lambda: not list((out / INCOMING).rglob("*.nii")))


def test_a_dropped_scan_leaves_a_result_that_needs_nothing_else_and_a_second_drop_keeps_its_review(front, out):
    pet = dicom.of_scan(SMALL, PatientName="Berg^Anna", PatientID="19500131")
    ct = dicom.ct_beside(pet, 0 * SMALL.suv - 1000 * (SMALL.suv < 0.6), (4, 4, 4), SMALL.grid.affine[:3, 3])
    arrival = front.drop(as_files([*pet, *ct]), piece=100_003)
    folder = folder_of(out, arrival)
    until(lambda: not (out / INCOMING / arrival["id"]).exists())
    assert mamip.load(folder).study.ct and mamip.load(folder).study.suv == pytest.approx(SMALL.suv, abs=1e-3)
    for text in (*map(str, out.rglob("*")), (folder / "journal.jsonl").read_text()):
        assert "Berg" not in text.removeprefix(str(out)) and "19500131" not in text

    Tab(Worklist(out), folder.name).decide("rejected", 2)
    for again in ({"x.zip": as_zip(as_files([*pet, *ct]))}, as_files(pet)):
        assert [scan["status"] for scan in front.drop(again)["scans"]] == ["known"]
    (row,) = front.table(search="berg")["rows"]
    assert (row["name"], row["patient_name"], row["state"]) == (folder.name, "Berg, Anna", "open")
    assert Tab(Worklist(out), folder.name).regions(SMALL.grid).keys() == {1, 3} and mamip.load(folder).study.ct


def test_a_missing_weight_is_asked_for_and_a_wrong_answer_can_be_corrected(front, out):
    arrival = front.drop(files := as_files(dicom.of_scan(SMALL, PatientID="no weight", PatientWeight=None)))
    assert [field["name"] for field in arrival["scans"][0]["question"]["fields"]] == ["weight"]
    assert arrival["standing"] == "asking"
    with pytest.raises(Refused, match="not a number"):
        front.answer(arrival, figures={"weight": "heavy"})
    arrival = front.answer(arrival, figures={"weight": "0.5"})
    assert arrival["scans"][0]["question"]["fields"][0]["value"] == "0.5" and "`" not in arrival["scans"][0]["message"]
    folder = folder_of(out, front.answer(arrival, figures={"weight": "87,5 kg"}))
    assert findings_in(folder)["totals"]["suv_max"] == pytest.approx(SMALL.suv.max() * 87.5 / 70, rel=1e-3)

    Tab(Worklist(out), folder.name).decide("rejected", 2)
    assert folder_of(out, front.answer(front.drop(files), figures={"weight": "77"})) == folder
    assert findings_in(folder)["totals"]["suv_max"] == pytest.approx(SMALL.suv.max() * 1.1, rel=1e-3)
    assert Tab(Worklist(out), folder.name).regions(SMALL.grid).keys() == {1, 3}


def test_of_two_series_that_compete_the_chosen_one_is_read(front, out):
    first = dicom.of_scan(SMALL, PatientID="two weights")
    second = dicom.renewed(copy.deepcopy(first), PatientWeight=91, SeriesNumber=5)
    arrival = front.drop(as_files([*first, *second]))
    (chosen,) = (x["name"] for x in arrival["scans"][0]["question"]["series"] if "91 kg" in x["words"])
    findings = findings_in(folder_of(out, front.answer(arrival, series=[chosen])))
    assert findings["source"]["series_uid"] == second[0].SeriesInstanceUID and findings["suv"]["weight_kg"] == 91


def test_what_is_passed_over_is_said_without_codes_or_commands(front):
    pet = dicom.of_scan(SMALL, PatientID="passed over")
    uncorrected = dicom.renewed(copy.deepcopy(pet), CorrectedImage=["DECY"], SeriesNumber=7, SeriesDescription="NAC")
    arrival = front.drop(as_files([*pet, *uncorrected]))
    assert arrival["standing"] == "added" and arrival["notes"][0].startswith("Series 7 “NAC” is not used")
    arrival = front.drop(as_files(dicom.ct_beside(pet, 0 * SMALL.suv, (4, 4, 4), SMALL.grid.affine[:3, 3])))
    assert arrival["standing"] == "not_added" and "Add the whole study" in arrival["scans"][0]["message"]


def test_volumes_are_told_apart_by_their_voxels_and_no_path_in_a_zip_leaves_its_folder(front, out):
    first = folder_of(out, front.drop({"Lind/PET.nii": as_nifti(1.1)}))
    zipped = as_zip({"../../../../escaped.nii": as_nifti(1.2), f"{out.parent}/absolute.txt": b"x"})
    assert folder_of(out, front.drop({"Lind/PET.zip": zipped})) != first
    assert folder_of(out, front.drop({"renamed.nii": as_nifti(1.1)})) == first and "Lind" not in first.name
    assert not [*out.parent.rglob("escaped*"), *out.parent.rglob("absolute*")]
    assert len(front.table(search="lind")["rows"]) == 2
    assert re.search(r"Patient: Scan \S*PET.nii", (first / "report.txt").read_text())


def test_what_cannot_be_read_says_why_until_it_is_dismissed(front, out):
    for files, words in (({"a.zip": b"PK"}, "zip is damaged"), ({"letters/a.txt": b"Dear"}, "holds no PET")):
        arrival = front.drop(files)
        (scan,) = arrival["scans"]
        assert scan["status"] == "refused" and words in scan["message"] and INCOMING not in json.dumps(arrival)
        until(lambda arrival=arrival: not (out / INCOMING / arrival["id"] / "files").exists())
        front.post("arrivals/dismiss", {"id": arrival["id"]})
        assert not (out / INCOMING / arrival["id"]).exists()


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ([("a", 0)], "is empty"),
        ([("a.zip", 21 * 10**9)], "may have 20 GB"),
        ([(str(number), 1) for number in range(MOST_FILES + 1)], "may have 50,000"),
        ([("a/../../b", 1)], "leads out"),
        ([("a\\..\\..\\b", 1)], "leads out"),
        ([("a/" * 17 + "b", 1)], "folders deep"),
        ([("a", -1)], "cannot be done"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_drop_past_a_limit_is_refused_before_any_byte_is_sent(front, out, files, words):
    with pytest.raises(Refused, match=words):
        front.post("arrivals/drop", {"files": [{"path": path, "size": size} for path, size in files]})


def test_a_drop_gets_no_more_than_it_announced_and_no_more_than_the_disk_holds(front, monkeypatch):
    arrival = front.announce({"a.nii": b"12345"})
    with pytest.raises(Refused, match="at most 8 MB"):
        front.post(f"arrivals/bytes/{arrival}/0", b"", **{"Content-Length": str(PIECE_BYTES + 1)})
    for offset, data in ((0, b"123456"), (2, b"345")):
        with pytest.raises(Refused, match="do not follow on"):
            front.post(f"arrivals/bytes/{arrival}/{offset}", data)
    front.post("arrivals/dismiss", {"id": arrival})
    usage = shutil.disk_usage(".")._replace(free=10**8)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(Refused, match=r"only 0\.1 GB free"):
        front.announce({"a.nii": b"12345"})


@pytest.mark.parametrize("seed", range(5))
def test_any_names_in_any_pieces_arrive_whole_and_inside_their_folder(tmp_path, seed):
    draw = random.Random(seed)
    names = ["a", "A", "1", "2", "con", "NUL.dcm", "C:", "é ?*", "名", "x" * 300 + ".nii", "a.", " ", "imagesTr"]
    paths = dict.fromkeys("/".join(draw.choices(names, k=draw.randint(1, 4))) for _ in range(40))
    files = {draw.choice(("", "/")) + path: draw.randbytes(draw.choice((0, 1, 50))) for path in paths}
    upload = Upload.begin(tmp_path / "in", [DroppedFile(path=path, size=len(x)) for path, x in files.items()])
    content = b"".join(files.values())
    while upload.received < len(content):
        offset = max(upload.received - draw.choice((0, 0, 9)), 0)
        upload.write(offset, content[offset : offset + draw.randint(10, 70)])
    stored = dropped_names(tmp_path / "in")
    assert {name: path.read_bytes() for path, name in stored.items()} == {x.lstrip("/"): y for x, y in files.items()}
    assert len({str(path).lower() for path in stored}) == len(files) and [*tmp_path.iterdir()] == [tmp_path / "in"]
    assert all(part.isascii() and ":" not in part for path in stored for part in path.relative_to(tmp_path).parts)


def test_a_volume_in_other_units_is_asked_for_its_factor(front, out):
    arrival = front.drop({"bq.nii": as_nifti(4000)})
    findings = findings_in(folder_of(out, front.answer(arrival, figures={"suv_factor": "0.0004"})))
    assert findings["totals"]["suv_max"] == pytest.approx(1.6 * SMALL.suv.max(), rel=1e-3)


def test_the_sample_says_that_it_is_simulated_and_has_nothing_to_send(front, out):
    front.post("arrivals/sample")
    (row,) = until(lambda: front.table(search="simulated")["rows"])
    folder = out / row["name"]
    assert row["is_sample"] and not row["assignable"] and "is simulated" in (folder / "report.txt").read_text()
    assert not (folder / "dicom").exists() and mamip.load(folder).study.ct
    left_out = plan_study(out, Key(bytes(32)), None, False, None, False).left_out
    assert [scan.folder for scan in left_out if scan.reason == "sample"] == [folder.name]
    with pytest.raises(Refusal, match="simulated sample"):
        open_cohort(folder, unreviewed=True)
    with pytest.raises(Refused, match="Only the simulated sample"):
        front.post("remove-sample", {"scan": folder_of(out, front.drop({"pet.nii": as_nifti(1.1)})).name})
    front.post("remove-sample", {"scan": row["name"]})
    assert not front.table(search="simulated")["rows"] and not folder.exists()


def test_a_worker_that_dies_is_replaced():
    worker = Worker()
    with pytest.raises(WorkerStopped):
        worker.call(os._exit, 1)
    with pytest.raises(Refusal, match="No such file"):
        worker.call(os.chdir, "/no/such/folder")
    assert list(worker.stream(range, 3)) == [0, 1, 2]
    worker.close()


def test_a_folder_of_other_files_is_not_taken_for_results(tmp_path):
    (tmp_path / "letter.txt").touch()
    with pytest.raises(Refusal, match="holds no results"):
        Worklist(tmp_path)
    assert Worklist(tmp_path / "new").output.path.is_dir()


def test_an_injection_time_may_be_typed_with_a_point():
    for typed, meant in (("9.30", "09:30:00"), ("31.1.2025 14.05", "2025-01-31 14:05:00")):
        assert Answer(figures={"injection_time": typed}).overrides().injection_time == meant
    for typed in ("9.5", "31.1.25"):
        with pytest.raises(Refusal, match="not a time"):
            Answer(figures={"injection_time": typed}).overrides()


def test_a_scan_is_no_longer_ready_to_review_once_it_is_reviewed(front, out):
    arrival = front.drop({"pet.nii": as_nifti(1.7)})
    assert arrival["scans"][0]["message"] == "Ready to review."
    tab = Tab(Worklist(out), folder_of(out, arrival).name)
    tab.decide("accepted", 1)
    assert tab.save()["message"] == "Saved and applied. 2 lesions are still to check."
    tab.decide("accepted")
    tab.save()
    assert front.ended(arrival["id"])["scans"][0]["message"] == "It has been reviewed."
