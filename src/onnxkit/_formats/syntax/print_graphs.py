"""Prints attributes, nodes, graphs, functions and models."""

from collections.abc import Iterable
from typing import Any

from onnxkit._formats.losses import Unspellable
from onnxkit._formats.syntax._lines import join_nodes
from onnxkit._formats.syntax.gaps import refuse_gaps
from onnxkit._formats.syntax.print_values import (
    RESERVED_WORDS,
    print_dotted_name,
    print_entries,
    print_float,
    print_name,
    print_string,
    print_tensor,
    print_type,
    print_value_info,
)
from onnxkit._formats.syntax.vocabulary import ATTRIBUTE_KINDS, FORMAT_NAME, FUNCTION_HEADER, MODEL_HEADER
from onnxkit._proto import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, describe_class
from onnxkit._wire import RepeatedMessages, first_alike, present_fields, rows
from onnxkit.errors import EncodeError

_STEP = "   "
_KINDS_BY_CODE = {kind.code: kind for kind in ATTRIBUTE_KINDS.values()}
_KINDS_BY_FIELD = {kind.field: kind for kind in ATTRIBUTE_KINDS.values()}


class NotPrintableError(EncodeError, TypeError):
    """The syntax has no form for this class of message. `onnx` raises a `TypeError`."""


def to_text(
    proto: ModelProto | FunctionProto | GraphProto | NodeProto, *, drop_annotations: bool = False
) -> str:
    """Write a model, a function, a graph or a node in the ONNX text syntax.

    Args:
        proto: The message. Parsing the text gives back its values bit for bit.
        drop_annotations: Leave out the doc strings, metadata and denotations that the syntax has
            no place for, instead of refusing them.

    Raises:
        EncodeError: The syntax cannot express a part of the message, which the error names.
        InferenceError: A tensor's `raw_data` does not fit its type and dimensions.
    """
    if not isinstance(proto, ModelProto | FunctionProto | GraphProto | NodeProto):
        raise NotPrintableError(
            f"Expected a model, a function, a graph or a node, found {describe_class(proto)}."
        )
    refuse_gaps(proto, drop_annotations=drop_annotations)
    if isinstance(proto, ModelProto):
        parts = [_print_header(proto, MODEL_HEADER), _print_graph(proto.graph, ""), "\n"]
        return "".join(parts + [f"\n{_print_function(function)}" for function in proto.functions])
    if isinstance(proto, FunctionProto):
        return _print_function(proto)
    return _print_graph(proto, "") + "\n" if isinstance(proto, GraphProto) else _print_node(proto, "")


def _print_header(owner: ModelProto | FunctionProto, keys: tuple[str, ...]) -> str:
    present = {field.name for field in present_fields(owner)} | {"opset_import"}
    try:
        lines = [f"{_STEP}{key}: {_print_header_value(owner, key)}" for key in keys if key in present]
    except Unspellable as value:
        raise value.at(FORMAT_NAME, owner) from None
    return "<\n" + ",\n".join(lines) + "\n>\n"


def _print_header_value(owner: ModelProto | FunctionProto, key: str) -> str:
    if key == "opset_import":
        imports = (f"{print_string(opset.domain)} : {opset.version}" for opset in owner.opset_import)
        return f"[{', '.join(imports)}]"
    if key == "metadata_props":
        return print_entries(owner.metadata_props)
    value = getattr(owner, key)
    return str(value) if isinstance(value, int) else print_string(value)


def _print_graph(graph: GraphProto, indent: str) -> str:
    try:
        name = print_name(graph.name)
    except Unspellable as value:
        raise value.at(FORMAT_NAME, graph) from None
    inputs = ", ".join(map(print_value_info, graph.input))
    outputs = ", ".join(map(print_value_info, graph.output))
    declarations = [print_tensor(tensor, is_initializer=True) for tensor in graph.initializer]
    declarations += map(print_value_info, graph.value_info)
    return _print_definition(f"{name} ({inputs}) => ({outputs})", declarations, graph.node, indent)


