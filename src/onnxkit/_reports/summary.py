"""What a model is made of. No weights are read."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from onnxkit._graph import (
    Body,
    canonical_domain,
    count_operators,
    initializer_names,
    initializers,
    opset_versions,
    top_scopes,
    values_of,
)
from onnxkit._proto import AttributeProto, ModelProto, ValueInfoProto
from onnxkit._reports.quantization import Traced
from onnxkit._reports.subject import Opened, Source, Weight, open_source, plain_shape, type_name, weigh
from onnxkit._shapes import Value, read_type
from onnxkit._storage import external_fault, external_tensors, unmaps_files
from onnxkit._tensors import data_fault, describe
from onnxkit._wire import find_all, rows
from onnxkit._wording import printable

_LARGEST = 5


@dataclass(frozen=True)
class Port:
    """An input or an output. A dimension is a number, a symbol, or None when it is unknown."""

    name: str
    type: str
    shape: tuple[int | str | None, ...] | None
    """None when the rank is unknown, or the value is not a tensor."""


@dataclass(frozen=True)
class Summary:
    """A model at a glance. Subgraphs and function bodies count once each; training graphs do not."""

    producer_name: str
    producer_version: str
    ir_version: int
    opsets: dict[str, int]
    """The version of each domain. The default domain is the empty string."""
    graph_name: str
    domain: str
    model_version: int
    doc_string: str
    inputs: tuple[Port, ...]
    """Those that a caller must feed, which leaves out any that has an initializer."""
    outputs: tuple[Port, ...]
    nodes: int
    subgraphs: int
    functions: int
    operators: dict[str, int]
    """The most frequent first. A name has its domain in front only if another domain uses it too."""
    initializers: int
    parameters: int
    """The elements in initializers. Packed codes count one each."""
    weight_bytes: int
    bytes_by_type: dict[str, int]
    largest: tuple[Weight, ...]
    constant_bytes: int
    """The size of the tensors in attributes, such as those of Constant nodes."""
    data_files: tuple[str, ...]
    metadata: dict[str, str]
    problems: tuple[str, ...]
    """Damaged initializers and missing data files."""


@unmaps_files
def summarize(model: Source) -> Summary:
    """Describe a model or a model's file, which may be broken or lack its data files."""
    return summary_of(open_source(model))


def summary_of(opened: Opened) -> Summary:
    proto, path = opened.model, opened.path
    graph = proto.graph
    traced = Traced.for_weighing(opened)
    tops = (top for top in top_scopes(proto) if top.is_main or top.function)
    scopes = [scope for top in tops for scope in top.walk()]
    bodies = [scope.body for scope in scopes]
    stored = [(scope, *entry) for scope in scopes for entry in initializers(scope.body)]
    weights = [traced.weigh(*entry) for entry in stored]
    bytes_by_type: Counter[str] = Counter()
    for weight in weights:
        bytes_by_type[weight.type] += weight.bytes
    operators = _count_operators(bodies)
    has_default = set(initializer_names(graph))
    data_files = _data_files(proto, path)
    damaged = [f"{describe(name)} {fault}." for _, name, t in stored if (fault := data_fault(values_of(t)))]
    return Summary(
        producer_name=proto.producer_name,
        producer_version=proto.producer_version,
        ir_version=proto.ir_version,
        opsets=opset_versions(proto),
        graph_name=graph.name,
        domain=proto.domain,
        model_version=proto.model_version,
        doc_string=proto.doc_string,
        inputs=tuple(_declared(entry) for entry in graph.input if entry.name not in has_default),
        outputs=tuple(map(_declared, graph.output)),
        nodes=sum(operators.values()),
        subgraphs=len(bodies) - len(proto.functions) - 1,
        functions=len(proto.functions),
        operators=operators,
        initializers=len(weights),
        parameters=sum(weight.elements for weight in weights),
        weight_bytes=bytes_by_type.total(),
        bytes_by_type=dict(bytes_by_type.most_common()),
        largest=tuple(heapq.nlargest(_LARGEST, weights, key=lambda weight: weight.bytes)),
        constant_bytes=sum(weight.bytes for weight in _attribute_tensors(proto)),
        data_files=tuple(data_files),
        metadata=dict(rows(proto.metadata_props, "key", "value")),
        problems=(*filter(None, data_files.values()), *damaged),
    )


def port_of(name: str, value: Value) -> Port:
    if value.kind == "tensor":
        return Port(name, type_name(value.dtype), plain_shape(value.dims))
    if value.kind == "sparse_tensor":
        return Port(name, f"sparse {type_name(value.dtype)}", plain_shape(value.dims))
    return Port(name, str(value), None)


def _declared(entry: ValueInfoProto) -> Port:
    return port_of(entry.name, read_type(entry.type))


def _count_operators(bodies: list[Body]) -> dict[str, int]:
    uses = count_operators(bodies)
    domains = Counter(op_type for op_type, _ in {(name, canonical_domain(domain)) for name, domain in uses})
    counts: Counter[str] = Counter()
    for (op_type, domain), count in uses.items():
        ambiguous = domains[op_type] > 1 and canonical_domain(domain)
        counts[f"{printable(domain)}.{printable(op_type)}" if ambiguous else op_type] += count
    return dict(counts.most_common())


def _attribute_tensors(model: ModelProto) -> Iterator[Weight]:
    for field in ("t", "sparse_tensor"):
        for attribute in find_all(model, AttributeProto, field):
            yield weigh(attribute.name, getattr(attribute, field))


def _data_files(model: ModelProto, path: str | None) -> dict[str, str | None]:
    """What is wrong with each data file, as the last tensor that uses it shows."""
    last_user = {
        dict(rows(tensor.external_data, "key", "value")).get("location", ""): tensor
        for tensor in external_tensors(model)
    }
    return {
        location: (fault := external_fault(tensor, path)) and f"{describe(tensor.name)} {fault}"
        for location, tensor in last_user.items()
    }
