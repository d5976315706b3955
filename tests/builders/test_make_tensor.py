import ml_dtypes
import numpy as np
import onnx
import pytest
from support.elements import assert_identical, every_numeric_type, every_type, sample

from onnxkit import TensorProto, helper, numpy_helper


def assert_agrees(*arguments):
    expected = onnx.helper.make_tensor("w", *arguments)
    assert helper.make_tensor("w", *arguments).SerializeToString() == expected.SerializeToString()


@every_type
def test_arrays_and_lists_agree_with_onnx(code):
    for shape in [(), (0,), (1,), (5,), (3, 3)]:
        array = sample(code, shape)
        for values in (array, array.T, array.tolist(), array.ravel().tolist()):
            assert_agrees(code, shape, values)


@every_numeric_type
def test_raw_arrays_and_bytes_agree_with_onnx(code):
    array = sample(code, (3, 3))
    for values in (array, array.T, onnx.numpy_helper.from_array(array).raw_data):
        assert_agrees(code, (3, 3), values, True)


@every_numeric_type
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_values_are_cast_as_in_onnx(code):
    assert_agrees(code, [3], [True, 0, 1.7])
    if "float" in helper.tensor_dtype_to_np_dtype(code).name:
        assert_agrees(code, [7], [1e9, -1e9, 1e300, np.inf, -np.inf, np.nan, 0.3])


def test_negative_int4_packs_into_unsigned_bytes():
    assert list(helper.make_tensor("w", TensorProto.INT4, [3], [-8, -1, -3]).int32_data) == [0xF8, 0x0D]


def test_an_array_of_the_right_type_is_kept_bit_for_bit():
    array = np.array([np.inf, -0.0], ml_dtypes.float8_e5m2)
    assert_identical(
        numpy_helper.to_array(helper.make_tensor("w", TensorProto.FLOAT8E5M2, [2], array)), array
    )


@every_numeric_type
@pytest.mark.parametrize("raw", [False, True])
def test_the_tensor_does_not_follow_changes_to_the_array(code, raw):
    array = sample(code, (300,))
    tensor = helper.make_tensor("w", code, [300], array, raw)
    array[:] = array[0]
    assert_identical(numpy_helper.to_array(tensor), sample(code, (300,)))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((TensorProto.FLOAT, [2], [1]), ValueError, r'"w" was given 1 value, but float32 \[2\] needs 2'),
        ((TensorProto.INT4, [3], [1, 2, 3, 4]), ValueError, "4 values"),
        ((TensorProto.FLOAT, [1], b"123", True), ValueError, "3 bytes"),
        ((TensorProto.FLOAT, [-1, -1], [1]), ValueError, "negative"),
        ((TensorProto.FLOAT, [1], [1.0], True), TypeError, "bytes or an array"),
        ((TensorProto.STRING, [1], b"a", True), TypeError, "cannot be raw"),
        ((TensorProto.STRING, [1], [1]), TypeError, "type int"),
        ((TensorProto.INT64, [1], [2**63]), OverflowError, None),
        ((99, [1], [1]), ValueError, "99 is not an ONNX element type"),
    ],
)
def test_values_that_do_not_fit_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        helper.make_tensor("w", *arguments)


@pytest.mark.parametrize("code", [TensorProto.FLOAT, TensorProto.INT64, TensorProto.FLOAT16])
def test_the_fields_of_another_message_serve_as_dims_and_values(code):
    source = helper.make_tensor("w", TensorProto.INT64, [1, 2], [3, 4])
    assert numpy_helper.to_array(helper.make_tensor("w", code, source.dims, source.int64_data)).tolist() == [
        [3, 4]
    ]
