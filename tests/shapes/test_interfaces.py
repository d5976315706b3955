"""`shape_inference`, `onnxkit infer`, and rules of one's own."""

import functools
import json

import onnx
import pytest
from support.inferred import dims_of, parse, shapes

import onnxkit
from onnxkit import TensorProto, defs, helper, numpy_helper, parser, shape_inference
from onnxkit.errors import InferenceError, ValidationError
from onnxkit.shapes import Node, Value, agree, rule


@pytest.mark.parametrize(
    "graph",
    [
        "(float[2] x) => (y) { y = Relu(x) }",
        "(float[2] x, int32[2] z) => (y) { y = Add(x, z) }",
        "(bool[2] x) => (y) { y = Relu(x) }",
        "(float[2] x, float[3] z) => (y) { y = Add(x, z) }",
        "(float[2] x) => (float[3] y) { y = Relu(x) }",
        "(float[2] x) => (int32[2] y) { y = Relu(x) }",
        "(float[n] x) => (float[m] y) { y = Relu(x) }",
        "(float[n] x) => (float[4] y) { y = Relu(x) }",
        "(float[2] x) => (y) { y = other.Op(x) }",
        "(float[2] x) => (y) { y = Relu(missing) }",
        "(float[2] x) => (y) { t = local.Mystery(x)  y = Relu(t) }",
        "(float[2] x) => (y) <float[3] x = {1, 2, 3}> { y = Relu(x) }",
    ],
)
@pytest.mark.parametrize("check_type", [False, True])
@pytest.mark.parametrize("strict_mode", [False, True])
def test_infer_shapes_raises_when_onnx_does(graph, check_type, strict_mode):
    def outcome(module):
        try:
            model = module.infer_shapes(parse(graph).SerializeToString(), check_type, strict_mode)
        except module.InferenceError:
            return "raises"
        return model.graph.output[0].type.SerializeToString()

    assert outcome(shape_inference) == outcome(onnx.shape_inference)


def test_strict_mode_accepts_the_operator_cases(operator_cases):
    for case in operator_cases:
        model = shape_inference.infer_shapes(case.model, check_type=True, strict_mode=True)
        assert all(output.type.WhichOneof("value") for output in model.graph.output), case.name


def test_infer_shapes_names_as_onnx_does_what_is_no_plain_formula():
    model = parse("""(float[n] x, float[unk__0] z, float["a b"] w) => (both, found, twice, odd) {
        both = Add(x, z)  found = NonZero(x)  twice = Concat<axis=1>(found, found)
        odd = Concat<axis=0>(w, w) }""")
    found = [dims_of(output.type) for output in shape_inference.infer_shapes(model).graph.output]
    assert found == [["unk__1"], [1, "unk__2"], [1, "2*unk__2"], ["unk__3"]]


def test_infer_shapes_refuses_what_is_no_model():
    with pytest.raises(TypeError, match="infer_shapes_path"):
        shape_inference.infer_shapes("model.onnx")
    with pytest.raises(ValueError):
        shape_inference.infer_shapes(b"\x00\xff")


def test_infer_node_outputs():
    schema, node = defs.get_schema("Reshape"), helper.make_node("Reshape", ["x", "shape"], ["y"])
    types = {"x": helper.make_tensor_type_proto(1, ["n", 6]), "shape": helper.make_tensor_type_proto(7, [2])}
    data = {"shape": helper.make_tensor("shape", TensorProto.INT64, [2], [-1, 2])}
    assert dims_of(shape_inference.infer_node_outputs(schema, node, types, data)["y"]) == ["3*n", 2]
    with pytest.raises(ValidationError):
        shape_inference.infer_node_outputs(schema, node, {"x": types["x"], "shape": types["x"]})


def test_infer_function_output_types():
    function = parser.parse_function("""<domain: "local", opset_import: ["" : 21]>
        F <type> (x, low) => (y) { t = Clip(x, low)  y = Cast<to: int = @type>(t) }""")
    inputs, attributes = [helper.make_tensor_type_proto(1, ["n"])], [helper.make_attribute("type", 6)]
    outputs = shape_inference.infer_function_output_types(function, inputs, attributes)
    assert outputs == [helper.make_tensor_type_proto(6, ["n"])]
    with pytest.raises(InferenceError):
        shape_inference.infer_function_output_types(function, inputs, [])


@pytest.fixture
def external_model(tmp_path):
    """A Reshape whose target is in a data file."""
    model = parse("(float[n, 6] x) => (y) <int64[2] shape = {-1, 2}> { y = Reshape(x, shape) }")
    [tensor] = model.graph.initializer
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), "shape"))
    path = tmp_path / "my model.onnx"
    onnxkit.save(model, path, save_as_external_data=True, size_threshold=0, location="data.bin")
    return path


