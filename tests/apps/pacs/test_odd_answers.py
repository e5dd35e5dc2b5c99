"""Paged, empty, partial, wrong and failed answers, from servers that give them on purpose."""

import base64
import copy
import logging
import subprocess
import threading
import time
from datetime import date

import pytest

from mamip import Refusal
from mamip.apps.pacs.dimse import Dimse
from mamip.apps.pacs.retrieval import NoUsablePet, WrongPatient
from mamip.apps.pacs.settings import PacsSettings, Tls
from mamip.apps.pacs.studies import Query
from mamip.apps.pacs.transport import Cancelled, PacsError, Unreachable
from mamip.io.tree import walk
from tests.support import dicom
from tests.support.odd_pacs import as_json, tiny_pet

P1 = Query(patient_id="P1")


def several(count):
    return [image for day in range(count) for image in tiny_pet(day=f"202501{day + 1:02d}", slices=1)]


def retrieved(server, folder, **options):
    archive = server.archive()
    return archive.retrieve(archive.search(P1).studies[0], folder / "study", **options)


def whole_series(keys):
    return "SOPInstanceUID" not in keys


def test_what_does_not_fit_is_dropped_although_the_pacs_ignores_the_keys(odd):
    odd.images = tiny_pet("P1", AccessionNumber="A1", PatientName="Müller^Jörg") + tiny_pet("P10", "20240101")
    odd.images += tiny_pet("P2", "20230101", Modality="MR") + tiny_pet("", "")
    queries = {
        P1: ["P1"],
        Query(accession="A1"): ["P1"],
        Query(patient_name="muller, j"): ["P1"],
        Query(last_date=date(2024, 1, 1)): ["P10"],
        Query(first_date=date(2024, 1, 1)): ["P1", "P10"],
        Query("P10", accession="A1"): [],
        Query("P2"): [],
    }
    for query, patients in queries.items():
        assert [study.patient_id for study in odd.archive().search(query).studies] == patients


@pytest.mark.parametrize(
    "typed", [{"patient_id": "*"}, {"accession": "A?"}, {"patient_id": "1\\2"}, {"patient_name": "*"}, {}]
)
def test_wildcards_do_not_fetch_everybody(typed):
    with pytest.raises(Refusal):
        Query(**typed)


@pytest.mark.parametrize(("name", "character_set"), [("Meier", None), ("Jörg", "ISO_IR 100"), ("山田", "ISO_IR 192")])
def test_a_query_names_its_character_set(dimse, name, character_set):
    assert dimse.archive().search(Query(patient_name=name)) == ([], False)
    assert (dimse.asked[0]["PatientName"], dimse.asked[0].get("SpecificCharacterSet")) == (f"{name}*", character_set)


@pytest.mark.parametrize("warns", [True, False])
def test_every_page_is_read(web, warns):
    web.images, web.page, find = several(5), 2, web.find
    if not warns:
        web.find = lambda *query: (lambda status, _, body: (status, {}, body))(*find(*query))
    studies, is_cut_short = web.archive().search(P1)
    assert [study.date[-1] for study in studies] == list("54321") and not is_cut_short
    assert [keys.get("offset") for keys in web.asked] == [None, "2", "4", "5"]


@pytest.mark.parametrize("page", [2, 9])
def test_a_server_that_ignores_the_offset_is_not_asked_for_ever(web, page):
    web.images, web.page, find = several(5), page, web.find
    web.find = lambda level, _: find(level, {})
    studies, is_cut_short = web.archive().search(P1)
    assert (len(studies), is_cut_short) == (min(page, 5), page < 5)


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.parametrize("fault", ["the limit comes before the offset", "413"])
def test_pages_that_are_mishandled_or_too_large_lose_nothing(web, count, fault, monkeypatch):
    def find(level, keys):
        offset, limit, matches = int(keys.get("offset", 0)), int(keys["limit"]), web.matches(level, keys)
        if fault == "413":
            return (413, {}, b"") if limit > 1 else as_json(200, matches[offset:][:limit])
        return as_json(200, matches[:limit][offset:])

    monkeypatch.setattr("mamip.apps.pacs.dicomweb._PAGE", 2)
    web.images, web.find = several(count), find
    studies, is_cut_short = web.archive().search(P1)
    assert len(studies) == count and not is_cut_short


@pytest.mark.parametrize("status", [0xA700, 0xB001, 0xFE00])
def test_a_search_that_the_pacs_ends_early_says_so(dimse, status):
    dimse.images, find = several(2), dimse.find
    dimse.find = lambda event: iter([*find(event), (status, None), (status if status != 0xB001 else 0xA700, None)])
    studies, is_cut_short = dimse.archive().search(P1)
    assert len(studies) == 2 and is_cut_short
    with pytest.raises(PacsError, match="only some"):
        dimse.archive().earlier_studies(studies[0])


