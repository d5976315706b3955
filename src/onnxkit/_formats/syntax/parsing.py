"""Parses by recursive descent. Each function fills a message that is already in its place."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from onnxkit._formats.floats import read_float32
from onnxkit._formats.reading import TOO_DEEP, decode_text, near_miss, pointing_at
from onnxkit._formats.syntax._lines import NODES, NUMBERS, VALUES, cut_runs, read_numbers
from onnxkit._formats.syntax.tokens import (
    ATTRIBUTE_KINDS,
    ELEMENT_TYPES,
    FORMAT_NAME,
    FUNCTION_HEADER,
    MODEL_HEADER,
    TYPE_WORDS,
    AttributeKind,
    Tokens,
    is_integer,
    is_long_list,
    is_name,
    is_number,
    is_string,
    is_word,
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
)
from onnxkit._tensors import element_type
from onnxkit._wire import Message, Repeated, RepeatedMessages, adopt_numbers, decode
from onnxkit.errors import EncodeError, ParseError

_M = TypeVar("_M", bound=Message)


def from_text(serialized: bytes | str, message_class: type[_M]) -> _M:
    """Parse the contents of a file."""
    return parse(decode_text(serialized), message_class)


def parse(text: str, message_class: type[_M]) -> _M:
    """Parse a model, a graph, a function or a node, which must be all of `text`."""
    if message_class not in _PARSERS:
        name = message_class.__name__
        raise ParseError(f"{FORMAT_NAME} holds a model, a graph, a function or a node, and no {name}.")
    if not isinstance(text, str):
        raise TypeError(f"Expected the text as a str, found {type(text).__name__}.")
    _refuse_surrogates(text)
    text = text.removeprefix("\ufeff")
    with suppress(ParseError):
        return _parse_all(_with_runs(text), message_class)
    # Only the whole text can say where a fault is.
    return _parse_all(Tokens(text), message_class)


def _with_runs(text: str) -> Tokens:
    """Most nodes, types and numbers are plain, and compiled code reads those ahead."""
    rest, runs = cut_runs(text, _encode)
    tokens = Tokens(rest)
    tokens.runs = iter(runs)
    return tokens


def _encode(spelling: bytes) -> bytes:
    """A node with only these attributes, or a value with only this type."""
    tokens = Tokens(spelling.decode())
    message: NodeProto | ValueInfoProto
    if tokens.next == "<":
        _parse_attributes(tokens, message := NodeProto())
    else:
        _parse_type(tokens, (message := ValueInfoProto()).type)
    tokens.expect_end()
    return message.SerializeToString()


def _parse_all(tokens: Tokens, message_class: type[_M]) -> _M:
    message = message_class()
    try:
        _PARSERS[message_class](tokens, message)
        message.ByteSize()  # The parser counts only the levels at which it recurses. This counts all.
    except EncodeError:
        raise tokens.error(TOO_DEEP) from None
    tokens.expect_end()
    return message


def _refuse_surrogates(text: str) -> None:
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError as error:
        raise ParseError(pointing_at(text, error.start, "expected a character, found a surrogate.")) from None


def _parse_model(tokens: Tokens, model: ModelProto) -> None:
    _parse_header(tokens, model, MODEL_HEADER)
    _parse_graph(tokens, model.graph)
    while tokens.next:
        _parse_function(tokens, model.functions.add())


def _parse_header(tokens: Tokens, owner: ModelProto | FunctionProto, keys: tuple[str, ...]) -> None:
    """`<key: value, ...>`, if it is there."""
    if tokens.next != "<":
        return
    for _ in tokens.items("<", ">"):
        if tokens.next not in keys:
            raise tokens.unexpected(f"one of {', '.join(keys)}")
        key = tokens.take()
        tokens.expect(":")
        if key == "opset_import":
            for _ in tokens.items("[", "]"):
                domain = tokens.string("a domain in quotes")
                tokens.expect(":")
                owner.opset_import.add(domain=domain, version=tokens.integer())
        elif key == "metadata_props":
            _parse_entries(tokens, owner.metadata_props)
        else:
            setattr(owner, key, tokens.string() if owner._fields[key].kind == "string" else tokens.integer())


def _parse_graph(tokens: Tokens, graph: GraphProto) -> None:
    graph.name = tokens.name("the name of a graph")
    if tokens.next != "=>":
        for _ in _values(tokens, "()", graph.input):
            info = graph.input.add()
            _parse_value_info(tokens, info)
            if tokens.accept("="):
                _parse_tensor(tokens, info.type, info.name, graph.initializer.add())
    tokens.expect("=>")
    for _ in _values(tokens, "()", graph.output):
        _parse_value_info(tokens, graph.output.add())
    if tokens.next == "<":
        for _ in _values(tokens, "<>", graph.value_info):
            info = ValueInfoProto()
            _parse_value_info(tokens, info)
            if tokens.accept("="):
                _parse_tensor(tokens, info.type, info.name, graph.initializer.add())
            else:
                graph.value_info.append(info)
    _parse_body(tokens, graph.node)


def _parse_function(tokens: Tokens, function: FunctionProto) -> None:
    _parse_header(tokens, function, FUNCTION_HEADER)
    function.name = tokens.name("the name of a function")
    if tokens.next == "<":
        for _ in tokens.items("<", ">"):
            if tokens.after_next in (":", "="):
                _parse_attribute(tokens, function.attribute_proto.add())
            else:
                function.attribute.append(tokens.name("the name of an attribute"))
    function.input.extend(_parse_parameters(tokens, function))
    tokens.expect("=>")
    function.output.extend(_parse_parameters(tokens, function))
    if tokens.next == "<":
        for _ in _values(tokens, "<>", function.value_info):
            _parse_value_info(tokens, function.value_info.add())
    _parse_body(tokens, function.node)


def _parse_parameters(tokens: Tokens, function: FunctionProto) -> list[str]:
    """The names of a function's inputs or outputs. Any types go to its `value_info`."""
    names = []
    for _ in tokens.items("(", ")"):
        if run := tokens.run(VALUES):
            values = decode(GraphProto, run).value_info
            function.value_info.extend(values)
            names += [info.name for info in values]
        elif tokens.after_next in (",", ")"):  # On its own, even `seq` or `float` is a name.
            names.append(tokens.name())
        else:
            info = function.value_info.add()
            _parse_value_info(tokens, info)
            names.append(info.name)
    return names


