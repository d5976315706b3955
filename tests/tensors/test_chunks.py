import sys

import numpy as np
import pytest
from support.elements import every_numeric_type, sample

import onnxkit
from onnxkit import TensorProto, helper, numpy_helper
from onnxkit._tensors import CHUNK, byte_chunks, element_chunks, lazy_tensor, sample_elements
from onnxkit.errors import TensorError


@every_numeric_type
@pytest.mark.parametrize("count", [0, 5, 16, 43])
def test_the_pieces_are_the_same_whichever_field_holds_the_data(code, count):
    array = sample(code, (count,))
    raw = numpy_helper.from_array(array)
    pieces = [numpy_helper.from_array(array[start : start + 16]).raw_data for start in range(0, count, 16)]
    for tensor in (
        raw,
        helper.make_tensor("w", code, [count], array),
        lazy_tensor("w", code, [count], array.copy),
    ):
        assert list(map(bytes, byte_chunks(tensor, 16))) == pieces


@pytest.mark.parametrize("code", [TensorProto.INT4, TensorProto.FLOAT])
def test_elements_come_in_order(code):
    array = np.resize(sample(code, (101,)), 2 * CHUNK + 3)
    pieces = list(element_chunks(numpy_helper.from_array(array)))
    assert list(map(len, pieces)) == [CHUNK, CHUNK, 3]
    assert np.concatenate(pieces).tobytes() == array.tobytes()


def test_too_little_data_is_refused():
    tensor = TensorProto(name="w", data_type=TensorProto.INT8, dims=[2 * CHUNK], raw_data=bytes(CHUNK))
    with pytest.raises(TensorError, match='"w" has 65,536 bytes'):
        list(element_chunks(tensor))


def test_a_sample_spans_the_tensor():
    values = sample_elements(numpy_helper.from_array(np.arange(10 * CHUNK)))
    assert len(set(values)) == CHUNK and values[0] == 0 and values[-1] > 9.9 * CHUNK


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_mapped_pages_are_given_back(tmp_path):
    def resident():
        with open("/proc/self/statm") as statm:  # noqa: PTH123
            return int(statm.read().split()[1]) * 4096

    weight = numpy_helper.from_array(np.ones(64 << 20, np.uint8), "w")
    onnxkit.save(helper.make_model(helper.make_graph([], "g", [], [], [weight])), tmp_path / "m.onnx")
    (mapped,) = onnxkit.load(tmp_path / "m.onnx", mmap=True).graph.initializer
    before = resident()
    assert max(resident() for piece in element_chunks(mapped) if piece.all()) - before < 24 << 20
