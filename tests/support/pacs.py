"""A real Orthanc and a mamip node, both on loopback."""

import contextlib
import io
import json
import subprocess
import urllib.request

import pydicom

from mamip.apps.node.queue import Queue
from mamip.apps.pacs.settings import PacsSettings
from tests.support.processes import free_port, listens, mamip, running, until

DICOMWEB_PLUGIN = "/usr/share/orthanc/plugins/libOrthancDicomWeb.so"
PROTOCOLS = ("get", "move", "web")


def encoded(dataset):
    dataset.save_as(content := io.BytesIO(), enforce_file_format=True)
    return content.getvalue()


class Pacs:
    """`address` reaches it by DIMSE, and `url` by DICOMweb. It knows MAMIP at `move_port`, for C-MOVE."""

    def __init__(self, program, folder, **more_settings):
        self.program, self.folder, self.http, self.port = program, folder, free_port(), free_port()
        self.address = f"PACS@127.0.0.1:{self.port}"
        self.url, self.move_port = f"http://127.0.0.1:{self.http}/dicom-web", free_port()
        folder.mkdir(parents=True)
        settings = {"DicomAet": "PACS", "DicomPort": self.port, "HttpPort": self.http, "RemoteAccessAllowed": False}
        settings |= {"StorageDirectory": str(folder), "IndexDirectory": str(folder), "SyncStorageArea": False}
        settings |= {"Plugins": [DICOMWEB_PLUGIN], "DicomModalities": {"mamip": ["MAMIP", "127.0.0.1", self.move_port]}}
        (folder / "orthanc.json").write_text(json.dumps(settings | more_settings))

    @contextlib.contextmanager
    def up(self):
        with running(["env", "TCP_NODELAY=1", self.program, self.folder / "orthanc.json"], self.folder / "log"):
            until(lambda: listens(self.http) and listens(self.port))
            yield self

    def settings(self, protocol, **more):
        """Give mamip's settings for one of PROTOCOLS."""
        ways = {"get": {}, "move": {"move_port": self.move_port}, "web": {"address": self.url}}
        return PacsSettings(**{"address": self.address} | ways[protocol] | more)

    def add(self, datasets):
        for dataset in datasets:
            self.read("instances", encoded(dataset))

    def read(self, path, posted=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://127.0.0.1:{self.http}/{path}", posted).read()

    def get(self, path):
        return json.loads(self.read(path))

    def current(self, patient, modality):
        """The patient's reports or structure sets that no other one supersedes."""
        listed = [one for one in self.get("series?expand") if one["MainDicomTags"]["Modality"] == modality]
        found = [pydicom.dcmread(io.BytesIO(self.read(f"instances/{one['Instances'][0]}/file"))) for one in listed]
        cited = {tag.value for one in found for tag in one.iterall() if tag.keyword == "ReferencedSOPInstanceUID"}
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
