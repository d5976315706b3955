"""Random graphs and the operator cases, in onnxruntime before and after."""

import contextlib
import copy
import os
import re

import numpy as np
import onnx
import onnxruntime
import pytest
from support.edits import assert_same, assert_valid, run
from support.messy_graphs import SIZES, messy_feeds, messy_model
from support.opsets import assert_same as assert_close
from support.random_graphs import FEEDS, random_model

import onnxkit
from onnxkit import editing

ROUNDS = int(os.environ.get("ONNXKIT_ROUNDS", 1))


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def simplified(model):
    result = copy.copy(model)
    editing.simplify(result)
    assert result.graph.input == model.graph.input
    assert [entry.name for entry in result.graph.output] == [entry.name for entry in model.graph.output]
    again = onnxkit.load_from_string(result.SerializeToString())
    assert editing.simplify(again).rules == {}
    assert again.SerializeToString() == result.SerializeToString()
    return result


@pytest.mark.parametrize("batch", range(4 * ROUNDS))
def test_messy_graphs_compute_the_same_at_every_size(batch):
    compared = 0
    for seed in range(50 * batch, 50 * batch + 50):
        model = messy_model(seed)
        runs = []
        for sizes in SIZES:
            # Some sizes do not fit some graphs.
            with contextlib.suppress(Exception):
                runs.append((sizes, session(model).run(None, messy_feeds(sizes))))
        if runs:
            after = session(simplified(model))
            for sizes, expected in runs:
                for found, wanted in zip(after.run(None, messy_feeds(sizes)), expected, strict=True):
                    note = f"seed {seed} at {sizes}"
                    np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-3, err_msg=note, strict=True)
                compared += 1
    assert compared > 150


@pytest.mark.parametrize("seed", range(30 * ROUNDS))
def test_graphs_with_awkward_names_loops_and_functions(seed):
    model, _ = random_model(seed)
    result = simplified(model)
    assert_valid(result)
    assert_same(run(result, FEEDS), run(model, FEEDS))


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


@pytest.mark.parametrize("are_constant", [False, True])
def test_operator_cases(operator_cases, are_constant):
    folded = 0
    for case in operator_cases:
        model = onnxkit.load_from_string(case.model)
        feeds = {
            entry.name: as_array(data) for entry, data in zip(model.graph.input, case.inputs, strict=True)
        }
        feeds = {
            name: np.asarray(data) if isinstance(data, np.generic) else data for name, data in feeds.items()
        }
        if are_constant:
            for entry in [entry for entry in model.graph.input if isinstance(feeds[entry.name], np.ndarray)]:
                model.graph.initializer.append(
                    onnxkit.numpy_helper.from_array(feeds.pop(entry.name), entry.name)
                )
                model.graph.input.remove(entry)
            model.ir_version = max(model.ir_version, 4)
        if ROUNDS == 1 and len(model.graph.node) > 12:
            continue
        result = simplified(model)
        if result.graph.node == model.graph.node or re.search("bernoulli|training_dropout", case.name):
            continue
        expected = [np.asarray(x) if isinstance(x, np.generic) else x for x in map(as_array, case.outputs)]
        if all(node.op_type == "Constant" for node in result.graph.node):
            stored = {node.output[0]: node.attribute[0].t for node in result.graph.node}
            found = [onnxkit.numpy_helper.to_array(stored[entry.name]) for entry in result.graph.output]
            folded += 1
        else:
            try:
                expected = session(model).run(None, feeds)
            except Exception:  # onnxruntime lacks the operator, the type or the opset
                continue
            found = session(result).run(None, feeds)
        for one, other in zip(found, expected, strict=True):
            if getattr(other, "dtype", np.dtype(int)).kind == "V":
                one, other = one.astype(np.float32), other.astype(np.float32)
            try:
                assert_close(one, other, 1e-4)
            except AssertionError as error:
                raise AssertionError(case.name) from error
    assert folded > (400 if are_constant else 0)
