"""What the operators' documents ask of the values of attributes and inputs, beyond types and shapes.

A requirement takes a node, and gives what is wrong with it or None. What is in `_REFUSED` and `_INPUTS`
is an error, since onnxruntime refuses it. What is in `_TOLERATED` runs there all the same.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from onnxkit._builders import ATTRIBUTE_FIELDS
from onnxkit._graph import Node, Scope, Unresolved
from onnxkit._proto import TensorProto
from onnxkit._shapes import TypedScope, Value
from onnxkit._tensors import DTYPES
from onnxkit._validation import codes
from onnxkit._validation.findings import Report
from onnxkit._wording import counted, printable, quoted

_R = TypeVar("_R")
Requirement: TypeAlias = Callable[[Node], str | None]
Size: TypeAlias = Callable[[Node, Sequence[Value]], object]
InputRequirement: TypeAlias = Callable[[Node, Sequence[Value]], str | None]


def check_attribute_values(scope: Scope, calls: Sequence[int], report: Report) -> None:
    """`calls` is the scope's `first_same_call`."""
    faults: dict[int, list[tuple[codes.Kind, str]]] = {}
    for node in _sound_nodes(scope, calls, _REFUSED.keys() | _TOLERATED.keys(), report):
        call = calls[node.index]
        if call not in faults:
            refused = [(codes.INVALID_ATTRIBUTE, fault) for fault in _faults(node, _REFUSED)]
            faults[call] = refused or [(codes.TOLERATED, fault) for fault in _faults(node, _TOLERATED)]
        for kind, fault in faults[call]:
            group = (node.op_type, fault) if kind is codes.TOLERATED else None
            report.add(kind, node.place, f"{node} {fault}.", group=group)


def check_input_values(scope: TypedScope, calls: Sequence[int], report: Report) -> None:
    """Only small constants are known, and so only they are judged."""
    for node in _sound_nodes(scope, calls, _INPUTS, report):
        values = [scope[name] for name in node.inputs]
        for fault in _faults(node, _INPUTS, values):
            report.add(codes.SHAPE_MISMATCH, node.place, f"{node} {fault}.")


def nodes_where(scope: Scope, calls: Sequence[int], is_wanted: Callable[[str], object]) -> list[Node]:
    """The nodes of some operators. It asks once for each call, not for each node."""
    wanted = {first for first in set(calls) if is_wanted(scope.body.node[first].op_type)}
    return [scope.node(index) for index, first in enumerate(calls) if first in wanted] if wanted else []


def _sound_nodes(
    scope: Scope, calls: Sequence[int], op_types: Collection[str], report: Report
) -> Iterator[Node]:
    for node in nodes_where(scope, calls, op_types.__contains__):
        schema = node.schema
        if schema and schema.standard and not (report.errors and report.is_broken(node.place)):
            yield node


def _faults(
    node: Node, table: Mapping[str, list[Callable[..., str | None]]], *inputs: object
) -> Iterator[str]:
    for requirement in table.get(node.op_type, ()):
        try:
            if fault := requirement(node, *inputs):
                yield fault
        except Unresolved:
            continue  # It is judged for each call of the function.


# The words that the tables are written in


def _items(node: Node, name: str) -> Sequence[Any]:
    """The values of an attribute that is given, as stored: a tree ensemble has too many to convert."""
    attribute = node.attributes.get(name)
    if attribute is not None and attribute.ref_attr_name:
        raise Unresolved(name)
    declared = node.schema.attributes.get(name) if node.schema else None
    if attribute is None or declared is None or attribute.type != declared.type:
        return ()
    field = ATTRIBUTE_FIELDS[attribute.type]
    items: Sequence[Any] = (
        getattr(attribute, field) if field.endswith("s") and field != "s" else [getattr(attribute, field)]
    )
    return items


def _length(node: Node, name: str) -> int:
    """The number of values in an attribute, or in the tensor that may take its place."""
    items = _items(node, name) or _items(node, f"{name}_as_tensor")
    return math.prod(items[0].dims) if len(items) == 1 and isinstance(items[0], TensorProto) else len(items)


