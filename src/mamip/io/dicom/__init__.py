"""Finds PET series among DICOM files, and converts them to SUV."""
