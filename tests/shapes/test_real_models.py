import numpy as np
import pytest
from support.inferred import assert_never_wrong, dims_of, runner, types_of

import onnxkit
from onnxkit import shape_inference


@pytest.mark.parametrize("name", ["minilm", "minilm_int8"])
def test_minilm_is_known_in_full_and_never_wrong(name, request):
    model = onnxkit.load(request.getfixturevalue(name))
    coverage = onnxkit.infer(model)
    assert coverage.values == coverage.typed == coverage.shaped
    assert (coverage.new_symbols, coverage.first_loss, coverage.faults) == ([], None, [])
    names = {dim for entry in model.graph.value_info for dim in dims_of(entry.type) if isinstance(dim, str)}
    assert names == {"batch_size", "sequence_length"}

    run = runner(model)
    for batch, sequence in [(1, 7), (3, 18)]:
        feeds = {entry.name: np.ones((batch, sequence), np.int64) for entry in model.graph.input}
        assert_never_wrong(model, run(feeds), {"batch_size": batch, "sequence_length": sequence})


def test_piper_is_known_in_full_and_never_wrong(piper):
    model = onnxkit.load(piper)
    coverage = onnxkit.infer(model)
    assert coverage.shaped == coverage.values
    assert len(coverage.new_symbols) <= 14
    assert coverage.faults == []

    run = runner(model)
    for batch, phonemes in [(1, 3), (2, 11)]:
        feeds = {
            "input": np.arange(batch * phonemes).reshape(batch, phonemes),
            "input_lengths": np.full(batch, phonemes),
            "scales": np.float32([0.6, 1, 0.8]),
        }
        assert_never_wrong(model, run(feeds), {"batch_size": batch, "phonemes": phonemes})


def test_inferring_twice_changes_nothing(real_model):
    model = onnxkit.load(real_model)
    onnxkit.infer(model)
    first = {name: dims_of(proto) for name, proto in types_of(model.graph).items()}
    count = len(model.graph.value_info)
    assert onnxkit.infer(model).faults == []
    assert {name: dims_of(proto) for name, proto in types_of(model.graph).items()} == first
    assert len(model.graph.value_info) == count


def test_strict_mode_accepts_real_models_and_leaves_them_alone(real_model):
    model = onnxkit.load(real_model)
    declared = len(model.graph.value_info)
    inferred = shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    assert len(inferred.graph.value_info) >= len(model.graph.node) - 1
    assert len(model.graph.value_info) == declared


def test_the_placeholders_of_onnx_give_way_to_expressions(piper):
    import onnx

    model = onnxkit.load_from_string(onnx.shape_inference.infer_shapes(onnx.load(piper)).SerializeToString())
    assert onnxkit.infer(model).faults == []
    assert not [dim for entry in model.graph.value_info for dim in dims_of(entry.type) if "unk__" in str(dim)]
