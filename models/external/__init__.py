"""Classifiers that a site brings: an ONNX folder, or a Python class."""
