"""Finds PET series among DICOM files, and converts them to SUV."""

from importlib import import_module

from mamip.plumbing.imports import hiding

with hiding("requests", "tqdm"):  # pydicom would download its test files with them
    import_module("pydicom")
