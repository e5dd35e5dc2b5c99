"""The Python API: what the commands do, as functions. `mamip` itself gives their names."""
