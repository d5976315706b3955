"""`onnx.tools`: what `onnxkit.tools` has, and `replace_constants`."""

from onnxkit.tools import update_model_dims
