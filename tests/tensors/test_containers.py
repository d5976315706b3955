import numpy as np
import onnx
import pytest

from onnxkit import OptionalProto, SequenceProto, numpy_helper

A, B = np.float32([1, 2]), np.float32([[3]])
BACK = {"from_list": "to_list", "from_dict": "to_dict", "from_optional": "to_optional"}


@pytest.mark.parametrize(
    ("function", "value"),
    [
        ("from_list", []),
        ("from_list", [A, B]),
        ("from_list", [[A], [], [A, B]]),
        ("from_list", [{1: A}, {2: B}]),
        ("from_dict", {b"a": A, b"bc": B}),
        ("from_dict", {np.uint8(1): A}),
        ("from_dict", {1: 0.5}),
        ("from_optional", None),
        ("from_optional", A),
        ("from_optional", []),
        ("from_optional", {1: A}),
    ],
)
def test_containers_are_those_of_onnx(function, value):
    message = getattr(numpy_helper, function)(value, "c")
    assert message.SerializeToString() == getattr(onnx.numpy_helper, function)(value, "c").SerializeToString()
    np.testing.assert_equal(getattr(numpy_helper, BACK[function])(message), value)


def test_every_kind_nests_in_every_other():
    value = A
    for _ in range(10):
        value = [{b"key": [value, None]}]
    encoded = numpy_helper.from_optional(value).SerializeToString()
    np.testing.assert_equal(numpy_helper.to_optional(OptionalProto.FromString(encoded)), value)


def test_sparse_tensors_go_in_and_come_out_dense():
    sequence = numpy_helper.from_list([np.eye(3)], dtype=SequenceProto.SPARSE_TENSOR)
    assert list(sequence.sparse_tensor_values[0].values.dims) == [3]
    np.testing.assert_equal(numpy_helper.to_list(sequence), [np.eye(3)])


@pytest.mark.parametrize(
    ("function", "value", "error", "message"),
    [
        ("from_list", [A, [A]], TypeError, "mixes tensors and sequences"),
        ("from_dict", {}, ValueError, "empty"),
        ("from_dict", {1: A, "a": A}, TypeError, "keys .* mix int64 and string"),
        ("from_dict", {1.5: A}, TypeError, "not float64"),
        ("from_dict", {1: A, 2: np.int8([1])}, TypeError, "values .* mix float32 and int8"),
        ("from_dict", {"a": A, b"a": B}, ValueError, "same key"),
    ],
)
def test_what_a_container_cannot_hold_is_refused(function, value, error, message):
    with pytest.raises(error, match=message):
        getattr(numpy_helper, function)(value)


def test_a_damaged_map_loses_nothing_in_silence():
    damaged = numpy_helper.from_dict({1: A}, "m")
    damaged.keys.append(1)
    with pytest.raises(IndexError, match='"m" has 2 keys and 1 value'):
        numpy_helper.to_dict(damaged)
    damaged.values.tensor_values.append(numpy_helper.from_array(B))
    with pytest.raises(ValueError, match='"m" has the same key'):
        numpy_helper.to_dict(damaged)
