"""Labelled cohorts, and their splits."""
