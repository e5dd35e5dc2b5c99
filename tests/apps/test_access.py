"""The worklist for a department: nobody gets past the guard without a valid session, on any route."""

import json
import logging
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import mamip
from mamip.apps.worklist.access import login_guard, sessions
from mamip.apps.worklist.access.accounts import Accounts
from mamip.apps.worklist.identity import identity_of
from mamip.apps.worklist.server import Server
from mamip.apps.worklist.worklist import Worklist
from tests.support import scans
from tests.support.accounts import PASSWORD, Visitor, department, running, signed_in

MINUTE = 60
LIVE = "scan/live?page=a"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("department")
    mamip.detect_all(scans.save(scans.SMALL, folder / "scan.nii"), folder / "out", model=scans.PEAKS)
    return folder / "out"


@pytest.fixture(scope="module")
def server(out):
    with department(Worklist(out)) as started:
        yield started


@pytest.fixture
def later(monkeypatch):
    """Moves the sessions' clock on by some seconds."""
    passed = []
    monkeypatch.setattr(sessions, "time", lambda: time.time() + sum(passed))
    monkeypatch.setattr(login_guard, "_WATCH_S", 0.02)
    return passed.append


class EveryRoute:
    """The application's real table of routes, in which each endpoint only notes who has reached it."""

    def __init__(self, server, monkeypatch):
        self.reached, self.addresses = [], []
        # Without the application's middleware, such as the blinding, every refusal is the guard's.
        monkeypatch.setattr(server.application, "middleware_stack", server.application.router)
        for route in server.application.routes:
            assert isinstance(route, Route | WebSocketRoute), "the routes inside a mount would go untested"
            path = re.sub(r"\{\w+(:int)?[^}]*\}", lambda match: "1" if match[1] else "scan", route.path)[1:]
            methods = ["WS"] if isinstance(route, WebSocketRoute) else sorted(route.methods or ["GET", "POST"])
            self.addresses += [(method, path) for method in methods]
            monkeypatch.setattr(route, "app", self._note)

    async def _note(self, scope, receive, send):
        if scope["type"] == "http":
            self.reached.append(identity_of(Request(scope)))
            return await PlainTextResponse("reached")(scope, receive, send)
        self.reached.append(identity_of(page := WebSocket(scope, receive, send)))
        await page.accept()
        await page.close()

    def statuses(self, visitor, only=lambda method: True, **headers):
        """Ask for each address, and give the statuses. That of a WebSocket is its handshake's."""
        found = set()
        for method, path in filter(lambda address: only(address[0]), self.addresses):
            if method != "WS":
                found.add(visitor.request(method, path, headers=headers).status_code)
                continue
            try:
                with visitor.socket(path + "?page=a", **headers):
                    found.add(101)
            except InvalidStatus as refusal:
                found.add(refusal.response.status_code)
        return found


@pytest.fixture
def routes(server, monkeypatch):
    return EveryRoute(server, monkeypatch)


def test_a_reader_who_is_signed_in_reaches_every_route(server, routes):
    assert routes.statuses(signed_in(server.url)) == {200, 101}
    assert len(routes.reached) == len(routes.addresses) > 15
    assert {(x.login, x.name, x.is_verified) for x in routes.reached} == {("aberg", "Anna Berg", True)}


def test_no_route_is_reached_without_a_login(server, routes):
    visitor = Visitor(server.url)
    assert routes.statuses(visitor, **{"Remote-User": "aberg"}) == {401, 403} and routes.reached == []
    there, not_there = visitor.get("scan/report.html"), visitor.get("other/report.html")
    assert "Sign in" in there.text and there.text == not_there.text and "location" not in there.headers


@pytest.mark.parametrize("ending", ["idle", "too old", "signed out"])
def test_no_route_is_reached_with_a_session_that_has_ended(server, routes, later, ending):
    visitor = signed_in(server.url)
    if ending == "idle":
        later(31 * MINUTE)
    elif ending == "too old":
        for _ in range(24):
            later(29.9 * MINUTE)
            assert visitor.post(".mamip/session").json()["name"] == "Anna Berg"
        later(3 * MINUTE)
    else:
        kept = httpx.Cookies(visitor.cookies)
        assert visitor.post(".mamip/sign-out").status_code == 204
        visitor.cookies = kept
    assert routes.statuses(visitor) == {401, 403} and routes.reached == []
    assert visitor.post(".mamip/session").json()["name"] is None
    assert visitor.post(".mamip/password", json={"password": PASSWORD, "new_password": "x"}).status_code == 401


