"""A real Orthanc and a mamip node, both on loopback."""

import contextlib
import io
import json
import subprocess
import urllib.request

import pydicom

from mamip.apps.node.queue import Queue
from tests.support.processes import free_port, listens, mamip, running, until


class Pacs:
    def __init__(self, program, folder):
        self.program, self.folder, self.http, self.port = program, folder, free_port(), free_port()
        self.address = f"PACS@127.0.0.1:{self.port}"
        folder.mkdir(parents=True)
        settings = {"DicomAet": "PACS", "DicomPort": self.port, "HttpPort": self.http, "RemoteAccessAllowed": False}
        settings |= {"StorageDirectory": str(folder), "IndexDirectory": str(folder), "SyncStorageArea": False}
        (folder / "orthanc.json").write_text(json.dumps(settings))

    @contextlib.contextmanager
    def up(self):
        with running([self.program, self.folder / "orthanc.json"], self.folder / "log"):
            until(lambda: listens(self.http) and listens(self.port))
            yield self

    def read(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://127.0.0.1:{self.http}/{path}").read()

    def get(self, path):
        return json.loads(self.read(path))

    def current(self, patient, modality):
        """The patient's reports or structure sets that no other one supersedes."""
        listed = [one for one in self.get("series?expand") if one["MainDicomTags"]["Modality"] == modality]
        found = [pydicom.dcmread(io.BytesIO(self.read(f"instances/{one['Instances'][0]}/file"))) for one in listed]
        cited = {own.value for one in found for own in one.iterall() if own.keyword == "ReferencedSOPInstanceUID"}
        return [one for one in found if one.PatientID == patient and one.SOPInstanceUID not in cited]

    def results(self):
        """Each series but the PET: its modality and number of instances."""
        found = [
            (series["MainDicomTags"]["Modality"], len(series["Instances"])) for series in self.get("series?expand")
        ]
        return sorted(entry for entry in found if entry[0] != "PT")


class Node:
    def __init__(self, out, storescu):
        self.out, self.storescu, self.port, self.log = out, storescu, free_port(), out.with_suffix(".log")

    @contextlib.contextmanager
    def up(self, *options, quiet=0.7):
        with running(
            mamip("serve", "-o", self.out, "--port", self.port, "--quiet-seconds", quiet, *options), self.log
        ) as process:
            until(lambda: listens(self.port) or process.poll() is not None)
            assert process.poll() is None, self.log.read_text()
            yield process

    def command(self, files, *options):
        return [self.storescu, "-aec", "MAMIP", "-R", *options, "127.0.0.1", str(self.port), *files]

    def send(self, files, *options):
        return subprocess.run(self.command(files, *options), capture_output=True, text=True, env={"TCP_NODELAY": "1"})

    def states(self):
        return [entry.state for entry in self.entries()]

    def entries(self):
        return Queue(self.out).entries("modality = 'PT'")
