import re
from urllib.request import urlopen

from tests.support.processes import mamip, running, until


def test_a_second_start_shows_the_first_worklist_and_a_killed_one_is_forgotten(cli, tmp_path, monkeypatch):
    from mamip.apps.worklist.personal import personal_worklist

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    with running(mamip("start", "--no-browser"), log := tmp_path / "log"):
        url = until(lambda: re.search(r"http://\S+(?=\n)", log.read_text()))[0]
        with urlopen(url) as page:
            assert page.status == 200
        assert url in cli("start", "--no-browser").out
    assert (tmp_path / "mamip-results").stat().st_mode & 0o077 == 0
    with personal_worklist() as worklist:
        assert worklist.url != url
        worklist.server.stop()
        worklist.server.run()
