"""This package holds the model cards, the registry of architectures, and a folder for each family of models."""