def test_no_route_is_reached_from_another_origin(server, routes):
    visitor = signed_in(server.url)
    for headers in (
        *({"Origin": origin} for origin in ("https://other.test", "null", "https://127.0.0.1:1")),
        {"Origin": server.url[:-1].replace("https", "http")},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "image"},
    ):
        assert routes.statuses(visitor, **headers) == {403}
        for route in server.guard.public.routes:
            assert {visitor.request(x, route.path, headers=headers).status_code for x in route.methods} == {403}
    assert routes.statuses(visitor, lambda method: method != "WS", Host="other.test") == {403}
    assert routes.reached == []
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert visitor.get("", headers=link).text == "reached"


def test_nothing_is_changed_without_the_csrf_token(server, routes):
    visitor, other = signed_in(server.url), Visitor(server.url)
    routes.addresses += [("POST", route.path) for route in server.guard.public.routes]
    for token in ("", "made up", other.headers["X-CSRFToken"]):
        statuses = routes.statuses(
            visitor, lambda method: method not in ("GET", "HEAD", "WS"), **{"X-CSRFToken": token}
        )
        assert statuses == {403} and routes.reached == []


def test_on_a_laptop_no_route_is_reached_without_the_secret_or_from_another_origin(out, monkeypatch):
    with running(Server(Worklist(out))) as laptop:
        routes = EveryRoute(laptop, monkeypatch)
        assert routes.statuses(Visitor(str(httpx.URL(laptop.url).join("/")))) == {403}
        assert routes.statuses(Visitor(laptop.url), Origin="http://other.test") == {403} and routes.reached == []
        assert routes.statuses(Visitor(laptop.url)) == {200, 101}
        assert not any(identity.is_verified for identity in routes.reached)


def test_what_a_page_fetches_by_itself_keeps_no_session_alive(server, later):
    visitor, fetched = signed_in(server.url), {"Sec-Fetch-Mode": "cors"}
    later(20 * MINUTE)
    assert visitor.get("scan/report.pdf").status_code == 200
    later(20 * MINUTE)
    assert visitor.get("scan/report.pdf", headers=fetched).status_code == 200
    assert visitor.get(".mamip/session").json()["name"]
    later(11 * MINUTE)
    assert visitor.get("scan/report.pdf", headers=fetched).status_code == 401


def test_cookies_stay_with_this_host_and_each_sign_in_has_a_new_session(server):
    visitor = signed_in(server.url)
    first = httpx.Cookies(visitor.cookies)
    cookies = visitor.sign_in(" ABerg ").headers.get_list("set-cookie")
    assert len(cookies) == 2
    for cookie in map(str.lower, cookies):
        assert cookie.startswith("__host-") and all(flag in cookie for flag in ("secure", "httponly", "samesite"))
    visitor.cookies = first
    assert visitor.get("").status_code == 401


def write(page, text):
    edit = {"kind": "letter", "fields": {"conclusion": text}}
    seen = json.loads(page.recv(60))["update"]["progress"]["seen"]
    page.send(json.dumps({"request": 1, "action": "edit", "seen": seen, "edit": edit}))
    while "reply" not in (message := json.loads(page.recv(60))):
        pass
    assert message["outcome"] == "done", message


def test_an_edit_bears_its_readers_login_and_only_that_reader_can_undo_it(server, out):
    with signed_in(server.url, "cdiaz").socket(LIVE) as page:
        write(page, "Two foci")
    last = json.loads((out / "scan/journal.jsonl").read_text().splitlines()[-1])
    assert last["author"] == "cdiaz"
    for login, can_undo in (("cdiaz", True), ("aberg", False)):
        with signed_in(server.url, login).socket(LIVE) as page:
            assert bool(json.loads(page.recv(60))["update"]["progress"]["undo"]) is can_undo


