"""The paper's 16 detectors."""
