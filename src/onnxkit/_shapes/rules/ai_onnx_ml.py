"""The operators of classical machine learning, `ai.onnx.ml`."""

from collections.abc import Mapping, Sized
from functools import partial
from typing import Any

from onnxkit._operators import ML_DOMAIN
from onnxkit._proto import TensorProto
from onnxkit._shapes.rules import (
    UNKNOWN,
    Dim,
    Node,
    Outputs,
    Shape,
    TypeMismatch,
    Value,
    agree,
    format_shape,
    map_of,
    require,
    rule,
    sequence_of,
    shape_of_min_rank,
    shape_of_rank,
)
from onnxkit._shapes.rules.operands import at_least, require_choice
from onnxkit._tensors import DTYPES
from onnxkit.errors import InferenceError

ml_rule = partial(rule, domain=ML_DOMAIN)

_CASTS = {"TO_FLOAT": TensorProto.FLOAT, "TO_INT64": TensorProto.INT64, "TO_STRING": TensorProto.STRING}
_LISTS = {"floats": TensorProto.FLOAT, "int64s": TensorProto.INT64, "strings": TensorProto.STRING}
_OPPOSITES: dict[int, int] = {TensorProto.STRING: TensorProto.INT64, TensorProto.INT64: TensorProto.STRING}


@ml_rule("Binarizer", "Imputer", "Normalizer", "Scaler")
def same_shape(x: Value) -> Shape:
    return x.shape


@ml_rule("ArrayFeatureExtractor")
def array_feature_extractor(x: Value, indices: Value) -> Shape:
    # onnxruntime takes a vector as a batch of one.
    leading = shape_of_min_rank(x, 1, "X")[:-1] or (1,)
    return *leading, UNKNOWN if indices.dims is None else indices.size


@ml_rule("CastMap")
def cast_map(x: Value, *, cast_to: str, map_form: str, max_map: int, node: Node) -> Value:
    require_choice(cast_to, _CASTS, "cast_to")
    length = at_least(max_map, 1, "max_map") if map_form == "SPARSE" else node.new_symbol()
    return Value(_CASTS[cast_to], (1, length))


@ml_rule("DictVectorizer")
def dict_vectorizer(x: Value, *, int64_vocabulary: Sized = (), string_vocabulary: Sized = ()) -> Value:
    return Value(x.element.dtype if x.element else 0, (1, len(int64_vocabulary or string_vocabulary)))


@ml_rule("FeatureVectorizer")
def feature_vectorizer(first: Value, *, inputdimensions: tuple[int, ...] = ()) -> Shape:
    rows = UNKNOWN if first.dims is None else first.dims[0] if first.rank > 1 else 1
    return rows, at_least(sum(inputdimensions), 0, "inputdimensions") or UNKNOWN


@ml_rule("OneHotEncoder")
def one_hot_encoder(x: Value, *, cats_int64s: Sized = (), cats_strings: Sized = ()) -> Shape:
    _, count = _labels(cats_int64s, cats_strings, "categories")
    return *x.shape, count


@ml_rule("CategoryMapper")
def category_mapper(x: Value, *, cats_int64s: Sized = (), cats_strings: Sized = ()) -> Value:
    require(cats_int64s, "expected cats_int64s and cats_strings to list the categories")
    agree(len(cats_int64s), len(cats_strings), "the lengths of cats_int64s and cats_strings")
    return label_encoder_of_classes(x)


@ml_rule("LabelEncoder")
def label_encoder_of_classes(x: Value) -> Value:
    return Value(_OPPOSITES.get(x.dtype, 0), x.dims)


@ml_rule("LabelEncoder", since=2)
def label_encoder(x: Value, *, default_tensor: Value | None = None, **attributes: Any) -> Value:
    keys, values = _listed(attributes, "keys"), _listed(attributes, "values")
    agree(keys.size, values.size, "the numbers of keys and values")
    _require_type(x, keys.dtype, "X, like the keys,")
    if default_tensor is not None:
        _require_type(default_tensor, values.dtype, "default_tensor, like the values,")
        agree(default_tensor.size, 1, "the size of default_tensor and 1")
    return Value(values.dtype, x.dims)


@ml_rule("ZipMap")
def zip_map(x: Value, *, classlabels_int64s: Sized = (), classlabels_strings: Sized = ()) -> Value:
    dtype, _ = _labels(classlabels_int64s, classlabels_strings, "class labels")
    return sequence_of(map_of(dtype, Value(TensorProto.FLOAT, ())), _rows(x))


