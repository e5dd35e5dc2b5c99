"""A signature stays with the very content that was signed, and every later change is an amendment."""

import copy
import shutil
import subprocess
from contextlib import closing
from datetime import datetime

import highdicom as hd
import pydicom
import pypdf
import pytest

import mamip
from mamip.apps.worklist.identity import Identity
from mamip.apps.worklist.worklist import Worklist
from mamip.store.findings import Findings
from mamip.store.log import events
from mamip.store.review_state import ReviewProgress
from tests.support import dicom, scans
from tests.support.department import SteppedNode
from tests.support.dicom_checks import dicom_errors
from tests.support.kills import killed_at
from tests.support.tabs import Tab

SCAN = scans.spheres(((24, 24, 20), 14, 9), ((64, 56, 24), 14, 6), shape=(22, 20, 10), spacing=4.0, fwhm_mm=6)
SERIES = dicom.of_scan(SCAN, PatientID="patient 0", InstitutionName="Sankt Olav")
ANNA, BO = Identity("aberg", "Åsa Berg", is_verified=True), Identity("bo", "Bo Ek", is_verified=True)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """This is a node's folder with one scan, as it came and as it was then signed and sent."""
    root = tmp_path_factory.mktemp("signing")
    with closing(SteppedNode(root / "signed")) as node:
        name = node.take(SERIES).name
    shutil.copytree(root / "signed", root / "unread")
    with closing(SteppedNode(root / "signed")) as node:
        tab = Tab(Worklist(node.out), name, identity=ANNA)
        tab.decide("accepted")
        tab.save()
        tab.sign("Somebody Else")
        tab.send()
        node.send()
    return root, name, node.stored[-1]


@pytest.fixture
def at_node(made, tmp_path):
    """Give a function that starts a node on a copy of one of those folders, and gives it with the scan's folder."""
    nodes = []

    def start(state):
        nodes.append(SteppedNode(shutil.copytree(made[0] / state, tmp_path / "out")))
        return nodes[0], tmp_path / "out" / made[1]

    yield start
    nodes[0].close()


def pdf_text(path):
    return " ".join(" ".join(page.extract_text() for page in pypdf.PdfReader(path).pages).split())


def report(folder):
    return pydicom.dcmread(folder / "dicom/sr.dcm")


def cited(sr):
    series = (study.ReferencedSeriesSequence[0] for study in sr.get("PredecessorDocumentsSequence", []))
    return [one.ReferencedSOPSequence[0].ReferencedSOPInstanceUID for one in series]


def assert_unsigned_amendment(folder, signed, cause):
    sr, text = report(folder), pdf_text(folder / "report.pdf")
    assert (sr.VerificationFlag, sr.PreliminaryFlag) == ("UNVERIFIED", "PRELIMINARY")
    assert "VerifyingObserverSequence" not in sr and signed.SOPInstanceUID in cited(sr)
    assert "This amends the report that Åsa Berg signed" in text and cause in text and "not signed" in text
    outputs = ("report.txt", "report.html", "dicom/sr.dcm")
    assert "Signed by" not in text and not any(b"Signed by" in (folder / name).read_bytes() for name in outputs)
    assert report(folder / "signed-1").SOPInstanceUID == signed.SOPInstanceUID
    assert "Signed by Åsa Berg" in pdf_text(folder / "signed-1/report.pdf")


