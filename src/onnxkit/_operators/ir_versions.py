"""Which IR version brought each field and element type, and so which one a model needs.

The opset does not count: a release of ONNX pairs an opset with an IR version, but a model may mix them.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from onnxkit import _proto
from onnxkit._operators.registry import schema_history
from onnxkit._proto import (
    IR_VERSION,
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    TensorShapeProto,
    TypeProto,
    ValueInfoProto,
)
from onnxkit._tensors import element_type
from onnxkit._wire import Message, find_all, find_unknown, first_alike, path_of
from onnxkit._wording import counted
from onnxkit.errors import ConvertError

# What is in none of these tables has been there since version 1. What came between two versions stands at
# the one that it was released with. Types count from when ONNX-ML had them, though the plain variant took
# sequences and maps only at version 6, sparse tensors at 8 and opaque types at 14.
_FIELDS: dict[type[Message], dict[str, int]] = {
    ModelProto: {"opset_import": 3, "training_info": 7, "functions": 8, "configuration": 11},
    GraphProto: {"quantization_annotation": 5, "sparse_initializer": 6, "metadata_props": 10},
    NodeProto: {"domain": 3, "overload": 10, "metadata_props": 10, "device_configurations": 11},
    AttributeProto: {
        "type": 2,
        "ref_attr_name": 3,
        "sparse_tensor": 6,
        "sparse_tensors": 6,
        "tp": 8,
        "type_protos": 8,
    },
    FunctionProto: {"attribute_proto": 9, "overload": 10, "value_info": 10, "metadata_props": 10},
    ValueInfoProto: {"metadata_props": 10},
    TensorProto: {"external_data": 4, "data_location": 4, "metadata_props": 10},
    TypeProto: {"denotation": 3, "opaque_type": 4, "sparse_tensor_type": 4, "optional_type": 8},
    TensorShapeProto.Dimension: {"denotation": 3},
    _proto.SequenceProto: {"optional_values": 8},
}
_MESSAGES: dict[type[Message], int] = {
    _proto.OperatorSetIdProto: 3,
    _proto.OperatorSetProto: 3,
    _proto.OperatorProto: 3,
    TypeProto.Opaque: 4,
    TypeProto.SparseTensor: 4,
    _proto.TensorAnnotation: 5,
    _proto.SparseTensorProto: 6,
    _proto.TrainingInfoProto: 7,
    _proto.SequenceProto: 7,
    _proto.MapProto: 7,
    _proto.OptionalProto: 8,
    FunctionProto: 8,
    TypeProto.Optional: 8,
    _proto.DeviceConfigurationProto: 11,
    _proto.NodeDeviceConfigurationProto: 11,
    _proto.ShardingSpecProto: 11,
    _proto.ShardedDimProto: 11,
    _proto.SimpleShardedDimProto: 11,
    _proto.IntIntListEntryProto: 11,
}
_ELEMENT_TYPES: dict[int, int] = {
    TensorProto.BFLOAT16: 4,
    TensorProto.FLOAT8E4M3FN: 9,
    TensorProto.FLOAT8E4M3FNUZ: 9,
    TensorProto.FLOAT8E5M2: 9,
    TensorProto.FLOAT8E5M2FNUZ: 9,
    TensorProto.UINT4: 10,
    TensorProto.INT4: 10,
    TensorProto.FLOAT4E2M1: 11,
    TensorProto.FLOAT8E8M0: 12,
    TensorProto.UINT2: 13,
    TensorProto.INT2: 13,
    TensorProto.FLOAT6E2M3: 14,
    TensorProto.FLOAT6E3M2: 14,
}
CONSTANTS_ARE_INPUTS_BELOW = 4
"""Before this IR version every initializer is listed as an input. From it on, one that is can be fed."""

_TYPE_FIELDS: dict[type[Message], str] = {
    TensorProto: "data_type",
    TypeProto.Tensor: "elem_type",
    TypeProto.SparseTensor: "elem_type",
}
_TYPE_ATTRIBUTES = frozenset(
    {"to", "dtype", "output_dtype", "output_datatype", "precision", "softmax_precision", "stash_type"}
)
"""The attributes by which standard operators name an element type."""


class Obstacle(NamedTuple):
    """A part of a model that older IR versions lack."""

    what: str
    """Such as `element type int4` or `NodeProto.overload`, the same for all of a kind."""
    ir_version: int
    """The version that brought it."""
    message: Message
    model: ModelProto
    """Held because a path can be found only while its root is alive."""

    @property
    def path(self) -> str:
        """Where `message` is, such as `graph.node[41]`; empty for the model itself."""
        return path_of(self.message)


def field_ir_version(cls: type[Message], field_name: str) -> int:
    """The IR version that brought a field."""
    return _FIELDS.get(cls, {}).get(field_name) or _MESSAGES.get(cls, 1)


def element_ir_version(code: int) -> int:
    """The IR version that brought an element type."""
    return _ELEMENT_TYPES.get(code, 1)


def newer_than(model: ModelProto, ir_version: int) -> list[Obstacle]:
    """Each part of a model that came after an IR version, the newest first."""
    searches = (_newer_fields, _newer_types, _constant_initializers, _future_parts)
    found = [Obstacle(*part, model) for search in searches for part in search(model, ir_version)]
    return sorted(found, key=lambda obstacle: -obstacle.ir_version)


def min_ir_version(model: ModelProto) -> int:
    """The lowest IR version that has every field and element type that the model uses.

    Setting `model.ir_version` to it cures a runtime's "unsupported IR version", provided that the
    runtime also knows the model's opsets.
    """
    _proto.require_message(model, ModelProto)
    # Starting from what the imports alone need spares a look at the `type` of every attribute.
    floor = field_ir_version(ModelProto, "opset_import") if model.opset_import else 1
    return max((obstacle.ir_version for obstacle in newer_than(model, floor)), default=floor)


def set_ir_version(model: ModelProto, ir_version: int) -> None:
    """Declare another IR version, or raise a `ConvertError` that lists what stands in the way."""
    if not 1 <= ir_version <= IR_VERSION:
        raise ConvertError(f"There is no IR version {ir_version}: they go from 1 to {IR_VERSION}.")
    if obstacles := newer_than(model, ir_version):
        heading = f"The model needs IR version {obstacles[0].ir_version}, so it cannot have {ir_version}:"
        raise ConvertError("\n  ".join([heading, *describe_obstacles(obstacles)]))
    if (
        model.ir_version < field_ir_version(ModelProto, "opset_import") <= ir_version
        and not model.opset_import
    ):
        # Until imports existed, every model had opset 1.
        model.opset_import.add(domain="", version=1)
    model.ir_version = ir_version


def describe_obstacles(obstacles: Iterable[Obstacle]) -> list[str]:
    """A line for each kind of obstacle, with its first place."""
    kinds: dict[str, list[Obstacle]] = {}
    for obstacle in obstacles:
        kinds.setdefault(obstacle.what, []).append(obstacle)
    lines = []
    for first, *others in kinds.values():
        place = f", at {first.path}" if first.path else ""
        more = f" and {counted(len(others), 'other place')}" if others else ""
        lines.append(f"{first.what} needs IR version {first.ir_version}{place}{more}")
    return lines


_Parts = Iterator[tuple[str, int, Message]]


def _newer_fields(model: ModelProto, ir_version: int) -> _Parts:
    for cls, fields in _FIELDS.items():
        for name, since in fields.items():
            if since > ir_version and _may_hold(model, cls._fields[name].message_type):
                what = f"{cls.__qualname__}.{name}"
                for message in find_all(model, cls, having=name):
                    # Exporters write `overload: ""` and the like, which an older reader can skip.
                    if getattr(message, name) not in ("", 0):
                        yield what, since, message


def _may_hold(model: ModelProto, cls: type[Message] | None) -> bool:
    """A search for a class that a file lacks is instant, and one for a field is not."""
    return cls is None or cls not in _MESSAGES or bool(find_all(model, cls))


def _newer_types(model: ModelProto, ir_version: int) -> _Parts:
    newer = {code: since for code, since in _ELEMENT_TYPES.items() if since > ir_version}
    if newer:
        for code, message in _element_types(model):
            if code in newer:
                yield f"element type {element_type(code).name}", newer[code], message


def _element_types(model: ModelProto) -> Iterator[tuple[int, Message]]:
    for cls, name in _TYPE_FIELDS.items():
        for message in find_all(model, cls):
            yield getattr(message, name), message
    bodies: list[GraphProto | FunctionProto] = [*find_all(model, GraphProto), *model.functions]
    for body in bodies:
        nodes = body.node
        firsts = first_alike(nodes, "op_type", "domain")
        names = {first: _type_attributes(nodes[first].op_type, nodes[first].domain) for first in set(firsts)}
        if any(names.values()):
            for index, first in enumerate(firsts):
                if names[first]:
                    yield from (
                        (item.i, item) for item in nodes[index].attribute if item.name in names[first]
                    )


@lru_cache(maxsize=1024)
def _type_attributes(op_type: str, domain: str) -> frozenset[str]:
    versions = (schema for schema in schema_history(op_type, domain) if schema.standard)
    return _TYPE_ATTRIBUTES.intersection(name for schema in versions for name in schema.attributes)


def _constant_initializers(model: ModelProto, ir_version: int) -> _Parts:
    if ir_version < CONSTANTS_ARE_INPUTS_BELOW:
        for graph in find_all(model, GraphProto, having="initializer"):
            inputs = {value.name for value in graph.input}
            for tensor in graph.initializer:
                if tensor.name not in inputs:
                    yield "an initializer that is not a graph input", CONSTANTS_ARE_INPUTS_BELOW, tensor


def _future_parts(model: ModelProto, ir_version: int) -> _Parts:
    """In a model from a later ONNX than ours, whatever we do not know may need the version it declares."""
    if model.ir_version > max(ir_version, IR_VERSION):
        for message in find_unknown(model):
            yield f"an unknown field of {type(message).__qualname__}", model.ir_version, message
        for code, message in _element_types(model):
            if code > max(_ELEMENT_TYPES):
                yield f"the unknown element type {code}", model.ir_version, message
