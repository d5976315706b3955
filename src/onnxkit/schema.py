"""The map of the ONNX messages, made from the field table. Operator schemas are in `defs`."""

from onnxkit._viewer.message_map import FieldInfo, MessageInfo, describe, draw

__all__ = ["FieldInfo", "MessageInfo", "describe", "draw"]
