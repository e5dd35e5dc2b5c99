"""Handles errors, files, threads, progress and workers. Nothing here knows of scans."""
