"""Networks for use from Python, outside the pipeline. They need the `train` extra."""
