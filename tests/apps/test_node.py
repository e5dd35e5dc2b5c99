"""The DICOM node, between dcmtk's storescu and Orthanc."""

import errno
import random
import socket
import ssl
import subprocess
from dataclasses import replace

import pynetdicom
import pytest
from pydicom.uid import PositronEmissionTomographyImageStorage, RTStructureSetStorage, SecondaryCaptureImageStorage

from mamip.apps.node.queue import Queue
from mamip.apps.node.receiver import Receiver
from mamip.apps.node.settings import NodeSettings
from mamip.plumbing.errors import Misuse
from mamip.simulate import simulate
from tests.support import dicom, scans
from tests.support.pacs import Node, Pacs
from tests.support.processes import running, until

WHOLE = [("DOC", 1), ("OT", 14), ("RTSTRUCT", 1), ("SEG", 1), ("SR", 1)]
PELVIS = replace(scans.QUICK, coverage_mm=(-90, 110))


def series(folder, **changes):
    datasets = dicom.of_scan(
        simulate(1, PELVIS, 3).study, PatientName="Secret^Name", PatientID="../secret-id", **changes
    )
    return sorted(dicom.save(datasets, folder).iterdir())


@pytest.fixture
def node(tmp_path, tool):
    return Node(tmp_path / "out", tool("storescu"))


@pytest.fixture
def pacs(tmp_path, tool):
    return Pacs(tool("Orthanc"), tmp_path / "orthanc")


def test_a_study_goes_in_and_its_results_arrive(node, pacs, tmp_path, tool, public, cli):
    files = series(tmp_path / "pet")
    subprocess.run([tool("dcmcjpeg"), files[3], files[3]], check=True)
    with pacs.up(), node.up("--send-to", pacs.address, "--allow", "STORESCU", "--allow", "ECHOSCU@127.0.0.0/8"):
        subprocess.run([tool("storescu"), "-aec", "PACS", "127.0.0.1", str(pacs.port), files[0]], check=True)
        subprocess.run([tool("echoscu"), "-aec", "MAMIP", "127.0.0.1", str(node.port)], check=True)
        assert (
            "Calling AE Title Not Recognized" in node.send(files[:1], "-aet", "STRANGER").stderr and not node.states()
        )

        shuffled = random.Random(0).sample(files, len(files))
        assert node.send(shuffled[3:], "-xs").returncode == 0
        until(lambda: node.states() == ["incomplete"])
        assert "slice" in cli("status", node.out).out and pacs.results() == []
        for file in shuffled[:6]:
            node.send([file], "-xs")
        until(lambda: node.states() == ["done"])
        assert pacs.results() == WHOLE and len(pacs.get("studies")) == 1

        before = Queue(node.out).entries()
        assert node.send([*files, *node.out.glob("*/dicom/*.dcm")], "-xs").returncode == 0
        assert Queue(node.out).entries() == before

        assert node.send(sorted((public("fdg-whole-body") / "image").iterdir())).returncode == 0
        until(lambda: node.states() == ["done", "held"])
        assert "FDG" in cli("status", node.out).out and pacs.results() == WHOLE
        cli("release", node.out, node.entries()[1].name)
        until(lambda: node.states() == ["done", "done"])
        assert len(pacs.results()) == 2 * len(WHOLE)
    assert (
        "ecret" not in node.log.read_text() + str(list(node.out.rglob("*"))) and "STS_001" not in node.log.read_text()
    )


def test_kills_and_a_pacs_that_is_down_lose_and_double_nothing(node, pacs, tmp_path):
    files = series(tmp_path / "pet")
    (tmp_path / "node.toml").write_text(f'keep_days = 0\nsend_to = "{pacs.address}"\n')
    options = ("--config", tmp_path / "node.toml")
    with (
        node.up(*options, quiet=60) as process,
        running(node.command(files, "-v"), tmp_path / "storescu.log") as sender,
    ):
        until(lambda: node.entries() and node.entries()[0].images >= 5)
        process.kill()
        sender.wait()
    acknowledged = (tmp_path / "storescu.log").read_text().count("Store Response (Success)")
    assert 4 <= acknowledged < len(files)
    with node.up(*options):
        node.send(files[acknowledged:])
        until(lambda: node.entries()[0].reason == "being read" and node.entries()[0].images == len(files))
    with node.up(*options) as process:
        until(lambda: node.states() == ["unsent"] and node.entries()[0].tries >= 2)
        assert "does not answer" in node.entries()[0].reason and node.entries()[0].images == len(files)
        with pacs.up():
            until(pacs.results)
            process.kill()
            process.wait()
            with node.up(*options):
                until(lambda: node.states() == ["done"] and not node.entries()[0].images)
                assert pacs.results() == WHOLE and not list(node.out.glob(".node/incoming/*/*"))


def test_without_a_count_late_slices_supersede_the_result(node, tmp_path, pacs):
    files = series(tmp_path / "pet", NumberOfSlices=None)
    with pacs.up(), node.up("--send-to", pacs.address):
        for part in (files[:-4], files[-4:]):
            node.send(part)
            until(lambda: node.states() == ["done"])
        assert len(pacs.results()) == 2 * len(WHOLE)
    warnings = " ".join(scans.findings_in(node.out / node.entries()[0].name)["warnings"])
    assert "unverified" in warnings and "supersedes" in warnings