def _values(tokens: Tokens, brackets: str, values: RepeatedMessages[ValueInfoProto]) -> Iterator[None]:
    """`tokens.items`, but those that were read ahead go straight to `values`."""
    for _ in tokens.items(*brackets):
        if run := tokens.run(VALUES):
            values.extend(decode(GraphProto, run).value_info)
        else:
            yield


def _parse_body(tokens: Tokens, nodes: RepeatedMessages[NodeProto]) -> None:
    tokens.expect("{")
    while not tokens.accept("}"):
        if run := tokens.run(NODES):
            nodes.extend(decode(GraphProto, run).node)
        elif is_name(tokens.next) or tokens.next in ("[", ",", "="):
            _parse_node(tokens, nodes.add())
        else:
            raise tokens.unexpected('a node or "}"')


def _parse_node(tokens: Tokens, node: NodeProto) -> None:
    """`[name] outputs = domain.Op:overload <attributes> (inputs)`. The attributes may also come last."""
    if tokens.accept("["):
        node.name = "" if tokens.next == "]" else tokens.name()
        tokens.expect("]")
    node.output.extend(tokens.names())
    tokens.expect("=")
    *domain, node.op_type = _parse_dotted_name(tokens, "an operator")
    node.domain = ".".join(domain)
    if tokens.accept(":"):
        node.overload = tokens.name("the name of an overload")
    if tokens.next == "<":
        _parse_attributes(tokens, node)
    tokens.expect("(")
    node.input.extend(tokens.names())
    if not tokens.accept(")"):
        raise tokens.unexpected('"," or ")"')
    if tokens.next == "<":
        _parse_attributes(tokens, node)


def _parse_attributes(tokens: Tokens, node: NodeProto) -> None:
    for _ in tokens.items("<", ">"):
        _parse_attribute(tokens, node.attribute.add())


