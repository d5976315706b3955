"""Every operator case, to opsets on both sides of its own."""

import contextlib
import re
from collections import Counter

import numpy as np
import onnx
import pytest
from support.opsets import assert_same, check, run

import onnxkit
from onnxkit.numpy_helper import from_array
from onnxkit.version_converter import ConvertError, convert_version

TARGETS = (28, 21, 17, 13, 11, 9, 7)
LEAST_CONVERTED = (2073, 1820, 1534, 1459, 1199, 852, 607)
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
        try:
            runs += verify(case, model, feeds, list(results.values()))
        except Exception as error:
            pytest.fail(f"{case.name}: {error}")
    assert runs > 3000
    least = dict(zip(TARGETS, LEAST_CONVERTED, strict=True))
    assert {target: converted[target] for target in TARGETS if converted[target] < least[target]} == {}


def test_the_cases_with_constant_inputs_down_and_up_again(operator_cases):
    runs = 0
    for case in operator_cases:
        model, feeds = load(case)
        if "expanded" in case.name or not freeze(model, feeds):
            continue
        results = [result for result in convert_all(model).values() if result.graph != model.graph]
        try:
            if results:
                runs += verify(case, model, feeds, [*results, convert_version(results[-1], TARGETS[0])])
        except Exception as error:
            pytest.fail(f"{case.name}: {error}")
    assert runs > 500
