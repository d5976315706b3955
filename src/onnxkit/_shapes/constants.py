"""The type and, if it is small, the contents of a stored tensor. Weights are never touched."""

import math
import struct
from functools import lru_cache
from typing import Any

from onnxkit import _storage
from onnxkit._proto import SparseTensorProto, TensorProto
from onnxkit._shapes.expr import UNKNOWN
from onnxkit._shapes.scalars import FLOATS, FOLLOWED
from onnxkit._shapes.values import Value
from onnxkit._tensors import DTYPES
from onnxkit._wire import view_bytes
from onnxkit.errors import OnnxkitError

# Floats decide shapes only as scales and bounds, so longer lists of them are weights.
_MAX_FLOATS = 16
_STRUCT_CODES = {8: "b", 16: "h", 32: "i", 64: "q"}


@lru_cache(maxsize=1024)
def stored_type(dtype: int, dims: tuple[int, ...]) -> Value:
    return Value(dtype, tuple(dim if dim >= 0 else UNKNOWN for dim in dims))


def tensor_value(
    tensor: TensorProto | SparseTensorProto, model_path: "_storage.StrPath | None" = None
) -> Value:
    """Operators see a sparse tensor as the dense one that it stands for."""
    if isinstance(tensor, SparseTensorProto):
        return stored_type(tensor.values.data_type, tuple(tensor.dims))
    value = stored_type(tensor.data_type, tuple(tensor.dims))
    if value.dtype not in FOLLOWED or not value.is_small or not isinstance(count := value.size, int):
        return value
    if value.dtype in FLOATS and count > _MAX_FLOATS:
        return value
    try:
        data = _elements(tensor, count, model_path)
    except (OnnxkitError, OSError):
        return value  # Damaged or missing data is the checker's to report.
    return value if data is None or has_negative_zero(data) else Value(value.dtype, value.dims, data)


def has_negative_zero(data: tuple[Any, ...]) -> bool:
    """Such contents are not followed: they compare equal to others, and a memo would mix them up."""
    return 0 in data and any(item == 0 and math.copysign(1, item) < 0 for item in data)


def _elements(
    tensor: TensorProto, count: int, model_path: "_storage.StrPath | None"
) -> tuple[Any, ...] | None:
    element = DTYPES[tensor.data_type]
    raw: memoryview | bytes = view_bytes(tensor, "raw_data")
    if not raw and tensor.data_location == TensorProto.EXTERNAL:
        if model_path is None:
            return None
        raw = _storage.read_array(tensor, model_path=model_path).tobytes()
    if not raw:
        entries = getattr(tensor, element.field)
        numbers = tuple(entries) if len(entries) == count else None
    elif len(raw) != element.byte_size(count):
        numbers = None
    elif element.kind == "float":
        numbers = struct.unpack(f"<{count}{'f' if element.bits == 32 else 'd'}", raw)
    else:
        code = _STRUCT_CODES[element.bits]
        numbers = struct.unpack(f"<{count}{code if element.kind == 'int' else code.upper()}", raw)
    return tuple(int(bool(number)) for number in numbers) if numbers and element.kind == "bool" else numbers
