import copy
import pickle
import weakref

import numpy as np
import pytest
from support.elements import every_numeric_type, sample

import onnxkit
from onnxkit import GraphProto, TensorProto, _wire, helper, numpy_helper
from onnxkit._tensors import byte_size, data_fault, is_lazy, lazy_tensor, lazy_tensors
from onnxkit.errors import TensorError

every_size = pytest.mark.parametrize("count", [1, 300, 5000])


def ramp(count, name="w"):
    return lazy_tensor(name, np.float32, [count], lambda: np.arange(count, dtype=np.float32))


def fail():
    raise ZeroDivisionError


def model_of(*tensors):
    return helper.make_model(helper.make_graph([], "g", [], [], tensors))


@every_numeric_type
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5), (70, 90)])
def test_it_reads_as_the_tensor_of_its_array(code, shape):
    array = sample(code, shape).T
    lazy, eager = lazy_tensor("w", code, array.shape, lambda: array), numpy_helper.from_array(array, "w")
    assert lazy == eager and eager == lazy
    assert lazy.raw_data == eager.raw_data
    assert lazy.SerializeToString() == eager.SerializeToString()
    assert numpy_helper.to_array(lazy).tobytes() == numpy_helper.to_array(eager).tobytes()
    assert pickle.loads(pickle.dumps(lazy)) == eager


@every_size
def test_copies_sizes_and_searches_compute_nothing(count):
    tensor = lazy_tensor("w", TensorProto.FLOAT, [count], fail)
    model, merged = model_of(tensor), TensorProto(doc_string="d")
    merged.MergeFrom(tensor)
    copies = [merged, copy.deepcopy(model).graph.initializer[0], *_wire.find_all(model, TensorProto)]
    assert [is_lazy(each) and each.HasField("raw_data") for each in copies] == [True] * 3
    assert model.ByteSize() == model_of(numpy_helper.from_array(np.ones(count, np.float32), "w")).ByteSize()
    assert (byte_size(tensor), data_fault(tensor)) == (4 * count, None)
    assert model == copy.copy(model)
    onnxkit.checker.check_model(model)


def test_lazy_attributes_never_share_a_key():
    tensors = [lazy_tensor("w", np.int8, [1], fail) for _ in range(2)]
    graph = GraphProto(node=[helper.make_node("Constant", [], ["y"], value=each) for each in tensors])
    assert len(set(_wire.rows(graph.node, "attribute"))) == 2


@every_size
def test_other_values_are_unequal(count):
    other = lazy_tensor("w", np.float32, [count], lambda: np.full(count, -1, np.float32))
    assert model_of(ramp(count)) == model_of(ramp(count)) != model_of(other)
    assert GraphProto(initializer=[other, ramp(count)]).initializer.index(ramp(count)) == 1


@pytest.mark.parametrize("external", [False, True])
def test_a_save_computes_each_tensor_once_and_lets_it_go(tmp_path, external):
    made, alive = [], []

    def compute():
        alive.append(sum(array() is not None for array in made))
        array = np.full(5000, len(made), np.int32)
        made.append(weakref.ref(array))
        return array

    model = model_of(*(lazy_tensor(f"w{index}", np.int32, [5000], compute) for index in range(6)))
    onnxkit.save(model, tmp_path / "m.onnx", save_as_external_data=external)
    saved = onnxkit.load(tmp_path / "m.onnx").graph.initializer
    assert [set(numpy_helper.to_array(tensor)) for tensor in saved] == [{index} for index in range(6)]
    assert len(made) == 6 and max(alive) <= 1


@pytest.mark.parametrize(
    "read", [lambda t: t.raw_data, TensorProto.SerializeToString, numpy_helper.to_array, ramp(3).__eq__, str]
)
def test_an_exception_passes_through(read):
    with pytest.raises(ZeroDivisionError):
        read(lazy_tensor("w", np.float32, [3], fail))


def test_a_failed_computation_leaves_the_old_file(tmp_path):
    (tmp_path / "m.onnx").write_bytes(b"old")
    with pytest.raises(ZeroDivisionError):
        onnxkit.save(model_of(ramp(5000), lazy_tensor("v", np.int8, [1], fail)), tmp_path / "m.onnx")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("array", [np.zeros((2, 3), np.int32), np.zeros((3, 2), np.float32)])
def test_an_array_of_another_type_or_shape_is_refused(array):
    with pytest.raises(TensorError, match=r'"w" is float32 \[2, 3\], but was computed as'):
        numpy_helper.to_array(lazy_tensor("w", np.float32, [2, 3], lambda: array))


@pytest.mark.parametrize("read", [lambda m: m.SerializeToString(), model_of(ramp(3), ramp(3)).__eq__])
def test_a_computation_may_change_the_model_that_is_being_read(read):
    def compute():
        model.Clear()
        return np.arange(3, dtype=np.float32)

    model = model_of(*(lazy_tensor("w", np.float32, [3], compute) for _ in range(2)))
    assert read(model) == read(model_of(ramp(3), ramp(3)))


def test_tensors_of_one_computation_share_it_until_another_runs():
    runs = []

    def pair(number):
        def compute():
            runs.append(number)
            return np.int8([number]), np.float32(-number)

        return lazy_tensors([("q", np.int8, [1]), ("scale", np.float32, [])], compute)

    (q1, scale1), (q2, scale2) = pair(1), pair(2)
    values = [numpy_helper.to_array(each).item() for each in (scale1, q1, q1, q2, scale2, scale1)]
    assert values == [-1, 1, 1, 2, -2, -1]
    assert runs == [1, 1, 2, 1]
