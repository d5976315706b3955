"""Random chains of shape operators with symbolic sizes, held to onnxruntime; and damaged models."""

import random

import numpy as np
from support.inferred import assert_never_wrong, runner

import onnxkit
from onnxkit import TensorProto, helper, numpy_helper
from onnxkit._wire import find_all

FAR = 2**63 - 1


class Builder:
    """Adds steps to a tensor of known rank, with bounds that are constants or computed from shapes."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.nodes, self.initializers = [], []
        self.tensor, self.rank = "x", 3

    def op(self, op_type, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
        return self.rng.choice(names)

    def constant(self, value, dtype=np.int64):
        name = f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def axis(self):
        return self.rng.randrange(-self.rank, self.rank)

    def number(self, depth=2):
        """A list of one integer."""
        rng = self.rng
        kind = rng.randrange(7 if depth else 2)
        if kind == 0:
            return self.constant([rng.randint(-4, 5)])
        if kind == 1:
            return self.op("Gather", self.op("Shape", self.tensor), self.constant([self.axis()]))
        left = self.number(depth - 1)
        if kind == 2:
            return self.op(rng.choice(["Add", "Sub", "Mul", "Min", "Max"]), left, self.number(depth - 1))
        if kind == 3:
            return self.op(rng.choice(["Div", "Mod"]), left, self.constant([rng.choice([2, 3, -2])]))
        if kind == 4:
            test = self.op(rng.choice(["Less", "Equal", "GreaterOrEqual"]), left, self.number(0))
            return self.op("Where", test, self.number(0), self.number(0))
        if kind == 5:
            scale = self.constant(rng.choice([0.5, 2, 1.5, 3, 0.1]), np.float32)
            scaled = self.op(rng.choice(["Mul", "Div"]), self.op("Cast", left, to=TensorProto.FLOAT), scale)
            return self.op("Cast", self.op(rng.choice(["Floor", "Ceil", "Identity"]), scaled), to=7)
        return self.op("Abs", left)

    def bound(self):
        # A negated size is taken to be negative, so it is made so.
        number = self.op("Sub", self.op("Neg", self.op("Abs", self.number())), self.constant([1]))
        return self.rng.choice([number, self.op("Abs", self.number()), self.constant([-FAR]), self.number(0)])

    def step(self):
        rng, x = self.rng, self.tensor
        match rng.randrange(10):
            case 0 | 1 | 2:
                step = rng.choice([1, 1, 2, -1, -2])
                end = self.constant([FAR]) if step > 0 and rng.random() < 0.3 else self.bound()
                return self.op(
                    "Slice", x, self.bound(), end, self.constant([self.axis()]), self.constant([step])
                )
            case 3:
                pads = self.op("Abs", self.op("Concat", self.number(), self.number(), axis=0))
                return self.op("Pad", x, pads, "", self.constant([self.axis()]))
            case 4:
                return self.op("Concat", x, x, axis=self.axis())
            case 5:
                return self.op("Split", x, outputs=2, num_outputs=2, axis=self.axis())
            case 6:
                return self.op("Transpose", x, perm=rng.sample(range(self.rank), self.rank))
            case 7:
                self.rank, axis = 2, self.axis()
                return self.op("Flatten", x, axis=axis)
            case 8:
                bounds = [self.op("Squeeze", self.number()) for _ in range(2)]
                self.op("Range", *bounds, self.constant(rng.choice([1, 2, -1, -3])))
                return x
        self.op("ConstantOfShape", self.op("Abs", self.number(3)))
        return x

    def model(self):
        for _ in range(4):
            self.tensor = self.step()
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["a", "b", 4])
        graph = helper.make_graph(self.nodes, "random", [x], [], self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def test_symbolic_sizes_come_true(seeds=range(180)):
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

    compared = 0
    for seed in seeds:
        model = Builder(seed).model()
        try:
            run = runner(model)
        except Fail:
            continue
        coverage = onnxkit.infer(model)
        for a, b in [(1, 2), (5, 3), (2, 8), (0, 1)]:
            try:
                values = run({"x": np.zeros((a, b, 4), np.float32)})
            except (Fail, InvalidArgument):
                continue  # such as a split of too little
            assert coverage.faults == [], seed
            assert_never_wrong(model, values, {"a": a, "b": b})
            compared += 1
    assert compared > 3 * len(seeds)


def damage(model, rng):
    odd = [-(2**63), -2, -1, 0, 1, 2, 3, 7, 2**31, FAR]
    nodes = find_all(model, onnxkit.NodeProto)
    node = rng.choice(nodes)
    kind = rng.randrange(7)
    if kind == 0:
        node.op_type = rng.choice(nodes).op_type
    elif kind == 1:
        names = rng.choice([node.input, node.output])
        names.insert(rng.randint(0, len(names)), rng.choice(["", "missing", *rng.choice(nodes).output]))
        del names[: rng.randrange(3)]
    elif kind == 2 and node.attribute:
        attribute = rng.choice(node.attribute)
        attribute.i, attribute.s = rng.choice(odd), b"\xff"
        attribute.ints[:] = rng.choices(odd, k=rng.randrange(5))
    elif kind == 3 and (shapes := find_all(model, onnxkit.TensorShapeProto)):
        shape = rng.choice(shapes)
        shape.dim.add(dim_value=rng.choice(odd))
        del shape.dim[: rng.randrange(3)]
    elif kind == 4 and (tensors := find_all(model, TensorProto)):
        tensor = rng.choice(tensors)
        tensor.dims[:], tensor.data_type = rng.choices(odd, k=rng.randrange(3)), rng.randrange(40)
    elif kind == 5 and (types := find_all(model, onnxkit.TypeProto)):
        rng.choice(types).CopyFrom(
            rng.choice([onnxkit.TypeProto(), helper.make_sequence_type_proto(types[0])])
        )
    elif kind == 6:
        model.opset_import[0].version = rng.randrange(30)


def test_no_damage_makes_inference_raise(operator_cases, seed=0):
    rng = random.Random(seed)
    faulty = 0
    for case in operator_cases:
        model = onnxkit.load_from_string(case.model)
        for _ in range(2):
            damage(model, rng)
        faulty += bool(onnxkit.infer(model).faults)
    assert faulty > len(operator_cases) // 4