def _parse_attribute(tokens: Tokens, attribute: AttributeProto) -> None:
    """`name: kind = value`. Without the kind, the value's form decides."""
    attribute.name = tokens.name("the name of an attribute")
    kind = None
    if tokens.accept(":"):
        if tokens.next not in ATTRIBUTE_KINDS:
            raise tokens.unexpected("a kind of attribute", near_miss(tokens.next, ATTRIBUTE_KINDS))
        kind = ATTRIBUTE_KINDS[tokens.take()]
    tokens.expect("=")
    if tokens.accept("@"):
        attribute.ref_attr_name = tokens.name("the name of an attribute")
    elif tokens.next == "[" or (kind and kind.is_list):
        kind = _parse_list(tokens, attribute, kind)
    else:
        word, value = _parse_item(tokens, kind and kind.word)
        kind = ATTRIBUTE_KINDS[word]
        if isinstance(value, Message):
            getattr(attribute, kind.field).CopyFrom(value)
        else:
            setattr(attribute, kind.field, value)
    if kind:
        attribute.type = kind.code


def _parse_list(tokens: Tokens, attribute: AttributeProto, kind: AttributeKind | None) -> AttributeKind:
    if tokens.after_next == "]" and not (kind and kind.is_list):
        raise tokens.error('expected an empty list to have its kind, as in "axes: ints = []".')
    word = kind.item if kind else None
    values = []
    for _ in tokens.items("[", "]"):
        word, value = _parse_item(tokens, word)
        values.append(value)
    kind = ATTRIBUTE_KINDS[f"{word}s"]
    getattr(attribute, kind.field).extend(values)
    return kind


def _parse_item(tokens: Tokens, word: str | None) -> tuple[str, Any]:
    """One value of an attribute, and the word for its kind."""
    word = word or _guess_kind(tokens)
    match word:
        case "int":
            return word, tokens.integer()
        case "float":
            return word, tokens.number("float")
        case "string":
            return word, tokens.string().encode()
        case "graph":
            graph = GraphProto()
            with tokens.nested(3):
                _parse_graph(tokens, graph)
            return word, graph
        case "sparse_tensor":
            raise tokens.unexpected('a reference such as "@value", as the syntax has no sparse tensors')
    declared = TypeProto()
    _parse_type(tokens, declared)
    data_follow = is_name(tokens.next) or is_long_list(tokens.next) or tokens.next in ("=", "{", NUMBERS)
    if word == "type_proto" or (word == "tensor or type" and not data_follow):
        return "type_proto", declared
    name = tokens.name() if is_name(tokens.next) else ""
    tokens.accept("=")
    tensor = TensorProto()
    _parse_tensor(tokens, declared, name, tensor)
    return "tensor", tensor


def _guess_kind(tokens: Tokens) -> str:
    if tokens.next in TYPE_WORDS:
        return "tensor or type"
    if is_name(tokens.next) and tokens.after_next in ("(", "=>"):
        return "graph"
    if is_string(tokens.next):
        return "string"
    if is_number(tokens.next):
        return "int" if is_integer(tokens.next) else "float"
    raise tokens.unexpected("a number, a string, a tensor, a type or a graph")


_PARSERS: dict[type[Message], Callable[[Tokens, Any], None]] = {
    ModelProto: _parse_model,
    GraphProto: _parse_graph,
    FunctionProto: _parse_function,
    NodeProto: _parse_node,
}


def _parse_value_info(tokens: Tokens, info: ValueInfoProto) -> None:
    """`float[N, 3] x`, or the name alone."""
    misspelled_type = is_word(tokens.next) and (tokens.after_next == "[" or is_name(tokens.after_next))
    if tokens.next in TYPE_WORDS or misspelled_type:
        _parse_type(tokens, info.type)
    info.name = tokens.name()


def _parse_type(tokens: Tokens, target: TypeProto) -> None:
    if tokens.next in ELEMENT_TYPES or tokens.next not in TYPE_WORDS:
        _parse_tensor_type(tokens, target.tensor_type)
        return
    with tokens.nested(2):
        word = tokens.take()
        tokens.expect("(")
        match word:
            case "seq":
                _parse_type(tokens, target.sequence_type.elem_type)
            case "optional":
                _parse_type(tokens, target.optional_type.elem_type)
            case "map":
                target.map_type.key_type = _parse_element_type(tokens)
                tokens.expect(",")
                _parse_type(tokens, target.map_type.value_type)
            case "sparse_tensor":
                _parse_tensor_type(tokens, target.sparse_tensor_type)
            case "opaque":
                _parse_opaque(tokens, target.opaque_type)
        tokens.expect(")")