def _spelt(value: object) -> str:
    return (
        quoted(value)
        if isinstance(value, str | bytes)
        else f"{value:g}"
        if isinstance(value, float)
        else str(value)
    )


def _listed(words: Sequence[str], conjunction: str) -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if words[1:] else words[0]


def one_of(
    name: str, *choices: str | int, also: Collection[str | int] = (), any_case: bool = False
) -> Requirement:
    """`also` has values that pass, and are not worth suggesting."""
    allowed = {str(choice).lower() if any_case else choice for choice in (*choices, *also)}

    def requirement(node: Node) -> str | None:
        for item in dict.fromkeys(_items(node, name)):
            value = printable(item) if isinstance(item, bytes) else item
            if (value.lower() if any_case else value) not in allowed:
                return f"has {name} {_spelt(value)}, but it must be {_listed([*map(_spelt, choices)], 'or')}"
        return None

    return requirement


def flag(name: str) -> Requirement:
    return one_of(name, 0, 1)


def at_least(name: str, least: int) -> Requirement:
    def requirement(node: Node) -> str | None:
        lowest = min(_items(node, name), default=least)
        return f"has {name} {lowest}, but it must be {least} or more" if lowest < least else None

    return requirement


def positive(name: str) -> Requirement:
    def requirement(node: Node) -> str | None:
        lowest = min(_items(node, name), default=1)
        return None if lowest > 0 else f"has {name} {_spelt(lowest)}, but it must be above 0"

    return requirement


def at_most_one(*names: str) -> Requirement:
    def requirement(node: Node) -> str | None:
        given = [name for name in names if _items(node, name)]
        return f"has {_listed(given, 'and')}, which exclude each other" if given[1:] else None

    return requirement


def exactly_one(*names: str) -> Requirement:
    def requirement(node: Node) -> str | None:
        if any(_items(node, name) for name in names):
            return at_most_one(*names)(node)
        return f"needs {_listed(names, 'or')}"

    return requirement


def same_length(first: str, *others: str, optional: bool = False) -> Requirement:
    """With `optional`, the others may be left out."""

    def requirement(node: Node) -> str | None:
        wanted = _length(node, first)
        for name in others:
            found = _length(node, name)
            if found != wanted and (found or not optional):
                return f"has {counted(found, 'value')} in {name}, but {wanted:,} in {first}"
        return None

    return requirement


def one_for_each(name: str, noun: str, count: Callable[[Node], int]) -> Requirement:
    """A list that, if it is given, has one value for each of something."""

    def requirement(node: Node) -> str | None:
        found, wanted = _length(node, name), count(node)
        if found in (0, wanted) or wanted < 1:
            return None
        return f"has {counted(found, 'value')} in {name}, but needs one for each {noun}, and so {wanted:,}"

    return requirement


def indexes(name: str, noun: str, count: Callable[[Node], int]) -> Requirement:
    def requirement(node: Node) -> str | None:
        items, limit = _items(node, name), count(node)
        for index in (min(items), max(items)) if items and limit > 0 else ():
            if not 0 <= index < limit:
                return f"has {index} in {name}, but only {counted(limit, noun)}"
        return None

    return requirement


def holds(condition: Callable[[Node], object], fault: str) -> Requirement:
    return lambda node: None if condition(node) else fault


def when(condition: Callable[[Node], object], requirement: Requirement) -> Requirement:
    return lambda node: requirement(node) if condition(node) else None


def since(opset: int, requirement: Requirement) -> Requirement:
    return when(lambda node: node.opset >= opset, requirement)


def before(opset: int, requirement: Requirement) -> Requirement:
    return when(lambda node: node.opset < opset, requirement)


def _table(*rows: tuple[str, list[_R]]) -> dict[str, list[_R]]:
    table: dict[str, list[_R]] = {}
    for op_types, requirements in rows:
        for op_type in op_types.split():
            table.setdefault(op_type, []).extend(requirements)
    return table


def _number(node: Node, name: str, default: int = 0) -> int:
    number: int = next(iter(_items(node, name)), default)
    return number


# What does not fit in a line


def _pads_are_automatic(node: Node) -> bool:
    return any(mode not in (b"NOTSET", b"") for mode in _items(node, "auto_pad"))


