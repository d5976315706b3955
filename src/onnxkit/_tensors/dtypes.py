"""The element types: their names, their widths, and where a tensor keeps them."""

import functools
import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from onnxkit._proto import TensorProto
from onnxkit.errors import TensorError


class _LateModule:
    """Imported on first use: NumPy takes longer to import than most models take to load."""

    def __init__(self, name: str) -> None:
        self._module_name = name

    def __getattr__(self, name: str) -> Any:
        value = getattr(importlib.import_module(self._module_name), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import numpy as np
else:
    np = _LateModule("numpy")

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
DType: TypeAlias = "np.dtype[Any]"


class ElementTypeError(TensorError, TypeError):
    """An element type is missing or unknown. `onnx` raises a `TypeError` for the first."""


class ElementType(NamedTuple):
    """One row of the table."""

    code: int
    name: str
    """As NumPy or ml_dtypes spells it, except for "string"."""
    kind: Literal["float", "int", "uint", "bool", "complex", "string"]
    bits: int
    """The width in `raw_data`, or 0 for strings, which have none."""
    field: str
    """The typed field of `TensorProto` that holds it."""
    module: Literal["numpy", "ml_dtypes"] = "numpy"

    @property
    def proto_name(self) -> str:
        """As `TensorProto.DataType` spells it: "FLOAT"."""
        return TensorProto.DataType.Name(self.code)

    @property
    def dtype(self) -> DType:
        return _numpy_dtype(self.code)

    @property
    def is_packed(self) -> bool:
        """Whether elements share bytes in `raw_data`."""
        return 0 < self.bits < 8

    def byte_size(self, count: int) -> int:
        """The length of `raw_data` for `count` elements."""
        return (count * self.bits + 7) // 8

    def entry_count(self, count: int) -> int:
        """The length of the typed field for `count` elements."""
        if self.bits in (2, 4):
            return self.byte_size(count)
        return 2 * count if self.kind == "complex" else count


_ROWS = (
    ElementType(TensorProto.FLOAT, "float32", "float", 32, "float_data"),
    ElementType(TensorProto.UINT8, "uint8", "uint", 8, "int32_data"),
    ElementType(TensorProto.INT8, "int8", "int", 8, "int32_data"),
    ElementType(TensorProto.UINT16, "uint16", "uint", 16, "int32_data"),
    ElementType(TensorProto.INT16, "int16", "int", 16, "int32_data"),
    ElementType(TensorProto.INT32, "int32", "int", 32, "int32_data"),
    ElementType(TensorProto.INT64, "int64", "int", 64, "int64_data"),
    ElementType(TensorProto.STRING, "string", "string", 0, "string_data"),
    ElementType(TensorProto.BOOL, "bool", "bool", 8, "int32_data"),
    ElementType(TensorProto.FLOAT16, "float16", "float", 16, "int32_data"),
    ElementType(TensorProto.DOUBLE, "float64", "float", 64, "double_data"),
    ElementType(TensorProto.UINT32, "uint32", "uint", 32, "uint64_data"),
    ElementType(TensorProto.UINT64, "uint64", "uint", 64, "uint64_data"),
    ElementType(TensorProto.COMPLEX64, "complex64", "complex", 64, "float_data"),
    ElementType(TensorProto.COMPLEX128, "complex128", "complex", 128, "double_data"),
    ElementType(TensorProto.BFLOAT16, "bfloat16", "float", 16, "int32_data", "ml_dtypes"),
    ElementType(TensorProto.FLOAT8E4M3FN, "float8_e4m3fn", "float", 8, "int32_data", "ml_dtypes"),
    ElementType(TensorProto.FLOAT8E4M3FNUZ, "float8_e4m3fnuz", "float", 8, "int32_data", "ml_dtypes"),
    ElementType(TensorProto.FLOAT8E5M2, "float8_e5m2", "float", 8, "int32_data", "ml_dtypes"),
    ElementType(TensorProto.FLOAT8E5M2FNUZ, "float8_e5m2fnuz", "float", 8, "int32_data", "ml_dtypes"),
    ElementType(TensorProto.UINT4, "uint4", "uint", 4, "int32_data", "ml_dtypes"),
    ElementType(TensorProto.INT4, "int4", "int", 4, "int32_data", "ml_dtypes"),
    ElementType(TensorProto.FLOAT4E2M1, "float4_e2m1fn", "float", 4, "int32_data", "ml_dtypes"),
    ElementType(TensorProto.FLOAT8E8M0, "float8_e8m0fnu", "float", 8, "int32_data", "ml_dtypes"),
    ElementType(TensorProto.UINT2, "uint2", "uint", 2, "int32_data", "ml_dtypes"),
    ElementType(TensorProto.INT2, "int2", "int", 2, "int32_data", "ml_dtypes"),
    ElementType(TensorProto.FLOAT6E2M3, "float6_e2m3fn", "float", 6, "int32_data", "ml_dtypes"),
    ElementType(TensorProto.FLOAT6E3M2, "float6_e3m2fn", "float", 6, "int32_data", "ml_dtypes"),
)

DTYPES: Mapping[int, ElementType] = {row.code: row for row in _ROWS}

FIELD_TYPES: Mapping[str, ElementType] = {
    "float_data": DTYPES[TensorProto.FLOAT],
    "int32_data": DTYPES[TensorProto.INT32],
    "string_data": DTYPES[TensorProto.STRING],
    "int64_data": DTYPES[TensorProto.INT64],
    "double_data": DTYPES[TensorProto.DOUBLE],
    "uint64_data": DTYPES[TensorProto.UINT64],
}
"""The typed fields, each with the type of its entries."""

DATA_FIELDS = ("raw_data", *FIELD_TYPES)

_BY_NAME = {row.name: row for row in _ROWS}


def element_type(code: int) -> ElementType:
    """The row for a `TensorProto.DataType` value."""
    try:
        return DTYPES[code]
    except KeyError:
        raise ElementTypeError(f"{code} is not an ONNX element type.") from None


def element_type_of(dtype: DType) -> ElementType:
    """The row for a NumPy dtype, in any byte order. Objects count as strings."""
    return DTYPES[TensorProto.STRING] if dtype.kind in "OSUT" else _numeric_type_of(dtype)


@functools.lru_cache(maxsize=128)
def _numeric_type_of(dtype: DType) -> ElementType:
    if dtype.name not in _BY_NAME:
        raise ElementTypeError(f"ONNX has no element type for NumPy's {dtype}.")
    return _BY_NAME[dtype.name]


@functools.cache
def _numpy_dtype(code: int) -> DType:
    row = DTYPES[code]
    if row.module == "numpy":
        return np.dtype(object if row.kind == "string" else row.name)
    dtype: DType = np.dtype(getattr(importlib.import_module(row.module), row.name))
    return dtype
