"""Random graphs as an exporter leaves them: computed shapes, idle nodes, repeats and spelt-out layers.

A size is a number or a name. Each move makes what a rule of the simplifier looks for, or nearly that.
"""

import random

import numpy as np

from onnxkit import TensorProto, helper, numpy_helper

SIZES = [{"b": 2, "s": 3}, {"b": 1, "s": 1}, {"b": 3, "s": 0}, {"b": 0, "s": 2}, {"b": 4, "s": 5}]
INPUTS = {"x": ["b", "s", 4], "z": ["b", 2, 3, 4], "m": ["s", 4]}
END = 2**63 - 1


class Messy:
    def __init__(self, rng, opset, outer=None):
        self.rng, self.opset = rng, opset
        self.counter = outer.counter if outer else iter(range(10**6))
        self.shapes = dict(outer.shapes if outer else INPUTS)
        self.depth = outer.depth + 1 if outer else 0
        self.nodes, self.initializers = [], []

    def add(self, op_type, *inputs, shape=None, **attributes):
        name = f"v{next(self.counter)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], f"node_{name}", **attributes))
        if shape is not None:
            self.shapes[name] = list(shape)
        return name

    def constant(self, value, dtype=np.int64):
        array = np.array(value, dtype)
        if self.rng.random() < 0.5:
            return self.add("Constant", value=numpy_helper.from_array(array))
        self.initializers.append(numpy_helper.from_array(array, f"v{next(self.counter)}"))
        return self.initializers[-1].name

    def weight(self, *shape, low=-1):
        numbers = np.random.default_rng(self.rng.randrange(4)).uniform(low, 1, shape)
        if len(shape) == 2 and self.rng.random() < 0.3:
            return self.add("Transpose", self.constant(numbers.T, np.float32))
        return self.constant(numbers, np.float32)

    def with_axes(self, op_type, x, axes, since=13, **attributes):
        if self.opset < since:
            return self.add(op_type, x, axes=axes, **attributes)
        return self.add(op_type, x, self.constant(axes), **attributes)

    def size(self, dim):
        """A vector of one size, from any tensor that has it."""
        places = [(name, shape.index(dim), len(shape)) for name, shape in self.shapes.items() if dim in shape]
        if isinstance(dim, int) and (not places or self.rng.random() < 0.6):
            return self.constant([dim])
        name, axis, rank = self.rng.choice(places)
        scalar = self.add(
            "Gather", self.add("Shape", name), self.constant(axis - rank * self.rng.randint(0, 1))
        )
        if self.rng.random() < 0.3:
            one = self.constant(1)
            scalar = self.add("Sub", self.add("Add", scalar, one), one)
        return self.with_axes("Unsqueeze", scalar, [0])

    def sizes(self, dims):
        return self.add("Concat", *map(self.size, dims), axis=0)

    def new_size(self):
        return f"n{next(self.counter)}"

    def some_axis(self, shape):
        axis = self.rng.randrange(len(shape))
        return axis, axis - len(shape) * self.rng.randint(0, 1)

    def grow(self, count):
        moves = [getattr(self, name) for name in dir(self) if name.startswith("move_")]
        for _ in range(count):
            names = list(self.shapes)
            x = names[-1] if self.rng.random() < 0.7 else self.rng.choice(names)
            move = self.rng.choice(moves)
            for _ in range(self.rng.choice([1, 1, 2])):
                if 0 < len(self.shapes[x]) < 6:
                    x = move(x, self.shapes[x]) or x

    def move_unary(self, x, shape):
        return self.add(
            self.rng.choice(["Identity", "Neg", "Relu", "Abs", "Tanh", "Dropout"]), x, shape=shape
        )

    def move_repeat(self, x, shape):
        op_type = self.rng.choice(["LeakyRelu", "Elu"])
        twins = [self.add(op_type, x, alpha=self.rng.choice([0.1, 0.5])) for _ in range(2)]
        return self.add(self.rng.choice(["Add", "Sub", "Max"]), *twins, shape=shape)

    def move_arithmetic(self, x, shape):
        dims = [dim if isinstance(dim, int) and self.rng.random() < 0.5 else 1 for dim in [2, *shape]]
        dims = dims[self.rng.randint(0, len(dims)) :]
        op_type, number = self.rng.choice(["Add", "Sub", "Mul", "Div"]), self.rng.choice([0, 1, 1, None])
        if number is None or (op_type, number) == ("Div", 0):
            other = self.weight(*dims, low=0.5)
        else:
            other = self.constant(np.full(dims, number), np.float32)
        inputs = [other, x] if op_type != "Div" and self.rng.random() < 0.4 else [x, other]
        return self.add(op_type, *inputs, shape=dims[: max(len(dims) - len(shape), 0)] + shape)

    def move_transpose(self, x, shape):
        if self.rng.random() < 0.2:
            return self.add("Transpose", x, shape=shape[::-1])
        perm = self.rng.sample(range(len(shape)), len(shape))
        return self.add("Transpose", x, perm=perm, shape=[shape[axis] for axis in perm])

    def move_reshape(self, x, shape):
        wanted = self.rng.sample(shape, len(shape)) if self.rng.random() < 0.4 else list(shape)
        if wanted[-1] == 4 and self.rng.random() < 0.5:
            wanted[-1:] = [2, 2]
        if self.rng.random() < 0.3:
            wanted.insert(self.rng.randint(0, len(wanted)), 1)
        parts = list(map(self.size, wanted))
        allowzero = int(self.opset >= 14 and self.rng.random() < 0.4)
        if wanted[0] == shape[0] and not allowzero and self.rng.random() < 0.3:
            parts[0] = self.constant([0])
        if self.rng.random() < 0.4:
            parts[self.rng.randrange(len(parts))] = self.constant([-1])
        return self.add(
            "Reshape", x, self.add("Concat", *parts, axis=0), allowzero=allowzero or None, shape=wanted
        )

    def move_flatten(self, x, shape):
        axis = self.rng.randint(0, len(shape))
        halves = shape[:axis], shape[axis:]
        sizes = [
            int(np.prod(half)) if all(isinstance(d, int) for d in half) else self.new_size()
            for half in halves
        ]
        return self.add("Flatten", x, axis=axis, shape=sizes)

    def move_unsqueeze(self, x, shape):
        axis, written = self.some_axis([*shape, 1])
        return self.with_axes("Unsqueeze", x, [written], shape=[*shape[:axis], 1, *shape[axis:]])

    def move_squeeze(self, x, shape):
        if 1 in shape:
            axis = shape.index(1)
            written = axis - len(shape) * self.rng.randint(0, 1)
            return self.with_axes("Squeeze", x, [written], shape=shape[:axis] + shape[axis + 1 :])
        return None

    def move_slice(self, x, shape):
        axis, written = self.some_axis(shape)
        step = self.rng.choice([1, 1, 1, 2, -1])
        start, end = self.rng.choice([0, 0, 1, -1, -9]), self.rng.choice([END, END, 2, -1, -END])
        bounds = [self.constant([start]), self.constant([end])]
        size = (
            len(range(shape[axis])[max(start, -shape[axis]) : end : step])
            if isinstance(shape[axis], int)
            else None
        )
        if size is None and self.rng.random() < 0.6:
            other = self.rng.choice([shape[axis], "s"])
            bounds[self.rng.randint(0, 1)] = self.add(
                "Sub", self.size(other), self.constant(self.rng.randint(-1, 2))
            )
        if size == 0:
            return None
        result = [*shape[:axis], size or self.new_size(), *shape[axis + 1 :]]
        return self.add("Slice", x, *bounds, self.constant([written]), self.constant([step]), shape=result)

    def move_cast(self, x, shape):
        x = self.add("Mul", x, self.constant(8, np.float32)) if self.rng.random() < 0.5 else x
        types = [TensorProto.FLOAT, TensorProto.DOUBLE]
        if x in INPUTS:  # Rounding noise would move others across a step.
            types += [TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL, TensorProto.FLOAT16]
        for dtype in self.rng.choices(types, k=self.rng.randint(0, 2)):
            x = self.add("Cast", x, to=dtype)
        return self.add("Cast", x, to=TensorProto.FLOAT, shape=shape)

    def move_concat(self, x, shape):
        axis, written = self.some_axis(shape)
        count = self.rng.randint(1, 2)
        size = shape[axis] * count if isinstance(shape[axis], int) else self.new_size()
        return self.add("Concat", *[x] * count, axis=written, shape=[*shape[:axis], size, *shape[axis + 1 :]])

    def move_expand(self, x, shape):
        wanted = [self.rng.choice([1, 2, "b"]) if dim == 1 else dim for dim in [1, *shape]]
        if self.rng.random() < 0.5:
            value = numpy_helper.from_array(np.float32([self.rng.choice([0, 1, 2])]))
            wide = self.add("ConstantOfShape", self.sizes(wanted), value=value)
        else:
            wide = self.add("Expand", x, self.sizes(wanted))
        other = self.add("Sin", self.add("Expand", x, self.sizes(wanted))) if self.rng.random() < 0.5 else x
        return self.add(self.rng.choice(["Add", "Mul", "Max"]), wide, other, shape=wanted)

    def move_conv(self, x, shape):
        if len(shape) != 4 or shape[1] != 2 or not all(isinstance(dim, int) for dim in shape[1:]):
            x, shape = "z", INPUTS["z"]
        if self.rng.random() < 0.6:
            pads = [0, 0, *self.rng.choices([0, 1], k=2), 0, 0, *self.rng.choices([0, 1], k=2)]
            value = [self.constant(self.rng.choice([0, 0, 1]), np.float32)] * self.rng.randint(0, 1)
            x = self.add(
                "Pad", x, self.constant(pads), *value, mode=self.rng.choice(["constant"] * 3 + ["edge"])
            )
        op_type = self.rng.choice(["Conv", "Conv", "ConvTranspose", "AveragePool"])
        padding = self.rng.choice(
            [{}, {"pads": [1, 0, 1, 1]}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "VALID"}]
        )
        shape = [shape[0], 2, self.new_size(), self.new_size()]
        if op_type == "AveragePool":
            counts = self.rng.randint(0, 1)
            return self.add(op_type, x, kernel_shape=[2, 3], count_include_pad=counts, shape=shape, **padding)
        group = self.rng.randint(1, 2)
        bias = [self.weight(2)] * self.rng.randint(0, 1)
        y = self.add(op_type, x, self.weight(2, 2 // group, 2, 2), *bias, group=group, shape=shape, **padding)
        return self.after_layer(y, shape)

    def move_linear(self, x, shape):
        if not isinstance(shape[-1], int):
            return None
        result = [*shape[:-1], 3]
        if len(shape) != 2 or self.rng.random() < 0.5:
            return self.after_layer(self.add("MatMul", x, self.weight(shape[-1], 3), shape=result), result)
        first, second = self.rng.randint(0, 1), self.rng.randint(0, 1)
        bias = self.weight(*self.rng.choice([[], [3], [1, 3]]))
        weight = self.weight(3, shape[1]) if second else self.weight(shape[1], 3)
        x = self.add("Transpose", x) if first else x
        y = self.add("Gemm", x, weight, bias, transA=first, transB=second, alpha=0.5, beta=2.0, shape=result)
        return self.after_layer(y, result)

    def after_layer(self, y, shape):
        if len(shape) > 1 and isinstance(shape[1], int) and self.rng.random() < 0.5:
            weights = [self.weight(shape[1], low=0.5) for _ in range(4)]
            y = self.add("BatchNormalization", y, *weights, epsilon=self.rng.choice([1e-5, 0.3]), shape=shape)
        return self.move_arithmetic(y, shape)

    def move_norm(self, x, shape):
        axes = self.rng.choice([[-1], [len(shape) - 1], [0], [-2, -1][-len(shape) :]])
        if self.rng.random() < 0.7:
            x = self.add("Sub", x, self.with_axes("ReduceMean", x, self.rng.choice([axes, axes, [-1]]), 18))
        square = (
            self.add("Pow", x, self.constant(2, np.float32))
            if self.rng.random() < 0.5
            else self.add("Mul", x, x)
        )
        root = self.add(
            "Sqrt",
            self.add("Add", self.with_axes("ReduceMean", square, axes, 18), self.constant(0.1, np.float32)),
        )
        if self.rng.random() < 0.5:
            return self.move_arithmetic(self.add("Div", x, root, shape=shape), shape)
        return self.move_arithmetic(self.add("Mul", self.add("Reciprocal", root), x, shape=shape), shape)

    def move_gelu(self, x, shape):
        def number(value):
            return self.constant(self.rng.choice([value] * 9 + [value * 1.1]), np.float32)

        gate = self.add("Add", self.add("Erf", self.add("Div", x, number(2**0.5))), number(1))
        factors = self.rng.sample([x, gate, number(0.5)], 3)
        return self.add("Mul", self.add("Mul", *factors[:2]), factors[2], shape=shape)

    def move_if(self, x, shape):
        if self.depth > 1:
            return None
        branches = {}
        for name in ("then_branch", "else_branch"):
            inner = Messy(self.rng, self.opset, self)
            inner.grow(2)
            mean = inner.add("ReduceSum", list(inner.shapes)[-1], keepdims=0)
            result = inner.add(*self.rng.choice([("Add", x, inner.add("Tanh", mean)), ("Identity", x)]))
            outputs = [helper.make_tensor_value_info(result, TensorProto.FLOAT, None)]
            branches[name] = helper.make_graph(inner.nodes, name, [], outputs, inner.initializers)
        condition = self.add("Greater", self.size(self.rng.choice(shape)), self.constant([2]))
        return self.add("If", condition, shape=shape, **branches)


def messy_model(seed):
    rng = random.Random(seed)
    opset = rng.choice([11, 13, 15, 17, 21, 23])
    graph = Messy(rng, opset)
    graph.grow(rng.randint(3, 9))
    made = [name for name in graph.shapes if name not in INPUTS] or [graph.move_unary("x", INPUTS["x"])]
    names = dict.fromkeys([made[-1], *rng.choices(made, k=2)])
    outputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * len(graph.shapes[name]))
        for name in names
    ]
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, dims) for name, dims in INPUTS.items()]
    body = helper.make_graph(graph.nodes, "messy", inputs, outputs, graph.initializers)
    return helper.make_model(body, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def messy_feeds(sizes):
    rng = np.random.default_rng(0)
    shapes = {name: [sizes.get(dim, dim) for dim in dims] for name, dims in INPUTS.items()}
    return {name: rng.uniform(-2, 2, shape).astype(np.float32) for name, shape in shapes.items()}
