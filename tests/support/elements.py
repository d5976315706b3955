"""Sample arrays of every element type, made without onnxkit."""

import math

import ml_dtypes
import numpy as np
import onnx
import pytest

ELEMENT_TYPES = sorted(onnx.helper.get_all_tensor_dtypes())
NUMERIC_TYPES = [code for code in ELEMENT_TYPES if code != onnx.TensorProto.STRING]

every_type = pytest.mark.parametrize("code", ELEMENT_TYPES, ids=onnx.TensorProto.DataType.Name)
every_numeric_type = pytest.mark.parametrize("code", NUMERIC_TYPES, ids=onnx.TensorProto.DataType.Name)


def sample(code, shape):
    """Seeded values from the whole range of an integer type, or finite ones of any other."""
    random = np.random.default_rng(code)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
    count = math.prod(shape)
    if dtype.hasobject:
        values = np.array([["", "é", "word"][i % 3] for i in range(count)], object)
    elif dtype.kind == "b":
        values = random.random(count) < 0.5
    elif "int" in dtype.name:
        limits = ml_dtypes.iinfo(dtype)
        wide = np.int64 if limits.min else np.uint64
        values = random.integers(limits.min, limits.max, count, wide, endpoint=True)
    elif dtype.kind == "c":
        values = random.normal(size=count) + 1j * random.normal(size=count)
    elif code == onnx.TensorProto.FLOAT8E8M0:
        values = 2.0 ** random.integers(-20, 20, count)
    else:
        values = random.normal(0, 3, count)
    return values.astype(dtype).reshape(shape)


def assert_identical(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.hasobject:
        assert actual.tolist() == expected.tolist()
    else:
        assert actual.tobytes() == expected.tobytes()
