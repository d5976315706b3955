"""Holds none of the test cases of `onnx`. It is here because onnxscript imports its `__file__`."""
