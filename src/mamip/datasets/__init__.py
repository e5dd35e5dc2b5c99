"""This package reads labelled cohorts and splits them by patient."""