def _pads_fit_the_mode(node: Node) -> bool:
    return not (_pads_are_automatic(node) and _items(node, "pads"))


def _output_padding_is_small(node: Node) -> bool:
    padding = _items(node, "output_padding")
    strides, dilations = (_items(node, name) or [1] * len(padding) for name in ("strides", "dilations"))
    return all(pad < max(*limits, 1) for pad, *limits in zip(padding, strides, dilations, strict=False))


def _gates(node: Node) -> int:
    directions = 2 if node["direction"] == "bidirectional" else 1
    # RNN's default has two functions, which exporters copy for one direction too.
    if node.op_type == "RNN" and _length(node, "activations") == 2:
        return 2
    return directions * {"RNN": 1, "GRU": 2, "LSTM": 3}[node.op_type]


def _scan_outputs(node: Node) -> int:
    return len(node.outputs) - len(node.inputs) + _number(node, "num_scan_inputs")


def _whole_ngrams(node: Node) -> str | None:
    starts = list(_items(node, "ngram_counts"))
    pool = _length(node, "pool_strings") or _length(node, "pool_int64s")
    if not pool or at_most_one("pool_strings", "pool_int64s")(node):
        return None
    total = 0
    for size, (start, end) in enumerate(zip(starts, [*starts[1:], pool], strict=False), 1):
        if not 0 <= start <= end <= pool or (end - start) % size:
            return f"has ngram_counts that do not cut its pool of {pool:,} into whole {size}-grams"
        total += (end - start) // size
    found = _length(node, "ngram_indexes")
    return (
        f"has {counted(total, 'n-gram')} in its pool, but {found:,} in ngram_indexes"
        if found < total
        else None
    )


def _branches_exist(node: Node) -> str | None:
    """In TreeEnsemble, a branch is the position of a leaf or of another node."""
    limits = _length(node, "nodes_featureids"), _length(node, "leaf_targetids")
    for side in "true", "false":
        branches = _items(node, f"nodes_{side}nodeids"), _items(node, f"nodes_{side}leafs")
        for target, is_leaf in zip(*branches, strict=False):
            if not 0 <= target < limits[bool(is_leaf)]:
                return f"has {target} in nodes_{side}nodeids, but no such {'leaf' if is_leaf else 'node'}"
    return None


def _children_exist(node: Node) -> str | None:
    """In the older ensembles, a branch is the id of a node of the same tree."""
    trees, modes = _items(node, "nodes_treeids"), _items(node, "nodes_modes")
    if len(_items(node, "nodes_nodeids")) != len(trees):
        return None
    known = set(zip(trees, _items(node, "nodes_nodeids"), strict=True))
    for name in "nodes_truenodeids", "nodes_falsenodeids":
        for tree, child, mode in zip(trees, _items(node, name), modes, strict=False):
            if mode != b"LEAF" and (tree, child) not in known:
                return f"has {child} in {name}, but no such node in tree {tree}"
    return None


def _targets(node: Node) -> int:
    return _number(node, "n_targets")


def _classes(node: Node) -> int:
    return _length(node, "classlabels_strings") or _length(node, "classlabels_int64s")


_POOLS = "AveragePool LpPool MaxPool"
_CONVOLUTIONS = "Conv ConvInteger ConvTranspose QLinearConv"
_OLD_TREES = "TreeEnsembleClassifier TreeEnsembleRegressor"
_ACTIVATIONS = (
    *("Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu", "ThresholdedRelu"),
    *("ScaledTanh", "HardSigmoid", "Elu", "Softsign", "Softplus"),
)
_COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize")
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_COMPARISONS = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
_NODE_LISTS = ("nodes_truenodeids", "nodes_falsenodeids", "nodes_modes")
_NO_PADS = holds(_pads_fit_the_mode, "has auto_pad and pads, which exclude each other")

