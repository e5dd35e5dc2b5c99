import subprocess
import sys

from tests.support import dicom, scans

SCRIPT = """
import gc, sys, mamip
from mamip.apps.warm_up import warm_up
from mamip.plumbing.jit import Kernel

def loaded():
    kernels = [x for x in gc.get_objects() if type(x) is Kernel]
    signatures = {(x.function.__name__, str(types)) for x in kernels for types in x.compiled().signatures}
    return signatures | {name.partition(".")[0] for name in sys.modules}

warm_up()
before = loaded()
(outcome,) = mamip.detect_all(sys.argv[1], sys.argv[2])
print(outcome.status, loaded() - before)
"""


def test_after_warming_up_a_scan_loads_no_further_kernel_or_library(tmp_path):
    dicom.save(dicom.of_scan(scans.body().study), tmp_path / "pet")
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path / "pet", tmp_path / "out"], text=True)
    assert printed.strip() == "done set()"