def test_the_signed_outputs_say_who_and_when(made, tool):
    root, name, sent = made
    folder = root / "signed" / name
    time = datetime.fromisoformat(scans.findings_in(folder)["sign_off"]["signature"]["time"])
    assert f"Signed by Åsa Berg on {time:%Y-%m-%d %H:%M}" in pdf_text(folder / "report.pdf")
    sr = hd.sr.srread(folder / "dicom/sr.dcm")
    assert (sr.CompletionFlag, sr.VerificationFlag, sr.SOPInstanceUID) == ("COMPLETE", "VERIFIED", sent.SOPInstanceUID)
    (observer,) = sent.VerifyingObserverSequence
    assert (observer.VerifyingObserverName, observer.VerifyingOrganization) == ("Åsa Berg^", "Sankt Olav")
    assert pydicom.valuerep.DT(observer.VerificationDateTime) == time
    assert len(sr.content.get_observer_contexts()) == 2
    assert cited(sr) == [report(root / "unread" / name).SOPInstanceUID]
    assert dicom_errors(tool, folder / "dicom/sr.dcm", folder / "dicom/pdf.dcm") == []
    dump = subprocess.run([tool("dsrdump"), "+U8", folder / "dicom/sr.dcm"], capture_output=True, text=True, check=True)
    assert "VERIFIED" in dump.stdout and "Åsa Berg" in dump.stdout and "E:" not in dump.stderr
    actions = [(event.name, event.action) for event in events(folder)]
    assert actions == [*(("Åsa Berg", x) for x in ("changed", "saved", "signed", "released")), ("", "sent")]


def test_only_the_finished_review_that_the_page_shows_is_signed(at_node):
    node, folder = at_node("unread")
    tab, other = (Tab(Worklist(node.out), folder.name, page) for page in "ab")
    tab.decide("accepted", 1)
    tab.save()
    assert "Still to check: lesion 2" in tab.tries_to_sign()["message"]
    tab.decide("rejected", 2)
    assert "Save the review" in tab.tries_to_sign()["message"]
    tab.save()
    assert "not signed" in pdf_text(folder / "report.pdf") and report(folder).VerificationFlag == "UNVERIFIED"
    other.look().write("Another's words.")
    other.save()
    assert "has changed since you began" in tab.tries_to_sign()["message"]
    assert "full name" in tab.tries_to_sign(" \t. ")["message"]
    tab.sign(" O'Neill^x=y\\z\n")
    assert report(folder).VerifyingObserverSequence[0].VerifyingObserverName == "O'Neill x y z^"
    assert "The name was typed" in pdf_text(folder / "report.pdf")
    assert "signed already" in other.look().tries_to_sign()["message"]
    assert Tab(Worklist(node.out), folder.name).told["signing"]["name"] == "O'Neill^x=y\\z"


def test_a_signer_is_told_of_a_colleagues_change(at_node):
    node, folder = at_node("unread")
    anna, bo = (Tab(Worklist(node.out), folder.name, reader.login, identity=reader) for reader in (ANNA, BO))
    anna.decide("accepted")
    anna.save()
    bo.look().decide("rejected", 2)
    refusal = anna.tries_to_sign()["message"]
    assert refusal.startswith("Bo Ek changed this review") and "Rejected lesion 2" in refusal
    assert bo.tries_to_sign()["message"] == "Save the review before you sign it."
    assert bo.told["saves_before_signing"] and not anna.told["saves_before_signing"]


def test_an_edit_is_an_amendment_that_goes_out_only_with_a_new_signature(at_node, made, cli):
    node, folder = at_node("signed")
    tab = Tab(Worklist(node.out), folder.name, identity=BO)
    tab.decide("rejected", 2)
    assert "Signed by" not in tab.view["text"] and not tab.told["signing"]["signature"]
    tab.save()
    assert_unsigned_amendment(folder, made[2], "the review was changed")
    assert "That report gave 2 lesions" in pdf_text(folder / "report.pdf")
    assert "Read by: Åsa Berg; Bo Ek" in (folder / "report.txt").read_text(encoding="utf-8")
    assert not tab.told["can_send"] and tab.ask("send", confirmed=True)["outcome"] == "refused"
    assert "must be signed" in " ".join(cli("release", node.out, folder.name, status=1).err.split())
    assert "Say why" in tab.tries_to_sign()["message"]
    tab.sign(reason="Lesion 2 is a ganglion.")
    node.send()
    assert node.stored == []
    tab.send()
    node.send()
    ((_, words),), (sr,) = node.reports(), node.stored
    assert sr.VerifyingObserverSequence[0].VerifyingObserverName == "Bo Ek^" and "Lesion 2 is a ganglion." in words
    assert cited(sr)[-1] == made[2].SOPInstanceUID


