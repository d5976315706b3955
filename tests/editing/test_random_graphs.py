"""Every edit leaves a model that `check` passes and that computes what it did."""

import copy
import random
from functools import cache

import pytest
from support.edits import assert_same, assert_valid, names, run, shape
from support.random_graphs import FEEDS, random_model

import onnxkit
from onnxkit import compose, editing, helper
from onnxkit.errors import EditError

SEEDS = range(30)


@cache
def built(seed):
    model, values = random_model(seed)
    return model, values, run(model, FEEDS)


def each_model():
    for seed in SEEDS:
        model, values, results = built(seed)
        yield copy.copy(model), values, random.Random(seed), results


def all_values(model, values):
    exposed = copy.copy(model)
    editing.expose(exposed, values)
    assert_valid(exposed)
    return run(exposed, FEEDS)


def test_the_models_start_valid():
    for model, *_ in each_model():
        assert_valid(model)


def test_rename_permutes_names_or_refuses():
    done = 0
    for model, values, rng, expected in each_model():
        for _ in range(6):
            old = rng.sample([*values, "scale", "v20"], 3)
            renames = dict(zip(old, rng.sample([*old, "a", "b", "v9"], 3), strict=True))
            result = copy.copy(model)
            try:
                editing.rename(result, renames)
            except EditError:
                assert result == model
                continue
            done += 1
            assert_valid(result)
            found = run(result, {renames.get(name, name): array for name, array in FEEDS.items()})
            assert_same(found, {renames.get(name, name): array for name, array in expected.items()})
    assert done > len(SEEDS)


def test_cut_anywhere():
    for model, values, rng, _ in each_model():
        known = all_values(model, values)
        inputs, outputs = ["v0", "v1", *rng.sample(values[2:], 2)], rng.sample(values[2:], 2)
        editing.cut(model, inputs=inputs, outputs=outputs)
        assert_valid(model)
        assert names(model.graph.input) == inputs
        assert_same(run(model, known), {name: known[name] for name in outputs})


def test_prune_leaves_nothing_dead():
    for model, _, _, expected in each_model():
        editing.prune(model)
        assert_valid(model)
        assert not {finding.code for finding in onnxkit.check(model)} & {"dead-node", "unused-initializer"}
        assert_same(run(model, FEEDS), expected)
        assert editing.prune(model) == editing.Pruned(0, 0, 0, 0)


def test_inline_all_or_one():
    for model, _, rng, expected in each_model():
        chosen = rng.sample(names(model.functions), 1) if model.functions and rng.random() < 0.5 else None
        left = [name for name in names(model.functions) if chosen and name not in chosen]
        editing.inline(model, chosen)
        assert names(model.functions) == left
        assert_valid(model)
        assert_same(run(model, FEEDS), expected)


def test_sort_keeps_a_sorted_model_and_repairs_a_shuffled_one():
    for model, _, rng, expected in each_model():
        before = copy.copy(model)
        editing.sort(model)
        assert model == before
        inner = [a.g for node in model.graph.node for a in node.attribute if a.HasField("g")]
        for body in (*inner, *model.functions, model.graph):
            body.node.sort(key=lambda _: rng.random())
        editing.sort(model)
        assert_valid(model)
        assert_same(run(model, FEEDS), expected)


def test_sizes_there_and_back():
    for model, _, _, expected in each_model():
        editing.set_dims(model, {"n": 3})
        assert_valid(model)
        assert_same(run(model, FEEDS), expected)
        editing.set_shapes(model, {"v0": ["rows", 2], "v1": ["rows", 2]})
        assert_valid(model)
        assert all(shape(model, name)[0] in ("rows", None) for name in expected)
        found = run(model, {name: array[:1] for name, array in FEEDS.items()})
        assert_same(found, {name: array[:1] for name, array in expected.items()})


@pytest.mark.filterwarnings("ignore:Both models")
def test_merge_runs_one_after_the_other():
    for first, _, rng, middle in each_model():
        second, _ = random_model(rng.randrange(1000))
        source = rng.choice(list(middle))
        last = run(second, {"v0": middle[source], "v1": FEEDS["v1"]})
        merged = editing.merge(first, second, [(source, "v0"), ("v1", "v1")])
        assert_valid(merged)
        found = run(merged, FEEDS)
        expected = [array for name, array in middle.items() if name != source] + list(last.values())
        assert_same(found, dict(zip(found, expected, strict=True)))


def test_prefix_and_compose():
    for model, _, _, middle in each_model():
        source = list(middle)[-1]
        last = run(model, {"v0": middle[source], "v1": middle[source]})
        merged = compose.merge_models(model, model, [(source, "v0"), (source, "v1")], prefix2="b/")
        assert_valid(merged)
        found = run(merged, FEEDS)
        assert_same({name: found[f"b/{name}"] for name in last}, last)


def test_a_pass_that_wraps_values_and_one_that_unwraps_them():
    for model, values, rng, expected in each_model():
        with editing.Editor(model) as editor:
            for name in rng.sample(values, 3):
                wrapped = editor.fresh_name(name)
                editor.insert(helper.make_node("Max", [name], [wrapped]))
                editor.replace_uses(name, wrapped)
        assert_valid(model)
        assert_same(run(model, FEEDS), expected)
        with editing.Editor(model) as editor:
            for node in editor.nodes("Max"):
                editor.replace_uses(node.output[0], node.input[0])
                editor.remove(node)
        assert_valid(model)
        assert_same(run(model, FEEDS), expected)
