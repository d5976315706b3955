"""Random valid models whose names are as awkward as the specification allows.

Every scope draws its names from the same few, so sibling branches and functions repeat them,
and the inputs of loop bodies shadow outer values. Every value is float32[n, 2].
"""

import random

import numpy as np

from onnxkit import TensorProto, helper, numpy_helper

IMPORTS = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
FEEDS = {
    name: np.random.default_rng(seed).random((3, 2), np.float32) for seed, name in enumerate(["v0", "v1"])
}


def matrix(name):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 2])


def scalar(name, element_type):
    return helper.make_tensor_value_info(name, element_type, [])


class Body:
    def __init__(self, rng, functions, outer=None, depth=0, in_function=False):
        self.rng, self.functions, self.depth, self.in_function = rng, functions, depth, in_function
        self.taken = set(outer.taken) if outer else set()
        self.values = list(outer.values) if outer else []
        self.weights = list(outer.weights) if outer else []
        self.nodes, self.initializers, self.made = [], [], []

    def name(self):
        name = next(name for i in range(10_000) if (name := f"v{i}") not in self.taken)
        self.taken.add(name)
        return name

    def pick(self):
        return self.rng.choice(self.values[-4:] if self.rng.random() < 0.6 else self.values)

    def add(self, op_type, inputs, count=1, **attributes):
        outputs = [self.name() for _ in range(count)]
        self.nodes.append(helper.make_node(op_type, inputs, outputs, f"node_{outputs[0]}", **attributes))
        return outputs

    def constant(self, array):
        return self.add("Constant", [], value=numpy_helper.from_array(np.array(array)))[0]

    def weight(self):
        """One that is already visible, or a new one."""
        if self.weights and self.rng.random() < 0.5:
            return self.rng.choice(self.weights)
        array = np.float32([self.rng.random(), self.rng.random()])
        if self.depth == 0 and self.in_function:
            return self.constant(array)
        self.weights.append(self.name())
        self.initializers.append(numpy_helper.from_array(array, self.weights[-1]))
        return self.weights[-1]

    def grow(self, count):
        for _ in range(count):
            steps = [self.unary, self.binary, self.weighted, self.dropout]
            steps += [self.branch, self.loop] * (self.depth < 2) + [self.call] * 2 * bool(self.functions)
            outputs = self.rng.choice(steps)()
            self.values += outputs
            self.made += outputs
        return self

    def unary(self):
        outputs = self.add(self.rng.choice(["Sin", "Cos", "LeakyRelu"]), [self.pick()])
        if self.in_function and self.nodes[-1].op_type == "LeakyRelu":
            self.nodes[-1].attribute.add(name="alpha", ref_attr_name="slope", type="FLOAT")
        return outputs

    def binary(self):
        return self.add(self.rng.choice(["Add", "Sub"]), [self.pick(), self.pick()])

    def weighted(self):
        return self.add("Sub", [self.pick(), self.weight()])

    def dropout(self):
        return self.add("Dropout", [self.pick()], 2)[:1]

    def inner(self):
        return Body(self.rng, self.functions, self, self.depth + 1, self.in_function)

    def graph(self, inputs, outputs):
        return helper.make_graph(self.nodes, "body", inputs, outputs, self.initializers)

    def branch(self):
        condition = self.constant(self.rng.random() < 0.5)
        bodies = {key: self.inner().grow(self.rng.randint(1, 3)) for key in ("then_branch", "else_branch")}
        self.taken.update(*(body.taken for body in bodies.values()))
        return self.add(
            "If", [condition], **{k: b.graph([], [matrix(b.made[-1])]) for k, b in bodies.items()}
        )

    def loop(self):
        trips, going = self.constant(np.int64(2)), self.constant(True)
        body = self.inner()
        step, condition = body.name(), body.name()
        state = self.pick() if self.rng.random() < 0.5 else body.name()
        body.values.append(state)
        body.grow(self.rng.randint(1, 3))
        (again,) = body.add("Identity", [condition])
        inputs = [scalar(step, TensorProto.INT64), scalar(condition, TensorProto.BOOL), matrix(state)]
        graph = body.graph(inputs, [scalar(again, TensorProto.BOOL), matrix(body.made[-1])])
        self.taken |= body.taken
        return self.add("Loop", [trips, going, self.pick()], body=graph)

    def call(self):
        function = self.rng.choice(self.functions)
        given = {"slope": self.rng.random()} if self.rng.random() < 0.5 else {}
        return self.add(function.name, [self.pick(), self.pick()], 2, domain="local", **given)


def random_function(rng, functions):
    body = Body(rng, list(functions), in_function=True)
    body.values = [body.name(), body.name()]
    body.grow(rng.randint(2, 3))
    default = [helper.make_attribute("slope", 0.5)]
    name = f"f{len(functions)}"
    return helper.make_function("local", name, ["v0", "v1"], body.made[-2:], body.nodes, IMPORTS, [], default)


def random_model(seed):
    """The model, and the names of the main graph's matrices."""
    rng = random.Random(seed)
    functions = []
    for _ in range(rng.randint(0, 2)):
        functions.append(random_function(rng, functions))
    body = Body(rng, functions)
    body.values = [body.name(), body.name()]
    body.grow(rng.randint(4, 8))
    outputs = dict.fromkeys([rng.choice(body.made), body.made[-1]])
    graph = body.graph([matrix("v0"), matrix("v1")], list(map(matrix, outputs)))
    graph.value_info.extend(matrix(name) for name in body.made if name not in outputs and rng.random() < 0.5)
    model = helper.make_model(graph, opset_imports=IMPORTS, ir_version=11, functions=functions)
    describe_deployment(model, rng, body.made)
    return model, body.values


def describe_deployment(model, rng, made):
    """Annotate one value as quantized, and shard the first output of some nodes."""
    graph = model.graph
    graph.initializer.append(numpy_helper.from_array(np.float32(0.5), "scale"))
    annotation = graph.quantization_annotation.add(tensor_name=rng.choice(made))
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="scale")
    model.configuration.add(name="pair", num_devices=2)
    for node in graph.node:
        if node.output[0] in made and rng.random() < 0.4:
            spec = node.device_configurations.add(configuration_id="pair").sharding_spec.add()
            spec.tensor_name = node.output[0]
            spec.device.extend([0, 1])
            spec.sharded_dim.add(axis=1).simple_sharding.add(dim_value=2, num_shards=2)
