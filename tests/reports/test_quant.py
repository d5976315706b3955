import numpy as np
import onnx
import onnxruntime
import pytest
from support.reported import QUANTIZED_FORMS, arrays_of, json_of, model_of, normal, renamed

import onnxkit
from onnxkit import reports


def by_name(model):
    return {tensor.name: tensor for tensor in reports.quantization(model).tensors}


def links(model):
    return {name: (tensor.scale, tensor.zero_point) for name, tensor in by_name(model).items()}


def test_minilm_int8(cli, minilm, minilm_int8):
    # The quantizer's suffixes, which the report never reads, are an independent account.
    tensors = json_of(cli("quant", minilm_int8, "--json"))["tensors"]
    weights = {tensor["name"]: tensor for tensor in tensors if tensor["is_weight"]}
    assert weights.keys() == {name for name in arrays_of(minilm_int8) if name.endswith("_quantized")}
    assert (len(weights), len(tensors)) == (39, 39 + 24 + 3)
    for name, tensor in weights.items():
        stem = name.removesuffix("_quantized")
        assert (tensor["scale"], tensor["zero_point"]) == (f"{stem}_scale", f"{stem}_zero_point")
        assert (tensor["type"], tensor["axis"]) == (("int8", 1) if "MatMul" in name else ("uint8", None))
    assert max(map(len, cli("quant", minilm_int8).stdout.splitlines())) <= 80
    assert cli("quant", minilm).stdout == "No tensor is quantized.\n"


@pytest.mark.parametrize("form", QUANTIZED_FORMS)
def test_the_parameters_give_back_the_weights(classifiers, form):
    originals, arrays = arrays_of(classifiers["float"]), arrays_of(classifiers[form])
    found = by_name(classifiers[form])
    assert {name for name in arrays if name.endswith("_quantized")} <= found.keys()
    weights = [tensor for tensor in found.values() if tensor.is_weight]
    assert len(weights) == (4 if form == "dynamic" else 8)
    for tensor in weights:
        codes, original = arrays[tensor.name], originals[tensor.name.split("_")[0]]
        assert (tensor.type, tensor.axis) == (codes.dtype.name, 0 if "channels" in form else None)
        shape = [-1 if axis == tensor.axis else 1 for axis in range(codes.ndim)]
        factors = [arrays[name] for name in tensor.scale_factors or [tensor.scale]]
        scale = np.reshape(factors[0] * factors[-1] if tensor.scale_factors else factors[0], shape)
        real = (codes.astype(float) - np.reshape(arrays.get(tensor.zero_point, 0), shape)) * scale
        assert np.all(
            np.abs(real - (original if real.shape == original.shape else original.T)) <= scale * 0.51
        )


@pytest.mark.parametrize("form", QUANTIZED_FORMS)
def test_every_narrow_value_is_found_whatever_its_name(classifiers, form):
    model = onnxkit.load(classifiers[form])
    expected = links(model)
    outputs = {name for node in model.graph.node for name in node.output if name.endswith("_quantized")}
    quantizing = {node.output[0] for node in model.graph.node if node.op_type == "QuantizeLinear"}
    assert {name for name in outputs if not name.endswith("output_quantized")} | quantizing <= expected.keys()
    anonymous, new = renamed(model)
    assert links(anonymous) == {new[name]: tuple(map(new.get, names)) for name, names in expected.items()}


@pytest.mark.parametrize("form", QUANTIZED_FORMS)
def test_annotating(cli, classifiers, tmp_path, form):
    output = tmp_path / "annotated.onnx"
    assert cli("quant", classifiers[form], "--annotate", "-o", output).exit_code == 0
    written = {
        entry.tensor_name: {pair.key: pair.value for pair in entry.quant_parameter_tensor_names}
        for entry in onnx.load(output).graph.quantization_annotation
    }
    assert written == {
        name: {"SCALE_TENSOR": scale} | ({"ZERO_POINT_TENSOR": zero_point} if zero_point else {})
        for name, (scale, zero_point) in links(classifiers[form]).items()
        if scale
    }
    assert links(output) == links(classifiers[form])
    assert reports.annotate_quantization(onnxkit.load(output)) == 0
    assert len(onnxkit.check(output)) == len(onnxkit.check(classifiers[form]))
    onnxruntime.InferenceSession(output)


def test_the_summary_comes_first_and_names_weights_by_their_nodes(cli, minilm_int8):
    lines = cli("quant", minilm_int8).stdout.splitlines()
    assert len(lines) <= 35
    assert lines[1].split()[:7] == ["int8", "by", "channel", "36", "tensors", "10,616,832", "parameters"]
    assert ["layer.3", "1,769,472", "4,992", "int8", "by", "channel"] in map(str.split, lines)
    assert not any("onnx::" in line for line in lines)
    everything = cli("quant", minilm_int8, "--all").stdout.splitlines()
    assert "/encoder/layer.5/output/dense/MatMul_quant" in everything
    assert max(map(len, everything)) <= 80
    floats = {
        name for name, array in arrays_of(minilm_int8).items() if name.endswith(("bias", "Norm.weight"))
    }
    assert {weight.name for weight in reports.quantization(minilm_int8).unquantized} == floats


def test_annotate_needs_an_output(cli, classifiers):
    assert cli("quant", classifiers["qdq"], "--annotate").exit_code == 2


