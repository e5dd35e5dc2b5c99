"""A department at work, and a dropped scan: python -m benchmarks.reading_room [room] [drop] [--small]

The server is `mamip open` in a process of its own. In the room it has accounts and TLS, and the readers send what their
pages would. The drop is made in Chromium. `--small` only tries the benchmark out.
"""

import itertools
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, timedelta
from functools import cache

import httpx
import psutil
from pydicom.uid import generate_uid
from websockets.exceptions import ConnectionClosed

import mamip
from benchmarks.common import report, scratch
from benchmarks.inputs import fine_ct, usual_body, with_lesions
from mamip.apps.intake.upload import PIECE_BYTES
from mamip.apps.worklist.access.accounts import Accounts
from mamip.simulate import simulate
from mamip.store.journal import Journal
from mamip.store.output import OutputFolder
from tests.support import accounts, dicom, processes, scans
from tests.support.browser import new_page
from tests.support.front import Front, files_below

IS_SMALL = "--small" in sys.argv
SCANS, READERS, EDITING_S, DROPS = (300, 2, 20, 2) if IS_SMALL else (10_000, 10, 40, 4)
BETWEEN_EDITS_S = 0.5
"""On average, each reader makes two edits a second, which is several times a real reader's pace."""
FINDING_THE_FOLDER_S = 10
"""From the page's opening to the first drop, after an install."""
NAMES = ("Müller", "Andersson", "García", "O'Brien", "Nowak", "Smith", "Rossi", "Dubois", "山田", "Jensen")


@cache
def body():
    return simulate(1, replace(scans.QUICK, coverage_mm=(-90, 110)), 3) if IS_SMALL else usual_body()


@cache
def pet_and_ct(is_fine):
    """A usual CT has the PET's slices, of 512 x 512 voxels. A fine one has twice as many."""
    pet = dicom.of_scan(body().study)
    ct = body().simulated_ct.load((0, 0)) if IS_SMALL else fine_ct(body())
    step = 1 if is_fine or IS_SMALL else 2
    spacing = tuple((ct.grid.spacing_mm * (1, 1, step)).round(6))
    return pet, dicom.ct_beside(pet, ct.values[:, :, ::step], spacing, ct.grid.affine[:3, 3])


def new_study(is_fine=False):
    """Write the PET/CT as another patient's."""
    folder, study = scratch("study"), {"StudyInstanceUID": generate_uid(), "PatientID": generate_uid()[-12:]}
    for name, series in zip(("pet", "ct"), pet_and_ct(is_fine)):
        dicom.save(dicom.edit(series, SeriesInstanceUID=generate_uid(), **study), folder / name)
    return folder


@contextmanager
def opened(out, *options, **environment):
    """Run `mamip open`, and give its address and the function that kills it with its workers."""
    command = processes.mamip("open", out, "--no-browser", *options)
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "COLUMNS": "200"} | environment
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env=environment
    ) as run:

        def kill():
            with suppress(psutil.NoSuchProcess):
                for process in (server := psutil.Process(run.pid), *server.children(recursive=True)):
                    process.kill()

        try:
            yield next(found[0] for line in run.stdout if (found := re.search(r"https?://\S+/", line))), kill
        finally:
            kill()


def wait_until_idle():
    def used_s():
        return sum(sum(process.cpu_times()[:2]) for process in psutil.Process().children(recursive=True))

    before = -1
    while (now := used_s()) - before > 0.1:
        before = now
        time.sleep(2)


def spread(seconds):
    high = statistics.quantiles(seconds, n=20, method="inclusive")[-1]
    return f"median {statistics.median(seconds):.3f} s, 95% {high:.3f} s, most {max(seconds):.3f} s, of {len(seconds)}"


def full_folder():
    """Each reader's scan is a whole result with 30 lesions. Of the others, only what the worklist reads is there."""
    out, draw = scratch("out"), random.Random(1)
    crowded, labels = with_lesions(body(), 30)
    study = mamip.read_scan(dicom.save(dicom.of_scan(crowded), scratch()))
    first = mamip.measure(study, study.stored_order.undo(labels)).save(out, "scan-0")
    for number in range(1, READERS):
        shutil.copytree(first, out / f"scan-{number}")
    journal = Journal(scratch("journal.jsonl"))
    for kind in (*["edit"] * 20, "saved"):
        journal.append(kind, "reader0", name="Reader 0", words="Accepted lesion 1", page="a")
    findings = scans.findings_in(first)
    for number in range(SCANS - READERS):
        patient, day = number // 3, date(2025, 1, 1) - timedelta(draw.randrange(2000))
        facts = {"patient_id": f"P{patient:05}", "patient_name": f"{NAMES[patient % 10]}^Nr{patient}", "date": str(day)}
        source = findings["source"] | facts | {"series_uid": f"1.{number}", "study_uid": f"2.{number}"}
        (folder := out / f"{number:012x}").mkdir()
        is_read = number % 10 > 0
        stored = {"source": source, "lesions": findings["lesions"][: draw.randrange(12)], "revision": int(is_read)}
        (folder / "findings.json").write_text(json.dumps(findings | stored))
        if is_read:
            os.link(journal.path, folder / "journal.jsonl")
    OutputFolder(out).write_summary()
    with accounts.quick_hashing():
        for number in range(READERS + 1):
            Accounts(out).add(f"reader{number}", f"Reader {number}", accounts.PASSWORD)
    return out


