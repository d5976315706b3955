"""Stands for the compiled module of `onnx`, from which clients take schemas and exceptions."""

from onnxkit._alias.onnx.onnx_cpp2py_export import checker, defs

ONNX_ML = True
