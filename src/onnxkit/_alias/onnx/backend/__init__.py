"""The interface that runtimes implement. onnxruntime derives its backend from `base`."""
