"""Searches a PACS, retrieves studies from it and sends results to it, by DIMSE or by DICOMweb."""