def test_a_search_with_too_many_matches_is_cancelled(dimse):
    dimse.images, find, cancelled = several(3), dimse.find, threading.Event()

    def endless(event):
        yield from find(event)
        while not event.is_cancelled and not dimse.woken.wait(0.01):
            pass
        cancelled.set()
        yield 0xFE00, None

    dimse.find = endless
    studies, is_cut_short = dimse.archive().search(P1, most=2)
    assert len(studies) == 2 and is_cut_short and cancelled.is_set()


@pytest.mark.parametrize("status", [0xA700, 0xA900, 0xC001])
def test_a_failed_find_is_not_an_empty_one(dimse, status):
    dimse.find = lambda _: iter([(dicom.item(Status=status, ErrorComment="no P1 here"), None)])
    with pytest.raises(PacsError, match=f"status {status:04X}") as failure:
        dimse.archive().search(P1)
    assert "P1" not in str(failure.value)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((400, {}, b"P1 is bad"), "HTTP 400"),
        ((401, {}, b""), "password"),
        ((404, {}, b""), "Check its URL"),
        ((500, {}, b""), "HTTP 500"),
        ((502, {}, b""), "busy or down"),
        ((302, {"Location": "/web/login"}, b""), "redirects"),
        ((200, {"Content-Type": "text/html"}, b"<p>Log in</p>"), "not DICOMweb"),
        ((200, {"Content-Type": "application/json"}, b'{"error": "no such service"}'), "not DICOMweb"),
        ((200, {"Content-Length": "99"}, b"[{"), "broke off"),
    ],
)
def test_a_failed_qido_is_not_an_empty_one_and_tells_no_secret(web, answer, words, caplog):
    web.find = lambda *_: answer
    with caplog.at_level(logging.DEBUG), pytest.raises(PacsError, match=words) as failure:
        web.archive(user="jörg", password="sécret").search(P1)
    assert web.headers[0]["Authorization"] == f"Basic {base64.b64encode('jörg:sécret'.encode()).decode()}"
    assert not any(secret in str(failure.value) + caplog.text for secret in ("P1", "cret")) and len(web.headers) == 1


def test_a_busy_server_is_asked_again(web):
    web.images, find, busy = several(1), web.find, [(503, {"Retry-After": "0"}, b"")]
    web.find = lambda *query: busy.pop() if busy else find(*query)
    assert len(web.archive().search(P1).studies) == 1


@pytest.mark.parametrize("step", ["matches", "sent"])
def test_a_silent_pacs_times_out(odd, step, tmp_path):
    odd.images = tiny_pet()
    (study,) = odd.archive().search(P1).studies
    setattr(odd, step, lambda *_: odd.woken.wait() and [])
    with pytest.raises(Unreachable, match=r"silent for 0\.4 seconds|does not answer"):
        odd.archive(timeout_seconds=0.4).retrieve(study, tmp_path / "study")
    assert not walk(tmp_path).files


@pytest.mark.parametrize("states_counts", [True, False])
def test_a_study_that_lacks_an_image_is_not_there_until_it_is_whole(odd, states_counts, tmp_path):
    """The PACS reports success all the same. The series that did come is not fetched again."""
    pet = tiny_pet(SeriesInstanceUID="1.1")
    ct = dicom.edit(dicom.ct_beside(pet, dicom.np.zeros((4, 4, 4)), (4, 4, 3), (0, 0, 0)), SeriesInstanceUID="1.2")
    odd.images, odd.states_counts = pet + ct, states_counts
    odd.sent = lambda keys: [image for image in odd.selected(keys) if image is not ct[-1]]
    with pytest.raises(PacsError, match="CT series 2 lacks 1 of its 4 images"):
        retrieved(odd, tmp_path)
    assert not walk(tmp_path).files
    fetched = []
    odd.sent = lambda keys: fetched.append(keys["SeriesInstanceUID"]) or odd.selected(keys)
    assert retrieved(odd, tmp_path).images == len(walk(tmp_path).files) == 7 and fetched == ["1.2"]


def test_a_study_that_has_changed_in_the_pacs_is_brought_up_to_date(web, tmp_path):
    pet = tiny_pet(slices=4)
    web.images = pet[:3]
    assert [(one.images, one.is_new) for one in (retrieved(web, tmp_path), retrieved(web, tmp_path))] == [
        (3, True),
        (3, False),
    ]
    web.images = pet
    assert retrieved(web, tmp_path).images == 4
    walk(tmp_path).files[0].path.unlink()
    assert retrieved(web, tmp_path).images == len(walk(tmp_path).files) == 4
    web.images = dicom.renewed(pet, PatientWeight=84)
    retrieved(web, tmp_path)
    assert [dicom.pydicom.dcmread(file.path).PatientWeight for file in walk(tmp_path).files] == [84] * 4


