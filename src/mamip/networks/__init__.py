"""These networks can also be used from Python, outside the pipeline. They need the `train` extra."""
