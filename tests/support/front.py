"""The worklist's own page without a browser: it posts what the page posts."""

import http.client
import json
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

from mamip.apps.worklist.server import Server
from tests.support.processes import until


class Refused(Exception):
    pass


class Front:
    def __init__(self, url):
        self.url, self.parts = url, urlsplit(url)

    def post(self, path, body=None, **headers):
        connection = http.client.HTTPConnection(self.parts.netloc, timeout=120)
        content = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
        connection.request("POST", f"{self.parts.path}.mamip/{path}", content, headers)
        response = connection.getresponse()
        text = response.read().decode()
        connection.close()
        if response.status >= 300:
            raise Refused(text)
        return json.loads(text or "null")

    def table(self, page=0, **query):
        return self.post("rows", {"query": query, "page": page})["table"]

    def announce(self, files):
        """`files` gives the content of each by its path."""
        return self.post("arrivals/drop", {"files": [{"path": path, "size": len(x)} for path, x in files.items()]})

    def send(self, files, piece=1 << 22):
        arrival, content = self.announce(files), b"".join(files.values())
        for offset in range(0, len(content), piece):
            self.post(f"arrivals/bytes/{arrival}/{offset}", content[offset : offset + piece])
        return arrival

    def ended(self, arrival):
        def look():
            return next(
                (x for x in self.post("rows")["arrivals"] if x["id"] == arrival and not x["is_under_way"]), None
            )

        return until(look)

    def drop(self, files, **how):
        return self.ended(self.send(files, **how))

    def answer(self, arrival, **answer):
        (asking,) = (scan for scan in arrival["scans"] if scan["question"])
        self.post("arrivals/answer", {"id": arrival["id"], "key": asking["key"], **answer})
        return self.ended(arrival["id"])


def files_below(folder):
    return {x.relative_to(folder.parent).as_posix(): x.read_bytes() for x in sorted(folder.rglob("*")) if x.is_file()}


@contextmanager
def front_of(worklist):
    server = Server(worklist)
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    try:
        yield Front(server.url)
    finally:
        server.stop()
        thread.join(60)
