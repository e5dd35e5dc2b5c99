import os
import subprocess
import sys

import numpy as np

from mamip.plumbing.jit import Kernel

HEAD = "from mamip.plumbing.jit import kernel\n"


def test_a_kernel_is_compiled_again_only_when_its_machine_code_would_change(tmp_path):
    (tmp_path / "outer.py").write_text(HEAD + "from inner import inner\nouter = kernel(lambda x: inner(x) + 1)\n")
    (tmp_path / "inner.py").write_text(HEAD + "from rules import GAIN\ninner = kernel(lambda x: GAIN * x)\n")
    (tmp_path / "rules.py").write_text("GAIN = 2\n")

    def value_and_cache_hits():
        script = "from outer import outer; print(outer(4), len(outer.compiled().stats.cache_hits))"
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env, text=True).split()

    assert value_and_cache_hits() == ["9", "0"]
    (tmp_path / "rules.py").write_text("GAIN = 2\nUNUSED = 7\n")
    assert value_and_cache_hits() == ["9", "1"]
    (tmp_path / "rules.py").write_text("GAIN = 10\n")
    assert value_and_cache_hits() == ["41", "0"]


def test_the_stamp_follows_constants_wherever_a_kernel_reads_them():
    def stamp(source, **names):
        return Kernel(eval(compile(source, __file__, "eval"), names)).stamp

    assert stamp("lambda: [A for _ in range(2)]", A=1) != stamp("lambda: [A for _ in range(2)]", A=1.0)
    assert stamp("lambda: A", A=np.arange(2000)) != stamp("lambda: A", A=np.r_[:1000, 0, 1001:2000])
    one, other = type(sys)("rules"), type(sys)("rules")
    one.GAIN, other.GAIN = 1, 2
    assert stamp("lambda: rules.GAIN", rules=one) != stamp("lambda: rules.GAIN", rules=other)
    assert stamp("lambda: A", A=1, B=1) == stamp("lambda: A", A=1, B=2)


def test_a_module_is_hidden_only_in_its_block_and_from_its_thread():
    script = """
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from mamip.plumbing.imports import hiding, import_lightly
import_lightly()
with hiding("colorsys", "sched"):
    print(ThreadPoolExecutor().submit(import_module, "sched").result().__name__)
    try:
        import colorsys
    except ImportError:
        print("hidden")
import colorsys
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["sched", "hidden"]
