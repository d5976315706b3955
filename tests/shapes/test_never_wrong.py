"""Random graphs with symbolic sizes, run in onnxruntime: every inferred size and element must come true.

`ONNXKIT_ROUNDS=100` tries a hundred times as many.
"""

import itertools
import os
import random

import numpy as np
import pytest
from support.inferred import RUNTIME_ERRORS, runner

from onnxkit import TensorProto, helper, numpy_helper
from onnxkit._shapes import Expr, analyze, substitute

ROUNDS = int(os.environ.get("ONNXKIT_ROUNDS", "1"))
FAR = 2**63 - 1
INTEGERS = [np.int64, np.int32, np.int16, np.int8, np.uint8, np.uint32, np.uint64]


class Builder:
    """Adds steps to a tensor of known rank, with operands that are constants or computed from shapes."""

    def __init__(self, seed, dims):
        self.rng = random.Random(seed)
        self.nodes, self.initializers = [], []
        self.inner_nodes = 0
        self.dims, self.tensor, self.rank = dims, "x", len(dims)

    def op(self, op_type, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.nodes) + self.inner_nodes}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
        return self.rng.choice(names)

    def constant(self, value, dtype=np.int64):
        name = f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def model(self):
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, self.dims)
        graph = helper.make_graph(self.nodes, "random", [x], [], self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)

    def axis(self):
        return self.rng.randrange(-self.rank, self.rank)

    def size(self):
        tensor = self.rng.choice([self.tensor, "x"])
        axis = self.axis() if tensor == self.tensor else self.rng.randrange(len(self.dims))
        return self.op("Gather", self.op("Shape", tensor), self.constant([axis]))

    def cast(self, value, dtype):
        return self.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def number(self, depth=2):
        """A list of one integer."""
        rng = self.rng
        kind = rng.randrange(9 if depth else 3)
        if kind < 3:
            return self.size() if kind else self.constant([rng.randint(-4, 5)])
        left = self.number(depth - 1)
        if kind < 5:
            return self.op(rng.choice(["Add", "Sub", "Mul", "Min", "Max"]), left, self.number(depth - 1))
        if kind == 5:
            return self.op(rng.choice(["Div", "Mod"]), left, self.constant([rng.choice([2, 3, -2])]))
        if kind == 6:
            test = self.op(rng.choice(["Less", "Equal", "GreaterOrEqual"]), left, self.number(0))
            return self.op("Where", test, self.number(0), self.number(0))
        return self.op("Abs" if kind == 7 else "Neg", left)

    def numbers(self, count, *choices):
        """A list in which each item is one of `choices`, a size, or a computed number."""
        makers = [
            self.size,
            self.size,
            lambda: self.number(1),
            lambda: self.constant([self.rng.choice(choices)]),
        ]
        return self.op("Concat", *(self.rng.choice(makers)() for _ in range(count)), axis=0)

    def slice(self, x):
        far = [FAR, -FAR, 2**31 - 1, -(2**31)]
        start, end = (
            self.constant([self.rng.choice(far)]) if self.rng.random() < 0.2 else self.number() for _ in "se"
        )
        step = self.constant([self.rng.choice([1, 1, 2, -1, -2])])
        return self.op("Slice", x, start, end, self.constant([self.axis()]), step)

    def reshape(self, x):
        rank = self.rng.randint(1, 4)
        target, self.rank = self.numbers(rank, -1, -1, 0, 1, 2), rank
        return self.op("Reshape", x, target, allowzero=self.rng.randrange(2))

    def regroup(self, x):
        """A Reshape that mostly fits: the sizes are shuffled, and one is split or two are joined."""
        rng = self.rng
        sizes = [
            self.op("Shape", x, start=axis, end=axis + 1) for axis in rng.sample(range(self.rank), self.rank)
        ]
        if self.rank > 1 and rng.random() < 0.4:
            sizes[:2] = [self.op("Mul", *sizes[:2])]
        elif self.rank < 5 and rng.random() < 0.6:
            width = self.constant([rng.choice([2, 3])])
            sizes[:1] = [self.op("Div", sizes[0], width), width]
        if rng.random() < 0.5:
            sizes[rng.randrange(len(sizes))] = self.constant([-1])
        self.rank = len(sizes)
        return self.op("Reshape", x, self.op("Concat", *sizes, axis=0), allowzero=rng.randrange(2))

    def slide(self, x):
        rng, count = self.rng, self.rank - 2
        if count not in (1, 2):
            return x
        kernel, strides, dilations = ([rng.randint(1, most) for _ in range(count)] for most in (4, 3, 2))
        attributes = {"kernel_shape": kernel, "strides": strides}
        if rng.random() < 0.3:
            attributes["auto_pad"] = rng.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])
        else:
            attributes["pads"] = [rng.randrange(size) for size in kernel * 2]
        if rng.random() < 0.3:
            attributes["dilations"] = dilations
        op_type = rng.choice(["MaxPool", "AveragePool", "LpPool", "Conv", "ConvTranspose"])
        if "Pool" in op_type:
            return self.op(op_type, x, ceil_mode=rng.randrange(2), **attributes)
        gray = self.op("ReduceSum", x, self.constant([1]))
        return self.op(op_type, gray, self.constant(np.ones([1, 1, *kernel]), np.float32), **attributes)

    def other(self, x):
        rng = self.rng
        match rng.randrange(14):
            case 0:
                return self.op("Pad", x, self.numbers(2, -1, 0, 2), "", self.constant([self.axis()]))
            case 1:
                return self.op("Concat", x, self.slice(x) if self.rank == 1 else x, axis=self.axis())
            case 2:
                count = rng.randint(2, 3)
                return self.op("Split", x, outputs=count, num_outputs=count, axis=self.axis())
            case 3:
                return self.op("Transpose", x, perm=rng.sample(range(self.rank), self.rank))
            case 4:
                self.rank, axis = 2, self.axis()
                return self.op("Flatten", x, axis=axis)
            case 5:
                bounds = [self.op("Squeeze", self.number()) for _ in range(2)]
                self.op("Range", *bounds, self.constant(rng.choice([1, 2, -1, -3])))
            case 6:
                return self.op("Expand", x, self.numbers(rng.randint(1, self.rank), 1))
            case 7:
                return self.op("Add", x, self.slice(x))
            case 8:
                return self.op("Mul", x, self.op("ConstantOfShape", self.numbers(1, 1)))
            case 9:
                return self.op(
                    "Tile",
                    x,
                    self.numbers(self.rank, 0, 1, 1) if self.rank < 3 else self.constant([1] * self.rank),
                )
            case 10:
                self.op("TopK", x, self.number(1), axis=self.axis(), outputs=2)
            case 11:
                return self.op("Gather", x, self.constant([rng.randint(-2, 2)]), axis=self.axis())
            case 12:
                scale = self.constant([rng.choice([0.5, 2, 1.5, 1 / 3, 0.6])], np.float32)
                return self.op("Resize", x, "", scale, axes=[self.rank - 1])
            case 13:
                self.op("MatMul", x, self.op("ConstantOfShape", self.numbers(2, 1, 2)))
        return x

    def body(self, inputs, build):
        """A subgraph of the nodes that `build` adds. It returns their names and element types."""
        start = len(self.nodes)
        outputs = [helper.make_tensor_value_info(name, dtype, None) for name, dtype in build()]
        nodes, self.nodes[start:] = self.nodes[start:], []
        self.inner_nodes += len(nodes)
        return helper.make_graph(nodes, "body", inputs, outputs)

    def control(self, x):
        rng, axis = self.rng, self.axis()
        match rng.randrange(3):
            case 0:
                steps = [self.slice, lambda x: self.op("Add", x, self.slice(x))]
                yes, no = (self.body([], lambda: [(rng.choice(steps)(x), TensorProto.FLOAT)]) for _ in "yn")
                return self.op(
                    "If", self.op("Less", self.number(1), self.number(0)), then_branch=yes, else_branch=no
                )
            case 1:
                count, go, state = (f"{name}{len(self.nodes)}" for name in ("count", "go", "state"))
                inputs = [
                    helper.make_tensor_value_info(count, TensorProto.INT64, []),
                    helper.make_tensor_value_info(go, TensorProto.BOOL, []),
                    helper.make_tensor_value_info(state, TensorProto.FLOAT, None),
                ]

                def step():
                    grown = (
                        self.op("Concat", state, x, axis=axis) if rng.random() < 0.5 else self.slice(state)
                    )
                    return [(self.op("Identity", go), TensorProto.BOOL), (grown, TensorProto.FLOAT)]

                trips = self.op("Squeeze", self.number(1))
                return self.op("Loop", trips, self.constant(True, bool), x, body=self.body(inputs, step))
        parts = self.op("SplitToSequence", x, self.op("Squeeze", self.number(1)), axis=axis)
        self.op("SequenceLength", parts)
        self.op("SequenceAt", parts, self.constant(rng.choice([0, -1])))
        return self.op("ConcatFromSequence", parts, axis=self.axis())

    def arithmetic(self, dtype, depth):
        """A list of one number of any type."""
        rng, is_float = self.rng, np.dtype(dtype).kind == "f"
        kind = rng.randrange(6 if depth else 2)
        if kind == 0:
            return self.cast(self.size(), dtype)
        if kind == 1:
            floats, signed = [0.5, 0.1, -1.5, 0, 2, 7, 2**24], [-7, -2, 0, 1, 3, 100]
            whole = np.array([rng.choice([*signed, 2**16, 2**30, 2**62])]).astype(dtype)
            return self.constant([rng.choice(floats)] if is_float else whole, dtype)
        if kind == 2:
            source = rng.choice([np.float32, np.float32, np.float64, *INTEGERS[:2], rng.choice(INTEGERS)])
            return self.cast(self.arithmetic(source, depth - 1), dtype)
        if dtype not in (np.float32, np.float64, np.int32, np.int64):
            return self.cast(self.arithmetic(np.int64, depth - 1), dtype)
        left = self.arithmetic(dtype, depth - 1)
        if kind == 3:
            return self.op(rng.choice(["Neg", "Abs", *["Floor", "Ceil", "Round"] * is_float]), left)
        op_type = rng.choice(["Add", "Sub", "Mul", "Min", "Max", "Div", "Mod", "Pow", "Less", "ReduceProd"])
        if op_type in ("Div", "Mod", "Pow"):
            right = self.constant([rng.choice([2, 3, 7, -2, -3][: 2 if op_type == "Pow" else 5])], dtype)
            return self.op(
                op_type,
                left,
                right,
                **{"fmod": int(is_float or rng.random() < 0.5)} if op_type == "Mod" else {},
            )
        right = self.arithmetic(dtype, depth - 1)
        if op_type == "ReduceProd":
            return self.op(op_type, self.op("Concat", left, right, axis=0))
        return self.cast(self.op(op_type, left, right), dtype)


