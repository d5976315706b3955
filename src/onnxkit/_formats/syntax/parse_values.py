"""Parses types and tensors. Each function fills a message that is already in its place."""

import warnings
from collections.abc import Iterator

from onnxkit._formats.floats import narrow_all
from onnxkit._formats.source import near_miss
from onnxkit._formats.syntax.tokens import Tokens, is_integer, is_long_list, is_name, is_word
from onnxkit._formats.syntax.vocabulary import ELEMENT_TYPES, TYPE_WORDS
from onnxkit._proto import StringStringEntryProto, TensorProto, TypeProto, ValueInfoProto
from onnxkit._tensors import element_type, np
from onnxkit._wire import RepeatedMessages, adopt_numbers

_PIECE = 1 << 20


def parse_value_info(tokens: Tokens, info: ValueInfoProto) -> None:
    """`float[N, 3] x`, or the name alone."""
    misspelled_type = is_word(tokens.next) and (tokens.after_next == "[" or is_name(tokens.after_next))
    if tokens.next in TYPE_WORDS or misspelled_type:
        parse_type(tokens, info.type)
    info.name = tokens.name()


def parse_type(tokens: Tokens, target: TypeProto) -> None:
    if tokens.next in ELEMENT_TYPES or tokens.next not in TYPE_WORDS:
        _parse_tensor_type(tokens, target.tensor_type)
        return
    with tokens.nested(2):
        word = tokens.take()
        tokens.expect("(")
        match word:
            case "seq":
                parse_type(tokens, target.sequence_type.elem_type)
            case "optional":
                parse_type(tokens, target.optional_type.elem_type)
            case "map":
                target.map_type.key_type = _parse_element_type(tokens)
                tokens.expect(",")
                parse_type(tokens, target.map_type.value_type)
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
        name = ".".join(parse_dotted_name(tokens, "a name"))
        if tokens.accept(","):
            domain, name = name, "" if tokens.next == ")" else tokens.name()
    if domain:
        target.domain = domain
    if name:
        target.name = name


def parse_dotted_name(tokens: Tokens, what: str) -> list[str]:
    parts = [tokens.name(what)]
    while tokens.accept("."):
        parts.append(tokens.name(what))
    return parts


def parse_entries(tokens: Tokens, entries: RepeatedMessages[StringStringEntryProto]) -> None:
    """`["key": "value", ...]`"""
    for _ in tokens.items("[", "]"):
        key = tokens.string()
        tokens.expect(":")
        entries.add(key=key, value=tokens.string())


def parse_tensor(tokens: Tokens, declared: TypeProto, name: str, tensor: TensorProto) -> None:
    """The data that follow a tensor's type and name: `{1, 2}`, or `["location": "file"]`."""
    shape = declared.tensor_type.shape
    if not (declared.tensor_type.HasField("shape") and all(dim.HasField("dim_value") for dim in shape.dim)):
        raise tokens.error("expected these data to have a tensor type of known size, such as float[2, 3].")
    tensor.name = name
    tensor.data_type = declared.tensor_type.elem_type
    tensor.dims.extend([dim.dim_value for dim in shape.dim])
    if tokens.next == "[":
        tensor.data_location = TensorProto.EXTERNAL
        parse_entries(tokens, tensor.external_data)
    elif tensor.data_type == TensorProto.UNDEFINED:
        tokens.expect("{")
        tokens.expect("}")
    elif tensor.data_type == TensorProto.STRING:
        tensor.string_data.extend([tokens.string().encode() for _ in tokens.items("{", "}")])
    else:
        field = TensorProto._fields[element_type(tensor.data_type).field]
        numbers = getattr(tensor, field.name)
        if is_long_list(tokens.next):
            adopt_numbers(numbers, _parse_long_list(tokens, field.kind))
        else:
            numbers.extend([tokens.number(field.kind) for _ in tokens.items("{", "}")])


def _parse_long_list(tokens: Tokens, kind: str) -> bytearray:
    data = bytearray()
    try:
        for piece in _pieces(tokens.next):
            data += _convert(piece, kind)
    except (ValueError, OverflowError, Warning):
        # Go through it again, a token at a time, to name the number that is at fault.
        inside = tokens.inside(1, len(tokens.next))
        inside.number(kind)
        while inside.accept(","):
            inside.number(kind)
        raise inside.unexpected('"," or "}"') from None
    tokens.take()
    return data


def _pieces(long_list: str) -> Iterator[str]:
    """Cut at commas, since converting all at once takes many times the memory of the text."""
    start = 1
    while (end := long_list.find(",", start + _PIECE)) != -1:
        yield long_list[start:end]
        start = end + 1
    yield long_list[start:-1]


def _convert(piece: str, kind: str) -> bytes:
    line = piece.replace("\n", " ").replace("\r", " ")
    # Older versions of NumPy only warn where an integer does not fit.
    with warnings.catch_warnings(action="error"):
        values = np.loadtxt([line], "double" if kind == "float" else kind, delimiter=",", ndmin=1)
    if kind == "float":
        values = narrow_all(values, line)
    infinities = np.isinf(values).sum()
    if infinities and infinities != line.count("inf"):
        raise OverflowError
    return values.tobytes()
