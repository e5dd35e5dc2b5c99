"""This package segments lesions: for detection, from a reader's point, at a threshold and under a volume rule."""
