"""The dtype table in the form of `onnx._mapping`, which clients read although it is private."""

from typing import NamedTuple

from onnxkit._tensors import DTYPES, DType
from onnxkit.helper import tensor_dtype_to_storage_tensor_dtype, tensor_dtype_to_string


class TensorDtypeMap(NamedTuple):
    np_dtype: DType
    storage_dtype: int
    name: str


TENSOR_TYPE_MAP = {
    code: TensorDtypeMap(row.dtype, tensor_dtype_to_storage_tensor_dtype(code), tensor_dtype_to_string(code))
    for code, row in DTYPES.items()
}
