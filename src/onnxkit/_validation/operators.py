"""What the operators' documents ask of the values of attributes and inputs, beyond types and shapes.

A breach of `_REFUSED` or `_INPUTS` is an error, since onnxruntime refuses it. One of `_TOLERATED` runs
there all the same.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import compress, count

from onnxkit._graph import Node, Scope, Unresolved
from onnxkit._shapes import TypedScope, Value
from onnxkit._tensors import DTYPES, Array, np
from onnxkit._validation import codes
from onnxkit._validation.findings import Report
from onnxkit._validation.requirements import (
    InputRequirement,
    Requirement,
    any_of,
    at_least,
    at_most_one,
    before,
    by_operator,
    elements_in,
    flag,
    holds,
    indexes,
    integers_in,
    length_of,
    not_empty,
    number_in,
    one_for_each,
    one_of,
    positive,
    same_length,
    since,
    size_of,
    values_in,
    when,
    within,
)
from onnxkit._wording import counted


def check_attribute_values(scope: Scope, calls: Sequence[int], report: Report) -> None:
    """`calls` is the scope's `first_same_call`."""
    faults: dict[int, list[tuple[codes.Kind, str]]] = {}
    for index in _sound_nodes(scope, calls, _REFUSED.keys() | _TOLERATED.keys(), report):
        call = calls[index]
        if call not in faults:
            node = scope.node(index)
            refused = [(codes.INVALID_ATTRIBUTE, fault) for fault in _faults(node, _REFUSED)]
            faults[call] = refused or [(codes.TOLERATED, fault) for fault in _faults(node, _TOLERATED)]
        for kind, fault in faults[call]:
            node = scope.node(index)
            group = (node.op_type, fault) if kind is codes.TOLERATED else None
            report.add(kind, node.place, f"{node} {fault}.", group=group)


def check_input_values(scope: TypedScope, calls: Sequence[int], report: Report) -> None:
    """Only small constants are known, and so only they are judged."""
    nodes, value_of = scope.body.node, scope.values.__getitem__
    faults: dict[tuple[object, ...], list[str]] = {}
    for index in _sound_nodes(scope, calls, _INPUTS, report):
        key = calls[index], *map(value_of, nodes[index].input)
        if (found := faults.get(key)) is None:
            found = faults[key] = list(_faults(scope.node(index), _INPUTS, list(key[1:])))
        for fault in found:
            report.add(codes.SHAPE_MISMATCH, scope.place("node", index), f"{scope.node(index)} {fault}.")


def nodes_where(scope: Scope, calls: Sequence[int], is_wanted: Callable[[str], object]) -> list[Node]:
    """The nodes of some operators. It asks once for each call, not for each node."""
    wanted = {first for first in set(calls) if is_wanted(scope.body.node[first].op_type)}
    return [scope.node(index) for index, first in enumerate(calls) if first in wanted] if wanted else []


def _sound_nodes(
    scope: Scope, calls: Sequence[int], op_types: Collection[str], report: Report
) -> Iterator[int]:
    """The indices of the nodes of some standard operators that have no error so far."""
    firsts = (scope.node(first) for first in set(calls) if scope.body.node[first].op_type in op_types)
    wanted = {node.index for node in firsts if node.schema and node.schema.standard}
    for index in compress(count(), map(wanted.__contains__, calls)) if wanted else ():
        if not (report.errors and report.is_broken(scope.place("node", index))):
            yield index


def _faults(
    node: Node, table: Mapping[str, list[Callable[..., str | None]]], *inputs: object
) -> Iterator[str]:
    for requirement in table.get(node.op_type, ()):
        try:
            if fault := requirement(node, *inputs):
                yield fault
        except Unresolved:
            continue  # It is judged for each call of the function.


# Attributes


def _pads_are_automatic(node: Node) -> bool:
    return any(mode not in (b"NOTSET", b"") for mode in values_in(node, "auto_pad"))


def _pads_fit_the_mode(node: Node) -> bool:
    return not (_pads_are_automatic(node) and values_in(node, "pads"))


def _output_padding_is_small(node: Node) -> bool:
    padding = values_in(node, "output_padding")
    strides, dilations = (values_in(node, name) or [1] * len(padding) for name in ("strides", "dilations"))
    return all(pad < max(*limits, 1) for pad, *limits in zip(padding, strides, dilations, strict=False))


