"""This package simulates labelled PSMA scans."""

from mamip.simulate.phantom import simulate
from mamip.simulate.settings import PRESETS, Settings

__all__ = ["PRESETS", "Settings", "simulate"]
