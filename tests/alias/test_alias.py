import pickle
import subprocess
import sys
import textwrap

import onnx
import pytest

import onnxkit

START = """
import onnxkit
onnxkit.install_as_onnx()
import onnx, pytest, numpy as np
from onnx import helper
"""


@pytest.fixture
def aliased(tmp_path):
    """Run a script that finds `onnx`, `helper` and `np` ready, in a process of its own."""

    def run(script, before=""):
        source = f"{before}\n{START}{textwrap.dedent(script)}"
        done = subprocess.run([sys.executable, "-c", source], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]

    return run


def test_modules_and_names_are_ours(aliased):
    aliased(
        f"""
        import importlib.metadata, onnx.numpy_helper
        import onnx.onnx_cpp2py_export.defs, onnx.tools.update_model_dims
        from onnx import *
        from onnx.onnx_ml_pb2 import TensorProto
        onnxkit.install_as_onnx()
        assert onnx.helper is onnxkit.helper and onnxkit.helper.__spec__.name == "onnxkit.helper"
        assert TensorProto is onnx.onnx_pb.TensorProto is onnxkit.TensorProto and load is onnxkit.load
        assert onnx.__version__ == importlib.metadata.version("onnx") == "1.24.0" != onnxkit.__version__
        assert onnx._mapping.TENSOR_TYPE_MAP[10] == (np.float16, 6, "TensorProto.FLOAT16")
        assert onnx.onnx_cpp2py_export.defs.schema_version_map()[""] == (1, 29)
        assert not [name for name in {onnx.__all__} if name != "gen_proto" and not hasattr(onnx, name)]
        """
    )


def test_it_needs_no_installed_onnx(aliased):
    aliased("assert onnx.ModelProto is onnxkit.ModelProto", before="import sys; sys.modules['onnx'] = None")


@pytest.mark.parametrize("use", ["onnx.hub", "onnx.helper.hub", "import onnx.hub", "from onnx import hub"])
def test_a_missing_name_says_so(aliased, use):
    aliased(
        f"with pytest.raises((AttributeError, ImportError), match='onnxkit .* not offer onnx.*hub'): {use}"
    )


def test_too_late():
    with pytest.raises(RuntimeError, match="already imported"):
        onnxkit.install_as_onnx()


def test_pickles_of_onnx_load(aliased):
    aliased(f"import pickle; assert pickle.loads({pickle.dumps(onnx.NodeProto(name='n'))}).name == 'n'")


def test_messages_pass_between_the_packages():
    theirs = onnx.TensorShapeProto.Dimension(dim_param="n")
    ours = onnxkit.from_onnx(theirs)
    assert ours == onnxkit.TensorShapeProto.Dimension(dim_param="n")
    assert onnxkit.to_onnx(ours) == theirs
    for convert in (onnxkit.from_onnx, onnxkit.to_onnx):
        with pytest.raises(TypeError):
            convert("model.onnx")


def test_the_evaluator_runs_models_nodes_and_functions(aliased):
    aliased(
        """
        import ml_dtypes
        from onnx.reference import ReferenceEvaluator
        from onnx.reference.ops import load_op
        x = np.float32([-2, 0.5, 30])
        model = onnx.parser.parse_model(
            '<ir_version: 14, opset_import: ["": 29]> g (float[3] x) => (float[3] y) {r = Relu(x) y = Neg(r)}'
        )
        evaluator = ReferenceEvaluator(model)
        assert evaluator.run(None, {"x": x})[0].tolist() == [0, -0.5, -30]
        assert evaluator.run(None, {"x": -x})[0].tolist() == [-2, 0, 0]
        assert evaluator.run(None, {"x": x}, intermediate=True)["r"].tolist() == [0, 0.5, 30]
        function = onnx.parser.parse_function(
            '<domain: "d", opset_import: ["": 18]> f <a> (x) => (y) {y = LeakyRelu<alpha: float = @a>(x)}'
        )
        assert ReferenceEvaluator(function).run(None, {"x": x}, {"a": 0.5})[0].tolist() == [-1, 0.5, 30]
        assert load_op("", "Concat", 18).eval(x, x[:1], axis=0).tolist() == [-2, 0.5, 30, -2]
        for to, dtype, top in [(17, ml_dtypes.float8_e4m3fn, 30), (23, ml_dtypes.float4_e2m1fn, 6)]:
            (y,) = ReferenceEvaluator(helper.make_node("Cast", ["x"], ["y"], to=to)).run(None, {"x": x})
            assert y.dtype == dtype and y.tolist() == [-2, 0.5, top]
        back = ReferenceEvaluator(helper.make_node("Cast", ["x"], ["y"], to=1))
        assert back.run(None, {"x": x.astype(ml_dtypes.bfloat16)})[0].tolist() == x.tolist()
        """
    )


