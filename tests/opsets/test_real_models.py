import numpy as np
import pytest
from support.opsets import assert_same, check, run

import onnxkit
from onnxkit.version_converter import convert_version

TOKENS = np.array([[101, 7592, 2088, 102], [101, 2748, 102, 0]])
SENTENCES = {"input_ids": TOKENS, "attention_mask": np.sign(TOKENS), "token_type_ids": 0 * TOKENS}
# With both noise scales at 0, Piper is not random.
SPEECH = {
    "input": np.array([[1, 20, 0, 59, 0, 24, 0, 27, 2]]),
    "input_lengths": np.array([9]),
    "scales": np.array([0, 1, 0], np.float32),
}


@pytest.mark.parametrize(
    ("name", "feeds", "targets"),
    [("minilm", SENTENCES, (28, 10)), ("minilm_int8", SENTENCES, (21,)), ("piper", SPEECH, (21, 11))],
)
def test_the_values_stay_the_same(request, name, feeds, targets):
    model = onnxkit.load(request.getfixturevalue(name))
    expected = run(model, feeds)
    for target in targets:
        result = convert_version(model, target)
        check(result)
        assert_same(run(result, feeds), expected)


def test_going_up_and_down_again_adds_nothing(minilm):
    model = onnxkit.load(minilm)
    newer = convert_version(model, 21)
    again = convert_version(newer, 11)
    assert len(again.graph.node) == len(newer.graph.node) == len(model.graph.node) == 637
    assert again.graph.initializer == model.graph.initializer
