"""Reads and writes DICOM, volumes, masks and tables, and derives the SUV."""
