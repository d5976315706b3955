"""The fields that the syntax has no place for."""

from onnxkit._formats.losses import cannot_express, place_of, refuse_unknown_fields
from onnxkit._formats.syntax.tokens import FORMAT_NAME
from onnxkit._proto import (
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
from onnxkit._wire import Message, find_all

_ANNOTATIONS: dict[type[Message], tuple[str, ...]] = {
    FunctionProto: ("metadata_props",),
    GraphProto: ("doc_string", "metadata_props"),
    NodeProto: ("doc_string", "metadata_props"),
    AttributeProto: ("doc_string",),
    ValueInfoProto: ("doc_string", "metadata_props"),
    TensorProto: ("doc_string", "metadata_props"),
    TypeProto: ("denotation",),
    TensorShapeProto.Dimension: ("denotation",),
}
_SUBSTANCE: dict[type[Message], tuple[str, ...]] = {
    ModelProto: ("training_info", "configuration"),
    GraphProto: ("sparse_initializer", "quantization_annotation"),
    NodeProto: ("device_configurations",),
    AttributeProto: ("sparse_tensor", "sparse_tensors"),
    TensorProto: ("segment",),
}
_WITHOUT_ANNOTATIONS = (
    "Use textproto or JSON, or leave such annotations out: `onnxkit convert --drop-annotations`, "
    "or drop_annotations=True in convert and to_text."
)


def refuse_gaps(root: Message, *, drop_annotations: bool) -> None:
    """Raise an `EncodeError` for the first field below `root` that printing would leave out."""
    refuse_unknown_fields(root, FORMAT_NAME)
    _refuse_fields(root, _SUBSTANCE, "Use textproto, JSON or the binary format.")
    if not drop_annotations:
        _refuse_fields(root, _ANNOTATIONS, _WITHOUT_ANNOTATIONS)


def clear_annotations(root: Message) -> None:
    """Remove the doc strings, metadata and denotations that the syntax has no place for."""
    for owner_class, names in _ANNOTATIONS.items():
        for name in names:
            for owner in find_all(root, owner_class, name):
                owner.ClearField(name)


def _refuse_fields(root: Message, fields: dict[type[Message], tuple[str, ...]], remedy: str) -> None:
    for owner_class, names in fields.items():
        for name in names:
            for owner in find_all(root, owner_class, name):
                if getattr(owner, name) != "":
                    what = f"{owner_class.__qualname__}.{name}"
                    raise cannot_express(FORMAT_NAME, what, place_of(owner, name), remedy)
