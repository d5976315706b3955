import copy
import math
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from support.reported import QUANTIZED_FORMS, arrays_of, classifier, json_of, model_of, normal, renamed, saved

import onnxkit
from onnxkit import TensorProto, helper, numpy_helper, reports
from onnxkit.errors import TensorError


def holding(weight):
    model = model_of("g () => (y) { y = Identity(w) }")
    if isinstance(weight, onnxkit.SparseTensorProto):
        model.graph.sparse_initializer.append(weight)
    else:
        model.graph.initializer.append(
            weight if isinstance(weight, TensorProto) else numpy_helper.from_array(weight, "w")
        )
    return model


def errors(a, b):
    result = reports.diff(holding(a), holding(b))
    assert result.same == (not result.tensors)
    return next(((change.max_error, change.relative_error) for change in result.tensors), "same")


def test_errors_agree_with_numpy():
    a = normal(700, 300)
    b = a + normal(700, 300, seed=1) / 100
    gap = a.astype(float) - b
    assert errors(a, b) == pytest.approx(
        (np.abs(gap).max(), np.linalg.norm(gap) / np.linalg.norm(a.astype(float)))
    )
    assert errors(a, a.astype(np.float16))[0] == np.abs(a - a.astype(np.float16)).max()
    assert errors(a, a.reshape(300, 700)) == (None, None)


@pytest.mark.parametrize("code", sorted(set(TensorProto.DataType.values()) - {0, TensorProto.STRING}))
def test_every_element_type_in_both_encodings(code):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    low, high = (1, 2) if code == TensorProto.FLOAT8E8M0 else (0, 1)
    a = np.resize([low, high, high], 7).astype(dtype)
    b = a.copy()
    b[-1] = high
    assert errors(a, helper.make_tensor("w", code, a.shape, a)) == "same"
    assert errors(helper.make_tensor("w", code, a.shape, a), b)[0] == 1


def test_long_typed_fields():
    a = np.random.default_rng(0).integers(-8, 8, 600_001).astype(ml_dtypes.int4)
    typed = helper.make_tensor("w", TensorProto.INT4, a.shape, a)
    assert errors(a, typed) == "same"
    a[-1] = 7 if a[-1] < 0 else -8
    assert errors(a, typed)[0] >= 8


def test_special_numbers():
    special = np.float32([np.nan, np.inf, -np.inf, 0, 4])
    other_nan = special.copy()
    other_nan.view(np.uint32)[0] += 1
    assert errors(special, other_nan) == "same"
    assert errors(special, np.float32([np.nan, np.inf, -np.inf, 0, 5])) == (1, 0.25)
    assert errors(special, np.float32([1, np.inf, -np.inf, 0, 4])) == (math.inf, math.inf)
    assert errors(special, np.float32([np.nan, np.inf, -np.inf, -0.0, 4])) == (0, 0)
    assert errors(np.int64([2**62]), np.int64([2**62 + 1]))[0] == 1
    assert errors(np.int64([-(2**63)]), np.int64([2**63 - 1]))[0] == 2**64
    assert errors(np.zeros(0, np.float32), np.zeros(0, np.int8)) == (0, 0)


def test_strings_damage_and_newer_types():
    assert errors(np.array(["a", "b"]), np.array(["a", "b"])) == "same"
    assert errors(np.array(["a", "b"]), np.array(["ab", ""])) == (None, None)
    for code in TensorProto.FLOAT, 99:
        a, b = (TensorProto(name="w", data_type=code, dims=[9], raw_data=data) for data in (b"ab", b"ac"))
        assert (errors(a, a), errors(a, b)) == ("same", (None, None))


def test_a_damaged_tensor_with_a_nan_equals_its_copy():
    short = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2], float_data=[math.nan])
    assert errors(short, short) == "same"


def test_sparse_tensors():
    dense = np.diag(np.float32([1, 2, 3]))
    linear, coordinates = (
        numpy_helper.from_dense(dense, "w", layout=way) for way in ("linear", "coordinates")
    )
    assert errors(linear, coordinates) == errors(dense, linear) == "same"
    assert errors(linear, numpy_helper.from_dense(np.fliplr(dense), "w"))[0] == 3
    linear.dims[:] = [10**8, 10**8]
    assert errors(linear, copy.copy(linear)) == "same"


