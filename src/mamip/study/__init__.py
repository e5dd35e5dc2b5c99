"""This package repeats the paper's comparison, in which many methods are trained and scored on one split."""
