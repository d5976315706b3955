"""All that a model states outside its nodes and weights, as text under a subject."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from onnxkit._graph import (
    FunctionKey,
    Place,
    all_bodies,
    function_key,
    local_functions,
    opset_versions,
    top_scopes,
)
from onnxkit._proto import (
    FunctionProto,
    GraphProto,
    ModelProto,
    StringStringEntryProto,
    TensorShapeProto,
    TypeProto,
)
from onnxkit._reports.diff.results import Change
from onnxkit._shapes import read_type
from onnxkit._wire import RepeatedMessages, find_all, find_unknown, unknown_fields
from onnxkit._wording import printable, quoted

Facts: TypeAlias = Iterator[tuple[str, str]]


def changes(before: Facts, after: Facts) -> list[Change]:
    old, new = _by_subject(before), _by_subject(after)
    return [Change(key, old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)]


def _by_subject(facts: Facts) -> dict[str, str]:
    """A subject that comes again, as a repeated key does, is numbered."""
    seen: Counter[str] = Counter()
    found = {}
    for subject, text in facts:
        seen[subject] += 1
        found[subject if seen[subject] == 1 else f"{subject} #{seen[subject]}"] = text
    return found


def function_name(key: FunctionKey) -> str:
    domain, name, overload = map(printable, key)
    return f"function {domain}{'.' if domain else ''}{name}{':' if overload else ''}{overload}"


def interface(model: ModelProto) -> Facts:
    return ((subject, text) for subject, text, _ in _interface(model))


def interface_places(model: ModelProto) -> dict[str, Place]:
    """Where each subject of `interface` is."""
    return {subject: place for subject, _, place in _interface(model)}


def _interface(model: ModelProto) -> Iterator[tuple[str, str, Place]]:
    main, *others = top_scopes(model)
    for role, ports in (("input", model.graph.input), ("output", model.graph.output)):
        for index, port in enumerate(ports):
            yield f"{role} {quoted(port.name)}", _type_text(port.type), main.place(role, index)
    places = {function_key(scope.function): scope.place() for scope in others if scope.function}
    for key, function in local_functions(model).items():
        attributes = ", ".join(sorted(map(printable, function.attribute)))
        text = f"<{attributes}> {len(function.input)} in, {len(function.output)} out"
        yield function_name(key), text, places[key]


def port_order(model: ModelProto, other: ModelProto) -> Facts:
    """The order of the inputs and of the outputs that both models have."""
    for role in ("input", "output"):
        shared = {port.name for port in getattr(other.graph, role)}
        names = (port.name for port in getattr(model.graph, role) if port.name in shared)
        yield f"order of {role}s", ", ".join(map(quoted, names))


def versions(model: ModelProto) -> Facts:
    yield "IR version", str(model.ir_version)
    yield from _opsets("", model)
    for key, function in local_functions(model).items():
        yield from _opsets(f"{function_name(key)}: ", function)
    if model.model_version:
        yield "model version", str(model.model_version)


def metadata(model: ModelProto) -> Facts:
    graph = model.graph
    texts = {
        "producer name": model.producer_name,
        "producer version": model.producer_version,
        "domain": model.domain,
        "doc string": model.doc_string,
        "graph name": graph.name,
        "graph doc string": graph.doc_string,
    }
    yield from ((subject, text) for subject, text in texts.items() if text)
    yield from _entries("key", model.metadata_props)
    yield from _entries("graph key", graph.metadata_props)
    for port in (*graph.input, *graph.output):
        if port.doc_string:
            yield f"doc string of {quoted(port.name)}", port.doc_string
        yield from _entries(f"{quoted(port.name)} key", port.metadata_props)
    for key, function in local_functions(model).items():
        if function.doc_string:
            yield f"{function_name(key)}: doc string", function.doc_string
        yield from _entries(f"{function_name(key)}: key", function.metadata_props)
    yield from _extensions(model)


def _extensions(model: ModelProto) -> Facts:
    """Devices, quantization, training, and whatever a newer ONNX has added."""
    for configuration in model.configuration:
        devices = " ".join([f"{configuration.num_devices} devices", *map(quoted, configuration.device)])
        yield f"configuration {quoted(configuration.name)}", devices
    for body in all_bodies(model):
        for annotation in body.quantization_annotation if isinstance(body, GraphProto) else ():
            subject = f"quantization of {quoted(annotation.tensor_name)}:"
            yield from _entries(subject, annotation.quant_parameter_tensor_names)
    for step, training in enumerate(model.training_info):
        yield f"training step {step}", "present"
        yield from _entries(f"training step {step} initializes", training.initialization_binding)
        yield from _entries(f"training step {step} updates", training.update_binding)
    for message in find_unknown(model):
        data, name = unknown_fields(message), getattr(message, "name", "")
        subject = f"unknown fields of {type(message).__name__} {quoted(name) if name else ''}".rstrip()
        yield subject, f"{len(data):,} bytes, CRC-32 {zlib.crc32(data):08x}"


def _opsets(prefix: str, importer: ModelProto | FunctionProto) -> Facts:
    for domain, version in opset_versions(importer).items():
        yield f"{prefix}opset {printable(domain) or 'ai.onnx'}", str(version)


def _entries(prefix: str, entries: RepeatedMessages[StringStringEntryProto]) -> Facts:
    return ((f"{prefix} {quoted(entry.key)}", entry.value) for entry in entries)


def _type_text(proto: TypeProto) -> str:
    value = read_type(proto)
    marked: Iterable[TypeProto | TensorShapeProto.Dimension] = (
        *find_all(proto, TypeProto),
        *find_all(proto, TensorShapeProto.Dimension),
    )
    denotations = [printable(part.denotation) for part in marked]
    extras = [*map(printable, value.data or ())]  # The domain and name of an opaque type.
    if any(denotations):
        extras += (denotation or "-" for denotation in denotations)
    return " ".join([str(value), *extras])
