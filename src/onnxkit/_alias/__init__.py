"""Living with the `onnx` package: standing in for it, or exchanging messages with it.

The `onnx` subpackage holds what exists only so that code written for `onnx` finds it, under the file
names that it has there. `finder` answers the imports, and `environment` gets `startup` into other processes.
"""

from onnxkit._alias.exchange import from_onnx, to_onnx
from onnxkit._alias.finder import install_as_onnx
