"""Boxes that nnDetection predicted."""
