"""The files in deploy/ start the node and the worklist from one settings file."""

import configparser
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pynetdicom
import yaml

from mamip.apps.worklist.access.accounts import Accounts
from tests.support.accounts import PASSWORD, quick_hashing, signed_in, write_certificate

DEPLOY = Path(__file__).parents[2] / "deploy"
UNITS = {"node": "mamip.service", "worklist": "mamip-worklist.service"}


def unit(name):
    parser = configparser.ConfigParser()
    parser.read(DEPLOY / UNITS[name])
    return parser


def arguments_of(name):
    return shlex.split(unit(name)["Service"]["ExecStart"])[1:]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_the_units_command_lines_run_with_the_shipped_settings(tmp_path):
    """Only the paths and the addresses are replaced."""
    dicom_port, out = free_port(), tmp_path / "results"
    url = f"https://127.0.0.1:{free_port()}"
    with ExitStack() as stack:
        pacs = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        settings = (DEPLOY / "node.toml").read_text()
        for shipped, here in {
            "/etc/mamip": tmp_path,
            "/var/lib/mamip": out,
            "0.0.0.0": "127.0.0.1",
            "https://mamip.example.org:8443": url,
            ":4242": f":{pacs.getsockname()[1]}",
            "= 11112": f"= {dicom_port}",
        }.items():
            assert shipped in settings
            settings = settings.replace(shipped, str(here))
        (tmp_path / "node.toml").write_text(settings)
        write_certificate(tmp_path)
        with quick_hashing():
            Accounts(out).add("aberg", "Anna Berg", PASSWORD)
        processes = []
        for name, when_ready in (("node", str(dicom_port)), ("worklist", url)):
            command = [
                sys.executable,
                "-m",
                "mamip",
                *(x.replace("/etc/mamip", str(tmp_path)) for x in arguments_of(name)),
            ]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            processes.append(process)
            assert when_ready in process.stdout.readline()

        caller = pynetdicom.AE("ORTHANC")
        caller.add_requested_context(pynetdicom.sop_class.Verification)
        association = caller.associate("127.0.0.1", dicom_port, ae_title="MAMIP")
        assert association.send_c_echo().Status == 0
        association.release()
        assert signed_in(url).get("").status_code == 200
        for process in processes:
            process.terminate()
        logs = [process.communicate(timeout=90)[0] for process in processes]
    assert "aberg signed in from 127.0.0.1" in logs[1] and "Traceback" not in "".join(logs)


def test_systemd_takes_the_units_and_one_starts_the_other(tool, tmp_path):
    for name in UNITS.values():
        (tmp_path / name).write_text((DEPLOY / name).read_text().replace("/opt/mamip/bin/mamip", sys.executable))
    command = [tool("systemd-analyze"), "verify", *(tmp_path / name for name in UNITS.values())]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0 and "mamip" not in checked.stderr
    assert UNITS["worklist"] in unit("node")["Unit"]["Wants"] and unit("worklist")["Unit"]["PartOf"] == UNITS["node"]


def test_docker_runs_the_same_commands():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    assert {name: service["command"] for name, service in services.items()} == {x: arguments_of(x) for x in UNITS}
