"""Sequences, maps and optionals to and from lists, dicts and `None`."""

from collections.abc import Mapping
from typing import Any

from onnxkit._proto import MapProto, OptionalProto, SequenceProto, TensorProto
from onnxkit._tensors.arrays import encode_strings, from_array
from onnxkit._tensors.dtypes import DTYPES, ElementType, element_type_of, np
from onnxkit._tensors.sparse import Reader, from_dense, to_dense
from onnxkit._wording import counted, quoted

# SequenceProto and OptionalProto number their kinds of content alike.
_FIELD_STEMS = {
    SequenceProto.TENSOR: "tensor",
    SequenceProto.SPARSE_TENSOR: "sparse_tensor",
    SequenceProto.SEQUENCE: "sequence",
    SequenceProto.MAP: "map",
    SequenceProto.OPTIONAL: "optional",
}


def sequence_field(elem_type: int) -> str:
    """The field of `SequenceProto` for this kind of content."""
    return f"{_field_stem(elem_type)}_values"


def optional_field(elem_type: int) -> str:
    """The field of `OptionalProto` for this kind of content."""
    return f"{_field_stem(elem_type)}_value"


def key_field(key_type: int) -> str:
    """The field of `MapProto` for keys of this element type."""
    element = DTYPES.get(key_type)
    if element is None or element.kind not in ("string", "int", "uint") or element.is_packed:
        raise TypeError(
            f"The keys of a map are integers or strings, not {element.name if element else key_type}."
        )
    return "string_keys" if element.kind == "string" else "keys"


def to_list(sequence: SequenceProto, read: Reader) -> list[Any]:
    kind = sequence.elem_type
    return [_unwrap(item, kind, read) for item in getattr(sequence, sequence_field(kind))]


def to_dict(map_proto: MapProto, read: Reader) -> dict[Any, Any]:
    keys = map_proto.string_keys if map_proto.key_type == TensorProto.STRING else map_proto.keys
    values = to_list(map_proto.values, read)
    if len(keys) != len(values):
        sizes = f"{counted(len(keys), 'key')} and {counted(len(values), 'value')}"
        raise IndexError(f"Map {quoted(map_proto.name)} has {sizes}.")
    pairs = dict(zip(keys, values, strict=True))
    if len(pairs) < len(keys):
        raise ValueError(f"Map {quoted(map_proto.name)} has the same key more than once.")
    return pairs


def to_optional(optional: OptionalProto, read: Reader) -> Any | None:
    if optional.elem_type == OptionalProto.UNDEFINED:
        return None
    field = optional_field(optional.elem_type)
    return _unwrap(getattr(optional, field), optional.elem_type, read) if optional.HasField(field) else None


def from_list(lst: list[Any], name: str | None = None, dtype: int | None = None) -> SequenceProto:
    """A sequence of arrays, of lists or of dicts. With a `None` among them, each is an optional.

    `dtype`, a `SequenceProto.DataType`, overrides that. An empty list needs it to hold anything
    but tensors.
    """
    kind = dtype or _common_kind(lst)
    items = {sequence_field(kind): [_wrap(item, kind) for item in lst]}
    return SequenceProto(name=name or None, elem_type=kind, **items)


def from_dict(dict_: dict[Any, Any], name: str | None = None) -> MapProto:
    """A map whose keys are all strings or all integers of one type, and whose values are of one type."""
    if not dict_:
        raise ValueError("An empty dict does not tell the type of its keys. Use helper.make_map.")
    key_type = _only({_key_type(key) for key in dict_}, "keys")
    keys = encode_strings(dict_, name or "") if key_type.kind == "string" else list(dict_)
    if len(set(keys)) < len(keys):
        raise ValueError("The dict has the same key as str and as bytes.")
    values = from_list(list(dict_.values()))
    if values.tensor_values:
        _only({DTYPES[tensor.data_type] for tensor in values.tensor_values}, "values")
    return MapProto(
        name=name or None, key_type=key_type.code, values=values, **{key_field(key_type.code): keys}
    )


def from_optional(opt: Any | None, name: str | None = None, dtype: int | None = None) -> OptionalProto:
    """An optional that holds an array, a list or a dict, or is empty for `None`.

    `dtype`, an `OptionalProto.DataType`, says what it holds or would hold.
    """
    if opt is None and not dtype:
        return OptionalProto(name=name or None, elem_type=OptionalProto.UNDEFINED)
    kind = dtype or _kind_of(opt)
    content = {optional_field(kind): None if opt is None else _wrap(opt, kind)}
    return OptionalProto(name=name or None, elem_type=kind, **content)


def _field_stem(elem_type: int) -> str:
    if elem_type not in _FIELD_STEMS:
        raise TypeError(
            f"The elem_type {elem_type} is no kind of value that a sequence or an optional holds."
        )
    return _FIELD_STEMS[elem_type]


def _unwrap(message: Any, kind: int, read: Reader) -> Any:
    match kind:
        case SequenceProto.TENSOR:
            return read(message)
        case SequenceProto.SPARSE_TENSOR:
            return to_dense(message, read)
        case SequenceProto.SEQUENCE:
            return to_list(message, read)
        case SequenceProto.MAP:
            return to_dict(message, read)
        case _:
            return to_optional(message, read)


def _wrap(value: Any, kind: int) -> Any:
    match kind:
        case SequenceProto.TENSOR:
            return from_array(value)
        case SequenceProto.SPARSE_TENSOR:
            return from_dense(value)
        case SequenceProto.SEQUENCE:
            return from_list(list(value))
        case SequenceProto.MAP:
            return from_dict(value)
        case _:
            return from_optional(value)


def _kind_of(value: Any) -> int:
    if value is None:
        return SequenceProto.OPTIONAL
    if isinstance(value, list):
        return SequenceProto.SEQUENCE
    return SequenceProto.MAP if isinstance(value, Mapping) else SequenceProto.TENSOR


def _common_kind(values: list[Any]) -> int:
    kinds = set(map(_kind_of, values))
    present = kinds - {SequenceProto.OPTIONAL}
    if len(present) > 1:
        mixed = " and ".join(f"{_FIELD_STEMS[kind]}s" for kind in sorted(present))
        raise TypeError(f"A sequence holds one kind of value, and this one mixes {mixed}.")
    return SequenceProto.OPTIONAL if kinds != present else next(iter(kinds), SequenceProto.TENSOR)


def _key_type(key: Any) -> ElementType:
    return element_type_of(np.asarray(key).dtype)


def _only(types: set[ElementType], role: str) -> ElementType:
    if len(types) > 1:
        mixed = " and ".join(element.name for element in sorted(types))
        raise TypeError(f"The {role} of a map are of one type, and these mix {mixed}.")
    return types.pop()