def compare(seed, model, sizes, assume=()):
    """How many symbolic sizes and elements came true, over the sizes at which the model runs."""
    try:
        run = runner(model)
    except RUNTIME_ERRORS:
        return 0
    analysis = analyze(model, assume=assume)
    inferred = analysis.graph
    dims = [dim.dim_param or dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    checked = 0
    for a, b in sizes:
        known = {"a": a, "b": b}
        try:
            arrays = run({"x": np.zeros([known.get(dim, dim) for dim in dims], np.float32)})
        except RUNTIME_ERRORS:
            continue
        # A fault in a subgraph may be in a branch that was not taken.
        assert [fault for fault in inferred.faults if fault.kind != "tolerated"] == [], seed
        for name, array in arrays.items():
            value = inferred[name]
            if value.kind != "tensor":
                continue
            claims = [] if value.dims is None else list(zip(value.dims, array.shape, strict=True))
            for dim, size in claims:
                if isinstance(dim, Expr) and dim.atom and dim.atom.name:
                    known.setdefault(dim.atom.name, size)
            claims += zip(value.data or (), array.ravel().tolist(), strict=False)
            for claim, truth in claims:
                said = substitute(claim, known) if isinstance(claim, Expr) else claim
                if isinstance(claim, Expr) and isinstance(said, int) and abs(said) > 2**53:
                    return checked  # Sizes that multiply to this fit in no machine, but in an empty tensor.
                if isinstance(said, int | float):
                    assert said == truth, f"seed {seed}: {name} has {truth}, and not {claim}, at {known}"
                    checked += isinstance(claim, Expr)
    return checked


def chain(seed, kinds):
    rng = random.Random(seed)
    dims = rng.choice(
        [[2, 1, "a", "b"], ["b", 2, "a"]] if "slide" in kinds else [["a", "b", 4], ["a", "b"], ["a", 6]]
    )
    builder = Builder(seed, dims)
    for _ in range(rng.randint(1, 3)):
        builder.tensor = getattr(builder, rng.choice(kinds))(builder.tensor)
    builder.op("Identity", builder.tensor)
    return builder.model()


@pytest.mark.parametrize(
    "kinds",
    [
        ["slice"],
        ["reshape", "regroup", "regroup"],
        ["slide"],
        ["other", "other", "slice", "regroup"],
        ["control", "control", "slice"],
    ],
    ids=lambda kinds: kinds[0],
)
def test_sizes_hold_from_zero_up(kinds):
    # Up to 9 is past the widest window, 7, and its stride.
    sizes = [
        *itertools.product(range(3), repeat=2),
        *((a, (5 * a) % 7) for a in range(3, 10)),
        (0, 6),
        (6, 0),
    ]
    seeds = range(50 * ROUNDS)
    assert sum(compare(seed, chain(seed, kinds), sizes) for seed in seeds) > 20 * len(seeds)


@pytest.mark.parametrize("most", [None, 1000, 2**22], ids=str)
def test_elements_hold_where_types_round_and_overflow(most):
    """The input is empty, so that its other sizes can be huge."""
    edges = [0, 1, 2, 7, 128, 1000, 46341, 2**22, 2**24 + 1, 2**31 - 1, 2**31, 2**32 + 5]
    edges = [size for size in edges if most is None or size <= most]
    sizes = [*((size, 3) for size in edges), (5, edges[-1]), (0, 0)]
    assume = [] if most is None else [f"a <= {most}", f"b <= {most}"]
    checked = 0
    for seed in range(100 * ROUNDS):
        builder = Builder(seed, ["a", "b", 0])
        builder.cast(builder.arithmetic(builder.rng.choice([np.int64, np.int32, np.float32]), 3), np.int64)
        checked += compare(seed, builder.model(), sizes, assume)
    assert checked > 2000 * ROUNDS
