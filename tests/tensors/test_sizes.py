import pytest
from support.elements import every_numeric_type, every_type, sample

from onnxkit import TensorProto, helper, numpy_helper
from onnxkit._tensors import byte_size, data_fault, tensor_bytes


@every_numeric_type
def test_typed_fields_give_the_bytes_of_raw_data(code):
    for count in (0, 1, 7):
        array = sample(code, (count,))
        raw, typed = numpy_helper.from_array(array), helper.make_tensor("w", code, [count], array)
        assert bytes(tensor_bytes(typed)) == bytes(tensor_bytes(raw)) == raw.raw_data
        assert byte_size(typed) == byte_size(raw) == len(tensor_bytes(typed))


@every_type
def test_sound_tensors_have_no_fault(code):
    for shape in [(), (0,), (3, 3)]:
        array = sample(code, shape)
        assert data_fault(numpy_helper.from_array(array)) is None
        assert data_fault(helper.make_tensor("w", code, shape, array)) is None


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"raw_data": b"123"}, "has 3 bytes in raw_data, but float32 [1] needs 4"),
        ({"float_data": [1, 2]}, "has 2 values in float_data, but float32 [1] needs 1"),
        (
            {"raw_data": b"1234", "float_data": [1]},
            "has data in more than one field: float_data and raw_data",
        ),
        ({"data_location": 1, "raw_data": b"1234"}, "is external, and also has data in raw_data"),
        ({"data_location": 1}, None),
        ({"segment": {"end": 2}}, "has the segment [0, 2), which is no range of its 1 element"),
    ],
)
def test_faults(fields, fault):
    assert data_fault(TensorProto(data_type=TensorProto.FLOAT, dims=[1], **fields)) == fault


def test_the_data_of_an_unknown_type_can_be_measured_and_moved():
    tensor = TensorProto(data_type=99, dims=[7], raw_data=b"abc")
    assert (byte_size(tensor), bytes(tensor_bytes(tensor))) == (3, b"abc")
