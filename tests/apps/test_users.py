"""`mamip users`, and what `mamip open` asks for before it serves other machines."""

import io
import json
import os
import stat
import sys
from datetime import datetime

import pytest
from cryptography.hazmat.primitives import serialization

from mamip.apps.worklist.access.accounts import Accounts
from mamip.apps.worklist.access.settings import WorklistSettings
from mamip.apps.worklist.server import Server
from tests.support.accounts import PASSWORD, authority, quick_hashing, write_certificate

TYPED = PASSWORD.encode()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "résultats"


@pytest.fixture
def users(cli, out, monkeypatch):
    def run(command, *arguments, stdin=TYPED, status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return cli("users", command, out, *arguments, status=status)

    return run


@pytest.fixture
def quickly():
    with quick_hashing():
        yield


def test_a_password_is_kept_only_as_a_slow_hash_in_a_private_folder(users, out):
    users("add", "ABerg", "--name", " Anna  Berg ", stdin=b"\xef\xbb\xbf" + TYPED + b"\r\n")
    accounts = Accounts(out)
    assert accounts.verified("aberg", PASSWORD).name == "Anna Berg"
    assert PASSWORD not in accounts.path.read_text() and "$argon2id$v=19$m=65536" in accounts.path.read_text()
    assert stat.S_IMODE(accounts.path.parent.stat().st_mode) == 0o700


def test_the_life_of_an_account(users, out, quickly):
    accounts = Accounts(out)
    users("add", "aberg", "--name", "Anna Berg")
    users("add", "HOSPITAL\\cdiaz", "--name", "Carlos Díaz", "--single-sign-on")
    assert not any(accounts.verified("hospital\\cdiaz", password) for password in ("", PASSWORD))
    users("password", "aberg", stdin=b"some other words\n")
    assert not accounts.verified("aberg", PASSWORD) and accounts.verified("aberg", "some other words")
    users("rename", "aberg", "--name", "Anna Lind")
    users("disable", "aberg")
    assert not accounts.verified("aberg", "some other words")
    assert [row.split() for row in users("list").out.splitlines()[2:]] == [
        ["aberg", "Anna", "Lind", "disabled"],
        ["hospital\\cdiaz", "Carlos", "Díaz", "proxy"],
    ]
    users("enable", "aberg")
    assert accounts.verified("aberg", "some other words")
    users("remove", "aberg")
    assert list(accounts.all()) == ["hospital\\cdiaz"]


def test_a_slip_is_refused_and_changes_nothing(users, out, quickly, cli):
    users("add", "aberg", "--name", "Anna Berg")
    before = Accounts(out).path.read_bytes()
    for arguments, stdin, words in (
        (["add", "ABERG", "--name", "Axel Berg"], TYPED, "already"),
        (["add", "a/b", "--name", "Axel Berg"], TYPED, "cannot be a login"),
        (["add", "axel", "--name", " "], TYPED, "full name"),
        (["add", "axel", "--name", "Axel Berg"], b"", "12 to"),
        (["password", "aberg"], b"aaaaaaaaaaaaaaaa", "too easy"),
        (["password", "aberg"], PASSWORD.encode("utf-16"), "UTF-8"),
        (["disable", "abreg"], b"", "no account 'abreg'"),
    ):
        assert words in users(*arguments, stdin=stdin, status=1).err
    assert Accounts(out).path.read_bytes() == before
    assert "not a folder" in cli("users", "add", out / "no/such", "axel", "--name", "Axel", status=1).err


def test_a_mistyped_or_swapped_folder_is_not_made(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results").mkdir()
    for folder, login, words in (("resutls", "aberg", "mean results?"), ("aberg", "results", "before the login")):
        assert words in " ".join(cli("users", "add", folder, login, "--name", "Anna Berg", status=1).err.split())
        assert not (tmp_path / folder).exists()


def test_a_password_is_asked_for_twice_at_a_terminal(cli, out, monkeypatch, quickly):
    typed = iter([PASSWORD, "another", PASSWORD, PASSWORD])
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("mamip.apps.cli.users.getpass", lambda prompt: next(typed))
    assert "differ" in cli("users", "add", out, "aberg", "--name", "Anna Berg", status=1).err
    cli("users", "add", out, "aberg", "--name", "Anna Berg")
    assert Accounts(out).verified("aberg", PASSWORD)


def test_root_writes_no_accounts_that_the_service_could_not_read(users, out, monkeypatch):
    out.mkdir()
    if os.geteuid() == 0:
        os.chown(out, 12345, -1)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert "sudo -u" in users("add", "aberg", "--name", "Anna Berg", status=1).err and not any(out.iterdir())


class TestOpen:
    @pytest.fixture
    def refusal(self, cli, out, monkeypatch, quickly):
        """Even if a check were missing, nothing would listen."""
        monkeypatch.setattr(Server, "__init__", lambda *_: pytest.fail("it would have started"))
        return lambda *options: " ".join(cli("open", out, *options, status=2).err.split())

    @pytest.mark.parametrize("host", ["0.0.0.0", "::"])
    def test_all_that_is_missing_is_said_at_once(self, refusal, out, host):
        said = refusal("--host", host)
        assert all(x in said for x in ("mamip users add", "--certificate FILE --key FILE", "--proxy", "--url https://"))
        assert not out.exists()

    def test_neither_accounts_nor_tls_will_do_alone(self, refusal, users, tmp_path):
        files, host = write_certificate(tmp_path), ("--host", "mamip.example.org")
        tls = ("--certificate", files["certificate"], "--key", files["key"])
        assert "mamip users add" in refusal(*host, *tls)
        assert "mamip users add" in refusal("--proxy", "127.0.0.1", "--url", "https://mamip.example.org")
        users("add", "aberg", "--name", "Anna Berg")
        assert "--certificate" in (said := refusal(*host)) and "users add" not in said
        assert "--proxy" in refusal(*host, *tls, "--login-header", "Remote-User")
        assert "one port" in refusal(*host, *tls, "--url", "https://mamip.example.org", "--port", 8443)
        users("disable", "aberg")
        assert "mamip users add" in refusal(*host, *tls)

    def test_a_certificate_that_cannot_be_used_is_refused_with_the_cause(self, refusal, users, tmp_path):
        users("add", "aberg", "--name", "Anna Berg")
        other_key = write_certificate(tmp_path)["key"].rename(tmp_path / "other.pem")
        certificate, key = write_certificate(tmp_path).values()
        (tmp_path / "locked.pem").write_bytes(
            serialization.load_pem_private_key(key.read_bytes(), None).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.BestAvailableEncryption(b"passphrase"),
            )
        )
        for files, words in (
            ((certificate, other_key), "another certificate's"),
            ((key, certificate), "PEM"),
            ((certificate, tmp_path / "locked.pem"), "passphrase"),
            ((certificate, tmp_path / "gone.pem"), "gone.pem cannot be read"),
        ):
            assert words in refusal("--certificate", files[0], "--key", files[1])

    def test_a_faulty_setting_is_named(self, refusal, tmp_path):
        for line in ('proxy = "0.0.0.0/0"', 'url = "http://a.test"', 'url = "https://a.test/mamip"', "idle = 5"):
            (tmp_path / "node.toml").write_text(f"[worklist]\n{line}\n")
            assert f"worklist.{line.split()[0]}" in refusal("--config", tmp_path / "node.toml")


def test_a_certificate_for_another_name_or_time_is_warned_of(tmp_path):
    settings = WorklistSettings(**write_certificate(tmp_path))
    assert (
        settings.certificate_warning("https://localhost:8443/")
        == settings.certificate_warning("https://127.0.0.1")
        == ""
    )
    for host in ("mamip.example.org", "127.0.0.2"):
        assert f"is not for {host}" in settings.certificate_warning(f"https://{host}/")
    expired = authority().issue_cert("localhost", not_after=datetime(2020, 1, 1))
    expired.private_key_and_cert_chain_pem.write_to_path(both := tmp_path / "both.pem")
    assert "has expired" in WorklistSettings(certificate=both).certificate_warning("https://localhost/")


def test_the_nodes_host_and_port_are_not_the_worklists(tmp_path):
    (path := tmp_path / "node.toml").write_text('host = "0.0.0.0"\nport = 11112\n')
    assert not WorklistSettings.load(path).needs_login and WorklistSettings.load(path).listening_port == 0
    path.write_text('\ufeff[worklist]\nurl = "https://Mamip.Example.org:443/"\nkey = "key.pem"', encoding="utf-8")
    settings = WorklistSettings.load(path)
    assert (settings.url, settings.listening_port) == ("https://mamip.example.org", 443)
    assert settings.key == tmp_path / "key.pem"


def test_accounts_in_format_1_open(out):
    stored = "$argon2id$v=19$m=8,t=1,p=1$CwT/HV+XKdY$4V+HFA"
    account = {"login": "aberg", "name": "Anna Berg", "password_hash": stored, "is_disabled": False, "stamp": "00"}
    (out / ".accounts").mkdir(parents=True)
    (out / ".accounts/accounts.json").write_text(json.dumps({"format": 1, "accounts": [account]}))
    assert Accounts(out).verified("aberg", "four plain words here").name == "Anna Berg"
