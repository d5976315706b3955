"""Steps of normalization, dropout, attention, casts and quantization."""

from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._editing.opsets.steps.arithmetic import is_floating
from onnxkit._editing.opsets.steps.kinds import Step, take_as_tensor
from onnxkit._proto import TensorProto
from onnxkit._shapes import UNKNOWN
from onnxkit._wording import quoted


def _pad_outputs(node: Draft, count: int) -> None:
    names = node.outputs + [""] * (count - len(node.outputs))
    node.outputs = [name or node.site.job.names.make("unused") for name in names]


def _batch_norm_up(node: Draft) -> None:
    """Having more than one output meant training."""
    if not any(node.outputs[1:]):
        del node.outputs[1:]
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
    if len(dims) < 2 or not isinstance(dims[1], int) or groups < 1:
        raise Refusal(f"the number of channels of {quoted(node.inputs[0])} is needed, and is not known")
    if dims[1] != groups:
        group_of = node.ints("groups", [channel * groups // dims[1] for channel in range(dims[1])])
        node.inputs[1:] = [node.before("Gather", name, group_of) for name in node.inputs[1:]]
    if node.value().dtype == TensorProto.DOUBLE:
        node.set("stash_type", TensorProto.DOUBLE)


def _dropout_mask_up(node: Draft) -> None:
    node.drop_unread_outputs(1)
    if node.outputs[1:]:
        node.after(1, "Cast", to=node.dtype())


def _dropout_mask_down(node: Draft) -> None:
    node.drop_unread_outputs(1)
    if node.outputs[1:]:
        node.after(1, "Cast", to=TensorProto.BOOL)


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
    del node.inputs[1:]
    node.drop_unread_outputs(1)
    if node.outputs[1:]:
        # The mask is all true outside training. Older opsets leave it undefined.
        true = TensorProto(data_type=TensorProto.BOOL, dims=[1], int32_data=[1])
        shape = node.before("Shape", node.inputs[0])
        node.before("ConstantOfShape", shape, value=true, into=node.outputs.pop())


DROPOUT_INPUTS = Step(_dropout_inputs_up, _dropout_inputs_down)


def _refuse_short_mask(node: Draft) -> None:
    """A mask with too few columns is padded from opset 24. Before, one column was broadcast."""
    mask, keys = node.value(3).dims, node.value(1).dims
    if not mask or not isinstance(mask[-1], int):
        return
    cached = node.value(4).dims if node.input(4) else (0, 0)
    length = keys[-2] + cached[-2] if keys and cached and min(len(keys), len(cached)) > 1 else UNKNOWN
    if mask[-1] != length and (mask[-1] == 1 or isinstance(length, int)):
        raise Refusal("its mask is shorter than its keys, which means something else from opset 24 on")


ATTENTION_SHORT_MASK = Step(_refuse_short_mask, _refuse_short_mask)


def _refuse_saturating_infinity(node: Draft) -> None:
    to = node.choices("to") if node.op_type == "Cast" else [node.value(1).dtype]
    if {TensorProto.FLOAT8E4M3FNUZ, TensorProto.FLOAT8E5M2FNUZ}.isdisjoint(to):
        return
    source = node.value().dtype
    if any(node.choices("saturate")) and (is_floating(source) or source in (0, TensorProto.STRING)):
        raise Refusal("it casts infinity to NaN before opset 24, and to the largest number from then on")


CAST_OF_INFINITY = Step(_refuse_saturating_infinity, _refuse_saturating_infinity)


def _require_one_scale(node: Draft) -> None:
    if any(dim != 1 for dim in node.shape(1)):
        raise node.lacks("a scale for each slice of an axis")
    node.drop("axis")


QUANTIZATION_BY_AXIS = Step(down=_require_one_scale)


def _output_type_as_zero_point(node: Draft) -> None:
    dtype = node.pop("output_dtype")
    if node.input(2) or dtype in (0, TensorProto.UINT8):
        return
    if dtype != TensorProto.INT8:
        raise node.lacks(f"output_dtype={dtype}")
    zero = TensorProto(data_type=dtype, dims=[1], int32_data=[0])
    if node.value(1).dims == ():
        node.set_input(2, node.scalar("zero_point", 0, dtype))
    else:
        node.set_input(2, node.before("ConstantOfShape", node.before("Shape", node.inputs[1]), value=zero))


QUANTIZE_OUTPUT_TYPE = Step(down=_output_type_as_zero_point)


def type_of_scale(name: str) -> Step:
    """A new attribute names an element type that was always the scale's."""

    def down(node: Draft) -> None:
        if node.choices(name) != [0]:
            node.require(name, 0, node.dtype(1))
        node.drop(name)

    return Step(down=down)
