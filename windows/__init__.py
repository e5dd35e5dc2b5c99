"""Builds the zip for Windows. `make windows` runs it."""
