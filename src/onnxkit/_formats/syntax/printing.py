"""Prints models and their parts, from the largest to the smallest."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

from onnxkit._formats.floats import write_float32, write_float32s
from onnxkit._formats.losses import Unspellable, place_of, require_utf8, spell_double
from onnxkit._formats.syntax._lines import join_nodes
from onnxkit._formats.syntax.gaps import refuse_gaps
from onnxkit._formats.syntax.tokens import (
    ATTRIBUTE_KINDS,
    ELEMENT_TYPES,
    FLOAT_WORDS,
    FORMAT_NAME,
    FUNCTION_HEADER,
    MODEL_HEADER,
    TYPE_WORDS,
)
from onnxkit._proto import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    StringStringEntryProto,
    TensorProto,
    TypeProto,
    ValueInfoProto,
    describe_class,
)
from onnxkit._tensors import DATA_FIELDS, DTYPES, Array, ElementType, data_fault, element_count, np, unpack
from onnxkit._wire import RepeatedMessages, first_alike, present_fields, rows, view_bytes, view_numbers
from onnxkit.errors import EncodeError, InferenceError

_STEP = "   "
_KINDS_BY_CODE = {kind.code: kind for kind in ATTRIBUTE_KINDS.values()}
_KINDS_BY_FIELD = {kind.field: kind for kind in ATTRIBUTE_KINDS.values()}
_ELEMENT_WORDS = {code: word for word, code in ELEMENT_TYPES.items()}
_RESERVED_WORDS = TYPE_WORDS | FLOAT_WORDS
_DATA_PLACES = frozenset({*DATA_FIELDS, "external_data"})
_FIELD_TYPECODES = {
    "float_data": "f",
    "double_data": "d",
    "int32_data": "i",
    "int64_data": "q",
    "uint64_data": "Q",
}
_SIGNED_TYPECODES = {8: "b", 16: "h", 32: "i", 64: "q"}
_LONG_LIST = 256
_PIECE = 1 << 15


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
        imports = (f"{_print_string(opset.domain)} : {opset.version}" for opset in owner.opset_import)
        return f"[{', '.join(imports)}]"
    if key == "metadata_props":
        return _print_entries(owner.metadata_props)
    value = getattr(owner, key)
    return str(value) if isinstance(value, int) else _print_string(value)


def _print_graph(graph: GraphProto, indent: str) -> str:
    try:
        name = _print_name(graph.name)
    except Unspellable as value:
        raise value.at(FORMAT_NAME, graph) from None
    inputs = ", ".join(map(_print_value_info, graph.input))
    outputs = ", ".join(map(_print_value_info, graph.output))
    declarations = [_print_tensor(tensor, is_initializer=True) for tensor in graph.initializer]
    declarations += map(_print_value_info, graph.value_info)
    return _print_definition(f"{name} ({inputs}) => ({outputs})", declarations, graph.node, indent)


def _print_function(function: FunctionProto) -> str:
    try:
        attributes = [*map(_print_name, function.attribute)]
        attributes += (_print_attribute(default, "") for default in function.attribute_proto)
        name = _print_name(function.name) + (f" <{', '.join(attributes)}>" if attributes else "")
        signature = f"{name} ({_print_names(function.input)}) => ({_print_names(function.output)})"
    except Unspellable as value:
        raise value.at(FORMAT_NAME, function) from None
    declarations = [_print_value_info(info) for info in function.value_info]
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
    return ", ".join(map(_print_name, names))


def _print_nodes(nodes: RepeatedMessages[NodeProto], indent: str) -> str:
    """Many nodes make the same call, and the text of each call is made once."""
    firsts = first_alike(nodes, "op_type", "domain", "overload", "attribute")
    calls = {first: _print_call(nodes[first], indent) for first in dict.fromkeys(firsts)}
    names = rows(nodes, "name", "output", "input")
    try:
        return join_nodes(names, map(calls.__getitem__, firsts), indent, _RESERVED_WORDS, _print_string)
    except Unspellable:
        return "".join(_print_node(node, indent) for node in nodes)  # for an error that names the node


def _print_node(node: NodeProto, indent: str) -> str:
    names = (node.name, tuple(node.output), tuple(node.input))
    try:
        return join_nodes([names], [_print_call(node, indent)], indent, _RESERVED_WORDS, _print_string)
    except Unspellable as value:
        raise value.at(FORMAT_NAME, node) from None


def _print_call(node: NodeProto, indent: str) -> tuple[str, str]:
    """The text between a node's outputs and its inputs, and that after them."""
    try:
        domain = f"{_print_dotted_name(node.domain)}." if node.domain else ""
        overload = f":{_print_name(node.overload)}" if node.overload else ""
        call = f" = {domain}{_print_name(node.op_type)}{overload}"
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
        head = _print_name(attribute.name) + (f": {kind.word}" if kind else "")
        printed_field = kind.field if kind and not attribute.ref_attr_name else None
        for name in filled:
            if name != printed_field and getattr(attribute, name):
                raise Unspellable(f'a stray value in the field "{name}"')
        if attribute.ref_attr_name:
            return f"{head} = @{_print_name(attribute.ref_attr_name)}"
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
            return _print_float(value)
        case "string":
            return _print_string(value)
        case "tensor":
            return _print_tensor(value)
        case "graph":
            return _print_graph(value, indent)
        case "type_proto":
            return _print_type(value)
    raise Unspellable("a sparse tensor")