_REFUSED: Mapping[str, list[Requirement]] = _table(
    (
        f"{_CONVOLUTIONS} {_POOLS}",
        [one_of("auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", also=[""])],
    ),
    (_CONVOLUTIONS, [_NO_PADS]),
    ("ConvTranspose", [holds(_output_padding_is_small, "needs output_padding below its stride or dilation")]),
    ("MaxPool", [flag("storage_order")]),
    (
        "Attention",
        [
            one_of("qk_matmul_output_mode", 0, 1, 2, 3, also=[-1]),
            one_of("softmax_precision", 1, 10, 11, 16, also=[0]),
        ],
    ),
    ("BitShift", [one_of("direction", "LEFT", "RIGHT")]),
    ("Cast", [one_of("round_mode", "up", "down", "nearest")]),
    ("CausalConvWithState", [one_of("activation", "none", "silu", "swish")]),
    ("CumProd CumSum", [flag("exclusive"), flag("reverse")]),
    ("DepthToSpace SpaceToDepth", [one_of("mode", "DCR", "CRD")]),
    ("GeGLU Gelu", [one_of("approximate", "none", "tanh")]),
    (
        "GridSample",
        [
            before(20, one_of("mode", "bilinear", "nearest", "bicubic")),
            since(20, one_of("mode", "linear", "nearest", "cubic")),
            one_of("padding_mode", "zeros", "border", "reflection"),
        ],
    ),
    ("ImageDecoder", [one_of("pixel_format", "RGB", "BGR", "Grayscale")]),
    ("LinearAttention", [one_of("update_rule", "linear", "gated", "delta", "gated_delta")]),
    ("LpNormalization", [one_of("p", 1, 2)]),
    ("LRN", [at_least("size", 1)]),
    ("Mod", [flag("fmod")]),
    ("Momentum", [one_of("mode", "standard", "nesterov")]),
    ("Multinomial", [at_least("sample_size", 1)]),
    ("NonMaxSuppression", [flag("center_point_box")]),
    ("Pad", [one_of("mode", "constant", "reflect", "edge", "wrap")]),
    (
        "Resize",
        [
            one_of("mode", "nearest", "linear", "cubic"),
            one_of(
                "coordinate_transformation_mode",
                *_COORDINATES,
                "half_pixel_symmetric",
                also=["tf_half_pixel_for_nn"],
            ),
            when(lambda node: node["mode"] == "nearest", one_of("nearest_mode", *_ROUNDINGS, also=[""])),
            one_of("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller"),
        ],
    ),
    (
        "ReverseSequence",
        [
            one_of("batch_axis", 0, 1, also=[-1]),
            one_of("time_axis", 0, 1, also=[-1]),
            holds(lambda node: node["batch_axis"] != node["time_axis"], "has one axis for batch and time"),
        ],
    ),
    (
        "RNN GRU LSTM",
        [
            one_of("direction", "forward", "reverse", "bidirectional"),
            one_for_each("activations", "gate and direction", _gates),
        ],
    ),
    ("RNN", [one_of("activations", *_ACTIVATIONS)]),
    ("GRU LSTM", [one_of("activations", *_ACTIVATIONS, any_case=True), positive("clip")]),
    ("RoiAlign", [one_of("mode", "avg", "max", any_case=True), at_least("sampling_ratio", 0)]),
    ("RotaryEmbedding", [at_least("num_heads", 0)]),
    (
        "Scan",
        [
            *map(flag, ("directions", "scan_input_directions", "scan_output_directions")),
            one_for_each("directions", "scanned input", lambda node: _number(node, "num_scan_inputs")),
            one_for_each(
                "scan_input_directions", "scanned input", lambda node: _number(node, "num_scan_inputs")
            ),
            one_for_each("scan_output_directions", "scanned output", _scan_outputs),
        ],
    ),
    ("StringNormalizer", [one_of("case_change_action", "NONE", "LOWER", "UPPER")]),
    ("TensorScatter", [one_of("mode", "linear", "circular")]),
    (
        "TfIdfVectorizer",
        [
            one_of("mode", "TF", "IDF", "TFIDF"),
            exactly_one("pool_strings", "pool_int64s"),
            at_least("min_gram_length", 1),
            at_least("max_skip_count", 0),
            holds(
                lambda node: (
                    _number(node, "min_gram_length")
                    <= _number(node, "max_gram_length")
                    <= _length(node, "ngram_counts")
                ),
                "needs max_gram_length from min_gram_length to the length of ngram_counts",
            ),
            same_length("ngram_indexes", "weights", optional=True),
            _whole_ngrams,
        ],
    ),
    ("Upsample", [since(7, one_of("mode", "nearest", "linear", also=["cubic"])), at_least("scales", 1)]),
    # ai.onnx.ml
    (
        f"LinearClassifier LinearRegressor SVMClassifier SVMRegressor {_OLD_TREES}",
        [one_of("post_transform", "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")],
    ),
    (
        "CastMap",
        [one_of("cast_to", "TO_FLOAT", "TO_STRING", "TO_INT64"), one_of("map_form", "DENSE", "SPARSE")],
    ),
    ("DictVectorizer", [at_most_one("string_vocabulary", "int64_vocabulary")]),
    ("FeatureVectorizer", [one_for_each("inputdimensions", "input", lambda node: len(node.inputs))]),
    ("Imputer", [exactly_one("imputed_value_floats", "imputed_value_int64s")]),
    ("Normalizer", [one_of("norm", "MAX", "L1", "L2")]),
    ("Scaler", [same_length("scale", "offset")]),
    ("SVMClassifier SVMRegressor", [one_of("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID")]),
    ("SVMClassifier", [same_length("prob_a", "prob_b")]),
    (
        "TreeEnsemble",
        [
            one_of("aggregate_function", 0, 1, 2, 3),
            one_of("post_transform", 0, 1, 2, 3, 4),
            same_length(
                "nodes_featureids", *_NODE_LISTS, "nodes_splits", "nodes_trueleafs", "nodes_falseleafs"
            ),
            same_length("leaf_targetids", "leaf_weights"),
            at_least("nodes_featureids", 0),
            indexes("tree_roots", "node", lambda node: _length(node, "nodes_featureids")),
            indexes("leaf_targetids", "target", _targets),
            _branches_exist,
        ],
    ),
    (
        _OLD_TREES,
        [
            one_of("nodes_modes", *_COMPARISONS, "LEAF", also=["BRANCH_MEMBER"]),
            same_length("nodes_nodeids", *_NODE_LISTS, "nodes_treeids", "nodes_featureids", "nodes_values"),
            *(
                at_most_one(name, f"{name}_as_tensor")
                for name in (
                    "base_values",
                    "nodes_values",
                    "nodes_hitrates",
                    "class_weights",
                    "target_weights",
                )
            ),
            _children_exist,
        ],
    ),
    (
        "TreeEnsembleClassifier",
        [
            same_length("class_ids", "class_nodeids", "class_treeids", "class_weights"),
            indexes("class_ids", "class label", _classes),
        ],
    ),
    (
        "TreeEnsembleRegressor",
        [
            one_of("aggregate_function", "AVERAGE", "SUM", "MIN", "MAX"),
            same_length("target_ids", "target_nodeids", "target_treeids", "target_weights"),
            indexes("target_ids", "target", _targets),
            one_for_each("base_values", "target", _targets),
        ],
    ),
)