def _gates(node: Node) -> int:
    directions = 2 if node["direction"] == "bidirectional" else 1
    # RNN's default has two functions, which exporters copy for one direction too.
    if node.op_type == "RNN" and length_of(node, "activations") == 2:
        return 2
    return directions * {"RNN": 1, "GRU": 2, "LSTM": 3}[node.op_type]


def _split_counts_agree(node: Node) -> bool:
    return number_in(node, "num_outputs", len(node.outputs)) == len(node.outputs)


def _scan_outputs(node: Node) -> int:
    return len(node.outputs) - len(node.inputs) + number_in(node, "num_scan_inputs")


def _whole_ngrams(node: Node) -> str | None:
    starts = list(values_in(node, "ngram_counts"))
    pool = length_of(node, "pool_strings") or length_of(node, "pool_int64s")
    if not pool:
        return None
    total = 0
    for size, (start, end) in enumerate(zip(starts, [*starts[1:], pool], strict=False), 1):
        if not 0 <= start <= end <= pool or (end - start) % size:
            return f"has ngram_counts that do not cut its pool of {pool:,} into whole {size}-grams"
        total += (end - start) // size
    if (found := length_of(node, "ngram_indexes")) < total:
        return f"has {counted(total, 'n-gram')} in its pool, but {found:,} in ngram_indexes"
    return None


def _branches_exist(node: Node) -> str | None:
    """In TreeEnsemble, a branch is the position of a leaf or of another node."""
    for side in "true", "false":
        targets, to_leaf = integers_in(node, f"nodes_{side}nodeids"), integers_in(node, f"nodes_{side}leafs")
        if len(targets) == len(to_leaf):
            limits = np.where(to_leaf, length_of(node, "leaf_targetids"), length_of(node, "nodes_featureids"))
            if (absent := targets[(targets < 0) | (targets >= limits)]).size:
                return f"has {absent[0]} in nodes_{side}nodeids, but no such leaf or node"
    return None


def _branches_end(node: Node) -> str | None:
    """Every walk from a root of TreeEnsemble reaches a leaf. It does if branches only lead forwards."""
    branches: list[tuple[Array, Array]] = []
    for side in "true", "false":
        targets, to_leaf = integers_in(node, f"nodes_{side}nodeids"), integers_in(node, f"nodes_{side}leafs")
        if len(targets) == len(to_leaf):
            branches.append((np.flatnonzero(to_leaf == 0), targets[to_leaf == 0]))
    if all((targets > sources).all() for sources, targets in branches):
        return None
    children = defaultdict(list)
    for sources, targets in branches:
        for source, target in zip(sources.tolist(), targets.tolist(), strict=True):
            children[source].append(target)
    reached, pending = {}, list(values_in(node, "tree_roots"))
    while pending:
        if (index := pending.pop()) not in reached:
            reached[index] = children[index]
            pending += children[index]
    try:
        TopologicalSorter(reached).prepare()
    except CycleError as error:
        return f"has branches that lead from its node {error.args[1][0]} back to it"
    return None


def _modes_have_their_members(node: Node) -> str | None:
    """Each node of TreeEnsemble that tests membership takes values up to the next NaN."""
    modes = elements_in(node, "nodes_modes")
    if (unknown := modes[modes > _MEMBER + 1]).size:  # onnxruntime has one more, for a leaf.
        return f"has {unknown[0]} in nodes_modes, which must be from 0 to {_MEMBER}"
    is_value = ~np.isnan(elements_in(node, "membership_values"))
    found = np.count_nonzero(is_value[1:] > is_value[:-1]) + np.count_nonzero(is_value[:1])
    if found < (wanted := np.count_nonzero(modes == _MEMBER)):
        return f"has {counted(int(found), 'set')} in membership_values, but needs {wanted:,}"
    return None


def _children_exist(node: Node) -> str | None:
    """In the older ensembles, a branch is the id of a node of the same tree. A leaf may name any."""
    trees, ids = integers_in(node, "nodes_treeids"), integers_in(node, "nodes_nodeids")
    modes = values_in(node, "nodes_modes")
    for name in "nodes_truenodeids", "nodes_falsenodeids":
        children = integers_in(node, name)
        if len(trees) == len(ids) == len(modes) == len(children) > 0:
            width = min(max(int(ids.max()), int(children.max())) + 1, 2**62)
            is_known = np.isin(trees * width + children, trees * width + ids) & (children >= 0)
            for index in np.flatnonzero(~is_known).tolist():
                if modes[index] != b"LEAF":
                    return f"has {children[index]} in {name}, but no such node in tree {trees[index]}"
    return None


