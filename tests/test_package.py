import subprocess
import sys

import pytest


@pytest.mark.parametrize("first", ["pass", "from mamip import {0}"])
@pytest.mark.parametrize(
    ("package", "module", "parameter"),
    [("simulate", "settings", "tracer"), ("evaluate", "matching", "reference"), ("train", "options", "cohort")],
)
def test_a_name_is_both_a_function_and_a_package(first, package, module, parameter):
    script = f"""
{first.format(package)}
import inspect, mamip.{package}.{module}
import mamip.{package}.{module} as module
assert mamip.{package}.{module} is module
assert {parameter!r} in inspect.signature(mamip.{package}).parameters and "Args:" in inspect.getdoc(mamip.{package})
try:
    mamip.{package}(unheard_of=1)
except TypeError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith(f"{package}()"), done.stderr
