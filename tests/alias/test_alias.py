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
