"""Small servers on loopback that answer as a faulty PACS would, and tiny studies to fill a PACS with."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np
import pynetdicom
from pynetdicom import evt

from mamip.apps.pacs.archive import Archive
from mamip.apps.pacs.dimse import _SEND_AT_ONCE
from mamip.apps.pacs.settings import PacsSettings
from mamip.apps.pacs.transport import UNCOMPRESSED, VOLUME_CLASSES
from tests.support import dicom
from tests.support.pacs import encoded

_KEYS = {
    "STUDY": ("StudyInstanceUID", "PatientID", "PatientName", "StudyDate", "AccessionNumber", "IssuerOfPatientID"),
    "SERIES": ("SeriesInstanceUID", "StudyInstanceUID", "Modality", "SeriesNumber"),
    "IMAGE": ("SOPInstanceUID", "SeriesInstanceUID", "SOPClassUID", "InstanceNumber"),
}


def tiny_pet(patient="P1", day="20250131", tracer="F-18 PSMA", slices=3, **changes):
    pet = dicom.series(np.ones((4, 4, slices)), PatientID=patient, **dicom.on_day(day), **changes)
    for image in pet:
        image.RadiopharmaceuticalInformationSequence[0].Radiopharmaceutical = tracer
    return pet


class Catalogue:
    """It ignores every key but the UIDs, as the worst PACS does. Tests replace its methods to make it worse."""

    def __init__(self):
        self.images, self.stored, self.asked = [], [], []
        self.states_counts = True
        self.woken = threading.Event()
        """A server that is to fall silent waits for this."""

    def selected(self, keys):
        uids = {keyword: value for keyword, value in keys.items() if keyword.endswith("InstanceUID") and value}
        return [image for image in self.images if all(image.get(keyword) == uid for keyword, uid in uids.items())]

    def matches(self, level, keys):
        groups = {}
        for image in self.selected(keys):
            groups.setdefault(image.get(_KEYS[level][0]), []).append(image)
        answers = [dicom.item(**{key: x[0].get(key) for key in _KEYS[level] if key in x[0]}) for x in groups.values()]
        for answer, images in zip(answers, groups.values()):
            answer.SpecificCharacterSet = "ISO_IR 192"
            if level == "STUDY":
                answer.ModalitiesInStudy = sorted({image.Modality for image in images})
            if level == "SERIES" and self.states_counts:
                answer.NumberOfSeriesRelatedInstances = len(images)
        return answers

    def sent(self, keys):
        return self.selected(keys)

    def archive(self, **settings):
        return Archive(PacsSettings(address=self.address, **settings))


class OddDimse(Catalogue):
    def __init__(self):
        super().__init__()
        self.entity = pynetdicom.AE("PACS")
        for context in pynetdicom.QueryRetrievePresentationContexts:
            self.entity.add_supported_context(context.abstract_syntax)
        for kind in (*VOLUME_CLASSES, "1.2.840.10008.5.1.4.1.1.88.33"):
            self.entity.add_supported_context(kind, list(UNCOMPRESSED), scu_role=True, scp_role=True)
        self.start()

    def start(self, tls=None):
        handlers = [(evt.EVT_C_FIND, lambda event: self.find(event)), (evt.EVT_C_GET, lambda event: self.get(event))]
        handlers += [(evt.EVT_C_STORE, lambda event: self.store(event.dataset)), _SEND_AT_ONCE]
        server = self.entity.make_server(("127.0.0.1", 0), ssl_context=tls, evt_handlers=handlers)
        self.entity._servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.address = f"PACS@127.0.0.1:{server.server_address[1]}"

    def keys(self, event):
        self.asked.append({element.keyword: str(element.value or "") for element in event.identifier})
        return self.asked[-1]

    def find(self, event):
        return ((0xFF00, match) for match in self.matches(event.identifier.QueryRetrieveLevel, self.keys(event)))

    def get(self, event):
        yield len(images := self.sent(self.keys(event)))
        yield from ((0xFF00, image) for image in images)

    def store(self, dataset):
        self.stored.append(dataset)
        return 0

    def close(self):
        self.woken.set()
        self.entity.shutdown()


class OddWeb(Catalogue):
    """An answer is a status, headers and a body. Without a Content-Length, a body ends where the connection does."""

    def __init__(self):
        super().__init__()
        self.page, self.headers, odd = 1000, [], self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                odd.headers.append(self.headers)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, headers, content = odd.answer(self.command, self.path, body)
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_OPTIONS = answer

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.handle_error = lambda *_: None
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        self.address = f"http://127.0.0.1:{self.server.server_address[1]}/web"

    def answer(self, method, target, body):
        if method != "GET":
            return self.store(body) if method == "POST" else (405, {}, b"")
        steps = list(map(unquote, urlsplit(target).path.split("/")[2:]))
        keys = dict(zip(("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"), steps[1::2]))
        self.asked.append(keys := keys | dict(parse_qsl(urlsplit(target).query)))
        return self.find(list(_KEYS)[len(steps) // 2], keys) if len(steps) % 2 else self.get(keys)

    def find(self, level, keys):
        remaining = self.matches(level, keys)[int(keys.get("offset", 0)) :]
        more = f"299 web: There are {len(remaining) - self.page} additional results that can be requested"
        warning = {"Warning": more} if len(remaining) > self.page else {}
        return as_json(200, remaining[: self.page], **warning) if remaining else (204, {}, b"")

    def get(self, keys):
        parts = (b"--edge\r\nContent-Type: application/dicom\r\n\r\n%b\r\n" % encoded(x) for x in self.sent(keys))
        kind = 'multipart/related; type="application/dicom"; boundary=edge'
        return 200, {"Content-Type": kind}, b"".join(parts) + b"--edge--"

    def store(self, body):
        self.stored.append(body)
        return 200, {}, b""

    def close(self):
        self.woken.set()
        self.server.shutdown()
        self.server.server_close()


def as_json(status, content, **headers):
    content = [one.to_json_dict() for one in content] if isinstance(content, list) else content.to_json_dict()
    return status, {"Content-Type": "application/dicom+json; charset=utf-8", **headers}, json.dumps(content).encode()
