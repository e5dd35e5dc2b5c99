"""Its two networks in PyTorch. `detect` runs their ONNX files."""
