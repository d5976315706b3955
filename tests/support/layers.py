"""Models of one node, to hold an inference rule to onnxruntime or to the specification."""

import contextlib
import itertools

import numpy as np
from support.inferred import RUNTIME_ERRORS, assert_never_wrong, dims_of, runner, types_of

import onnxkit
from onnxkit import helper, numpy_helper

SIZES = [{"n": 1, "h": 9, "w": 12}, {"n": 2, "h": 10, "w": 17}, {"n": 3, "h": 14, "w": 7}]
SMALL_SIZES = [{"n": n, "h": h, "w": w} for n, h, w in itertools.product((1, 2), (1, 2, 3, 4), (1, 2))]
"""An operator need not run at these. On empty tensors, several of onnxruntime's kernels end the process."""


def floats(*values):
    return np.array(values, np.float32)


def ints(*values):
    return np.array(values, np.int64)


class Layer:
    """An input is a constant array, None, or text such as `n,3` (of floats) and `uint8:n,2*h`.

    Text may end in `=VALUE`, the Python for what the input is filled with when the model is run.
    """

    def __init__(self, op_type, *inputs, outputs=1, opset=None, **attributes):
        self.domain, _, self.op_type = op_type.rpartition(".")
        self.opset = opset or (1 if self.domain else 23)
        self.inputs = {f"x{index}": spec for index, spec in enumerate(inputs)}
        self.outputs = [f"y{index}" for index in range(outputs)]
        self.attributes = attributes

    def __str__(self):
        return f"{self.op_type}-{self.opset}"

    def model(self, shapeless=()):
        names = ["" if spec is None else name for name, spec in self.inputs.items()]
        node = helper.make_node(self.op_type, names, self.outputs, domain=self.domain, **self.attributes)
        graph = helper.make_graph([node], "layer", [], map(helper.make_empty_tensor_value_info, self.outputs))
        for name, (dtype, dims, _) in self.variables().items():
            shape = None if name in shapeless else [int(dim) if dim.isdigit() else dim for dim in dims]
            graph.input.append(
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
            )
        for name, spec in self.inputs.items():
            if isinstance(spec, np.ndarray | np.generic):
                graph.initializer.append(numpy_helper.from_array(np.asarray(spec), name))
        imports = [helper.make_opsetid(*item) for item in ({"": 23} | {self.domain: self.opset}).items()]
        return helper.make_model(graph, ir_version=10, opset_imports=imports)

    def variables(self):
        found = {}
        for name, spec in self.inputs.items():
            if isinstance(spec, str):
                typed_dims, _, fill = spec.partition("=")
                dtype, _, dims = typed_dims.rpartition(":")
                found[name] = np.dtype(dtype or "float32"), list(filter(None, dims.split(","))), fill or "1"
        return found

    def feeds(self, sizes):
        return {
            name: np.full([eval(dim, {}, sizes) for dim in dims], eval(fill, {}, sizes), dtype)
            for name, (dtype, dims, fill) in self.variables().items()
        }

    def inferred(self, shapeless=()):
        model = self.model(shapeless)
        faults = onnxkit.infer(model).faults
        assert [fault for fault in faults if fault.kind != "tolerated"] == []
        return model

    def shapes(self):
        types = types_of(self.inferred().graph)
        return [dims_of(types[name]) for name in self.outputs]

    def assert_as_run(self):
        """Every dimension is inferred, and right. With any input's shape taken away, none is wrong."""
        assert all(shape is not None and None not in shape for shape in self.shapes()), self.shapes()
        variables = list(self.variables())
        models = [self.inferred(shapeless) for shapeless in ([], variables, *([name] for name in variables))]
        run = runner(self.model(shapeless=variables))
        for sizes in SIZES:
            values = run(self.feeds(sizes))
            for model in models:
                assert_never_wrong(model, values, sizes)
        for sizes in [] if self.op_type == "QLinearAveragePool" else SMALL_SIZES:
            with contextlib.suppress(ValueError, *RUNTIME_ERRORS):
                assert_never_wrong(models[0], run(self.feeds(sizes)), sizes)

    def assert_fault(self, words, kind="shape"):
        (fault,) = onnxkit.infer(self.model()).faults
        assert words in fault.message
        assert fault.kind == kind