@ml_rule("LinearClassifier")
def linear_classifier(
    x: Value, *, classlabels_ints: Sized = (), classlabels_strings: Sized = (), intercepts: Sized = ()
) -> Outputs:
    dtype, classes = _labels(classlabels_ints, classlabels_strings, "class labels")
    # One decision function between two classes gives a score for each.
    return _classified(x, dtype, len(intercepts) if len(intercepts) > 1 else classes)


@ml_rule("SVMClassifier")
def svm_classifier(
    x: Value,
    *,
    classlabels_ints: Sized = (),
    classlabels_strings: Sized = (),
    prob_a: Sized = (),
    vectors_per_class: tuple[int, ...] = (),
) -> Outputs:
    dtype, classes = _labels(classlabels_ints, classlabels_strings, "class labels")
    by_pairs = any(vectors_per_class) and not prob_a and classes > 2
    return _classified(x, dtype, classes * (classes - 1) // 2 if by_pairs else classes)


@ml_rule("TreeEnsembleClassifier")
def tree_classifier(x: Value, *, classlabels_int64s: Sized = (), classlabels_strings: Sized = ()) -> Outputs:
    return _classified(x, *_labels(classlabels_int64s, classlabels_strings, "class labels"))


@ml_rule("LinearRegressor", "SVMRegressor")
def regressor(x: Value, *, targets: int = 1) -> Shape:
    return _rows(x), at_least(targets, 1, "targets")


@ml_rule("TreeEnsembleRegressor")
def tree_regressor(x: Value, *, n_targets: Dim = UNKNOWN) -> Shape:
    return _rows(x), at_least(n_targets, 1, "n_targets")


@ml_rule("TreeEnsemble")
def tree_ensemble(
    x: Value, *, leaf_weights: Value, nodes_splits: Value, n_targets: Dim = UNKNOWN, **attributes: Any
) -> Value:
    _require_type(nodes_splits, x.dtype, "nodes_splits, like X,")
    _require_type(leaf_weights, nodes_splits.dtype, "leaf_weights, like nodes_splits,")
    columns = {
        "nodes_": shape_of_rank(nodes_splits, 1, "nodes_splits")[0],
        "leaf_": shape_of_rank(leaf_weights, 1, "leaf_weights")[0],
    }
    for name, items in attributes.items():
        for prefix, length in columns.items():
            if name.startswith(prefix) and items is not None:
                found = items.size if isinstance(items, Value) else len(items)
                agree(found, length, f"the lengths of {name} and the other {prefix}* attributes")
    return Value(nodes_splits.dtype, (shape_of_rank(x, 2, "X")[0], at_least(n_targets, 1, "n_targets")))


def _rows(x: Value) -> Dim:
    """The number of samples in `[samples, features]`, or in `[features]`."""
    if x.dims is None:
        return UNKNOWN
    if x.rank not in (1, 2):
        raise InferenceError(f"expected X of rank 1 or 2, found {format_shape(x.dims)}")
    return x.dims[0] if x.rank == 2 else 1


def _classified(x: Value, label_type: int, scores: int) -> Outputs:
    rows = _rows(x)
    return [Value(label_type, (rows,)), (rows, scores)]


def _labels(integers: Sized, strings: Sized, name: str) -> tuple[int, int]:
    """The type and the number of the labels that one of two attributes lists."""
    if bool(integers) == bool(strings):
        raise InferenceError(f"expected {name} either as integers or as strings")
    return (TensorProto.STRING, len(strings)) if strings else (TensorProto.INT64, len(integers))


def _listed(attributes: Mapping[str, Any], stem: str) -> Value:
    """The vector that one of `keys_floats`, `keys_tensor` and so on holds."""
    given = [
        Value(dtype, (len(items),))
        for suffix, dtype in _LISTS.items()
        if (items := attributes.get(f"{stem}_{suffix}")) is not None
    ]
    if (tensor := attributes.get(f"{stem}_tensor")) is not None:
        given.append(Value(tensor.dtype, shape_of_rank(tensor, 1, f"{stem}_tensor")))
    if len(given) != 1:
        raise InferenceError(f"expected one {stem}_* attribute, found {len(given)}")
    return given[0]


def _require_type(value: Value, dtype: int, name: str) -> None:
    if value.dtype and dtype in DTYPES and value.dtype != dtype:
        raise TypeMismatch(f"expected {name} to be {DTYPES[dtype].name}, found {value}")
