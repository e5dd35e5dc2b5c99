"""This package trains and fine-tunes models. It needs the `train` extra."""
