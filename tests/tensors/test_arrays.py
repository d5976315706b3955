import gc

import ml_dtypes
import numpy as np
import onnx
import pytest
from support.elements import assert_identical, every_numeric_type, every_type, sample

import onnxkit
from onnxkit import TensorProto, helper
from onnxkit.errors import TensorError
from onnxkit.numpy_helper import from_array, to_array, tobytes_little_endian

SHAPES = [(), (0,), (2, 0, 3), (1,), (2,), (3,), (5,), (4, 2), (3, 7, 3)]


def ours(tensor):
    return TensorProto.FromString(tensor.SerializeToString())


@every_type
def test_from_array_writes_what_onnx_writes(code):
    for shape in SHAPES:
        array = sample(code, shape)
        expected = onnx.numpy_helper.from_array(array, "w")
        assert from_array(array, "w").SerializeToString() == expected.SerializeToString()


@every_type
def test_to_array_reads_raw_data_and_typed_fields(code):
    for shape in SHAPES:
        array = sample(code, shape)
        assert_identical(to_array(ours(onnx.numpy_helper.from_array(array))), array)
        assert_identical(to_array(ours(onnx.helper.make_tensor("w", code, shape, array))), array)


@every_type
def test_any_layout_is_stored_in_row_major_order(code):
    array = sample(code, (4, 6))
    for view in (array.T, array[::-1, ::2], array[:, 0], np.broadcast_to(array[0], (3, 6))):
        assert_identical(to_array(from_array(view)), view.copy())


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "u4", "i8", "c8", "c16", ml_dtypes.bfloat16])
def test_big_endian_arrays_are_stored_little_endian(dtype):
    array = np.arange(6).astype(dtype)
    swapped = array.byteswap().view(array.dtype.newbyteorder(">"))
    assert from_array(swapped) == from_array(array)
    assert tobytes_little_endian(swapped) == array.tobytes()


@pytest.mark.parametrize("dtype", ["S", "U", ">U3", "O", "T"])
def test_every_string_dtype_gives_a_string_tensor(dtype):
    if dtype == "T" and np.__version__ < "2":
        pytest.skip("StringDType came with NumPy 2")
    tensor = from_array(np.array([["a", "bcd"]], dtype))
    assert tensor == TensorProto(data_type=TensorProto.STRING, dims=[1, 2], string_data=[b"a", b"bcd"])


def test_strings_lose_no_bytes():
    strings = np.array(["ends in zero\0", b"\xff not UTF-8"], object)
    assert_identical(to_array(from_array(strings)), strings)


def test_nan_payloads_and_negative_zero_survive():
    array = np.uint32([0x7FA00001, 0xFFC12345, 0x80000000]).view(np.float32)
    for tensor in (from_array(array), helper.make_tensor("w", TensorProto.FLOAT, [3], array)):
        assert_identical(to_array(ours(tensor)), array)


@pytest.mark.parametrize("count", [4, 2_000_000])
def test_from_array_takes_a_copy(count):
    array = np.ones(count, np.float32)
    tensor = from_array(array)
    array[:] = 2
    assert (to_array(tensor) == 1).all()


@pytest.mark.parametrize("count", [1024, 2_000_000])
def test_arrays_are_read_only_views_that_outlive_their_tensor(count):
    tensor = from_array(np.arange(count, dtype=np.int32))
    array = to_array(tensor)
    assert np.shares_memory(array, to_array(tensor))
    with pytest.raises(ValueError, match="WRITEABLE"):
        array.flags.writeable = True
    tensor.raw_data = b""
    del tensor
    gc.collect()
    assert_identical(array, np.arange(count, dtype=np.int32))


def test_an_array_decoded_from_integers_is_the_callers_own():
    tensor = helper.make_tensor("shape", TensorProto.INT64, [2], [1, 2])
    to_array(tensor)[0] = -1
    assert list(tensor.int64_data) == [1, 2]


@every_numeric_type
def test_too_much_or_too_little_data_is_refused(code):
    array = sample(code, (8,))
    for tensor in (from_array(array, "w"), helper.make_tensor("w", code, [8], array)):
        for size in (4, 12, 2**50):
            tensor.dims[0] = size
            with pytest.raises(TensorError, match=rf'"w" has .* but \w+ \[{size}\] needs'):
                to_array(tensor)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"data_type": 0}, "has no element type"),
        ({"data_type": 99}, "unknown element type 99"),
        ({"dims": [-1], "float_data": [1]}, "negative dimension -1"),
        ({"dims": [2**32, 2**32]}, "overflows"),
        ({"dims": [2**62] * 100_000}, "overflows"),
        ({"dims": [0, 2**62, 2**62]}, "NumPy cannot hold"),
        ({"dims": [2]}, r"has no data, but float32 \[2\] needs 2 elements"),
        ({"int64_data": [1]}, "in int64_data, but float32 belongs in float_data"),
        ({"data_type": TensorProto.STRING, "raw_data": b"a"}, "belong in string_data"),
        ({"dims": [2], "float_data": [1], "segment": {"begin": 0, "end": 1}}, "join_segments"),
    ],
)
def test_a_bad_tensor_is_named_with_its_fault(fields, message):
    with pytest.raises(ValueError, match=f'"w" .*{message}'):
        to_array(TensorProto(name="w", **{"data_type": TensorProto.FLOAT, **fields}))


@pytest.mark.parametrize("array", [np.zeros(1, "M8[s]"), np.zeros(1, "i4,i4"), np.array([1], object)])
def test_what_onnx_has_no_type_for_is_refused(array):
    with pytest.raises(TensorError):
        from_array(array)


def test_external_data_is_read_from_base_dir_and_the_tensor_is_unchanged(tmp_path):
    array = np.arange(4, dtype=np.float32)
    (tmp_path / "w.bin").write_bytes(array.tobytes())
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[4], data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="w.bin")
    before = tensor.SerializeToString()
    assert_identical(to_array(tensor, tmp_path), array)
    assert tensor.SerializeToString() == before
    with pytest.raises(ValueError, match="base_dir"):
        to_array(tensor)


def test_the_weights_of_real_models_agree_with_onnx(real_model):
    pairs = zip(
        onnxkit.load(real_model).graph.initializer, onnx.load(real_model).graph.initializer, strict=True
    )
    for tensor, reference in pairs:
        assert_identical(to_array(tensor), onnx.numpy_helper.to_array(reference))


def test_the_outputs_of_the_operator_cases_agree_with_onnx(operator_cases):
    for case in operator_cases:
        for value in case.outputs:
            if isinstance(value, onnx.TensorProto):
                assert_identical(to_array(ours(value)), onnx.numpy_helper.to_array(value))
            elif isinstance(value, np.ndarray):
                assert from_array(value) == ours(onnx.numpy_helper.from_array(value)), case.name
