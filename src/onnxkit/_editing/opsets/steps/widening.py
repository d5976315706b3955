"""Ways around an element type that an operator takes only at a newer opset than the target."""

from functools import partial

from onnxkit._editing.opsets.draft import Draft
from onnxkit._editing.opsets.steps.kinds import Change
from onnxkit._editing.opsets.steps.lowerings import lower
from onnxkit._operators import Schema, find_schema
from onnxkit._proto import TensorProto
from onnxkit._shapes import Value, spell_type

_SHORT = {TensorProto.BOOL, TensorProto.INT8, TensorProto.INT16, TensorProto.UINT8, TensorProto.UINT16}

# For each type, those whose every value it has.
_HOLDS = {
    TensorProto.UINT8: {TensorProto.BOOL},
    TensorProto.INT32: _SHORT,
    TensorProto.INT64: {TensorProto.UINT32},
    TensorProto.FLOAT: {*_SHORT, TensorProto.FLOAT16, TensorProto.BFLOAT16},
    TensorProto.DOUBLE: {TensorProto.INT32, TensorProto.UINT32},
}

# The types in which each operator gives the very same result, once that is cast back.
_WIDER = {
    # Integers wrap around alike, whether that is in the operator or in the cast.
    **dict.fromkeys(["Add", "Div", "Mul", "Sub"], (TensorProto.INT32,)),
    # In a signed type, the greatest of no booleans would be true.
    **dict.fromkeys(["ReduceMax", "ReduceMin"], (TensorProto.UINT8,)),
    **dict.fromkeys(["Compress", "Range", "ReverseSequence", "Unique"], (TensorProto.FLOAT,)),
    **dict.fromkeys(["Clip", "Max", "MaxPool", "Min", "Relu"], (TensorProto.INT32, TensorProto.FLOAT)),
    **dict.fromkeys(
        ["Equal", "Flatten", "Greater", "IsInf", "Less", "Pad", "TopK"],
        (TensorProto.INT32, TensorProto.INT64, TensorProto.FLOAT, TensorProto.DOUBLE),
    ),
}
_LOWERED = {"Celu", "Clip", "Equal", "Max", "Min", "PRelu", "Relu"}


def find_way_around_type(node: Draft) -> Change | None:
    """What to do first, if the target does not take the node's first input as it is."""
    if node.op_type not in _WIDER and node.op_type not in _LOWERED:
        return None
    own, wanted = node.schema, find_schema(node.op_type, node.target)
    if wanted is None or own.inputs[0].types <= wanted.inputs[0].types:
        return None
    dtype = node.value().dtype
    if not _takes(own, dtype) or _takes(wanted, dtype) or dtype == TensorProto.STRING:
        return None
    if dtype == TensorProto.BFLOAT16 and node.target < 13:  # Not even Cast knows it there.
        return None
    for wider in _WIDER.get(node.op_type, ()):
        if dtype in _HOLDS[wider] and _takes(wanted, wider):
            return partial(_widen, dtype, wider)
    return lower if node.op_type in _LOWERED else None


def _takes(schema: Schema, dtype: int) -> bool:
    return spell_type(Value(dtype)) in schema.inputs[0].types


def _widen(dtype: int, wider: int, node: Draft) -> None:
    schema = node.schema
    variable = schema.inputs[0].type_str
    for index, name in enumerate(node.inputs):
        if name and (parameter := schema.input_at(index)) and parameter.type_str == variable:
            node.set_input(index, node.cast(name, wider))
    if schema.outputs[0].type_str == variable:
        node.after("Cast", to=dtype, opset=13)