def without_lists(server):
    """Only its status can now tell that a series is not whole."""
    matches, server.states_counts, server.images = server.matches, False, tiny_pet()
    server.matches = lambda level, keys: [] if level == "IMAGE" else matches(level, keys)


@pytest.mark.parametrize("status", [0xB000, 0xFE00, 0xA702])
def test_failed_sub_operations_are_believed(dimse, status, tmp_path):
    without_lists(dimse)
    dimse.get = lambda _: iter([3, (0xFF00, dimse.images[0]), (status, dicom.item(FailedSOPInstanceUIDList="1.2"))])
    with pytest.raises(PacsError, match=r"could not send|stopped before"):
        retrieved(dimse, tmp_path)
    assert not walk(tmp_path).files


@pytest.mark.parametrize("fault", ["206", "cut off", "empty"])
def test_a_partial_wado_answer_is_noticed(web, fault, tmp_path):
    without_lists(web)
    _, headers, body = web.get({})
    web.get = lambda _: {"206": (206, headers, body), "cut off": (200, headers, body[:-20]), "empty": (204, {}, b"")}[
        fault
    ]
    with pytest.raises(PacsError):
        retrieved(web, tmp_path)
    assert not walk(tmp_path).files


@pytest.mark.parametrize("service", ["find", "get"])
def test_a_pacs_that_hangs_up_on_requests_for_single_images(dimse, service, tmp_path):
    usual = getattr(dimse, service)

    def answer(event):
        if event.identifier.QueryRetrieveLevel == "IMAGE":
            event.assoc.abort()
        return usual(event)

    dimse.images = tiny_pet()
    setattr(dimse, service, answer)
    assert retrieved(dimse, tmp_path).images == 3


def test_a_server_that_sends_only_uncompressed_images(web, tmp_path):
    web.images, get = tiny_pet(), web.get
    web.get = lambda keys: (406, {}, b"") if "*" in web.headers[-1]["Accept"] else get(keys)
    assert retrieved(web, tmp_path).images == 3


def test_images_of_another_patient_are_never_kept(odd, tmp_path):
    odd.images, stranger = tiny_pet(), tiny_pet("P2")
    odd.sent = lambda keys: odd.selected(keys) + stranger * whole_series(keys)
    assert retrieved(odd, tmp_path / "a").images == 3
    odd.sent = lambda keys: dicom.edit(
        copy.deepcopy(odd.selected(keys)), PatientID="P2" if whole_series(keys) else "P1"
    )
    with pytest.raises(WrongPatient):
        retrieved(odd, tmp_path / "b")
    assert {dicom.pydicom.dcmread(path).PatientID for path in tmp_path.rglob("*.dcm")} == {"P1"}
    assert not list((tmp_path / "b").rglob("*.dcm"))


@pytest.mark.filterwarnings("ignore")
def test_uids_are_no_paths(odd, tmp_path):
    odd.images = tiny_pet(StudyInstanceUID="../../a?b", SeriesInstanceUID="../c#d", SOPInstanceUID=lambda n: f"../{n}")
    assert retrieved(odd, tmp_path / "inner" / "most").images == 3
    assert {path.parents[2] for path in tmp_path.rglob("*.dcm")} == {tmp_path / "inner" / "most"}


def test_a_retrieval_can_be_cancelled(odd, tmp_path):
    odd.images, cancel = tiny_pet(), threading.Event()
    with pytest.raises(Cancelled):
        retrieved(odd, tmp_path, cancel=cancel, progress=lambda *_: cancel.set())
    assert not walk(tmp_path).files