def test_a_page_does_not_go_on_under_the_next_readers_name(server):
    visitor = signed_in(server.url, "cdiaz")
    assert visitor.get("scan/report.pdf", headers={"X-Mamip-Reader": "aberg"}).status_code == 401
    with pytest.raises(InvalidStatus), visitor.socket(LIVE + "&reader=aberg"):
        pass


@pytest.mark.parametrize("ending", ["idle", "sign-out", "password", "disabled and enabled", "removed"])
def test_an_open_websocket_ends_with_its_session(server, out, later, ending):
    accounts, login = Accounts(out), ending.replace(" ", "-")
    accounts.add(login, "A Locum", PASSWORD)
    visitor, colleague = signed_in(server.url, login), signed_in(server.url)
    with visitor.socket(LIVE) as page:
        page.recv(60)
        {
            "idle": lambda: later(31 * MINUTE),
            "sign-out": lambda: visitor.post(".mamip/sign-out"),
            "password": lambda: accounts.set_password(login, "some other words"),
            "disabled and enabled": lambda: [accounts.set_disabled(login, x) for x in (True, False)],
            "removed": lambda: accounts.remove(login),
        }[ending]()
        with pytest.raises(ConnectionClosed) as closed:
            page.recv(10)
    assert closed.value.rcvd.code == 1008 and visitor.get("").status_code == 401
    assert colleague.get(".mamip/session").json()["name"] == (None if ending == "idle" else "Anna Berg")


def test_an_edit_that_is_sent_after_the_session_has_ended_is_not_made(server, out, later, monkeypatch):
    monkeypatch.setattr(login_guard, "_WATCH_S", 60)
    with signed_in(server.url).socket(LIVE) as page:
        seen = json.loads(page.recv(60))["update"]["progress"]["seen"]
        later(31 * MINUTE)
        edit = {"kind": "letter", "fields": {"conclusion": "Too late"}}
        page.send(json.dumps({"request": 1, "action": "edit", "seen": seen, "edit": edit}))
        with pytest.raises(ConnectionClosed):
            page.recv(10)
    with signed_in(server.url).socket(LIVE) as page:
        assert json.loads(page.recv(60))["update"]["progress"]["seen"] == seen


def test_a_reader_changes_their_password_and_other_pcs_are_signed_out(server, out):
    Accounts(out).add("efox", "Eva Fox", PASSWORD)
    here, there = signed_in(server.url, "efox"), signed_in(server.url, "efox")
    for current, wanted, status in (("wrong", "Två nya ord här", 400), (PASSWORD, "short", 409)):
        assert here.post(".mamip/password", json={"password": current, "new_password": wanted}).status_code == status
    assert here.post(".mamip/password", json={"password": PASSWORD, "new_password": "Två nya ord här"}).is_success
    assert [x.get(".mamip/session").json()["name"] for x in (here, there)] == ["Eva Fox", None]
    assert there.sign_in("efox").status_code == 400
    assert there.sign_in("efox", "Tva\u030a nya ord ha\u0308r").is_success


def test_nonsense_at_the_sign_in_is_answered(server):
    visitor = Visitor(server.url)
    for body, status in ((b"", 400), (b"[]", 400), (b'{"password": 1}', 400), (b"\xff", 400), (b" " * 9000, 413)):
        assert visitor.post(".mamip/sign-in", content=body).status_code == status


def test_damaged_accounts_let_nobody_in(server, out):
    visitor, path = signed_in(server.url), Accounts(out).path
    whole = path.read_bytes()
    path.write_bytes(whole[:40])
    status = visitor.get("").status_code
    path.write_bytes(whole)
    assert status == 503 and visitor.get(".mamip/session").json()["name"]


