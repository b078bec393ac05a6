"""The network as a TensorFlow Lite file."""