def test_annotations_are_read_and_overrule_the_nodes():
    model = model_of(
        "g () => (y) { y = DequantizeLinear(q, s) }",
        q=np.zeros(2, np.int8),
        s=np.float32(2),
        other=np.float32(0.5),
        w=np.zeros((3, 8), np.int8),
        rows=normal(3),
        blocks=normal(3, 2),
        v=np.zeros((3, 8), np.int8),
    )
    for name, scale in {"q": "other", "w": "rows", "v": "blocks"}.items():
        annotation = model.graph.quantization_annotation.add(tensor_name=name)
        annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value=scale)
    found = by_name(model)
    assert (found["q"].scale, found["q"].scale_value, found["q"].source) == ("other", 0.5, "annotation")
    assert [(found[name].axis, found[name].block_size) for name in "wv"] == [(0, None), (1, 4)]


@pytest.mark.parametrize(
    "rescale",
    [
        "s = Mul(sx, sw) y = Mul(f, s)",
        "s = Mul(sw, sx) y = Mul(s, f)",
        "h = Mul(f, sw) y = Mul(h, sx)",
        "y = Mul(h, x) h = Mul(f, s) s = Mul(sx, sw)",
        "axes = Constant<value_ints = [0]>() row = Unsqueeze(sw, axes) s = Mul(row, sx) y = Mul(f, s)",
    ],
)
@pytest.mark.parametrize("source", ["q, sx, zx = DynamicQuantizeLinear(x)", "q, sx, zx = local.Unknown(x)"])
def test_the_scale_of_an_integer_product(source, rescale):
    nodes = f"{source} p = MatMulInteger(q, w, zx) f = Cast<to = 1>(p) {rescale}"
    model = model_of(f"g (float[2, 3] x) => (y) {{ {nodes} }}", w=np.zeros((3, 4), np.int8), sw=normal(4))
    assert links(model) == {"q": ("sx", "zx"), "w": ("sw", None)}
    assert by_name(model)["w"].axis == 1


def test_a_folded_scale_is_not_guessed():
    nodes = "p = MatMulInteger(q, w) f = Cast<to = 1>(p) y = Mul(f, both)"
    model = model_of(
        f"g (uint8[2, 3] q) => (y) {{ {nodes} }}", w=np.zeros((3, 4), np.int8), both=np.float32(1)
    )
    assert links(model) == {"q": (None, None), "w": (None, None)}


def test_axes_and_blocks():
    model = model_of(
        """g () => (y) {
            t = Transpose(w) a = DequantizeLinear<axis = -1>(t, s)
            y = DequantizeLinear<axis = 1, block_size = 4>(v, blocks)
        }""",
        w=np.zeros((3, 8), np.int8),
        s=normal(3),
        v=np.zeros((3, 8), np.int8),
        blocks=normal(3, 2),
    )
    found = {name: (tensor.axis, tensor.block_size) for name, tensor in by_name(model).items()}
    assert found == {"t": (1, None), "w": (0, None), "v": (1, 4)}


def test_subgraphs_and_functions():
    model = model_of(
        """g (bool c) => (y, z) {
            y = If(c) <then_branch = t () => (a) { a = DequantizeLinear(w, s) },
                       else_branch = e () => (b) <int8[1] own = {1}> { b = DequantizeLinear(own, s) }>
            z = local.Widen(v, s)
        }
        <domain: "local", opset_import: ["": 21]> Widen (p, k) => (q) { q = DequantizeLinear(p, k) }""",
        w=np.zeros(1, np.int8),
        v=np.zeros(1, np.int8),
        s=np.float32(2),
    )
    found = {name: (t.graph, t.scale, t.is_weight) for name, t in by_name(model).items()}
    assert found == {
        "w": ("graph", "s", True),
        "v": ("graph", "s", True),
        "own": ("graph.node[0].attribute[1].g", "s", True),
        "p": ("functions[0]", "k", False),
    }
    assert reports.annotate_quantization(model) == 3


def test_each_contributed_operator_follows_onnxruntime_s_signature():
    from onnxruntime.capi._pybind_state import get_all_operator_schema

    checked = set()
    for schema in get_all_operator_schema():
        if schema.domain != "com.microsoft" or not schema.outputs:
            continue
        names = [parameter.name for parameter in schema.inputs]
        model = model_of("g () => (y) {}")
        model.graph.node.add(op_type=schema.name, domain=schema.domain, input=names, output=["y"])
        for tensor in by_name(model).values():
            assert "scale" not in tensor.name.lower(), schema.name
            assert "scale" in (tensor.scale or "scale").lower() or tensor.scale == "absmax", schema.name
            assert "zero_point" in (tensor.zero_point or "zero_point"), schema.name
            checked.add(schema.name)
    assert checked >= {"QGemm", "QAttention", "QLinearAdd", "MatMulNBits", "DynamicQuantizeLSTM", "QMoE"}


@pytest.mark.parametrize(("scale_shape", "axis"), [((2,), 0), ((2, 8), 2)])
def test_each_direction_of_an_lstm_has_its_own_scales(scale_shape, axis):
    model = model_of(
        """g (float[t, 1, 3] x) => (y) {
            y = com.microsoft.DynamicQuantizeLSTM<hidden_size=2, direction="bidirectional">
                (x, w, r, , , , , , scale, zero, scale, zero) }""",
        w=np.ones((2, 3, 8), np.int8),
        r=np.ones((2, 2, 8), np.int8),
        scale=np.ones(scale_shape, np.float32),
        zero=np.zeros(scale_shape, np.int8),
    )
    assert [tensor.axis for tensor in reports.quantization(model).tensors] == [axis, axis]
