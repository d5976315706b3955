"""Nodes, graphs, functions and models."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onnxkit._builders.attributes import infer_attribute
from onnxkit._builders.versions import NEWEST_OPSET, find_min_ir_version_for
from onnxkit._proto import (
    IR_VERSION,
    AttributeProto,
    FunctionProto,
    GraphProto,
    Message,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    SparseTensorProto,
    StringStringEntryProto,
    TensorProto,
    TrainingInfoProto,
    ValueInfoProto,
    describe_class,
)
from onnxkit._wire import Maker, find_all

_new_node = Maker(
    NodeProto, "input", "output", "name", "op_type", "attribute", "doc_string", "domain", "overload"
)


def make_node(
    op_type: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    name: str | None = None,
    doc_string: str | None = None,
    domain: str | None = None,
    overload: str | None = None,
    **kwargs: Any,
) -> NodeProto:
    """A node. Every other keyword is an attribute, as in `make_attribute`; `None` leaves it out."""
    attributes = None
    if kwargs:
        attributes = []
        for key in sorted(kwargs):
            if (value := kwargs[key]) is not None:
                attributes.append(infer_attribute(key, value))
    return _new_node(inputs, outputs, name or None, op_type, attributes, doc_string or None, domain, overload)


def make_graph(
    nodes: Sequence[NodeProto],
    name: str,
    inputs: Sequence[ValueInfoProto],
    outputs: Sequence[ValueInfoProto],
    initializer: Sequence[TensorProto] | None = None,
    doc_string: str | None = None,
    value_info: Sequence[ValueInfoProto] | None = None,
    sparse_initializer: Sequence[SparseTensorProto] | None = None,
) -> GraphProto:
    """A graph of copies of its parts. The nodes are to be in the order in which they can run."""
    return GraphProto(
        node=nodes,
        name=name,
        input=inputs,
        output=outputs,
        initializer=initializer,
        doc_string=doc_string or None,
        value_info=value_info,
        sparse_initializer=sparse_initializer,
    )


def make_opsetid(domain: str, version: int) -> OperatorSetIdProto:
    """An import of one version of an operator set. The standard operators have the domain ""."""
    return OperatorSetIdProto(domain=domain, version=version)


make_operatorsetid = make_opsetid


def make_function(
    domain: str,
    fname: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    nodes: Sequence[NodeProto],
    opset_imports: Sequence[OperatorSetIdProto],
    attributes: Sequence[str] | None = None,
    attribute_protos: Sequence[AttributeProto] | None = None,
    doc_string: str | None = None,
    overload: str | None = None,
    value_info: Sequence[ValueInfoProto] | None = None,
) -> FunctionProto:
    """A function. `attributes` names those without a default; `attribute_protos` are those with one."""
    return FunctionProto(
        domain=domain,
        name=fname,
        input=inputs,
        output=outputs,
        node=nodes,
        opset_import=opset_imports,
        attribute=attributes,
        attribute_proto=attribute_protos,
        doc_string=doc_string or None,
        overload=overload,
        value_info=value_info,
    )


def make_model(graph: GraphProto, **kwargs: Any) -> ModelProto:
    """A model, by default of the newest IR version and opset.

    The keywords are `opset_imports`, `functions` and the scalar fields of `ModelProto`.
    """
    imports = kwargs.pop("opset_imports", None)
    model = ModelProto(
        ir_version=IR_VERSION,
        graph=graph,
        opset_import=[OperatorSetIdProto(version=NEWEST_OPSET)] if imports is None else imports,
        functions=kwargs.pop("functions", None),
    )
    for field, value in kwargs.items():
        setattr(model, field, value)
    return model


def make_model_gen_version(graph: GraphProto, **kwargs: Any) -> ModelProto:
    """Like `make_model`, but `ir_version` defaults to the lowest that the model's opsets allow."""
    model = make_model(graph, **kwargs)
    if "ir_version" not in kwargs:
        model.ir_version = find_min_ir_version_for(model.opset_import)
    return model


def make_training_info(
    algorithm: GraphProto,
    algorithm_bindings: Sequence[tuple[str, str]],
    initialization: GraphProto | None,
    initialization_bindings: Sequence[tuple[str, str]] | None,
) -> TrainingInfoProto:
    """A training step. A binding pairs an initializer with the graph output that gives its next value."""
    return TrainingInfoProto(
        algorithm=algorithm,
        update_binding=_entries(algorithm_bindings),
        initialization=initialization,
        initialization_binding=_entries(initialization_bindings or ()),
    )


def set_metadata_props(
    proto: ModelProto | GraphProto | FunctionProto | NodeProto | TensorProto | ValueInfoProto,
    dict_value: Mapping[str, str],
) -> None:
    """Replace all of a message's metadata."""
    entries = _entries(dict_value.items())
    proto.ClearField("metadata_props")
    proto.metadata_props.extend(entries)


def set_model_props(model: ModelProto, dict_value: Mapping[str, str]) -> None:
    """Replace all of a model's metadata."""
    set_metadata_props(model, dict_value)


def strip_doc_string(proto: Message) -> None:
    """Clear every `doc_string` in a message, at any depth."""
    if not isinstance(proto, Message):
        raise TypeError(f"Expected an ONNX message, not {describe_class(proto)}.")
    for cls in Message.__subclasses__():
        if "doc_string" in cls._fields:
            for message in find_all(proto, cls, having="doc_string"):
                message.ClearField("doc_string")


def _entries(pairs: Iterable[tuple[str, str]]) -> list[StringStringEntryProto]:
    return [StringStringEntryProto(key=key, value=value) for key, value in pairs]
