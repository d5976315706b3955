"""Rules for the model as a whole: its versions, metadata, text and size."""

from pathlib import Path

from onnxkit._graph import describe_node
from onnxkit._operators import describe_obstacles, field_ir_version, newer_than
from onnxkit._proto import IR_VERSION, PROTOBUF_LIMIT, GraphProto, Message, ModelProto
from onnxkit._validation import codes
from onnxkit._validation.imports import read_imports
from onnxkit._validation.report import Report
from onnxkit._wire import find_malformed_text, present_fields, rows
from onnxkit._wording import human_size, quoted

"""The size of the largest message that Google's protobuf reads."""


def read_ir_version(model: ModelProto, report: Report) -> int:
    """The version to judge by, which is the newest when the model's own is at fault."""
    version = model.ir_version
    if 1 <= version <= IR_VERSION:
        return version
    if version == 0:
        onnx_code, message = "ir-version-missing", "The model has no IR version."
    elif version < 0:
        onnx_code, message = "ir-version-invalid", f"The model has the IR version {version}, below 1."
    else:
        onnx_code = "ir-version-unsupported"
        message = f"The model has the IR version {version}, but the newest known is {IR_VERSION}."
    report.add(codes.INVALID_IR_VERSION.called(onnx_code), "ir_version", message)
    return IR_VERSION


def read_opsets(model: ModelProto, ir_version: int, report: Report) -> dict[str, int | None]:
    since = field_ir_version(ModelProto, "opset_import")
    if not model.opset_import:
        if ir_version < since:
            return {"": 1}
        report.add(codes.MISSING_OPSET, "opset_import", "The model imports no opset.")
        return dict.fromkeys(["", *(domain for (domain,) in rows(model.graph.node, "domain"))])
    if ir_version < since:
        message = f"The model imports opsets, which needs IR version {since}, but it has {ir_version}."
        report.add(codes.INVALID_IR_VERSION, "ir_version", message)
    return read_imports(model, report)


def check_metadata(model: ModelProto, report: Report) -> None:
    seen = set()
    for entry in model.metadata_props:
        if entry.key in seen:
            report.add(
                codes.DUPLICATE_KEY, entry, f"The metadata has the key {quoted(entry.key)} more than once."
            )
        seen.add(entry.key)


def check_text(root: Message, report: Report) -> None:
    """A bad name is one finding, however many nodes use it."""
    for message in find_malformed_text(root):
        for field in present_fields(message):
            if field.kind == "string":
                content = getattr(message, field.name)
                for text in content if field.repeated else [content]:
                    if isinstance(text, bytes):
                        fault = f"The {field.name} {quoted(text[:80])} is not UTF-8."
                        report.add(codes.INVALID_TEXT, message, fault, group=text)


def check_node_names(graph: GraphProto, broken: set[str], prefix: str, report: Report) -> None:
    """onnxruntime refuses a graph in which two nodes have one name."""
    positions: dict[str, int] = {}
    for position, (name,) in enumerate(rows(graph.node, "name")):
        first = positions.setdefault(name, position)
        if first != position and name and f"{prefix}.node[{position}]" not in broken:
            node = graph.node[position]
            message = f"{describe_node(node)} has the same name as node[{first}]."
            report.add(codes.DUPLICATE_NODE_NAME, node, message, group=(prefix, name))


def check_newer_parts(model: ModelProto, report: Report) -> None:
    """They are one finding, since one higher number cures them all."""
    obstacles = newer_than(model, model.ir_version)
    if not obstacles:
        return
    newest = obstacles[0]
    name = getattr(newest.message, "name", "")
    message = (
        f"The model has IR version {model.ir_version}, but needs {newest.ir_version}"
        f"{f' for {quoted(name)}' if name else ''}: {'; '.join(describe_obstacles(obstacles))}."
    )
    report.add(codes.NEWER_THAN_IR, newest.path or "ir_version", message)


def check_size(model: ModelProto, model_path: str | None, report: Report) -> None:
    size = model.ByteSize() if model_path is None else Path(model_path).stat().st_size
    if size > PROTOBUF_LIMIT:
        message = (
            f"The model takes {human_size(size)} as one file, but onnx and onnxruntime read at most 2 GiB. "
            "Move its weights to external data."
        )
        report.add(codes.LARGE_FILE, "graph", message)
