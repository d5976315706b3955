"""Tensors and containers to and from NumPy arrays, as in `onnx.numpy_helper`."""

import functools
import os
from typing import Any, TypeAlias

from onnxkit import _tensors
from onnxkit._proto import MapProto, OptionalProto, SequenceProto, SparseTensorProto, TensorProto
from onnxkit._tensors import (
    Array,
    DType,
    from_array,
    from_dense,
    from_dict,
    from_list,
    from_optional,
    np,
    saturate_cast,
    to_float8e8m0,
)
from onnxkit.errors import ExternalDataError

__all__ = [
    "create_random_int",
    "from_array",
    "from_dense",
    "from_dict",
    "from_list",
    "from_optional",
    "saturate_cast",
    "to_array",
    "to_dense",
    "to_dict",
    "to_float8e8m0",
    "to_list",
    "to_optional",
    "tobytes_little_endian",
]

_Folder: TypeAlias = str | os.PathLike[str] | None


def to_array(tensor: TensorProto, base_dir: _Folder = None) -> Array:
    """The tensor's data: a read-only view where the bytes allow it. The tensor is left as it is.

    An external tensor needs `base_dir`, the folder of its model; "" is the working directory.
    """
    if tensor.data_location != TensorProto.EXTERNAL:
        return _tensors.to_array(tensor)
    from onnxkit._storage import holds_data, read_array

    if base_dir is None and not holds_data(tensor):
        subject = _tensors.describe(tensor.name)
        raise ExternalDataError(f"{subject} is in a data file. Give the model's folder as base_dir.")
    return read_array(tensor, base_dir or "")


def to_dense(sparse: SparseTensorProto, base_dir: _Folder = None) -> Array:
    """A sparse tensor as a full array, from either layout of indices."""
    return _tensors.to_dense(sparse, functools.partial(to_array, base_dir=base_dir))


def to_list(sequence: SequenceProto, base_dir: _Folder = None) -> list[Any]:
    """A sequence as a list of arrays, lists or dicts. Sparse tensors become dense."""
    return _tensors.to_list(sequence, functools.partial(to_array, base_dir=base_dir))


def to_dict(map_proto: MapProto, base_dir: _Folder = None) -> dict[Any, Any]:
    """A map as a dict, whose keys are `int` or `bytes`."""
    return _tensors.to_dict(map_proto, functools.partial(to_array, base_dir=base_dir))


def to_optional(optional: OptionalProto, base_dir: _Folder = None) -> Any | None:
    """What an optional holds, or `None`."""
    return _tensors.to_optional(optional, functools.partial(to_array, base_dir=base_dir))


def tobytes_little_endian(array: Array) -> bytes:
    """The array's bytes in row-major, little-endian order. Narrow elements are not packed."""
    return _tensors.little_endian(array).tobytes()


def create_random_int(input_shape: tuple[int, ...], dtype: DType, seed: int = 1) -> Array:
    """Seeded random integers, from as much of the dtype's range as int32 has."""
    if np.dtype(dtype).kind not in "iu":
        raise TypeError(f"{np.dtype(dtype)} is not an integer type.")
    wanted, int32 = np.iinfo(dtype), np.iinfo(np.int32)
    low, high = max(wanted.min, int32.min), min(wanted.max, int32.max)
    return np.random.RandomState(seed).randint(low, high, input_shape).astype(dtype)
