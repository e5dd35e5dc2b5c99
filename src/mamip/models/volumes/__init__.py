"""MONAI's 3D networks."""
