"""What users call: the command line, the Python API, batches and the node."""