def _parse_element_type(tokens: Tokens) -> int:
    if tokens.next not in ELEMENT_TYPES:
        raise tokens.unexpected("a type", near_miss(tokens.next, ELEMENT_TYPES))
    return ELEMENT_TYPES[tokens.take()]


def _parse_tensor_type(tokens: Tokens, target: TypeProto.Tensor | TypeProto.SparseTensor) -> None:
    """`float` is a scalar, and `float[]` has an unknown rank."""
    target.SetInParent()
    if code := _parse_element_type(tokens):
        target.elem_type = code
    if tokens.next != "[":
        target.shape.SetInParent()
        return
    for _ in tokens.items("[", "]"):
        if tokens.accept("?"):
            target.shape.dim.add()
        elif is_integer(tokens.next):
            target.shape.dim.add(dim_value=tokens.integer())
        else:
            target.shape.dim.add(dim_param=tokens.name('a size, a name or "?"'))


def _parse_opaque(tokens: Tokens, target: TypeProto.Opaque) -> None:
    """Nothing, `name`, or `domain, name`."""
    target.SetInParent()
    domain, name = "", ""
    if tokens.next != ")":
        name = ".".join(_parse_dotted_name(tokens, "a name"))
        if tokens.accept(","):
            domain, name = name, "" if tokens.next == ")" else tokens.name()
    if domain:
        target.domain = domain
    if name:
        target.name = name


def _parse_dotted_name(tokens: Tokens, what: str) -> list[str]:
    parts = [tokens.name(what)]
    while tokens.accept("."):
        parts.append(tokens.name(what))
    return parts


def _parse_entries(tokens: Tokens, entries: RepeatedMessages[StringStringEntryProto]) -> None:
    """`["key": "value", ...]`"""
    for _ in tokens.items("[", "]"):
        key = tokens.string()
        tokens.expect(":")
        entries.add(key=key, value=tokens.string())


def _parse_tensor(tokens: Tokens, declared: TypeProto, name: str, tensor: TensorProto) -> None:
    """The data that follow a tensor's type and name: `{1, 2}`, or `["location": "file"]`."""
    shape = declared.tensor_type.shape
    if not (declared.tensor_type.HasField("shape") and all(dim.HasField("dim_value") for dim in shape.dim)):
        raise tokens.error("expected these data to have a tensor type of known size, such as float[2, 3].")
    tensor.name = name
    tensor.data_type = declared.tensor_type.elem_type
    tensor.dims.extend([dim.dim_value for dim in shape.dim])
    if tokens.next == "[":
        tensor.data_location = TensorProto.EXTERNAL
        _parse_entries(tokens, tensor.external_data)
    elif tensor.data_type == TensorProto.UNDEFINED:
        tokens.expect("{")
        tokens.expect("}")
    elif tensor.data_type == TensorProto.STRING:
        tensor.string_data.extend([tokens.string().encode() for _ in tokens.items("{", "}")])
    else:
        field = TensorProto._fields[element_type(tensor.data_type).field]
        _parse_numbers(tokens, getattr(tensor, field.name), field.kind)


def _parse_numbers(tokens: Tokens, numbers: Repeated[Any], kind: str) -> None:
    run = tokens.run(NUMBERS)
    if not run and not is_long_list(tokens.next):
        numbers.extend([tokens.number(kind) for _ in tokens.items("{", "}")])
        return
    if data := read_numbers(run or tokens.next.encode(), kind, read_float32):
        adopt_numbers(numbers, data)
    else:
        # Go through it again, a token at a time, to name the number that is at fault.
        inside = Tokens(run[1:].decode()) if run else tokens.inside()
        numbers.append(inside.number(kind))
        while inside.accept(","):
            numbers.append(inside.number(kind))
        if inside.next != "}":
            raise inside.unexpected('"," or "}"')
    if not run:
        tokens.take()