def test_constants_are_read_from_data_files_only_when_the_path_is_given(external_model):
    model = onnxkit.load(external_model, load_external_data=False)
    assert onnxkit.infer(model).new_symbols
    onnxkit.infer(model, model_path=external_model)
    assert dims_of(model.graph.output[0].type) == ["3*n", 2]
    assert model.graph.initializer[0].data_location == TensorProto.EXTERNAL


@pytest.mark.parametrize("output", ["", "beside.onnx", "elsewhere/out.onnx"])
def test_infer_shapes_path(external_model, output):
    folder = external_model.parent
    (folder / "elsewhere").mkdir()
    written = (folder / "data.bin").stat().st_mtime_ns
    shape_inference.infer_shapes_path(external_model, output and folder / output)
    assert dims_of(onnxkit.load(folder / (output or external_model)).graph.output[0].type) == ["3*n", 2]
    assert (folder / "data.bin").stat().st_mtime_ns == written


def test_the_command_writes_a_model_and_leaves_its_input(cli, external_model, tmp_path):
    before = external_model.read_bytes()
    result = cli("infer", external_model, "-o", tmp_path / "out.onnx")
    assert result.exit_code == 0
    assert "1 value: 1 (100%) with a type, 1 (100%) with a full shape." in result.stdout
    assert dims_of(onnxkit.load(tmp_path / "out.onnx").graph.output[0].type) == ["3*n", 2]
    assert external_model.read_bytes() == before


def test_the_command_names_the_node_that_first_lost_the_shape(cli, tmp_path):
    model = parse("(float[n] x) => (y) { a = Relu(x)  b = local.Mystery(a)  y = Neg(b) }")
    model.graph.node[1].name = "odd\x1b[31m"
    onnxkit.save(model, tmp_path / "in.onnx")
    arguments = ("infer", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")
    assert r'first lost at graph.node[1] Mystery "odd\x1b[31m"' in cli(*arguments).stdout
    report = json.loads(cli(*arguments, "--json").stdout)
    assert (report["values"], report["shaped"], report["first_loss"]["value"]) == (3, 1, "b")


def test_a_rule_of_ones_own():
    @rule("Pick", domain="local")
    def pick(x: Value, scores: Value, *, copies: int = 1, node: Node):
        agree(x.shape[0], scores.shape[0], "the numbers of rows")
        count = node.new_symbol()
        return [(count * copies, *x.shape[1:]), Value(TensorProto.INT64, (count,))]

    graph = "(float16[{}, 3] x, float[4] scores) => (y, i) {{ y, i = local.Pick<copies=2>(x, scores) }}"
    model = parse(graph.format("n"))
    onnxkit.infer(model)
    found = [(output.type.tensor_type.elem_type, dims_of(output.type)) for output in model.graph.output]
    assert found == [(TensorProto.FLOAT16, ["2*pick__0", 3]), (TensorProto.INT64, ["pick__0"])]
    [fault] = onnxkit.infer(parse(graph.format(5))).faults
    assert fault.message.endswith("expected the numbers of rows to be equal, found 5 and 4")


def test_a_rule_that_breaks_is_reported():
    rule("Broken", domain="local")(lambda x: x.shape[7])
    [fault] = onnxkit.infer(parse("(float[2] x) => (y) { y = local.Broken(x) }")).faults
    assert "IndexError" in fault.message


def test_the_inference_function_of_a_registered_schema_is_called():
    def repeat(context):
        result = context.get_input_type(0)
        result.tensor_type.shape.dim.add(dim_value=numpy_helper.to_array(context.get_input_data(1)).item())
        context.set_output_type(0, result)

    parameter = defs.OpSchema.FormalParameter
    inputs = [parameter("x", "tensor(float)"), parameter("count", "tensor(int64)")]
    schema = defs.OpSchema("Repeat", "local", 1, inputs=inputs, outputs=[parameter("y", "tensor(float)")])
    defs.register_schema(schema.set_type_and_shape_inference_function(repeat))
    try:
        assert shapes("(float[n] x) => (y) <int64 count = {3}> { y = local.Repeat(x, count) }")["y"] == [
            "n",
            3,
        ]
    finally:
        defs.deregister_schema("Repeat", 1, "local")


def test_a_rule_may_have_a_decorator():
    @rule("Widen", domain="local")
    @functools.cache
    def widen(x: Value, *, by: int, times: int = 2):
        return (x.shape[0] * times + by,)

    model = onnxkit.parser.parse_model(
        '<ir_version: 10, opset_import: ["local": 1]> g (float[3] x) => (y) { y = local.Widen <by = 1> (x) }'
    )
    onnxkit.infer(model)
    assert [dim.dim_value for dim in model.graph.output[0].type.tensor_type.shape.dim] == [7]
