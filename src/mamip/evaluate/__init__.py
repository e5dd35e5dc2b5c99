"""This package scores predictions against a reference. It works without PyTorch."""
