"""The node under load, and a long batch: python -m benchmarks.scale node|batch"""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import psutil
from pydicom.uid import generate_uid

from benchmarks.common import public, report, scratch
from mamip.io.nifti import write_suv
from mamip.simulate import simulate
from tests.support import dicom, scans
from tests.support.pacs import Node, Pacs
from tests.support.processes import mamip, until

PELVIS = replace(scans.QUICK, coverage_mm=(-90, 110))
QUIET_S = 2


def node():
    ours, pacs = (
        Node(scratch("out"), shutil.which("storescu", path="/usr/bin")),
        Pacs(shutil.which("Orthanc", path="/usr/sbin"), scratch("pacs")),
    )
    (settings := scratch("node.toml")).write_text(f'send_flagged = true\nsend_to = "{pacs.address}"\n')
    pet = dicom.of_scan(simulate(1, PELVIS, 3).study)
    studies = [
        sorted(dicom.save(dicom.renewed(pet, StudyInstanceUID=generate_uid()), scratch()).iterdir()) for _ in range(51)
    ]
    with pacs.up(), ours.up("--config", settings, quiet=QUIET_S):
        for count, (name, files) in enumerate(
            (("the first study", studies.pop()), ("the FDG series", sorted(public("fdg-whole-body").glob("image/*")))),
            1,
        ):
            ours.send(files)
            until(lambda count=count: time.sleep(0.2) or ours.states() == ["done"] * count)
            entry = ours.entries()[-1]
            report(
                f"idle, {name}: last image to delivery, less the quiet period",
                f"{entry.changed - entry.last_image - QUIET_S:.1f} s",
            )
        start = time.time()
        commands = [ours.command([file for study in studies[n::5] for file in study]) for n in range(5)]
        senders = [subprocess.Popen(command, env={"TCP_NODELAY": "1"}) for command in commands]
        assert [sender.wait() for sender in senders] == [0] * 5
        until(lambda: time.sleep(1) or ours.states() == ["done"] * 52, 1800)
        waits = sorted(entry.changed - entry.last_image for entry in ours.entries()[2:])
        delivered = sum(modality == "SEG" for modality, _ in pacs.results()) - 2
        report("50 pelvic studies from 5 senders", f"{delivered} delivered in {time.time() - start:.0f} s")
        report("  last image to delivery", f"median {waits[25]:.0f} s, longest {waits[-1]:.0f} s")


def batch():
    folder, out = scratch(), scratch()
    for seed in range(10):
        write_suv(simulate(seed, PELVIS).study, folder / f"{seed:04d}.nii.gz")
    for number in range(10, 1000):
        (folder / f"{number:04d}.nii.gz").hardlink_to(folder / f"{number % 10:04d}.nii.gz")
    start, environment = time.perf_counter(), os.environ | {"MAMIP_THREADS": "1", "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(mamip("detect", folder, "-o", out), stdout=subprocess.PIPE, env=environment) as process:
        for count, _ in enumerate(process.stdout, 1):
            if count in (10, 100, 500, 990):
                report(f"memory after {count} scans", f"{psutil.Process(process.pid).memory_info().rss / 2**20:.0f} MB")
    done, seconds = len(list(out.glob("*/findings.json"))), time.perf_counter() - start
    report(f"{done} pelvic scans on one core", f"{seconds:.0f} s, {3600 * done / seconds:.0f} scans an hour")


if __name__ == "__main__":
    {"node": node, "batch": batch}[sys.argv[1]]()
