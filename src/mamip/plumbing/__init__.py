"""Errors, files, threads, progress and workers. Nothing here knows of scans."""
