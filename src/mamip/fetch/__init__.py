"""This package downloads what the user asks for by name. Nothing that reads a scan imports it."""
