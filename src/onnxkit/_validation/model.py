"""Rules for the model as a whole: its versions and imports, its metadata, text and size, and training."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from onnxkit._graph import Place, Scope, canonical_domain, initializer_names, scopes
from onnxkit._operators import LATEST_OPSETS, describe_obstacles, field_ir_version, newer_than
from onnxkit._proto import IR_VERSION, PROTOBUF_LIMIT, FunctionProto, ModelProto, TrainingInfoProto
from onnxkit._validation import codes
from onnxkit._validation.codes import Kind
from onnxkit._validation.findings import Context, Report
from onnxkit._validation.graph import walk_graph
from onnxkit._validation.names import Namespace
from onnxkit._validation.nodes import describe_domain
from onnxkit._wire import Message, find_all, find_malformed_text, path_of, present_fields, rows
from onnxkit._wording import human_size, quoted

_INT32 = range(-(2**31), 2**31)
_IR_VERSION = Place(None, "ir_version")


def read_ir_version(model: ModelProto, report: Report) -> int:
    """The version to judge by, which is the newest when the model's own is at fault."""
    version = model.ir_version
    if 1 <= version <= IR_VERSION:
        return version
    if version == 0:
        kind, fault = codes.NO_IR_VERSION, "no IR version"
    elif version < 0:
        kind, fault = codes.NEGATIVE_IR_VERSION, f"the IR version {version}, below 1"
    else:
        kind, fault = (
            codes.FUTURE_IR_VERSION,
            f"the IR version {version}, but the newest known is {IR_VERSION}",
        )
    report.add(kind, _IR_VERSION, f"The model has {fault}.")
    return IR_VERSION


def read_opsets(model: ModelProto, ir_version: int, report: Report) -> dict[str, int | None]:
    since = field_ir_version(ModelProto, "opset_import")
    if not model.opset_import:
        if ir_version < since:
            return {"": 1}
        report.add(codes.MISSING_OPSET, Place(None, "opset_import"), "The model imports no opset.")
        return dict.fromkeys(["", *(domain for (domain,) in rows(model.graph.node, "domain"))])
    if ir_version < since:
        message = f"The model imports opsets, which needs IR version {since}, but it has {ir_version}."
        report.add(codes.INVALID_IR_VERSION, _IR_VERSION, message)
    return read_imports(model, None, report)


def read_imports(
    importer: ModelProto | FunctionProto, scope: Scope | None, report: Report
) -> dict[str, int | None]:
    """The version of each domain, with None for one that is at fault. A model has no `scope`."""
    opsets: dict[str, int | None] = {}
    spellings: dict[str, str] = {}
    for index, opset in enumerate(importer.opset_import):
        # onnxruntime does not take "ai.onnx" for the default domain in a function.
        domain = canonical_domain(opset.domain) if isinstance(importer, ModelProto) else opset.domain
        version: int | None = opset.version
        if fault := _version_fault(domain, opset.version, opsets.get(domain)):
            kind, reason = fault
            message = f"The import of {describe_domain(domain)} has the version {version}, {reason}."
            place = Place(scope, "opset_import", index)
            if report.add(kind, place, message, group=(domain, version)) and kind.severity == "error":
                version = None
        # The last import counts, but "" counts before its other name.
        if opset.domain == domain or spellings.get(domain) != domain:
            opsets[domain], spellings[domain] = version, opset.domain
    return opsets


def _version_fault(domain: str, version: int, earlier: int | None) -> tuple[Kind, str] | None:
    if version not in _INT32:
        return codes.INVALID_OPSET, "which does not exist"
    if version < 0:
        return codes.NEGATIVE_OPSET, "which does not exist"
    if version == 0 and domain in LATEST_OPSETS:
        return codes.OPSET_ZERO, "but versions count from 1"
    if earlier not in (version, None):
        return codes.IMPORTED_TWICE, f"but an earlier one has {earlier}"
    if version > LATEST_OPSETS.get(domain, version):
        return codes.NEWER_OPSET, f"and was checked as {LATEST_OPSETS[domain]}, the newest known"
    return None


def check_metadata(model: ModelProto, report: Report) -> None:
    seen = set()
    for index, entry in enumerate(model.metadata_props):
        if entry.key in seen:
            message = f"The metadata has the key {quoted(entry.key)} more than once."
            report.add(codes.DUPLICATE_KEY, Place(None, "metadata_props", index), message)
        seen.add(entry.key)


def check_text(model: ModelProto, report: Report) -> None:
    """A bad name is one finding, however many nodes use it."""
    for message, place in _locate(model, find_malformed_text):
        for field in present_fields(message):
            if field.kind == "string":
                content = getattr(message, field.name)
                for text in content if field.repeated else [content]:
                    if isinstance(text, bytes):
                        fault = f"The {field.name} {quoted(text[:80])} is not UTF-8."
                        where = Place(None, field.name) if message is model else place
                        report.add(codes.INVALID_TEXT, where, fault, group=text)