def test_model_container(aliased):
    aliased(
        """
        from onnx import model_container as large
        w = np.arange(600, dtype=np.float32)
        graph = onnx.parser.parse_graph("g (float[600] x) => (float[600] y) {y = Add(x, w)}")
        graph.initializer.append(large.make_large_tensor_proto("#w", "w", 1, w.shape))
        with pytest.raises(RuntimeError, match="#w"):
            large.make_large_model(graph)
        container = large.make_large_model(graph, {"#w": w})
        container.check_model()
        assert container.save("m.onnx").graph.initializer[0].data_location == onnx.TensorProto.EXTERNAL
        again = large.ModelContainer()
        again.load("m.onnx")
        assert [array.tolist() for array in again.large_initializers.values()] == [w.tolist()]
        """
    )


NESTED = """
<ir_version: 10, opset_import: ["": 18, "d": 1]>
g (bool c) => (float[2, 2] y) <float[2, 2] w = {1, 2, 3, 4}, float s = {1}> {
    k = Constant<value = float[2, 2] k {4, 3, 2, 1}>()
    b = If(c) <
        then_branch = t () => (float[2, 2] u) <float[2, 2] v = {5, 6, 7, 8}> {u = Add(v, w)},
        else_branch = e () => (float[2, 2] z) {z = Constant<value = float[2, 2] z {0, 1, 0, 1}>()}
    >
    y = d.f(b)
}
<domain: "d", opset_import: ["": 18]>
f (x) => (y) {m = Constant<value = float[2, 2] m {9, 9, 9, 9}>() y = Add(x, m)}
"""


def test_private_walks_give_the_models_own_tensors(aliased):
    walks = ["_get_initializer_tensors", "_get_attribute_tensors", "_get_all_tensors"]
    model = onnx.parser.parse_model(NESTED)
    expected = {walk: [t.name for t in getattr(onnx.external_data_helper, walk)(model)] for walk in walks}
    aliased(
        f"""
        model = onnx.parser.parse_model({NESTED!r})
        for walk, names in {expected}.items():
            assert [tensor.name for tensor in getattr(onnx.external_data_helper, walk)(model)] == names
            assert not hasattr(onnxkit.external_data_helper, walk)
        next(onnx.external_data_helper._get_all_tensors(model)).name = "changed"
        assert model.graph.initializer[0].name == "changed"
        """
    )


def test_constants_are_replaced_at_every_depth(aliased):
    aliased(
        f"""
        from onnx.tools.replace_constants import replace_initializer_by_constant_of_shape as replace
        model = onnx.parser.parse_model({NESTED!r})
        for options, expected in [({{}}, [1.5] * 4), ({{"use_range": True}}, [0, 0.75, 1.5, 2.25])]:
            small = replace(model, threshold=3, **options)
            onnx.checker.check_model(small, full_check=True)
            (y,) = onnx.reference.ReferenceEvaluator(small).run(None, {{"c": np.array(True)}})
            assert y.ravel().tolist() == expected
        assert replace(model, threshold=4) == model == onnx.parser.parse_model({NESTED!r})
        """
    )


def test_the_backend_of_onnxruntime(aliased):
    aliased(
        """
        import onnxruntime.backend
        from onnx.backend import base
        model = onnx.parser.parse_model(
            '<ir_version: 8, opset_import: ["": 18]> g (float[2] x) => (float[2] y) {y = Relu(x)}'
        )
        assert onnxruntime.backend.run(model, np.float32([-1, 2]))[0].tolist() == [0, 2]
        assert vars(base.Device("CUDA:1")) == {"type": base.DeviceType.CUDA, "device_id": 1}
        outputs = base.namedtupledict("Outputs", ["a.b", "c"])(1, 2)
        assert (outputs["a.b"], outputs.c, outputs[1]) == (1, 2, 2)
        node = helper.make_node("Gelu", ["x"], ["y"])
        base.Backend.run_node(node, [], opset_version=20)
        with pytest.raises(onnx.onnx_cpp2py_export.checker.ValidationError):
            base.Backend.run_node(node, [], opset_version=19)
        """
    )


def test_a_converted_model_has_inferred_shapes(aliased):
    text = '<ir_version: 8, opset_import: ["": 13]> g (float[n] x) => (float[n] y) {r = Relu(x) y = Neg(r)}'
    (expected,) = onnx.version_converter.convert_version(onnx.parser.parse_model(text), 18).graph.value_info
    aliased(
        f"""
        converted = onnx.version_converter.convert_version(onnx.parser.parse_model({text!r}), 18)
        assert converted.graph.value_info == [onnx.ValueInfoProto.FromString({expected.SerializeToString()})]
        """
    )
