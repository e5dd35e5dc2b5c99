"""MedSAM, as an outliner."""
