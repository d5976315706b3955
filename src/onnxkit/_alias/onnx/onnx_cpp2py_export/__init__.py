"""Stands for the compiled module of `onnx`, from which clients take the schemas."""

from onnxkit._alias.onnx.onnx_cpp2py_export import defs

__all__ = ["ONNX_ML", "defs"]

ONNX_ML = True
