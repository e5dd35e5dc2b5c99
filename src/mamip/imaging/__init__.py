"""Holds grids, images and regions, and what is computed from them alone."""
