"""What a model is made of. No weights are read, and nothing is inferred."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from onnxkit._graph import Body, all_bodies, canonical_domain, initializer_names, opset_versions
from onnxkit._proto import AttributeProto, ModelProto, ValueInfoProto
from onnxkit._reports.sources import Opened, Source, open_source
from onnxkit._reports.stored import Weight, initializers, type_name, values_of, weigh
from onnxkit._shapes import UNKNOWN, Dim, read_type
from onnxkit._storage import external_fault, external_tensors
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
    """The elements in initializers."""
    weight_bytes: int
    bytes_by_type: dict[str, int]
    largest: tuple[Weight, ...]
    constant_bytes: int
    """The size of the tensors in attributes, such as those of Constant nodes."""
    data_files: tuple[str, ...]
    metadata: dict[str, str]
    problems: tuple[str, ...]
    """Damaged initializers and missing data files."""


def summarize(model: Source) -> Summary:
    """Describe a model or a model's file, which may be broken or lack its data files."""
    return summary_of(open_source(model))


def summary_of(opened: Opened) -> Summary:
    proto, path = opened
    graph = proto.graph
    bodies = [body for top in (graph, *proto.functions) for body in all_bodies(top)]
    stored = [entry for body in bodies for entry in initializers(body)]
    weights = [weigh(name, tensor) for name, tensor in stored]
    bytes_by_type: Counter[str] = Counter()
    for weight in weights:
        bytes_by_type[weight.type] += weight.bytes
    operators = _count_operators(bodies)
    has_default = set(initializer_names(graph))
    data_files = _data_files(proto, path)
    damaged = [f"{describe(name)} {fault}." for name, t in stored if (fault := data_fault(values_of(t)))]
    return Summary(
        producer_name=proto.producer_name,
        producer_version=proto.producer_version,
        ir_version=proto.ir_version,
        opsets=opset_versions(proto),
        graph_name=graph.name,
        domain=proto.domain,
        model_version=proto.model_version,
        doc_string=proto.doc_string,
        inputs=tuple(_port(value) for value in graph.input if value.name not in has_default),
        outputs=tuple(map(_port, graph.output)),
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


def plain_shape(dims: Iterable[Dim] | None) -> tuple[int | str | None, ...] | None:
    """A shape as JSON can hold it."""
    if dims is None:
        return None
    return tuple(dim if isinstance(dim, int) else None if dim is UNKNOWN else str(dim) for dim in dims)


def _port(entry: ValueInfoProto) -> Port:
    value = read_type(entry.type)
    if value.kind == "tensor":
        return Port(entry.name, type_name(value.dtype), plain_shape(value.dims))
    if value.kind == "sparse_tensor":
        return Port(entry.name, f"sparse {type_name(value.dtype)}", plain_shape(value.dims))
    return Port(entry.name, str(value), None)


def _count_operators(bodies: list[Body]) -> dict[str, int]:
    uses: Counter[tuple[str, ...]] = Counter()
    for body in bodies:
        uses.update(rows(body.node, "op_type", "domain"))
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