def test_a_full_disk_is_not_blamed_on_the_pacs(odd, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    odd.images = tiny_pet()
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        retrieved(odd, tmp_path)


def test_a_study_without_corrected_pet_says_so(web, tmp_path):
    web.images = tiny_pet(CorrectedImage=["DECY"])
    with pytest.raises(NoUsablePet, match="attenuation"):
        retrieved(web, tmp_path)


def test_earlier_studies_are_the_same_patients_psma_scans(web):
    web.images = tiny_pet(IssuerOfPatientID="here") + tiny_pet(day="20250131") + tiny_pet(day="20260101")
    web.images += tiny_pet(day="20240601", tracer="FDG") + tiny_pet(day="20240501", IssuerOfPatientID="elsewhere")
    web.images += tiny_pet(day="20240101", tracer="") + tiny_pet(day="20230101") + tiny_pet("P2", "20240701")
    web.images += tiny_pet(day="20220101", tracer="FDG")
    archive = web.archive()
    studies = {study.date: study for study in reversed(archive.search(P1).studies)}
    assert [study.date for study in archive.earlier_studies(studies["2025-01-31"])] == ["2024-01-01", "2023-01-01"]
    assert [study.date for study in archive.earlier_studies(studies["2025-01-31"], most=1)] == ["2024-01-01"]
    assert archive.earlier_studies(studies["2024-06-01"])[-1].date == "2022-01-01"


def failed(reason):
    return dicom.item(FailedSOPSequence=[dicom.item(FailureReason=reason)])


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ((200, {}, b""), ""),
        (as_json(202, dicom.item(ReferencedSOPSequence=[dicom.item(WarningReason=0xB000)])), ""),
        (as_json(409, failed(0x0111)), ""),
        (as_json(200, failed(0xA700)), "status A700"),
        (as_json(202, failed(0x0122)), "status 0122"),
        (as_json(409, failed(0xC000)), "status C000"),
        ((202, {}, b""), "HTTP 202"),
        ((409, {}, b""), "HTTP 409"),
        ((200, {"Content-Type": "text/html"}, b"<p>Log in</p>"), None),
        ((301, {"Location": "/web/studies"}, b""), None),
        ((500, {}, b""), None),
    ],
)
def test_only_a_confirmed_stow_counts_as_stored(web, answer, reason):
    web.store = lambda _: answer
    with web.archive().storing([]) as store:
        if reason is None:
            with pytest.raises(PacsError):
                store(tiny_pet()[0])
        else:
            assert store(tiny_pet()[0]) == reason


def test_a_c_store_with_a_warning_counts_as_stored(dimse):
    image, statuses = tiny_pet()[0], [0xA700, 0x0111, 0xB000]
    dimse.store = lambda _: statuses.pop()
    with dimse.archive().storing([image.SOPClassUID]) as store:
        assert [store(image) for _ in range(3)] == ["", "", "status A700"]


def test_tls_checks_the_pacs_certificate(dimse, web, tool, tmp_path):
    tls = {}
    for name in ("ours", "other"):
        request = f"req -x509 -newkey ed25519 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(
            [tool("openssl"), *f"{request} -keyout {name}.key -out {name}.pem".split()],
            cwd=tmp_path,
            check=True,
            capture_output=True,
        )
        tls[name] = Tls(ca=tmp_path / f"{name}.pem", certificate=tmp_path / f"{name}.pem", key=tmp_path / f"{name}.key")
    dimse.start(context := tls["ours"].context(server=True))
    web.server.socket = context.wrap_socket(web.server.socket, server_side=True)
    web.address = web.address.replace("http:", "https:")
    for server in (dimse, web):
        server.images = tiny_pet()
        assert len(server.archive(tls=tls["ours"]).search(P1).studies) == 1
        with pytest.raises(Unreachable, match="TLS"):
            server.archive(tls=tls["other"]).search(P1)


def test_passwords_stay_in_the_settings(tmp_path, monkeypatch):
    settings = PacsSettings.of(
        address="https://127.0.0.1/web/", user="ü", password='s"\\cret', tls={"ca": tmp_path / "ca"}
    )
    settings.save(tmp_path / "pacs.toml")
    assert PacsSettings.load(tmp_path / "pacs.toml") == settings and "\\cret" not in repr(settings)
    assert (tmp_path / "pacs.toml").stat().st_mode & 0o077 == 0
    with pytest.raises(Refusal, match="no login") as refusal:
        PacsSettings.of(address="https://me:secret@127.0.0.1/web")
    assert "secret" not in str(refusal.value)
    monkeypatch.setenv("MAMIP_PACS_TOKEN", "secret")
    assert PacsSettings(address="http://127.0.0.1/web").login() == "secret"
    with pytest.raises(Refusal, match="https"):
        PacsSettings(address="http://pacs.invalid/web").login()


def test_a_request_that_has_ended_is_not_cancelled_by_a_thread_that_runs_late(dimse, monkeypatch):
    is_watching, cancels, watchers = threading.Event(), [], []

    class OnABusyMachine(threading.Event):
        def is_set(self):
            if threading.current_thread() is not threading.main_thread():
                watchers.append(threading.current_thread())
                is_watching.set()
                time.sleep(0.3)
            return False

    dimse.matches = lambda *_: is_watching.wait(30) and []
    monkeypatch.setattr("pynetdicom.association.Association.send_c_cancel", lambda *_, **__: cancels.append("late"))
    assert list(Dimse(PacsSettings(address=dimse.address)).find("STUDY", {}, ["PatientID"], OnABusyMachine())) == []
    watchers[0].join()
    assert not cancels


def test_https_to_a_plain_port_does_not_blame_the_certificate(web):
    web.server.RequestHandlerClass.handle = lambda self: self.request.recv(9999) and self.wfile.write(b"HTTP/1.1 400 ")
    web.address = web.address.replace("http:", "https:")
    with pytest.raises(Unreachable, match="does not answer with TLS"):
        web.archive().check()