class Reader:
    """One reader at one scan."""

    def __init__(self, url, number):
        self.visitor, self.scan = accounts.signed_in(url, f"reader{number}"), f"scan-{number}"
        self.visitor.get(f"{self.scan}/report.html").raise_for_status()
        self.socket, self.draw = self.visitor.socket(f"{self.scan}/live?page=a").__enter__(), random.Random(number)
        self.told = json.loads(self.socket.recv())["update"]
        self.ids, self.requests = [lesion["id"] for lesion in self.told["view"]["lesions"]], itertools.count(1)
        self.seconds, self.answered_through, self.last_text = [], 0, 0

    def ask(self, **request):
        self.socket.send(json.dumps({"request": next(self.requests), "seen": self.told["progress"]["seen"], **request}))
        while "update" in (message := json.loads(self.socket.recv())):
            self.told = message["update"]
        assert message["outcome"] == "done", message

    def edit_until_killed(self):
        with suppress(ConnectionClosed):
            for number in itertools.count(1):
                lesion = self.ids[number // 3 % len(self.ids)]
                edit = (
                    {"kind": "decide", "ids": [lesion], "decision": "accepted"},
                    {"kind": "threshold", "id": lesion, "value": self.draw.uniform(35, 70), "unit": "percent"},
                    {"kind": "letter", "fields": {"conclusion": str(number)}},
                )[number % 3]
                time.sleep(self.draw.uniform(0, 2 * BETWEEN_EDITS_S))
                start = time.perf_counter()
                self.ask(action="edit", edit=edit, confirmed=True)
                self.seconds.append(time.perf_counter() - start)
                self.answered_through = self.told["progress"]["seen"]
                self.last_text = number if edit["kind"] == "letter" else self.last_text

    def has_lost_edits(self, after_restart):
        text = after_restart.told["view"]["letter"]["conclusion"]
        return after_restart.told["progress"]["seen"] < self.answered_through or int(text or 0) < self.last_text


def rows(visitor, page=0, **query):
    return visitor.post(".mamip/rows", json={"query": query, "page": page}).raise_for_status().json()


def keep_looking(visitor, seconds):
    """Ask as the readers' open worklists do together, but each time for another search, order or page."""
    draw = random.Random(2)
    with suppress(httpx.TransportError):
        while True:
            search = draw.choice(("", "", draw.choice(NAMES).upper(), f"{draw.randint(1, 28)}.3.2023", "p01"))
            order = {"sort": draw.choice(("date", "patient", "stage", "state")), "descending": draw.random() < 0.5}
            start = time.perf_counter()
            rows(visitor, draw.randrange(5), search=search, state=draw.choice(("", "", "to_check")), **order)
            seconds.append(time.perf_counter() - start)
            time.sleep(0.5)


def keep_following(visitor):
    """Ask as a worklist does that is left open."""
    with suppress(httpx.TransportError):
        while rows(visitor):
            time.sleep(1)


def keep_dropping(visitor, studies, is_under_way):
    """Add one PET/CT after the other. They are one study under ever new IDs, so that the reading never pauses."""
    with suppress(httpx.TransportError):
        for number in itertools.count():
            files, patient = studies
            content = b"".join(files.values()).replace(patient, f"{number:012}".encode())
            listed = [{"path": path, "size": len(data)} for path, data in files.items()]
            arrival = visitor.post(".mamip/arrivals/drop", json={"files": listed}).raise_for_status().json()
            is_under_way.set()
            for offset in range(0, len(content), PIECE_BYTES):
                piece = content[offset : offset + PIECE_BYTES]
                visitor.post(f".mamip/arrivals/bytes/{arrival}/{offset}", content=piece).raise_for_status()
            while (now := next(x for x in rows(visitor)["arrivals"] if x["id"] == arrival))["is_under_way"]:
                time.sleep(0.15)
            assert [scan["status"] for scan in now["scans"]] == ["read"], now


def first_rows(url):
    start, visitor = time.perf_counter(), accounts.signed_in(url, f"reader{READERS}")
    processes.until(lambda: rows(visitor)["table"], 600)
    return visitor, time.perf_counter() - start


def room():
    out, tls = full_folder(), accounts.write_certificate(scratch())
    options = "--certificate", tls["certificate"], "--key", tls["key"], "--port", 0
    study = files_below(new_study()), pet_and_ct(False)[0][0].PatientID.encode()
    report(f"{SCANS:,} scans, and {READERS} readers who edit while scans are read", "")
    with opened(out, *options) as (url, kill), ThreadPoolExecutor(2 * READERS + 2) as pool:
        try:
            visitor, seconds = first_rows(url)
            report("  the first rows, when the folder is first opened", f"{seconds:.2f} s")
            readers, looks, is_under_way = [Reader(url, number) for number in range(READERS)], [], threading.Event()
            wait_until_idle()  # readers look at a scan before they edit it
            work = [pool.submit(keep_dropping, accounts.signed_in(url, "reader0"), study, is_under_way)]
            is_under_way.wait(60)
            work += [pool.submit(reader.edit_until_killed) for reader in readers]
            work += [pool.submit(keep_following, reader.visitor) for reader in readers]
            work.append(pool.submit(keep_looking, visitor, looks))
            time.sleep(EDITING_S)
            start = time.perf_counter()
            visitor.get("").raise_for_status()
            report("  the worklist's page", f"{time.perf_counter() - start:.3f} s")
            read = rows(visitor)["table"]["total"] - SCANS
        finally:
            kill()
        for part in work:
            part.result()
    report("  a search, an order or a page of the worklist", spread(looks))
    report("  an edit", spread([seconds for reader in readers for seconds in reader.seconds]))
    report("  scans read meanwhile", f"{read} in {EDITING_S} s")
    with opened(out, *options) as (url, _):
        report("  the first rows after a kill", f"{first_rows(url)[1]:.2f} s")
        lost = sum(reader.has_lost_edits(Reader(url, number)) for number, reader in enumerate(readers))
        report("  readers who lost an edit that had been answered", lost)


def seconds_to_report(page, url, folder):
    """Time a scan from when the page gets its files until its report takes edits."""
    page.goto(url)
    page.wait_for_selector("body[data-ready]")
    page.evaluate(
        """() => {
            const known = new Set([...document.querySelectorAll(".open-report")].map((link) => link.href));
            addEventListener("change", () => sessionStorage.setItem("dropped", Date.now()), true);
            new MutationObserver(() => {
                const link = [...document.querySelectorAll(".open-report")].find((link) => !known.has(link.href));
                if (link && known.add(link.href)) link.click();
            }).observe(document.body, { subtree: true, childList: true });
        }"""
    )
    page.set_input_files("#folder-input", folder)
    page.wait_for_url("**/report.html", wait_until="commit", timeout=300_000)
    since = "() => document.body?.dataset.ready !== undefined && [Date.now(), performance.timeOrigin]"
    ready, read = page.wait_for_function(since, polling=10, timeout=300_000).json_value()
    dropped = int(page.evaluate("sessionStorage.getItem('dropped')"))
    page.goto("about:blank")
    time.sleep(2)
    return (ready - dropped) / 1000, (read - dropped) / 1000


def first_and_later_scan(wait_s=FINDING_THE_FOLDER_S):
    """Give the seconds from a drop to its result, for a server's first scan after an install and for a later one."""
    studies, seconds = [files_below(new_study()) for _ in range(2)], []
    with opened(scratch("out"), NUMBA_CACHE_DIR=str(scratch())) as (url, _):
        time.sleep(wait_s)
        for files in studies:
            start = time.perf_counter()
            assert [scan["status"] for scan in Front(url).drop(files)["scans"]] == ["read"]
            seconds.append(time.perf_counter() - start)
            wait_until_idle()
    return tuple(seconds)


def drop():
    from playwright.sync_api import sync_playwright

    usual, fine = [new_study() for _ in range(DROPS)], new_study(is_fine=True)
    with sync_playwright() as playwright, opened(scratch("out"), NUMBA_CACHE_DIR=str(scratch())) as (url, _):
        page, faults = new_page(playwright.chromium.launch(executable_path=shutil.which("chromium")), (1366, 768))
        page.goto(url)
        time.sleep(FINDING_THE_FOLDER_S)
        (first, _), *later = (seconds_to_report(page, url, folder) for folder in usual)
        whole, read = map(statistics.median, zip(*later))
        size_mb = sum(path.stat().st_size for path in usual[0].rglob("*.dcm")) / 1e6
        report(f"from a dropped PET/CT of {size_mb:.0f} MB to its open report", f"{whole:.2f} s, {read:.2f} s to read")
        report(
            f"  the first, {FINDING_THE_FOLDER_S} s after the first start",
            f"{first:.2f} s, {first / whole:.2f} times a later one",
        )
        report("  with a fine CT of twice the slices", f"{seconds_to_report(page, url, fine)[0]:.2f} s")
        assert not faults, faults
    at_once, later = first_and_later_scan(wait_s=0)
    report("the first result, if dropped the moment that mamip starts", f"{at_once:.2f} s, and then {later:.2f} s")


if __name__ == "__main__":
    parts = {"room": room, "drop": drop}
    for name in [name for name in sys.argv[1:] if name in parts] or parts:
        parts[name]()
