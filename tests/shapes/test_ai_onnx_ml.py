"""The operators of classical machine learning."""

import numpy as np
import pytest
from support.inferred import dims_of, runner
from support.layers import Layer, floats, ints

import onnxkit
from onnxkit import TensorProto, parser
from onnxkit.numpy_helper import from_array

FOUR_CLASSES = {
    "classlabels_ints": [0, 1, 2, 3],
    "coefficients": [1.0] * 12,
    "support_vectors": [1.0] * 8,
    "vectors_per_class": [1] * 4,
    "rho": [0.0] * 6,
    "kernel_params": [1.0, 0.0, 0.0],
}


def ml(op_type, *inputs, **attributes):
    return Layer(f"ai.onnx.ml.{op_type}", *inputs, **attributes)


def stump(leaves):
    """The attributes of a tree of one leaf."""
    names = [f"nodes_{name}" for name in ("treeids", "nodeids", "featureids", "truenodeids", "falsenodeids")]
    names += [f"{leaves}_{name}" for name in ("ids", "nodeids", "treeids")]
    return {name: [0] for name in names} | {
        "nodes_modes": ["LEAF"],
        "nodes_values": [0.0],
        f"{leaves}_weights": [1.0],
    }


def tree(**changes):
    """A TreeEnsemble of one split and two leaves."""
    lists = {
        "nodes_featureids": [0],
        "nodes_truenodeids": [0],
        "nodes_falsenodeids": [1],
        "nodes_trueleafs": [1],
        "nodes_falseleafs": [1],
        "leaf_targetids": [0, 2],
        "tree_roots": [0],
    }
    tensors = {"nodes_splits": floats(0), "nodes_modes": np.uint8([0]), "leaf_weights": floats(1, 2)}
    attributes = lists | {name: from_array(array) for name, array in tensors.items()} | changes
    return ml("TreeEnsemble", "n,2", n_targets=3, opset=5, **attributes)


RUNNABLE = [
    tree(),
    ml("ArrayFeatureExtractor", "n,h,4", "int64:2,w"),
    ml("ArrayFeatureExtractor", "4", "int64:w"),
    ml("Binarizer", "n,4"),
    ml("Imputer", "n,4", imputed_value_floats=[0.0]),
    ml("Normalizer", "int64:n,4"),
    ml("Scaler", "float64:n,4", scale=[1.0], offset=[0.0]),
    ml("FeatureVectorizer", "n,2", "n,3", inputdimensions=[2, 3]),
    ml("OneHotEncoder", "int64:n,h", cats_int64s=[1, 2, 3]),
    ml("CategoryMapper", "int64:n", cats_int64s=[1], cats_strings=["a"]),
    ml("LabelEncoder", "object:n='a'", classes_strings=["a"]),
    ml("LabelEncoder", "int64:n,h", keys_int64s=[1], values_floats=[0.5], opset=2),
    ml(
        "LabelEncoder",
        "n",
        keys_floats=[1.0],
        values_tensor=from_array(ints(3)),
        default_tensor=from_array(ints(0)),
        opset=4,
    ),
    ml(
        "LinearClassifier",
        "n,2",
        coefficients=[1.0] * 2,
        intercepts=[0.0],
        classlabels_ints=[0, 1],
        outputs=2,
    ),
    ml(
        "LinearClassifier",
        "2",
        coefficients=[1.0] * 6,
        intercepts=[0.0] * 3,
        classlabels_strings=list("abc"),
        outputs=2,
    ),
    ml("LinearRegressor", "n,2", coefficients=[1.0] * 6, targets=3),
    ml("SVMRegressor", "n,2", coefficients=[1.0] * 2, rho=[0.0], kernel_params=[0.0] * 3),
    ml("SVMClassifier", "n,2", outputs=2, **FOUR_CLASSES),
    ml("SVMClassifier", "n,2", outputs=2, prob_a=[1.0] * 6, prob_b=[1.0] * 6, **FOUR_CLASSES),
    ml("TreeEnsembleClassifier", "n,2", classlabels_strings=["a", "b"], outputs=2, **stump("class")),
    ml("TreeEnsembleRegressor", "n,2", n_targets=3, opset=3, **stump("target")),
]
FAULTY = [
    (tree(leaf_targetids=[0]), "the lengths of leaf_targetids"),
    (ml("LabelEncoder", "int64:n", keys_int64s=[1, 2], values_floats=[0.5], opset=2), "keys and values"),
    (ml("LinearClassifier", "n,2", coefficients=[1.0], outputs=2), "class labels"),
    (ml("LinearRegressor", "n,h,2"), "rank 1 or 2"),
]


@pytest.mark.parametrize("layer", RUNNABLE, ids=str)
def test_shapes_are_those_that_onnxruntime_computes(layer):
    layer.assert_as_run()


@pytest.mark.parametrize(("layer", "words"), FAULTY, ids=str)
def test_contradictions_are_reported(layer, words):
    layer.assert_fault(words)


def test_keys_have_the_type_of_the_input():
    ml("LabelEncoder", "n", keys_int64s=[1], values_floats=[0.5], opset=2).assert_fault("int64", "type")


def test_zip_map_gives_a_sequence_of_maps():
    output = ml("ZipMap", "n,2", classlabels_strings=["a", "b"]).inferred().graph.output[0]
    entries = output.type.sequence_type.elem_type.map_type
    assert (entries.key_type, entries.value_type.tensor_type.elem_type) == (
        TensorProto.STRING,
        TensorProto.FLOAT,
    )


@pytest.mark.parametrize(
    "node",
    [
        "DictVectorizer<int64_vocabulary=[1, 2, 5]>",
        'CastMap<cast_to="TO_INT64", map_form="SPARSE", max_map=3>',
    ],
)
def test_a_map_becomes_one_row(node):
    model = parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 1]>'
        f"g (map(int64, float) x) => (y) {{ y = ai.onnx.ml.{node}(x) }}"
    )
    computed = runner(model)({"x": {1: 2.0}})["y"]
    assert onnxkit.infer(model).faults == []
    assert dims_of(model.graph.output[0].type) == list(computed.shape) == [1, 3]
