"""Batches on several workers."""

import os
import subprocess
import sys

import psutil
import pytest
from distributed import Client, LocalCluster

import mamip
from mamip.plumbing.compiling import private_folder
from mamip.plumbing.threads import thread_count
from mamip.plumbing.workers import Workers
from tests.support import processes, scans


def results(out):
    return {path.parent.name: scans.findings_in(path.parent) for path in out.glob("[!.]*/findings.json")}


def test_a_cluster_that_loses_a_worker_gives_the_same_results(cohort, tmp_path):
    mamip.detect_all([cohort], tmp_path / "alone")
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill(*_):
            while victims:
                psutil.Process(victims.pop()).kill()

        outcomes = mamip.detect_all(
            [cohort], tmp_path / "together", scheduler=cluster.scheduler_address, on_outcome=kill
        )
    assert [outcome.ok for outcome in outcomes] == [True] * 7
    assert results(tmp_path / "together") == results(tmp_path / "alone")


def test_an_item_that_kills_its_workers_fails_by_name_and_alone():
    def work(number):
        return os._exit(1) if number == 2 else (number, os.environ["MAMIP_THREADS"])

    done = dict(Workers(2).map(work, range(6), lambda number, reason: (number, reason)))
    assert "worker died" in done.pop(2)
    assert list(done.values()) == [str(max(1, thread_count() // 2))] * 5


def test_two_runs_share_one_output_folder(cohort, tmp_path):
    runs = [
        subprocess.Popen(processes.mamip("detect", cohort, "-o", tmp_path), stdout=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    printed = "".join(run.communicate()[0] for run in runs)
    assert [run.returncode for run in runs] == [0, 0] and printed.count("skipped") == 7
    assert len(results(tmp_path)) == len((tmp_path / "summary.csv").read_text().splitlines()) - 1 == 7


def test_local_workers_need_neither_dask_nor_a_main_guard(cohort, tmp_path):
    (tmp_path / "distributed.py").write_text("raise ImportError")
    (tmp_path / "script.py").write_text(
        f"import mamip\nprint('once')\nprint(len(mamip.detect_all({str(cohort)!r}, 'out', workers=2)))"
    )
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert printed.split() == ["once", "7"] and len(results(tmp_path / "out")) == 7


def test_kernels_are_kept_where_only_their_user_can_write(tmp_path):
    assert (
        private_folder(tmp_path) == private_folder(tmp_path)
        and private_folder(tmp_path).stat().st_mode & 0o777 == 0o700
    )
    private_folder(tmp_path).chmod(0o777)
    with pytest.raises(PermissionError):
        private_folder(tmp_path)


def test_with_a_read_only_install_and_home_a_kernel_is_compiled_once(tmp_path):
    (tmp_path / "__pycache__").touch()  # no folder can be made there, even by root
    (tmp_path / "own.py").write_text(
        "from mamip.plumbing.jit import kernel\n"
        "double = kernel(lambda x: 2 * x)\n"
        "print(double(4), len(double.compiled().stats.cache_hits))"
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    env |= {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull, "TMPDIR": str(tmp_path)}
    assert [subprocess.check_output([sys.executable, tmp_path / "own.py"], env=env).split() for _ in range(2)] == [
        [b"8", b"0"],
        [b"8", b"1"],
    ]