def check_newer_parts(model: ModelProto, report: Report) -> None:
    """They are one finding, since one higher number cures them all."""
    if report.is_broken(_IR_VERSION) or not (obstacles := newer_than(model, model.ir_version)):
        return
    part = obstacles[0].message
    name = getattr(part, "name", "")
    message = (
        f"The model has IR version {model.ir_version}, but needs {obstacles[0].ir_version}"
        f"{f' for {quoted(name)}' if name else ''}: {'; '.join(describe_obstacles(obstacles))}."
    )
    ((_, place),) = _locate(model, lambda root: [item for item in find_all(root, type(part)) if item is part])
    report.add(codes.NEWER_THAN_IR, _IR_VERSION if part is model else place, message)


def _locate(model: ModelProto, search: Callable[[Message], Sequence[Message]]) -> list[tuple[Message, Place]]:
    """What a search finds in the model, each with its place in the innermost scope."""
    found = {id(part): (part, Place(None, detail=path_of(part))) for part in search(model)}
    for scope in scopes(model) if found else ():
        for field in present_fields(scope.body):
            if field.kind == "message" and field.repeated:
                for index, item in enumerate(getattr(scope.body, field.name)):
                    for part in search(item):
                        detail = path_of(part).removeprefix(path_of(item)).lstrip(".")
                        found[id(part)] = part, scope.place(field.name, index, detail)
    return list(found.values())


def check_size(model: ModelProto, model_path: str | None, report: Report) -> None:
    size = model.ByteSize() if model_path is None else os.path.getsize(model_path)
    if size > PROTOBUF_LIMIT:
        message = (
            f"The model takes {human_size(size)} as one file, but onnx and onnxruntime read at most 2 GiB. "
            "Move its weights to external data."
        )
        report.add(codes.LARGE_FILE, Place(None, "graph"), message)


# Training


class Step(NamedTuple):
    """A `TrainingInfoProto` with its position and the scopes of its graphs."""

    info: TrainingInfoProto
    position: int
    initialization: Namespace
    algorithm: Namespace

    def place(self, field: str, index: int) -> Place:
        return Place(None, "training_info", self.position, f"{field}[{index}]")


def walk_step(info: TrainingInfoProto, position: int, main: Namespace, context: Context) -> Step:
    """The algorithm continues the main graph, so its misses join those of `main`."""
    initialization, algorithm = (
        Namespace(getattr(info, name), main.model, step=f"training_info[{position}].{name}")
        for name in ("initialization", "algorithm")
    )
    end = len(main.body.node)
    main.adopt(algorithm, end)
    for graph, scope in (info.initialization, initialization), (info.algorithm, algorithm):
        if present_fields(graph):
            walk_graph(graph, scope, context)
    main.misses += [(end, miss) for _, miss in algorithm.misses if main.defined_at(miss.name) is None]
    main.wanted.update(algorithm.outputs)
    for index, value in enumerate(info.initialization.input):
        message = f"The initialization graph has the input {quoted(value.name)}, but may have none."
        context.report.add(
            codes.INVALID_TRAINING, initialization.place("input", index), message, group=initialization
        )
    return Step(info, position, initialization, algorithm)


def check_bindings(steps: Iterable[Step], main: Namespace, report: Report) -> None:
    updated: set[str] = set()
    for step in steps:
        variables = dict.fromkeys(initializer_names(main.body) + initializer_names(step.algorithm.body))
        _check_keys(step, "initialization_binding", variables, set(), report)
        _check_keys(step, "update_binding", variables, updated, report)
        _check_values(step, "initialization_binding", [step.initialization], report)
        _check_values(step, "update_binding", [step.algorithm, main], report)


def _check_keys(
    step: Step, field: str, variables: dict[str, None], assigned: set[str], report: Report
) -> None:
    for index, binding in enumerate(getattr(step.info, field)):
        key, place = binding.key, step.place(field, index)
        if key not in variables and not step.algorithm.is_excused(key):
            fault = "which is an initializer of neither the main graph nor the algorithm"
            message = f"A binding assigns to {quoted(key)}, {fault}.{report.speller.hint(key, variables)}"
            report.add(codes.INVALID_TRAINING, place, message, group=("key", key))
            step.algorithm.lose_read(0)
        elif key in assigned:
            report.add(codes.INVALID_TRAINING, place, f"More than one binding assigns to {quoted(key)}.")
        assigned.add(key)
        step.algorithm.want(key)


def _check_values(step: Step, field: str, sources: list[Namespace], report: Report) -> None:
    outputs = dict.fromkeys(name for scope in sources for name in scope.outputs)
    if not all(map(sources[0].sees, outputs)):
        return  # An output is at fault, and may be the one that is meant.
    for index, binding in enumerate(getattr(step.info, field)):
        value = binding.value
        if value not in outputs:
            fault = f"takes {quoted(value)}, which is not an output of its step"
            message = f"The binding of {quoted(binding.key)} {fault}.{report.speller.hint(value, outputs)}"
            report.add(codes.INVALID_TRAINING, step.place(field, index), message, group=("value", value))
            sources[0].want(value)
