"""`onnx.tools`: small utilities for models."""
