"""DICOM in and out, SUV, volumes, masks and tables."""
