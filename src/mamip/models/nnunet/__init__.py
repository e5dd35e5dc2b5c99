"""nnU-Net, trained by mamip or by its own commands."""