_TOLERATED: Mapping[str, list[Requirement]] = _table(
    (_POOLS, [when(lambda node: any(_items(node, "pads")), _NO_PADS)]),
    ("CastLike", [one_of("round_mode", "up", "down", "nearest")]),
    ("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", [one_of("reduction", "none", "sum", "mean")]),
    ("Pad", [before(19, one_of("mode", "constant", "reflect", "edge"))]),
    (
        "Resize",
        [
            before(11, one_of("mode", "nearest", "linear")),
            before(13, one_of("coordinate_transformation_mode", *_COORDINATES, "tf_half_pixel_for_nn")),
            since(13, before(19, one_of("coordinate_transformation_mode", *_COORDINATES))),
            since(19, one_of("coordinate_transformation_mode", *_COORDINATES, "half_pixel_symmetric")),
            one_of("nearest_mode", *_ROUNDINGS),
        ],
    ),
    ("ReverseSequence", [flag("batch_axis"), flag("time_axis")]),
    ("RoiAlign", [one_of("coordinate_transformation_mode", "half_pixel", "output_half_pixel")]),
    (
        "ScatterElements ScatterND",
        [
            before(18, one_of("reduction", "none", "add", "mul")),
            since(18, before(29, one_of("reduction", "none", "add", "mul", "max", "min"))),
            since(29, one_of("reduction", "none", "add", "mul", "max", "min", "mean")),
        ],
    ),
    ("Unique", [flag("sorted")]),
    ("LinearRegressor", [one_for_each("intercepts", "target", lambda node: _number(node, "targets", 1))]),
    (
        _OLD_TREES,
        [same_length("nodes_nodeids", "nodes_hitrates", "nodes_missing_value_tracks_true", optional=True)],
    ),
)


