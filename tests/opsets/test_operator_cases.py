"""Every operator case, to opsets on both sides of its own."""

import contextlib
import re
from collections import Counter

import numpy as np
import onnx
import pytest
from support.opsets import assert_same, check, op_types, run

import onnxkit
from onnxkit.helper import make_node
from onnxkit.inliner import inline_selected_functions
from onnxkit.numpy_helper import from_array
from onnxkit.version_converter import ConvertError, convert_version

pytestmark = pytest.mark.filterwarnings("ignore:The model is valid at opset")

# How many of the cases convert to each opset, at the least.
FLOORS = {28: 2095, 21: 1960, 17: 1687, 13: 1636, 11: 1424, 9: 1040, 7: 753}
TARGETS = tuple(FLOORS)
RANDOM = re.compile("bernoulli|training_dropout")


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def load(case):
    model = onnxkit.load_from_string(case.model)
    return model, {
        value.name: as_array(data) for value, data in zip(model.graph.input, case.inputs, strict=True)
    }


def freeze(model, feeds):
    """Make the small inputs after the first constant, as they are in real models. False if there are none."""
    arrays = {name: data for name, data in list(feeds.items())[1:] if isinstance(data, np.ndarray)}
    small = [name for name, data in arrays.items() if data.size <= 16 and data.dtype.kind in "ifb"]
    model.graph.initializer.extend(from_array(feeds.pop(name), name) for name in small)
    for value in [value for value in model.graph.input if value.name in small]:
        model.graph.input.remove(value)
    model.ir_version = max(model.ir_version, 4)
    return bool(small)


def outcome(function, *arguments):
    """The result, or the exception: the oracles refuse some of the cases as they come."""
    try:
        return function(*arguments)
    except Exception as error:
        return error


def verify(case, model, feeds, results):
    """Return how many of the results were run. Of those with one graph, only the two ends are tried."""
    is_valid = outcome(check, model) is None
    before = outcome(run, model, feeds)
    count = 0
    for index, result in enumerate(results):
        if 0 < index < len(results) - 1 and result.graph == results[index - 1].graph:
            continue
        if is_valid:
            check(result)
        after = outcome(run, result, feeds)
        if isinstance(after, Exception):
            assert isinstance(before, Exception) or "NOT_IMPLEMENTED" in str(after), after
        elif not RANDOM.search(case.name):
            count += 1
            # Where onnxruntime cannot run the original, or gets it wrong, the case's true outputs decide.
            if isinstance(before, Exception) or outcome(assert_same, after, before, 1e-4):
                assert_same(after, list(map(as_array, case.outputs)), 2e-3)
    return count


def convert_all(model):
    results = {}
    for target in TARGETS:
        with contextlib.suppress(ConvertError):
            results[target] = convert_version(model, target)
    return results


def test_the_cases_as_they_are(operator_cases):
    converted, runs = Counter(), 0
    for case in operator_cases:
        model, feeds = load(case)
        results = convert_all(model)
        converted.update(results.keys())
        if "attention" in case.name:  # Each lowering is long, and has a test of its own.
            results = {target: results[target] for target in (28, 11) if target in results}
        try:
            runs += verify(case, model, feeds, list(results.values()))
        except Exception as error:
            pytest.fail(f"{case.name}: {error}")
    assert runs > 3000
    assert {target: converted[target] for target in TARGETS if converted[target] < FLOORS[target]} == {}


def test_the_cases_with_constant_inputs_down_and_up_again(operator_cases):
    runs = 0
    for case in operator_cases:
        model, feeds = load(case)
        if re.search("expanded|attention", case.name) or not freeze(model, feeds):
            continue
        results = [result for result in convert_all(model).values() if result.graph != model.graph]
        try:
            if results:
                runs += verify(case, model, feeds, [*results, convert_version(results[-1], TARGETS[0])])
        except Exception as error:
            pytest.fail(f"{case.name}: {error}")
    assert runs > 500


def with_float32_ports(model, feeds):
    """NumPy's bfloat16 cannot pass to or from onnxruntime, so Casts stand in between."""
    graph, half, single = model.graph, onnxkit.TensorProto.BFLOAT16, onnxkit.TensorProto.FLOAT
    for value in [*graph.input, *graph.output]:
        if value.type.tensor_type.elem_type == half:
            inner, value.name, value.type.tensor_type.elem_type = value.name, f"{value.name}_32", single
            if inner in feeds:
                feeds[value.name] = feeds.pop(inner).astype(np.float32)
                graph.node.insert(0, make_node("Cast", [value.name], [inner], to=half))
            else:
                graph.node.append(make_node("Cast", [inner], [value.name], to=single))


@pytest.mark.parametrize(("target", "is_dynamic"), [(22, False), (13, True)])
def test_attention_and_rotary_embedding_run_below_opset_23(operator_cases, target, is_dynamic):
    cases = [case for case in operator_cases if re.match("test_(attention|rotary)(?!.*expanded)", case.name)]
    assert len(cases) > 90
    for case in cases:
        model, feeds = load(case)
        expected, tolerance = list(map(as_array, case.outputs)), 2e-3
        if expected[0].dtype.name == "bfloat16":
            expected, tolerance = [array.astype(np.float32) for array in expected], 2e-2
            with_float32_ports(model, feeds)
        for value in model.graph.input if is_dynamic else ():
            for axis, dim in enumerate(value.type.tensor_type.shape.dim):
                dim.dim_param = f"{value.name}_{axis}"
        result = convert_version(model, target)
        assert {"Attention", "RotaryEmbedding"}.isdisjoint(op_types(result.graph))
        assert not outcome(assert_same, run(result, feeds), expected, tolerance), case.name


def test_every_function_body_gives_the_true_outputs(operator_cases):
    inlined = set()
    for case in operator_cases:
        model, feeds = load(case)
        if "expanded" in case.name or len(model.graph.node) != 1 or model.graph.node[0].domain:
            continue
        (op_type,), opset = op_types(model.graph), model.opset_import[0].version
        schema = onnxkit.defs.get_schema(op_type, opset)
        if not (schema.has_function or schema.has_context_dependent_function):
            continue
        result = inline_selected_functions(model, [("", op_type)], inline_schema_functions=True)
        if op_type in op_types(result.graph) or (op_type in inlined and op_type in ("Attention", "CastLike")):
            assert op_type not in op_types(result.graph) or opset < 13, case.name
            continue
        assert not outcome(check, result) or outcome(check, model), case.name
        found = outcome(run, convert_version(result, min(opset, 28)), feeds)
        if not isinstance(found, Exception):
            assert not outcome(assert_same, found, list(map(as_array, case.outputs)), 2e-3), case.name
            inlined.add(op_type)
    assert inlined == {schema.name for schema in onnxkit.defs.get_function_ops()}