def test_a_constant_node_is_a_weight():
    a, b = (model_of(f"g () => (y) {{ y = Constant<value = float[2] {{1, {n}}}>() }}") for n in (2, 5))
    result = reports.diff(a, b)
    assert ([(change.name, change.max_error) for change in result.tensors], result.nodes) == ([("y", 3)], ())


def test_minilm_against_its_int8_form(cli, minilm, minilm_int8):
    result = cli("diff", minilm, minilm_int8, "--json")
    report, floats, arrays = json_of(result), arrays_of(minilm), arrays_of(minilm_int8)
    assert (result.exit_code, len(report["tensors"]), report["removed_tensors"]) == (1, 39, [])
    for change in report["tensors"]:
        name = change["name"]
        real = (arrays[f"{name}_quantized"].astype(float) - arrays[f"{name}_zero_point"]) * arrays[
            f"{name}_scale"
        ]
        assert change["max_error"] == pytest.approx(np.abs(real - floats[name]).max())
    assert max(map(len, cli("diff", minilm, minilm_int8, "--all").stdout.splitlines())) <= 80


@pytest.mark.parametrize("form", QUANTIZED_FORMS)
@pytest.mark.parametrize("rename", [False, True])
def test_onnxruntime_s_quantizers(classifiers, form, rename):
    floats, quantized = arrays_of(classifiers["float"]), onnxkit.load(classifiers[form])
    quantized, new = renamed(quantized) if rename else (quantized, {})
    names = [name for name in floats if form != "dynamic" or name.endswith("weight")]
    changes = reports.diff(classifiers["float"], quantized).tensors
    old = {new_name: name for name, new_name in new.items()}
    pairs = {c.name: old.get(c.other_name, c.other_name).split("_")[0] for c in changes}
    assert pairs == {name: name for name in names}
    assert all(change.dequantized and 0 < change.relative_error < 0.02 for change in changes)
    backwards = reports.diff(quantized, classifiers["float"]).tensors
    assert {c.other_name: c.max_error for c in backwards} == {c.name: c.max_error for c in changes}


def test_a_badly_quantized_weight_is_still_paired():
    a = model_of("g (float[1, 4] x) => (y) { y = MatMul(x, w) }", w=np.ones((4, 4), np.float32))
    nodes = "r = DequantizeLinear(q, s) y = MatMul(x, r)"
    b = model_of(f"g (float[1, 4] x) => (y) {{ {nodes} }}", q=np.ones((4, 4), np.int8), s=np.float32(100))
    (change,) = reports.diff(a, b).tensors
    assert (change.name, change.other_name, change.max_error) == ("w", "q", 99)


def test_one_large_tensor_is_streamed(tmp_path):
    weight = np.ones((2048, 4096), np.float32)
    a = saved(holding(weight), tmp_path / "a.onnx")
    b = saved(holding(weight * 3), tmp_path / "b.onnx", save_as_external_data=True)
    quantized = model_of(
        "g () => (y) { y = DequantizeLinear(q, s) }",
        q=weight.T.astype(np.int8),
        s=np.full(2048, 5, np.float32),
    )
    c = saved(quantized, tmp_path / "c.onnx")
    reports.diff(c, c)
    tracemalloc.start()
    found = [reports.diff(a, other).tensors[0].max_error for other in (b, c)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == [2, 4]
    assert peak < weight.nbytes / 4


def test_data_that_is_not_at_hand_is_refused(cli, tmp_path):
    path = saved(classifier(), tmp_path / "a.onnx", save_as_external_data=True, location="w.bin")
    with pytest.raises(TensorError, match="pass the model's path"):
        reports.diff(onnxkit.load(path, load_external_data=False), path)
    (tmp_path / "w.bin").unlink()
    result = cli("diff", path, path)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "w.bin" in result.stderr