# Constant inputs


def size_of(position: int, axis: int | Callable[[Node], int]) -> Size:
    """The size of an input along an axis, or None if that is not known."""

    def size(node: Node, inputs: Sequence[Value]) -> object:
        dims, index = inputs[position].dims or (), axis(node) if callable(axis) else axis
        return dims[index] if -len(dims) <= index < len(dims) else None

    return size


def within(
    position: int, bounds: Callable[[Any], tuple[float, float]], size: Size | None = None, but: str = ""
) -> InputRequirement:
    """Each element of an input lies within `bounds(size)`, ends included, or is the attribute `but`."""

    def requirement(node: Node, inputs: Sequence[Value]) -> str | None:
        numbers = inputs[position].constant if position < len(inputs) else None
        extent = size(node, inputs) if size and numbers else 0
        if not numbers or not isinstance(extent, int) or node.schema is None:
            return None
        low, high = bounds(extent)
        exempt = _items(node, but)
        for number in numbers:
            if not low <= number <= high and number not in exempt:
                allowed = f"{low} or more" if high == math.inf else f"from {low} to {high}"
                return f"has {_spelt(number)} in {node.schema.inputs[position].name}, which must be {allowed}"
        return None

    return requirement


def _from_either_end(size: int) -> tuple[int, int]:
    return -size, size - 1


def _index(size: int) -> tuple[int, int]:
    return 0, size - 1


def _count(size: int) -> tuple[int, int]:
    return 0, size


def _floats_need_fmod(node: Node, inputs: Sequence[Value]) -> str | None:
    element = DTYPES.get(inputs[0].dtype)
    if node.opset < 28 and element and element.kind == "float" and not node["fmod"]:
        return f"has inputs of {element.name}, which need fmod 1 before opset 28"
    return None


def _ratio_is_below_one(node: Node, inputs: Sequence[Value]) -> str | None:
    ratio = next(iter(inputs[1].constant or ()), 0) if inputs[1:] else 0
    return None if 0 <= ratio < 1 else f"has the ratio {ratio:g}, which must be 0 or more, and below 1"


def _label_for_each_column(node: Node, inputs: Sequence[Value]) -> str | None:
    columns, labels = size_of(0, -1)(node, inputs), _classes(node)
    if isinstance(columns, int) and columns != labels:
        return f"has {counted(labels, 'class label')} for {counted(columns, 'column')}"
    return None


_INPUTS: Mapping[str, list[InputRequirement]] = _table(
    (
        "Gather GatherElements Scatter ScatterElements",
        [within(1, _from_either_end, size_of(0, lambda node: _number(node, "axis")))],
    ),
    ("ArrayFeatureExtractor", [within(1, _index, size_of(0, -1))]),
    ("Attention", [within(6, _count, size_of(1, -2))]),
    ("Dropout", [_ratio_is_below_one]),
    ("Mod", [_floats_need_fmod]),
    (
        "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
        [within(1, _from_either_end, size_of(0, 1), but="ignore_index")],
    ),
    ("NonMaxSuppression", [within(3, lambda _: (0, 1))]),
    ("ReverseSequence", [within(1, _count, size_of(0, lambda node: _number(node, "time_axis")))]),
    ("RNN GRU LSTM", [within(4, _count, size_of(0, lambda node: _number(node, "layout")))]),
    ("RotaryEmbedding", [within(3, _index, size_of(1, 0))]),
    ("TensorScatter", [within(2, lambda _: (0, math.inf))]),
    ("Upsample", [within(1, lambda _: (1, math.inf))]),
    ("ZipMap", [_label_for_each_column]),
)