def _print_function(function: FunctionProto) -> str:
    try:
        attributes = [*map(print_name, function.attribute)]
        attributes += (_print_attribute(default, "") for default in function.attribute_proto)
        name = print_name(function.name) + (f" <{', '.join(attributes)}>" if attributes else "")
        signature = f"{name} ({_print_names(function.input)}) => ({_print_names(function.output)})"
    except Unspellable as value:
        raise value.at(FORMAT_NAME, function) from None
    declarations = [print_value_info(info) for info in function.value_info]
    definition = _print_definition(signature, declarations, function.node, "")
    return f"{_print_header(function, FUNCTION_HEADER)}{definition}\n"


def _print_definition(
    signature: str, declarations: list[str], nodes: RepeatedMessages[NodeProto], indent: str
) -> str:
    inner = indent + _STEP
    parts = [signature]
    for index, declaration in enumerate(declarations):
        parts += (f",\n{inner} " if index else f"\n{inner}<", declaration)
    parts.append(f">\n{indent}{{\n" if declarations else " {\n")
    parts += (_print_nodes(nodes, inner), f"{indent}}}")
    return "".join(parts)


def _print_names(names: Iterable[str]) -> str:
    return ", ".join(map(print_name, names))


def _print_nodes(nodes: RepeatedMessages[NodeProto], indent: str) -> str:
    """Many nodes make the same call, and the text of each call is made once."""
    firsts = first_alike(nodes, "op_type", "domain", "overload", "attribute")
    calls = {first: _print_call(nodes[first], indent) for first in dict.fromkeys(firsts)}
    names = rows(nodes, "name", "output", "input")
    try:
        return join_nodes(names, map(calls.__getitem__, firsts), indent, RESERVED_WORDS, print_string)
    except Unspellable:
        return "".join(_print_node(node, indent) for node in nodes)  # for an error that names the node


def _print_node(node: NodeProto, indent: str) -> str:
    names = (node.name, tuple(node.output), tuple(node.input))
    try:
        return join_nodes([names], [_print_call(node, indent)], indent, RESERVED_WORDS, print_string)
    except Unspellable as value:
        raise value.at(FORMAT_NAME, node) from None


def _print_call(node: NodeProto, indent: str) -> tuple[str, str]:
    """The text between a node's outputs and its inputs, and that after them."""
    try:
        domain = f"{print_dotted_name(node.domain)}." if node.domain else ""
        overload = f":{print_name(node.overload)}" if node.overload else ""
        call = f" = {domain}{print_name(node.op_type)}{overload}"
    except Unspellable as value:
        raise value.at(FORMAT_NAME, node) from None
    attributes = ", ".join([_print_attribute(attribute, indent) for attribute in node.attribute])
    if not attributes:
        return f"{call} (", ")\n"
    # After a subgraph's many lines, the inputs would be hard to find.
    return (f"{call} (", f") <{attributes}>\n") if "\n" in attributes else (f"{call} <{attributes}> (", ")\n")


def _print_attribute(attribute: AttributeProto, indent: str) -> str:
    try:
        filled = [field.name for field in present_fields(attribute) if field.name in _KINDS_BY_FIELD]
        # IR version 1 had no `type`.
        kind = _KINDS_BY_CODE.get(attribute.type) or (_KINDS_BY_FIELD[filled[0]] if filled else None)
        head = print_name(attribute.name) + (f": {kind.word}" if kind else "")
        printed_field = kind.field if kind and not attribute.ref_attr_name else None
        for name in filled:
            if name != printed_field and getattr(attribute, name):
                raise Unspellable(f'a stray value in the field "{name}"')
        if attribute.ref_attr_name:
            return f"{head} = @{print_name(attribute.ref_attr_name)}"
        if kind is None:
            raise Unspellable("an attribute with no type and no value")
        content = getattr(attribute, kind.field)
        if kind.is_list:
            return f"{head} = [{', '.join([_print_item(kind.item, item, indent) for item in content])}]"
        return f"{head} = {_print_item(kind.item, content, indent)}"
    except Unspellable as value:
        raise value.at(FORMAT_NAME, attribute) from None


def _print_item(word: str, value: Any, indent: str) -> str:
    match word:
        case "int":
            return str(value)
        case "float":
            return print_float(value)
        case "string":
            return print_string(value)
        case "tensor":
            return print_tensor(value)
        case "graph":
            return _print_graph(value, indent)
        case "type_proto":
            return print_type(value)
    raise Unspellable("a sparse tensor")