def test_mamip_review_amends_only_if_it_changes_something(at_node, made):
    node, folder = at_node("signed")
    mamip.review(folder)
    assert report(folder).SOPInstanceUID == made[2].SOPInstanceUID
    mamip.review(folder, scans.decisions_for(folder, {1: "accepted", 2: "rejected"}))
    node.send()
    assert node.stored == []
    assert_unsigned_amendment(folder, made[2], "the review was changed")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"PatientWeight": 91}, "other SUVs"),
        ({"PatientID": "other"}, "another patient"),
        ({"PatientName": "N"}, "header"),
    ],
)
def test_a_corrected_series_is_an_amendment(at_node, made, change, cause):
    node, folder = at_node("signed")
    series = copy.deepcopy(SERIES)
    for image in series:
        image.update(change)
    assert node.take(series).state == "held" and node.stored == []
    assert_unsigned_amendment(folder, made[2], cause)
    assert events(folder)[-1].action == "amended"


def test_on_a_laptop_a_later_edit_does_not_go_under_the_signers_name(at_node):
    node, folder = at_node("unread")
    tab = Tab(Worklist(node.out), folder.name, identity=Identity("laptop", "laptop", is_verified=False))
    tab.decide("accepted")
    tab.save()
    tab.sign("Anna Berg")
    tab.write("A slip.")
    tab.edit("undo")
    assert ReviewProgress.of(folder, Findings.read(folder / "findings.json")).readers == ("Anna Berg",)
    tab.write("Later words.")
    assert "Read by: Anna Berg; user laptop\n" in tab.view["text"]
    tab.save()
    tab.sign("Bo Ek", "A conclusion was added.")
    assert "Read by: Anna Berg; Bo Ek\n" in tab.view["text"]


@pytest.mark.parametrize("step", [0, 8, 14, 20])
def test_a_kill_leaves_the_report_signed_whole_or_not_at_all(at_node, step):
    node, folder = at_node("signed")
    tab = Tab(Worklist(node.out), folder.name, identity=BO)
    tab.write("Later words.")
    tab.save()
    with killed_at(step):
        tab.tries_to_sign(reason="Why.")
    is_signed = bool(Tab(Worklist(node.out), folder.name).told["signing"]["signature"])
    assert is_signed == (report(folder).VerificationFlag == "VERIFIED") == (folder / "signed-2").exists()
    assert is_signed == ("Signed by" in pdf_text(folder / "report.pdf")) == (events(folder)[-1].action == "signed")


def test_going_back_to_another_run_is_an_amendment(tmp_path, cli):
    detect = "detect", scans.save(SCAN, tmp_path / "scan.nii.gz"), "-o", tmp_path / "out", "--model", scans.PEAKS
    cli(*detect)
    of_first_run = scans.decisions_for(folder := tmp_path / "out/scan")
    cli(*detect, "--min-score", 0.4)
    tab = Tab(Worklist(tmp_path / "out"), "scan", identity=ANNA)
    tab.decide("accepted")
    tab.save()
    tab.sign()
    cli(*detect, "--force")
    assert "Signed by" in pdf_text(folder / "report.pdf")
    assert "needs a new signature" in " ".join(cli("review", folder, of_first_run).err.split())
    assert "another run" in pdf_text(folder / "report.pdf") and "Signed by" not in pdf_text(folder / "report.pdf")


def test_a_side_that_the_reader_calls_unknown_stays_so(at_node):
    node, folder = at_node("unread")
    tab = Tab(Worklist(node.out), folder.name)
    assert "Changed the PSMA-RADS of" in tab.edit("remark", id=1, remarks={"certainty": "4"})["message"]
    tab.edit("remark", id=1, remarks={"side": "unknown"})
    tab.save()
    assert mamip.load(folder)[1].remarks.side == "unknown"
