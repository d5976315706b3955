"""The map of the ONNX messages, made from the field table. Operator schemas are in `defs`."""

from onnxkit._viewer.message_map import draw
from onnxkit._viewer.message_table import FieldInfo, MessageInfo, describe

__all__ = ["FieldInfo", "MessageInfo", "describe", "draw"]
