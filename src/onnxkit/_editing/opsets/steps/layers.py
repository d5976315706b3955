"""Steps of normalization, dropout, recurrence, attention and casts."""

from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._editing.opsets.steps.attention import expanded_mask, padded_mask
from onnxkit._editing.opsets.steps.kinds import Step, is_floating, take_as_tensor
from onnxkit._editing.opsets.steps.lowerings import lower
from onnxkit._editing.opsets.steps.sizes import MAX_LISTED
from onnxkit._proto import TensorProto
from onnxkit._wording import quoted


def _pad_outputs(node: Draft, count: int) -> None:
    node.set_outputs(*(node.output(index) or node.edit().fresh_name("unused") for index in range(count)))


def _batch_norm_up(node: Draft) -> None:
    """Having more than one output meant training."""
    if not any(node.outputs[1:]):
        node.set_outputs(node.output())
        return
    node.drop_unread_outputs(3)
    if len(node.outputs) > 3:
        raise node.lacks("reading saved_mean or saved_var")
    node.set("training_mode", 1)
    _pad_outputs(node, 3)


def _batch_norm_down(node: Draft) -> None:
    if node.pop("training_mode"):
        _pad_outputs(node, 5)


BATCH_NORM_TRAINING = Step(_batch_norm_up, _batch_norm_down)


def scale_each_channel(node: Draft) -> None:
    """The scale and the bias of GroupNormalization had an element for each group. Now each channel has."""
    groups, dims = node.get("num_groups"), node.shape()
    if len(dims) < 2 or not isinstance(dims[1], int) or groups < 1 or dims[1] > MAX_LISTED:
        raise Refusal(f"the number of channels of {quoted(node.inputs[0])} is not known, or is huge")
    if dims[1] != groups:
        group_of = node.ints("groups", [channel * groups // dims[1] for channel in range(dims[1])])
        node.set_inputs(node.input(), *(node.before("Gather", name, group_of) for name in node.inputs[1:]))
    if node.value().dtype == TensorProto.DOUBLE:
        node.set("stash_type", TensorProto.DOUBLE)


def _dropout_mask_up(node: Draft) -> None:
    node.drop_unread_outputs(1)
    if node.outputs[1:]:
        node.after("Cast", output=1, to=node.dtype())


def _dropout_mask_down(node: Draft) -> None:
    node.drop_unread_outputs(1)
    if node.outputs[1:]:
        node.after("Cast", output=1, to=TensorProto.BOOL)


DROPOUT_MASK_TYPE = Step(_dropout_mask_up, _dropout_mask_down)


def _dropout_inputs_up(node: Draft) -> None:
    if "ratio" in node.attributes:
        node.set_input(1, take_as_tensor(node, "ratio"))


def _dropout_inputs_down(node: Draft) -> None:
    if node.input(2) and any(node.contents(2)):
        raise node.lacks("training_mode=true")
    # Outside training, neither the ratio nor the seed has any effect.
    if ratio := node.value(1).constant:
        node.set("ratio", float(ratio[0]))
    node.drop("seed")
    node.set_inputs(node.input())
    node.drop_unread_outputs(1)
    if node.outputs[1:]:
        # The mask is all true outside training. Older opsets leave it undefined.
        true = TensorProto(data_type=TensorProto.BOOL, dims=[1], int32_data=[1])
        shape = node.shape_of(node.inputs[0])
        node.before("ConstantOfShape", shape, value=true, into=node.output(1))
        node.set_outputs(node.output())


DROPOUT_INPUTS = Step(_dropout_inputs_up, _dropout_inputs_down)


def _time_axis_first(node: Draft) -> None:
    if node.choices("layout") == [0] or not node.pop("layout"):
        return
    for index in 0, 5, 6:  # The sequence, and the initial states.
        if node.input(index):
            node.set_input(index, node.before("Transpose", node.inputs[index], perm=[1, 0, 2]))
    for index, name in enumerate(node.outputs):
        if name:
            node.after("Transpose", output=index, perm=[1, 0, 2] if index else [2, 0, 1, 3])


RECURRENT_LAYOUT = Step(down=_time_axis_first)


def _lower_windows(node: Draft) -> None:
    sizes = [*node.choices("left_window_size"), *node.choices("right_window_size")]
    if node.target < 23 or max(sizes) >= 0:
        lower(node)


def _drop_head_counts(node: Draft) -> None:
    """Inputs of rank 4 show their heads. The attributes were ignored then, and now they are a fault."""
    if node.attributes.keys() & {"q_num_heads", "kv_num_heads"}:
        known = next((index for index in range(3) if node.value(index).dims is not None), 0)
        if len(node.shape(known)) == 4:
            node.drop("q_num_heads", "kv_num_heads")


ATTENTION_WINDOWS = Step(_drop_head_counts, _lower_windows)


def _pad_mask(node: Draft) -> None:
    if node.target < 23 or node.input(6):
        lower(node)
    elif node.input(3):
        node.set_input(3, padded_mask(node, node.dtype()))


ATTENTION_SHORT_MASK = Step(lambda node: node.set_input(3, expanded_mask(node)), _pad_mask)


def _refuse_saturating_infinity(node: Draft) -> None:
    to = node.choices("to") if node.op_type == "Cast" else [node.value(1).dtype]
    if {TensorProto.FLOAT8E4M3FNUZ, TensorProto.FLOAT8E5M2FNUZ}.isdisjoint(to):
        return
    source = node.value().dtype
    if any(node.choices("saturate")) and (is_floating(source) or source in (0, TensorProto.STRING)):
        raise Refusal("it casts infinity to NaN before opset 24, and to the largest number from then on")


CAST_OF_INFINITY = Step(_refuse_saturating_infinity, _refuse_saturating_infinity)
