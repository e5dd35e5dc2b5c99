"""A node and a PACS in the test's own process, whose steps the test takes one at a time."""

import io
from contextlib import closing
from dataclasses import replace

import pynetdicom

import mamip
from mamip.apps.node.queue import Queue
from mamip.apps.node.reader import read_entry
from mamip.apps.node.sender import send_entry
from mamip.apps.node.settings import NodeSettings
from mamip.simulate import simulate
from mamip.store.output import OutputFolder
from tests.support import dicom, scans


def two_visits():
    """Give the series of a patient's two coarse scans, which can be compared. Each has several findings."""
    body = simulate(1, replace(scans.QUICK, coverage_mm=(-110, 300), voxels_mm=((8.0, 8.0),)), 0).study
    scan = scans.with_spot(scans.with_spot(body, (110, 10, 40), 14, 20), (-110, 10, 100), 12, 20)
    visits = (scan, "20250131"), (scans.with_suv(scan, 1.1 * scan.suv), "20250731")
    return [dicom.of_scan(study, PatientID="patient 0", **dicom.on_day(day)) for study, day in visits]


class SteppedNode:
    def __init__(self, out, model=scans.PEAKS):
        self.out, self.pipeline, self.stored = out, mamip.Pipeline(model), []
        entity = pynetdicom.AE("PACS")
        entity.supported_contexts = pynetdicom.AllStoragePresentationContexts
        entity.maximum_pdu_size = 0
        handlers = [(pynetdicom.evt.EVT_C_STORE, lambda event: self.stored.append(event.dataset) or 0)]
        self.pacs = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
        self.settings = NodeSettings(
            output=out,
            send_to=f"PACS@127.0.0.1:{self.pacs.server_address[1]}",
            send_objects=["sr"],
            send_flagged=True,
        )
        self.queue = Queue(out, create=True)

    def close(self):
        self.pacs.shutdown()
        self.queue.close()

    def receive(self, slices):
        for image in slices:
            image.save_as(content := io.BytesIO(), enforce_file_format=True)
            uids = image.StudyInstanceUID, image.SeriesInstanceUID, image.SOPInstanceUID
            self.queue.receive(content.getvalue(), image.PatientID, *uids, image.Modality)

    def read(self):
        for entry in self.queue.entries("state = 'waiting'"):
            read_entry(entry, self.queue, self.settings, self.pipeline, output := OutputFolder(self.out))
            output.write_summary()

    def send(self):
        for entry in self.queue.entries("state = 'unsent'"):
            send_entry(entry, self.queue, self.settings)

    def take(self, slices):
        """Receive a series, do all that follows, and give its PET's entry."""
        self.receive(slices)
        self.read()
        self.send()
        return self.entry

    @property
    def entry(self):
        with closing(Queue(self.out)) as queue:
            return queue.entries("modality = 'PT'")[-1]

    def reports(self):
        """Give the patient and all the text of each report in the PACS."""
        return [(sr.PatientID, " ".join(str(x.value) for x in sr.iterall() if x.VR == "UT")) for sr in self.stored]