class TestGuessing:
    @pytest.fixture
    def url(self, out):
        with department(Worklist(out)) as started:
            yield started.url

    def test_guesses_at_one_login_are_slowed_whether_it_exists_or_not(self, url, caplog, monkeypatch):
        visitor, answers = Visitor(url), {}
        with caplog.at_level(logging.INFO), ThreadPoolExecutor(8) as together:
            for login in ("aberg", "my-secret-password"):
                replies = together.map(visitor.sign_in, [login] * 8, ["a wrong guess"] * 8)
                answers[login] = sorted((reply.status_code, reply.text) for reply in replies)
        assert answers["aberg"] == answers["my-secret-password"]
        assert [status for status, _ in answers["aberg"]] == [400] * 5 + [429] * 3
        assert "aberg from 127.0.0.1 failed" in caplog.text and "secret" not in caplog.text
        blocked = visitor.sign_in("ABERG")
        assert blocked.status_code == 429 and 0 < int(blocked.headers["Retry-After"]) <= 5 * MINUTE
        assert Visitor(url, "127.0.0.2").sign_in("aberg").is_success and visitor.sign_in("cdiaz").is_success
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + 5 * MINUTE + 1)
        assert visitor.sign_in("aberg").is_success

    def test_guesses_from_many_addresses_are_slowed_but_do_not_block_the_readers_usual_browser(self, url):
        usual = signed_in(url)
        for guesser in (Visitor(url, f"127.0.0.{number}") for number in (1, 2, 3)):
            assert [guesser.sign_in("aberg", "a wrong guess").status_code for _ in range(5)] == [400] * 5
        assert Visitor(url, "127.0.0.4").sign_in("aberg").status_code == 429
        assert usual.sign_in("aberg").is_success
        assert [usual.sign_in("aberg", "a wrong guess").status_code for _ in range(6)] == [400] * 5 + [429]

    def test_guesses_at_many_logins_are_slowed_whatever_address_they_claim(self, url):
        visitor, statuses = Visitor(url), []
        for number in range(31):
            visitor.headers["X-Forwarded-For"] = f"192.0.2.{number}"
            statuses.append(visitor.sign_in(f"reader{number}").status_code)
        assert statuses == [400] * 30 + [429]


class TestBehindProxy:
    """The test stands in for the proxy, at 127.0.0.2."""

    @contextmanager
    def proxied(self, out, **settings):
        with department(Worklist(out), url="https://Mamip.example.org", proxy="127.0.0.2", **settings) as server:
            yield server, f"http://127.0.0.1:{server.port}/"

    def test_single_sign_on_is_believed_only_from_the_proxy_and_for_an_account(self, out, monkeypatch):
        with self.proxied(out, login_header="Remote-User") as (server, url):
            routes, named = EveryRoute(server, monkeypatch), {"Host": "mamip.example.org", "Remote-User": "CDiaz"}
            claims = named | {"X-Forwarded-For": "127.0.0.2"}
            assert Visitor(url).get("", headers=claims).status_code == 403
            proxy = Visitor(url, "127.0.0.2", headers={"Host": "mamip.example.org"})
            for logins in ([], ["stranger"], [""], ["aberg", "cdiaz"]):
                assert proxy.get("", headers=[("Remote-User", login) for login in logins]).status_code == 401
            assert routes.reached == [] and proxy.get("", headers=named).text == "reached"
            assert (routes.reached[0].login, routes.reached[0].name) == ("cdiaz", "Carlos Díaz")
            assert [route.path for route in server.guard.public.routes] == ["/.mamip/session"]
            for address, status in (("127.0.0.1", 403), ("127.0.0.2", 101)):
                link = socket.create_connection(("127.0.0.1", server.port), source_address=(address, 0))
                try:
                    with connect(
                        f"ws://mamip.example.org/{LIVE}", sock=link, additional_headers={"Remote-User": "cdiaz"}
                    ):
                        assert status == 101
                except InvalidStatus as refusal:
                    assert refusal.response.status_code == status

    def test_guesses_are_counted_by_the_address_that_the_proxy_saw(self, out):
        with self.proxied(out) as (_, url):
            proxy = Visitor(url, "127.0.0.2", headers={"Host": "mamip.example.org"})
            proxy.headers["Cookie"] = f"__Host-mamip-csrf={proxy.headers['X-CSRFToken']}"
            assert proxy.get("", headers={"Remote-User": "aberg"}).status_code == 401
            for number in range(6):
                proxy.headers["X-Forwarded-For"] = f"198.51.100.{number}, 192.0.2.1:{5000 + number}"
                assert proxy.sign_in("aberg", "a wrong guess").status_code == (400 if number < 5 else 429)
            proxy.headers["X-Forwarded-For"] = "192.0.2.2"
            assert proxy.sign_in("aberg").is_success
