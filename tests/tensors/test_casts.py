import ml_dtypes
import numpy as np
import onnx
import pytest
from support.elements import NUMERIC_TYPES, assert_identical

from onnxkit import numpy_helper

DTYPES = [onnx.helper.tensor_dtype_to_np_dtype(code) for code in NUMERIC_TYPES]


@pytest.mark.filterwarnings("ignore::RuntimeWarning:onnx.numpy_helper")
@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
@pytest.mark.parametrize("saturate", [True, False])
def test_float8e8m0_agrees_with_onnx_at_every_exponent(mode, saturate):
    fractions = np.uint32([0, 1, 0x3FFFFF, 0x400000, 0x400001, 0x5FFFFF, 0x600000, 0x7FFFFF])
    singles = (np.arange(512, dtype=np.uint32)[:, None] << 23 | fractions).view(np.float32)
    doubles = np.array([1e-300, 1e300, 1 + 1e-12, 1.5 - 1e-12, -np.inf])
    for x in (singles, doubles, np.arange(9)):
        expected = onnx.numpy_helper.to_float8e8m0(x, saturate, mode)
        assert_identical(numpy_helper.to_float8e8m0(x, saturate, mode), expected)


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.kind not in "bc"], ids=str)
def test_saturate_cast_agrees_with_onnx(dtype):
    for x in (
        np.float32([0, 0.3, 1.5, 2.5, -2.7, 500, -500, 1e9, -1e9]),
        np.int32([0, 3, -3, 70000, -70000]),
    ):
        assert_identical(numpy_helper.saturate_cast(x, dtype), onnx.numpy_helper.saturate_cast(x, dtype))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64, ml_dtypes.int4])
def test_saturate_cast_reaches_the_exact_limits(dtype):
    limits = ml_dtypes.iinfo(dtype)
    cast = numpy_helper.saturate_cast(np.float32([1e30, np.inf, -1e30, np.nan]), dtype)
    assert cast.tolist() == [limits.max, limits.max, limits.min, 0]


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.kind in "iu"], ids=str)
def test_random_integers_are_those_of_onnx(dtype):
    expected = onnx.numpy_helper.create_random_int((2, 3), dtype, seed=7)
    assert_identical(numpy_helper.create_random_int((2, 3), dtype, seed=7), expected)
