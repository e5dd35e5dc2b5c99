"""Voxels in space: grids, images, regions, and what is computed from them alone."""
