"""This package holds the 3D networks in PyTorch."""
