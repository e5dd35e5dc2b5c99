"""A page of `mamip open` without a browser: it sends what a page sends, and keeps what it is told."""

import itertools
import json

from mamip import Region


class Tab:
    def __init__(self, worklist, name, page="a", **reader):
        """`reader` may give the `identity`, and say that this is the `second_read`."""
        self.reader = reader
        self.worklist, self.name, self.page, self.numbers = worklist, name, page, itertools.count(1)
        self.connect()

    def connect(self):
        self.connection = self.worklist.connect_to_scan(self.page, self.name, **self.reader)
        self.lesions, self.notes = {}, []
        return self.look()

    def look(self):
        self._take(self.connection.respond(""))
        return self

    def ask(self, action, **more):
        request = {"request": next(self.numbers), "action": action, "seen": self.told["progress"]["seen"]}
        return self._take(self.connection.respond(json.dumps(request | more)))

    def tries(self, kind, gesture=None, confirmed=False, **fields):
        return self.ask("edit", edit={"kind": kind, **fields}, gesture=gesture, confirmed=confirmed)

    def edit(self, kind, **fields):
        return self._done(self.tries(kind, **fields))

    def decide(self, decision, *ids):
        return self.edit("decide", ids=ids or list(self.lesions), decision=decision)

    def write(self, conclusion, **more):
        return self.edit("letter", fields={"conclusion": conclusion}, **more)

    def save(self):
        return self._done(self.ask("save"))

    def tries_to_sign(self, name="Anna Berg", reason=""):
        return self.ask("sign", signing={"shown": self.told["signing"]["shown"], "name": name, "reason": reason})

    def sign(self, name="Anna Berg", reason=""):
        return self._done(self.tries_to_sign(name, reason))

    def send(self):
        return self._done(self.ask("send", confirmed=True))

    @property
    def view(self):
        return self.told["view"]

    def regions(self, grid):
        return {number: Region.of_runs(grid, x["runs"]) for number, x in self.lesions.items() if x["counts"]}

    def _done(self, reply):
        assert reply["outcome"] == "done", reply["message"]
        return reply

    def _take(self, messages):
        for message in map(json.loads, messages):
            if "update" not in message:
                return message
            self.told = update = message["update"]
            if "lesions" in update["view"]:
                kept = {} if update["whole"] else {n: x for n, x in self.lesions.items() if n not in update["removed"]}
                self.lesions = kept | {lesion["id"]: lesion for lesion in update["view"]["lesions"]}
                self.notes += update["notes"]
        return None


class ComparisonTab(Tab):
    """`name` is the later scan's and the earlier one's, or two empty ones for a comparison's own folder."""

    def connect(self):
        self.connection = self.worklist.connect_to_comparison(self.page, *self.name, **self.reader)
        return self.look()

    def link(self, kind, **fields):
        return self.edit(kind, pair=self.view["pairs"][-1]["key"], **fields)
