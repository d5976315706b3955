import numpy as np
import onnx
import onnxruntime
import pytest
from support.elements import assert_identical, every_type, sample

from onnxkit import TensorProto, helper
from onnxkit.errors import TensorError
from onnxkit.numpy_helper import from_array, from_dense, to_array, to_dense

MATRIX = np.float32([[0, 5, 0], [-0.0, 0, 7]])

both_layouts = pytest.mark.parametrize("layout", ["linear", "coordinates"])


def test_the_two_layouts():
    assert to_array(from_dense(MATRIX).indices).tolist() == [1, 3, 5]
    assert to_array(from_dense(MATRIX, layout="coordinates").indices).tolist() == [[0, 1], [1, 0], [1, 2]]


@every_type
@both_layouts
def test_round_trip(code, layout):
    for shape in [(), (0, 3), (5,), (2, 3, 4)]:
        array = sample(code, shape).T
        assert_identical(to_dense(from_dense(array, layout=layout)), array)


@both_layouts
def test_onnx_accepts_it_and_onnxruntime_expands_it_alike(layout):
    sparse = from_dense(MATRIX, "w", layout=layout)
    onnx.checker.check_sparse_tensor(onnx.SparseTensorProto.FromString(sparse.SerializeToString()))
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, [2, 3])
    graph = helper.make_graph(
        [helper.make_node("Neg", ["w"], ["y"])], "g", [], [output], sparse_initializer=[sparse]
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)])
    (result,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})
    assert_identical(result, -MATRIX)


@pytest.mark.parametrize(
    ("indices", "message"),
    [
        ([0, 6], "index 6, which is outside"),
        ([-1, 2], "index -1, which is outside"),
        ([[0, 0], [0, 3]], r"index \[0, 3\], which is outside"),
        ([4, 4], "more than one value for element 4"),
        ([1], r"need \[2\] or \[2, 2\]"),
        ([0.0, 1.0], "not integers"),
    ],
)
def test_bad_indices_are_refused(indices, message):
    sparse = helper.make_sparse_tensor(from_array(np.ones(2), "w"), from_array(np.array(indices)), [2, 3])
    with pytest.raises(TensorError, match=f'"w" .*{message}'):
        to_dense(sparse)
