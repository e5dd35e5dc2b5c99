"""Checks DICOM objects against the standard, with dciodvfy."""

import subprocess


def dicom_errors(tool, *paths):
    """It can print an error and still succeed, so its words are read."""
    checks = [
        subprocess.run([tool("dciodvfy"), path], capture_output=True, text=True, errors="replace") for path in paths
    ]
    return [line for check in checks for line in (check.stdout + check.stderr).splitlines() if line.startswith("Error")]