@pytest.fixture
def receiver(tmp_path):
    started = []

    def start(**settings):
        started.append(Receiver(NodeSettings(output=tmp_path, port=0, **settings), Queue(tmp_path, create=True)))
        return started[-1]

    yield start
    for one in started:
        one.close()


def connect(receiver, **options):
    entity = pynetdicom.AE()
    entity.add_requested_context(PositronEmissionTomographyImageStorage, "1.2.840.10008.1.2.1")
    return entity.associate("127.0.0.1", receiver.port, ae_title="MAMIP", **options)


def test_limits_and_a_full_disk(receiver, monkeypatch):
    def image(side):
        return dicom.series(scans.np.ones((side, side, 1)))[0]

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    node = receiver(max_object_mb=0.1)
    association = connect(node)
    assert [association.send_c_store(image(side)).Status for side in (8, 300)] == [0, 0xA700]
    monkeypatch.setattr("os.fsync", full)
    assert association.send_c_store(image(8)).Status == 0xA700
    assert "Status" not in association.send_c_store(image(1500))
    assert len(list(node.queue.folder.glob("incoming/*/*"))) == 1


def test_tls_asks_for_a_client_certificate(receiver, tmp_path, tool):
    for name in ("ours", "other"):
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        request += f" -keyout {name}.key -out {name}.pem"
        subprocess.run([tool("openssl"), *request.split()], cwd=tmp_path, check=True, capture_output=True)
    node = receiver(
        tls={"certificate": tmp_path / "ours.pem", "key": tmp_path / "ours.key", "ca": tmp_path / "ours.pem"}
    )
    admitted = []
    for name in ("ours", "other", None):
        context = ssl.create_default_context(cafile=tmp_path / "ours.pem")
        if name:
            context.load_cert_chain(tmp_path / f"{name}.pem", tmp_path / f"{name}.key")
        association = connect(node, tls_args=(context, "127.0.0.1"))
        admitted.append(association.is_established)
        association.release()
    assert admitted == [True, False, False]


def test_settings(cli, tmp_path):
    with pytest.raises(Exception, match="needs a list of who may call"):
        NodeSettings(output=tmp_path, host="0.0.0.0")
    (tmp_path / "node.toml").write_text('output = "out"\nquiet_secnds = 3\n')
    assert "quiet_secnds" in cli("serve", "--config", tmp_path / "node.toml", status=2).err
    settings = NodeSettings(output=tmp_path, allowed_callers=["PET@127.0.0.2"])
    assert [
        settings.admits(*caller) for caller in (("PET", "127.0.0.2"), ("PET", "127.0.0.3"), ("CT", "127.0.0.2"))
    ] == [True, False, False]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'output = "out"\n[worklist]\nport = 1\nsend_flagged = true', "send_flagged stands under [worklist]"),
        (b'output = "out"\n[pacs]\naddress = "A@b:1"\nkeep_days = 1', "pacs.keep_days is not known"),
        (b'output = "out"\nallowed_callers = "PET"', "square brackets"),
        (b'output = "D:\\results"', "single quotes"),
        (b'output = "out"\n[tls]\nca = "C:\\Users\\ca.pem"', "single quotes"),
        ('output = "out"  # Röntgen'.encode("cp1252"), "not saved as UTF-8"),
    ],
)
def test_a_slip_in_the_settings_is_explained(tmp_path, content, words):
    (path := tmp_path / "node.toml").write_bytes(content)
    with pytest.raises(Misuse) as refusal:
        NodeSettings.load(path)
    assert words in str(refusal.value)


@pytest.mark.parametrize("written", [r"'a\résults'", r'"a\\résults"', r'"a\\r\u00e9sults"'])
def test_a_backslash_that_is_written_rightly_is_kept(tmp_path, written):
    (path := tmp_path / "node.toml").write_text(f"output = {written}", encoding="utf-8")
    assert NodeSettings.load(path).output == tmp_path / "a\\résults"


def test_idle_callers_give_way_to_a_sender(receiver, caplog):
    node = receiver()
    silent = [socket.create_connection(("127.0.0.1", node.port)) for _ in range(10)]
    idle = [connect(node) for _ in range(10)]
    sender = connect(node)
    assert sender.send_c_store(dicom.series(scans.np.ones((4, 4, 1)))[0]).Status == 0 and "idle" in caplog.text
    until(lambda: sum(association.is_established for association in idle) == 9)
    for connection in silent:
        connection.close()
    for association in (sender, *idle):
        association.abort()


@pytest.mark.parametrize("wanted", [None, ["rtstruct", "pictures"]])
def test_a_pacs_that_refuses_a_class(node, tmp_path, wanted):
    entity, stored = pynetdicom.AE("PACS"), []
    for kind in (RTStructureSetStorage, SecondaryCaptureImageStorage):
        entity.add_supported_context(kind)
    handlers = [(pynetdicom.evt.EVT_C_STORE, lambda event: stored.append(event.dataset.Modality) or 0)]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    (tmp_path / "node.toml").write_text("send_flagged = true\n" + (f"send_objects = {wanted}" if wanted else ""))
    try:
        with node.up("--config", tmp_path / "node.toml", "--send-to", f"PACS@127.0.0.1:{server.server_address[1]}"):
            node.send(series(tmp_path / "pet"))
            until(lambda: node.states() == ["done"] if wanted else "send_objects" in node.entries()[0].reason)
    finally:
        server.shutdown()
    assert set(stored) == {"RTSTRUCT", "OT"} and (wanted or "Segmentation Storage" in node.entries()[0].reason)
