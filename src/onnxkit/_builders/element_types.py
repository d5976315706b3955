"""The table of element types, as `helper` offers it. An unknown type is a `KeyError`."""

from collections.abc import KeysView

from onnxkit._tensors import DTYPES, FIELD_TYPES, DType, element_type_of, np


def get_all_tensor_dtypes() -> KeysView[int]:
    """Every `TensorProto.DataType` value but UNDEFINED."""
    return DTYPES.keys()


def tensor_dtype_to_np_dtype(tensor_dtype: int) -> DType:
    """The NumPy dtype of an element type: `object` for strings, and ml_dtypes' where NumPy has none."""
    return DTYPES[tensor_dtype].dtype


def np_dtype_to_tensor_dtype(np_dtype: DType) -> int:
    """The element type of a NumPy dtype, in any byte order. One that ONNX lacks is a `ValueError`."""
    return element_type_of(np.dtype(np_dtype)).code


def tensor_dtype_to_field(tensor_dtype: int) -> str:
    """The typed field that holds an element type: "int32_data" for FLOAT16."""
    return DTYPES[tensor_dtype].field


def tensor_dtype_to_storage_tensor_dtype(tensor_dtype: int) -> int:
    """The element type of the entries of that field: INT32 for FLOAT16."""
    return FIELD_TYPES[DTYPES[tensor_dtype].field].code


def tensor_dtype_to_string(tensor_dtype: int) -> str:
    """The name of an element type, in the form "TensorProto.FLOAT"."""
    return f"TensorProto.{DTYPES[tensor_dtype].proto_name}"
