import random

import numpy as np
import pytest
from support.elements import assert_identical, every_type, sample

from onnxkit import TensorProto, helper, join_segments, split_tensor
from onnxkit.errors import TensorError
from onnxkit.numpy_helper import from_array, to_array


@pytest.fixture
def chunks():
    return list(split_tensor(from_array(np.arange(10, dtype=np.float32).reshape(2, 5), "w"), max_bytes=17))


def ranges(chunks):
    return [(chunk.segment.begin, chunk.segment.end) for chunk in chunks]


def test_chunks_have_element_offsets_and_the_full_dims(chunks):
    assert ranges(chunks) == [(0, 4), (4, 8), (8, 10)]
    assert all((chunk.name, list(chunk.dims)) == ("w", [2, 5]) for chunk in chunks)
    assert chunks[2].raw_data == np.float32([8, 9]).tobytes()


@every_type
def test_split_shuffle_and_join(code):
    for shape in [(), (0, 2), (7, 19)]:
        array = sample(code, shape)
        whole = from_array(array, "w")
        for tensor in (whole, helper.make_tensor("w", code, shape, array)):
            parts = [part.SerializeToString() for part in split_tensor(tensor, max_bytes=17)]
            parts = list(map(TensorProto.FromString, parts))
            assert all(len(part.raw_data) + sum(map(len, part.string_data)) <= 17 for part in parts)
            random.Random(0).shuffle(parts)
            assert join_segments(iter(parts)) == whole


def test_other_fields_survive():
    tensor = from_array(np.arange(4), "w")
    tensor.doc_string = "counts"
    helper.set_metadata_props(tensor, {"unit": "m"})
    assert join_segments(split_tensor(tensor, max_bytes=8)) == tensor


def test_a_segment_can_be_split_again(chunks):
    halves = list(split_tensor(chunks[1], max_bytes=8))
    assert ranges(halves) == [(4, 6), (6, 8)]
    assert join_segments([chunks[0], *halves, chunks[2]]) == join_segments(chunks)


@pytest.mark.parametrize("code", [TensorProto.INT4, TensorProto.UINT2, TensorProto.FLOAT6E2M3])
def test_packed_chunks_that_were_cut_inside_a_byte_are_joined(code):
    array = sample(code, (8,))
    parts = [
        helper.make_tensor("w", code, [end - begin], array[begin:end]) for begin, end in [(0, 3), (3, 8)]
    ]
    for part, bounds in zip(parts, [(0, 3), (3, 8)], strict=True):
        part.dims[0] = 8
        part.segment.begin, part.segment.end = bounds
    assert_identical(to_array(join_segments(parts)), array)


@pytest.mark.parametrize(
    ("picked", "message"),
    [
        ([1, 2], r'"w" has a gap.*\[0, 4\)'),
        ([0, 2], r"gap.*\[4, 8\)"),
        ([0, 1], r"gap.*\[8, 10\)"),
        ([0, 1, 1, 2], r'"w" has an overlap.*\[4, 8\)'),
        ([], "no segments"),
    ],
)
def test_a_gap_or_an_overlap_is_named(chunks, picked, message):
    with pytest.raises(TensorError, match=message):
        join_segments(chunks[index] for index in picked)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda chunk: setattr(chunk, "name", "v"), "different tensors"),
        (lambda chunk: setattr(chunk, "data_type", TensorProto.INT32), "different tensors"),
        (lambda chunk: chunk.dims.reverse(), "different tensors"),
        (lambda chunk: setattr(chunk, "raw_data", b"123"), r"3 bytes .* segment \[4, 8\)"),
        (lambda chunk: chunk.ClearField("segment"), "not a segment"),
    ],
)
def test_a_chunk_that_does_not_belong_is_refused(chunks, change, message):
    change(chunks[1])
    with pytest.raises(TensorError, match=message):
        join_segments(chunks)


@pytest.mark.parametrize(
    ("tensor", "max_bytes", "message"),
    [
        (from_array(np.zeros(2)), 0, "positive"),
        (from_array(np.zeros(2)), 7, "8 bytes that must stay whole"),
        (from_array(np.array(["a", "long"])), 3, "4 bytes that must stay whole"),
        (TensorProto(data_type=1, dims=[2], raw_data=b"1234"), 4, "needs 8"),
        (TensorProto(data_type=1, data_location=TensorProto.EXTERNAL), 4, "data file"),
    ],
)
def test_what_cannot_be_split_is_refused_before_the_first_chunk(tensor, max_bytes, message):
    with pytest.raises(TensorError, match=message):
        split_tensor(tensor, max_bytes=max_bytes)
