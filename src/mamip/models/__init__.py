"""Model cards, the registry of architectures, and a folder for each family."""