def _print_name(name: str | bytes) -> str:
    if isinstance(name, str) and name.isidentifier() and name.isascii() and name not in _RESERVED_WORDS:
        return name
    return _print_string(name)


def _print_dotted_name(name: str | bytes) -> str:
    """A domain: bare if each of its parts can be."""
    if isinstance(name, str) and all(_print_name(part) == part for part in name.split(".")):
        return name
    return _print_string(name)


def _print_string(text: str | bytes) -> str:
    return '"' + require_utf8(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _print_entries(entries: Iterable[StringStringEntryProto]) -> str:
    return (
        "["
        + ", ".join(f"{_print_string(entry.key)}: {_print_string(entry.value)}" for entry in entries)
        + "]"
    )


def _print_float(value: float) -> str:
    return write_float32(value) if math.isfinite(value) else _print_double(value)


def _print_double(value: float) -> str:
    return spell_double(value).removesuffix(".0")


def _print_value_info(info: ValueInfoProto) -> str:
    try:
        name = _print_name(info.name)
        return f"{_print_type(info.type)} {name}" if info.type.WhichOneof("value") else name
    except Unspellable as value:
        raise value.at(FORMAT_NAME, info) from None


def _print_type(declared: TypeProto) -> str:
    match declared.WhichOneof("value"):
        case "tensor_type":
            return _print_tensor_type(declared.tensor_type)
        case "sparse_tensor_type":
            return f"sparse_tensor({_print_tensor_type(declared.sparse_tensor_type)})"
        case "sequence_type":
            return f"seq({_print_type(declared.sequence_type.elem_type)})"
        case "optional_type":
            return f"optional({_print_type(declared.optional_type.elem_type)})"
        case "map_type":
            key = _print_element_type(declared.map_type.key_type)
            return f"map({key}, {_print_type(declared.map_type.value_type)})"
        case "opaque_type":
            domain, name = declared.opaque_type.domain, declared.opaque_type.name
            if domain:
                return f"opaque({_print_dotted_name(domain)},{_print_name(name)})"
            return f"opaque({_print_name(name)})" if name else "opaque()"
    raise Unspellable("an empty type")


def _print_element_type(code: int) -> str:
    if code not in _ELEMENT_WORDS:
        raise Unspellable(f"the unknown element type {code}")
    return _ELEMENT_WORDS[code]


def _print_tensor_type(declared: TypeProto.Tensor | TypeProto.SparseTensor) -> str:
    word = _print_element_type(declared.elem_type)
    if not declared.HasField("shape"):
        return f"{word}[]"
    sizes = []
    for dim in declared.shape.dim:
        if dim.HasField("dim_value"):
            sizes.append(str(dim.dim_value))
        else:
            sizes.append(_print_name(dim.dim_param) if dim.HasField("dim_param") else "?")
    return f"{word}[{','.join(sizes)}]" if sizes else word


def _print_tensor(tensor: TensorProto, *, is_initializer: bool = False) -> str:
    """`float[2] bias = {1,2}`. In an attribute, the name and the equals sign are optional."""
    try:
        dims = ",".join(map(str, tensor.dims))
        parts = [_print_element_type(tensor.data_type) + (f"[{dims}]" if dims else "")]
        if tensor.name or is_initializer:
            parts.append(_print_name(tensor.name))
        if is_initializer or tensor.data_location == TensorProto.EXTERNAL:
            parts.append("=")
        return " ".join([*parts, _print_data(tensor)])
    except Unspellable as value:
        raise value.at(FORMAT_NAME, tensor) from None


def _print_data(tensor: TensorProto) -> str:
    element = DTYPES.get(tensor.data_type)
    raw = view_bytes(tensor, "raw_data")
    if tensor.data_location == TensorProto.EXTERNAL:
        _require_data_in(tensor, "external_data")
        return _print_entries(tensor.external_data)
    if element is None:
        _require_data_in(tensor, None)
        return "{}"
    if element.kind == "string":
        _require_data_in(tensor, "string_data")
        return "{" + ", ".join(map(_print_string, tensor.string_data)) + "}"
    _require_data_in(tensor, "raw_data" if raw else element.field)
    if raw:
        numbers = _raw_entries(tensor, element, raw)
    else:
        numbers = _cast(view_numbers(getattr(tensor, element.field)), _FIELD_TYPECODES[element.field])
    return f"{{{','.join(_print_pieces(numbers))}}}"


def _require_data_in(tensor: TensorProto, wanted: str | None) -> None:
    """The syntax has one place for a tensor's data, so any in a second field would be lost."""
    for field in present_fields(tensor):
        is_stray = field.name != wanted and field.name in _DATA_PLACES
        if is_stray and (field.repeated or view_bytes(tensor, field.name)):
            raise Unspellable(f"a stray {field.name}")


def _raw_entries(tensor: TensorProto, element: ElementType, raw: memoryview) -> Any:
    """The numbers that the typed field would hold. Those of narrow floats are patterns of bits."""
    if fault := data_fault(tensor):
        # The text would hide the fault. `onnx` raises this class of error here.
        raise InferenceError(f"{place_of(tensor)} {fault}.")
    if element.bits == 6:
        return unpack(np.frombuffer(raw, np.uint8), element.bits, element_count(tensor)).data
    if element.field in ("float_data", "double_data"):
        return _cast(raw, _FIELD_TYPECODES[element.field])
    typecode = _SIGNED_TYPECODES[max(element.bits, 8)]
    return _cast(raw, typecode if element.kind == "int" and not element.is_packed else typecode.upper())


def _cast(data: memoryview, typecode: Any) -> Any:
    return data.cast("B").cast(typecode)


def _print_pieces(numbers: Any) -> Iterator[str]:
    """Runs of numbers, since a string for every number at once would take gigabytes."""
    print_number: Any = {"f": _print_float, "d": _print_double}.get(numbers.format, str)
    is_long = len(numbers) > _LONG_LIST
    for start in range(0, len(numbers), _PIECE):
        piece = numbers[start : start + _PIECE]
        if is_long and numbers.format == "f" and np.isfinite(piece).all():
            yield write_float32s(np.asarray(piece))
        elif is_long and numbers.itemsize <= 2:
            padded = _spellings(numbers.format)[np.asarray(piece)]
            yield padded.tobytes().translate(None, b"\0")[:-1].decode()
        else:
            yield ",".join(map(print_number, piece))


@functools.cache
def _spellings(typecode: str) -> Array:
    """Every value of a narrow integer type, with a comma. Negative ones are indexed from the end."""
    values = np.arange(256 ** np.dtype(typecode).itemsize).astype(typecode)
    return np.array([f"{value}," for value in values.tolist()], bytes)
