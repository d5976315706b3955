"""Rules for one attribute, whatever operator it is given to."""

from onnxkit._builders import ATTRIBUTE_FIELDS
from onnxkit._proto import AttributeProto, FunctionProto, Message
from onnxkit._validation import codes
from onnxkit._validation.codes import Kind
from onnxkit._validation.context import Context
from onnxkit._validation.sparse import check_sparse_tensor
from onnxkit._validation.tensors import check_tensor
from onnxkit._wire import find_all, present_fields
from onnxkit._wording import quoted

type_name = AttributeProto.AttributeType.Name

_VALUE_FIELDS = frozenset(ATTRIBUTE_FIELDS.values())
# Numbers, text and lists may be left out, and then are zero or empty.
_NEED_A_VALUE = (
    AttributeProto.TENSOR,
    AttributeProto.GRAPH,
    AttributeProto.SPARSE_TENSOR,
    AttributeProto.TYPE_PROTO,
)
_FIRST_IR_WITH_TYPES = 2

_Fault = tuple[Kind, str]


def check_attribute(
    attribute: AttributeProto, owner: str, place: Message, context: Context, *, expected: bool
) -> bool:
    """Return whether it is well formed. Its graphs are left to the walk, which knows their scope.

    `expected` says that a schema or a function declares it. Only then does `onnx` insist on a value.
    """
    if not attribute.name:
        context.report.add(codes.EMPTY_FIELD, place, f"{owner} has an attribute with no name.")
        return False
    label = f"attribute {quoted(attribute.name)}"
    filled = [field.name for field in present_fields(attribute) if field.name in _VALUE_FIELDS]
    fault = _value_fault(attribute, filled, context.ir_version, expected)
    if fault is None and attribute.ref_attr_name:
        fault = _reference_fault(attribute, filled, context)
    if fault:
        context.report.add(fault[0], place, f"{owner} has the {label}, which {fault[1]}")
    if len(filled) > 1:
        return False  # Which of the values is meant is not known.

    for tensor in [attribute.t] if filled == ["t"] else attribute.tensors:
        check_tensor(tensor, context, f"{owner} has the {label}, whose tensor")
    for sparse in [attribute.sparse_tensor] if filled == ["sparse_tensor"] else attribute.sparse_tensors:
        check_sparse_tensor(sparse, context)
    return fault is None or not context.report.takes(fault[0])


def referred_attributes(function: FunctionProto) -> list[str]:
    return [use.ref_attr_name for use in find_all(function, AttributeProto, "ref_attr_name")]


def _value_fault(
    attribute: AttributeProto, filled: list[str], ir_version: int, expected: bool
) -> _Fault | None:
    if len(filled) > 1:
        return codes.INVALID_ATTRIBUTE, f"has values in {' and '.join(filled)}, but may use only one field."
    if not attribute.HasField("type"):
        return (codes.MISSING_FIELD, "has no type.") if ir_version >= _FIRST_IR_WITH_TYPES else None
    if attribute.type == AttributeProto.UNDEFINED:
        return codes.INVALID_ATTRIBUTE.rejected_if(bool(filled)), "has the type UNDEFINED."
    name, field = type_name(attribute.type), ATTRIBUTE_FIELDS[attribute.type]
    if filled and filled != [field]:
        return codes.INVALID_ATTRIBUTE, f"has the type {name}, but its value is in {filled[0]}, not {field}."
    if attribute.type in _NEED_A_VALUE and not filled and not attribute.ref_attr_name:
        return codes.INVALID_ATTRIBUTE.rejected_if(expected), f"has the type {name}, but no value in {field}."
    return None


def _reference_fault(attribute: AttributeProto, filled: list[str], context: Context) -> _Fault | None:
    target, parameters = attribute.ref_attr_name, context.parameters
    refers = f"refers to {quoted(target)}"
    has_stray_value = bool(filled) and context.in_subgraph  # `onnx` looks for one only there.
    if parameters is None:
        kind = codes.INVALID_REFERENCE.rejected_if(context.function is not None or has_stray_value)
        return kind, f"{refers}, but only the body of a function may refer to attributes."
    if target not in parameters:
        hint = context.report.speller.hint(target, parameters)
        return codes.INVALID_REFERENCE, f"{refers}, an attribute that the function does not declare.{hint}"
    default = parameters[target]
    if default is not None and default.type and default.type != attribute.type:
        types = f"has the type {type_name(attribute.type)}, but {refers}, a {type_name(default.type)}."
        return codes.INVALID_REFERENCE, types
    if filled:
        kind = codes.TOLERATED.rejected_if(has_stray_value)
        return kind, f"{refers} and so may have no value, but has one in {filled[0]}."
    return None