def _targets(node: Node) -> int:
    return number_in(node, "n_targets")


def _classes(node: Node) -> int:
    return length_of(node, "classlabels_strings") or length_of(node, "classlabels_int64s")


_POOLS = "AveragePool LpPool MaxPool"
_CONVOLUTIONS = "Conv ConvInteger ConvTranspose QLinearConv"
_WINDOW_LISTS = ("kernel_shape", "strides", "dilations", "pads")
_OLD_TREES = "TreeEnsembleClassifier TreeEnsembleRegressor"
_ACTIVATIONS = (
    *("Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu", "ThresholdedRelu"),
    *("ScaledTanh", "HardSigmoid", "Elu", "Softsign", "Softplus"),
)
_COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize")
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_COMPARISONS = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
_MEMBER = 6
_NODE_LISTS = ("nodes_truenodeids", "nodes_falsenodeids", "nodes_modes")
_IMPUTED = ("imputed_value_floats", "imputed_value_int64s")
_NO_PADS = holds(_pads_fit_the_mode, "has auto_pad and pads, which exclude each other")
_QK_MODES = one_of("qk_matmul_output_mode", 0, 1, 2, 3, also=[-1])

_REFUSED: Mapping[str, list[Requirement]] = by_operator(
    (
        f"{_CONVOLUTIONS} {_POOLS}",
        [one_of("auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", also=[""])],
    ),
    (_CONVOLUTIONS, [_NO_PADS]),
    ("ConvTranspose", [holds(_output_padding_is_small, "needs output_padding below its stride or dilation")]),
    ("ConvTranspose", [at_least("output_shape", 1)]),
    ("MaxPool", [flag("storage_order")]),
    (f"{_CONVOLUTIONS} {_POOLS} MaxUnpool", [*map(not_empty, _WINDOW_LISTS)]),
    ("Attention", [before(25, when(lambda node: node.output(3), _QK_MODES))]),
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
            one_for_each("directions", "scanned input", lambda node: number_in(node, "num_scan_inputs")),
            one_for_each(
                "scan_input_directions", "scanned input", lambda node: number_in(node, "num_scan_inputs")
            ),
            one_for_each("scan_output_directions", "scanned output", _scan_outputs),
        ],
    ),
    ("Split", [holds(_split_counts_agree, "needs as many outputs as num_outputs says")]),
    ("StringNormalizer", [one_of("case_change_action", "NONE", "LOWER", "UPPER")]),
    ("TensorScatter", [one_of("mode", "linear", "circular")]),
    (
        "TfIdfVectorizer",
        [
            one_of("mode", "TF", "IDF", "TFIDF"),
            any_of("pool_strings", "pool_int64s"),
            at_least("min_gram_length", 1),
            at_least("max_skip_count", 0),
            holds(
                lambda node: (
                    number_in(node, "min_gram_length")
                    <= number_in(node, "max_gram_length")
                    <= length_of(node, "ngram_counts")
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
    ("Imputer", [any_of(*_IMPUTED), at_most_one(*_IMPUTED)]),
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
            indexes("tree_roots", "node", lambda node: length_of(node, "nodes_featureids")),
            indexes("leaf_targetids", "target", _targets),
            _branches_exist,
            _branches_end,
            _modes_have_their_members,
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

_TOLERATED: Mapping[str, list[Requirement]] = by_operator(
    (_POOLS, [when(lambda node: any(values_in(node, "pads")), _NO_PADS)]),
    ("Attention", [_QK_MODES, one_of("softmax_precision", 1, 10, 11, 16)]),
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
    ("TfIdfVectorizer", [at_most_one("pool_strings", "pool_int64s")]),
    ("Unique", [flag("sorted")]),
    ("LinearRegressor", [one_for_each("intercepts", "target", lambda node: number_in(node, "targets", 1))]),
    (
        _OLD_TREES,
        [same_length("nodes_nodeids", "nodes_hitrates", "nodes_missing_value_tracks_true", optional=True)],
    ),
)


# Inputs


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


def _features_exist(node: Node, inputs: Sequence[Value]) -> str | None:
    columns, features = size_of(0, -1)(node, inputs), integers_in(node, "nodes_featureids")
    modes = () if node.op_type == "TreeEnsemble" else values_in(node, "nodes_modes")
    for index in np.flatnonzero(features >= columns).tolist() if isinstance(columns, int) else ():
        if index >= len(modes) or modes[index] != b"LEAF":
            return f"reads feature {features[index]}, but its input has {columns:,}"
    return None


def _coefficient_for_each_feature(node: Node, inputs: Sequence[Value]) -> str | None:
    columns, found = size_of(0, -1)(node, inputs), length_of(node, "coefficients")
    if isinstance(columns, int) and found < (wanted := columns * number_in(node, "targets", 1)):
        return f"has {counted(found, 'coefficient')}, but needs {wanted:,}: one for each feature and target"
    return None


def _label_for_each_column(node: Node, inputs: Sequence[Value]) -> str | None:
    columns, labels = size_of(0, -1)(node, inputs), _classes(node)
    if isinstance(columns, int) and columns != labels:
        return f"has {counted(labels, 'class label')} for {counted(columns, 'column')}"
    return None


def _output_shape_is_in_reach(node: Node, inputs: Sequence[Value]) -> str | None:
    """Beyond it, a convolution of the result would have more positions than the input."""
    image, kernel = ((value.dims or ())[2:] for value in inputs[:2])
    strides, dilations = (values_in(node, name) or [1] * len(image) for name in ("strides", "dilations"))
    padding = values_in(node, "output_padding") or [0] * len(image)
    wanted = list(values_in(node, "output_shape"))[-len(image) :]
    axes = zip(wanted, image, kernel, strides, dilations, padding, strict=False)
    for size, given, width, stride, dilation, extra in axes:
        most = (given - 1) * stride + (width - 1) * dilation + max(extra + 1, stride)
        if isinstance(most, int) and size > most:
            return f"has {size:,} in output_shape, but its input gives at most {most:,}"
    return None


def _room_for_update(node: Node, inputs: Sequence[Value]) -> str | None:
    axis = number_in(node, "axis", -2)
    room, length = (size_of(position, axis)(node, inputs) for position in (0, 1))
    start = max(inputs[2].constant or (0,)) if inputs[2:] else 0
    if isinstance(room, int) and isinstance(length, int) and start + length > room >= length:
        is_linear = node["mode"] == "linear"
        return f"writes {length:,} from position {start:,} into a cache of {room:,}" if is_linear else None
    return None


def _perm_is_not_empty(node: Node, inputs: Sequence[Value]) -> str | None:
    return not_empty("perm")(node) if inputs[0].dims else None


_INPUTS: Mapping[str, list[InputRequirement]] = by_operator(
    (
        "Gather GatherElements Scatter ScatterElements",
        [within(1, _from_either_end, size_of(0, lambda node: number_in(node, "axis")))],
    ),
    ("ArrayFeatureExtractor", [within(1, _index, size_of(0, -1))]),
    ("Attention", [within(6, _count, size_of(1, -2))]),
    ("ConvTranspose", [_output_shape_is_in_reach]),
    ("Dropout", [_ratio_is_below_one]),
    ("LinearRegressor", [_coefficient_for_each_feature]),
    ("Mod", [_floats_need_fmod]),
    (
        "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
        [within(1, _from_either_end, size_of(0, 1), but="ignore_index")],
    ),
    ("NonMaxSuppression", [within(3, lambda _: (0, 1))]),
    ("ReverseSequence", [within(1, _count, size_of(0, lambda node: number_in(node, "time_axis")))]),
    ("RNN GRU LSTM", [within(4, _count, size_of(0, lambda node: number_in(node, "layout")))]),
    ("RotaryEmbedding", [within(3, _index, size_of(1, 0))]),
    ("TensorScatter", [within(2, lambda _: (0, math.inf)), _room_for_update]),
    ("Transpose", [_perm_is_not_empty]),
    (f"TreeEnsemble {_OLD_TREES}", [_features_exist]),
    ("Upsample", [within(1, lambda _: (1, math.inf))]),
    ("ZipMap", [_label_for_each_column]),
)
