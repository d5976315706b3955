"""The messages' fields as plain data, and the map of which message contains which."""

import inspect
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from onnxkit._operators import field_ir_version
from onnxkit._proto import (
    DeviceConfigurationProto,
    Message,
    ModelProto,
    NodeDeviceConfigurationProto,
    OperatorSetProto,
    SequenceProto,
)
from onnxkit._viewer.page import assets, fill_in
from onnxkit._wire import Field
from onnxkit._wording import quoted, suggestion
from onnxkit.errors import MissingDependencyError, SchemaError

Format: TypeAlias = Literal["tree", "fields", "dot", "svg", "html"]

_DOT_STYLE = (
    "graph [rankdir=LR, nodesep=0.2, ranksep=0.3, pad=0.2]",
    'node [shape=box, style="rounded,filled", color="#57606a", fillcolor="#f6f8fa", fontname=Helvetica]',
    'edge [color="#8c959f", fontcolor="#424a53", fontname=Helvetica, fontsize=11, arrowsize=0.7]',
)
_ROOTS = (ModelProto, SequenceProto)

_NAME_REFERENCES: dict[tuple[type[Message], str], type[Message]] = {
    (NodeDeviceConfigurationProto, "configuration_id"): DeviceConfigurationProto,
}


@dataclass(frozen=True)
class FieldInfo:
    """One field of a message."""

    number: int
    name: str
    type: str
    """A scalar type such as `int64`, or the name of an enum or a message."""
    repeated: bool
    oneof: str | None
    """The group of which only one field can be set."""
    ir_version: int
    """The version that brought the field."""
    refers_to: str | None
    """For a string that holds the name of another message, that message's class."""


@dataclass(frozen=True)
class MessageInfo:
    """One class of message."""

    name: str
    summary: str
    fields: tuple[FieldInfo, ...]


@dataclass(frozen=True)
class _Edge:
    """The fields by which one message leads to another."""

    label: str
    target: type[Message]
    by_name: bool


def describe(message: type[Message] | str | None = None) -> list[MessageInfo]:
    """List the fields of every message, or of one and of the messages declared inside it.

    Raises:
        SchemaError: No message has that name.
    """
    classes = _all_classes()
    if message is not None:
        prefix = f"{_find_class(message).__qualname__}."
        classes = [cls for cls in classes if f"{cls.__qualname__}.".startswith(prefix)]
    return [_describe_class(cls) for cls in classes]


def _find_class(message: type[Message] | str) -> type[Message]:
    """The class of a name such as `TensorProto`, `tensor` or `TypeProto.Map`."""
    if not isinstance(message, str):
        return message
    classes = _all_classes()
    by_name = {cls.__name__.lower(): cls for cls in classes}
    by_name |= {cls.__qualname__.lower(): cls for cls in classes}
    wanted = message.lower().removeprefix("onnx.")
    if found := by_name.get(f"{wanted}proto") or by_name.get(wanted):
        return found
    hint = suggestion(message, [cls.__qualname__ for cls in classes])
    raise SchemaError(f"ONNX has no message {quoted(message)}.{hint}")


def _edges_from(cls: type[Message]) -> list[_Edge]:
    """One edge for each class that `cls` holds or names, in the order of the field numbers."""
    names: dict[tuple[type[Message], bool], list[str]] = {}
    for field in cls._fields.values():
        if target := field.message_type or _NAME_REFERENCES.get((cls, field.name)):
            names.setdefault((target, field.message_type is None), []).append(field.name)
    return [_Edge(", ".join(fields), target, by_name) for (target, by_name), fields in names.items()]


def _reachable(roots: Iterable[type[Message]]) -> list[type[Message]]:
    """The roots, each followed by the classes that it can hold at any depth, nearest first."""
    found: list[type[Message]] = []
    for root in roots:
        queue = [root]
        for cls in queue:
            if cls not in found:
                found.append(cls)
                queue += [edge.target for edge in _edges_from(cls) if not edge.by_name]
    return found


def _all_classes() -> list[type[Message]]:
    return _reachable((*_ROOTS, OperatorSetProto))


def _describe_class(cls: type[Message]) -> MessageInfo:
    summary = " ".join(inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0].split())
    fields = tuple(_describe_field(cls, field) for field in cls._fields.values())
    return MessageInfo(cls.__qualname__, summary, fields)


def _describe_field(cls: type[Message], field: Field[Any]) -> FieldInfo:
    type_name: str = field.kind
    if field.message_type:
        type_name = field.message_type.__qualname__
    elif field.kind == "enum":
        type_name = field.enum.DESCRIPTOR.name
    named = _NAME_REFERENCES.get((cls, field.name))
    return FieldInfo(
        number=field.number,
        name=field.name,
        type=type_name,
        repeated=field.repeated,
        oneof=field.oneof,
        ir_version=field_ir_version(cls, field.name),
        refers_to=named.__qualname__ if named else None,
    )


# The map: a tree, a table, or a picture by Graphviz


def draw(message: type[Message] | str | None = None, format: Format = "tree") -> str:
    """Draw the map of the messages, from `ModelProto` and `SequenceProto` or from one given class.

    Args:
        message: Where to start, as a class or its name.
        format: `tree` and `fields` are for a terminal, `dot` is for Graphviz, `svg` is the picture
            that Graphviz makes of that, and `html` is a page to zoom and pan the picture.

    Raises:
        SchemaError: No message has that name.
        MissingDependencyError: A picture was asked for, and Graphviz is not installed.
    """
    roots: Sequence[type[Message]] = _ROOTS if message is None else [_find_class(message)]
    match format:
        case "tree":
            return _tree(roots)
        case "fields":
            return "\n".join(map(_field_table, describe(message)))
        case "dot":
            return _dot(roots)
        case "svg":
            return _svg(roots)
        case "html":
            return _page(roots)
    raise ValueError(f"There is no format {format!r}. Use tree, fields, dot, svg or html.")


def _tree(roots: Sequence[type[Message]]) -> str:
    expanded = set(roots)

    def branches(cls: type[Message], indent: str) -> Iterator[str]:
        edges = _edges_from(cls)
        for edge in edges:
            fork, below = ("└─ ", "   ") if edge is edges[-1] else ("├─ ", "│  ")
            line = f"{indent}{fork}{edge.label} → {edge.target.__qualname__}"
            if edge.by_name:
                yield f"{line} (name reference)"
            elif edge.target in expanded:
                yield f"{line} (↑)"
            else:
                expanded.add(edge.target)
                yield line
                yield from branches(edge.target, indent + below)

    return "\n".join("\n".join([root.__qualname__, *branches(root, ""), ""]) for root in roots)


def _field_table(info: MessageInfo) -> str:
    lines = [info.name]
    for field in info.fields:
        kind = f"repeated {field.type}" if field.repeated else field.type
        if field.oneof:
            kind += f" (oneof {field.oneof})"
        lines.append(f"{field.number:4}  {field.name:<28} {kind:<38} IR {field.ir_version}")
    return "\n".join([*lines, ""])


def _dot(roots: Sequence[type[Message]]) -> str:
    statements = [*_DOT_STYLE, *(f'"{root.__qualname__}" [fillcolor="#ddf4ff"]' for root in roots)]
    for cls in _reachable(roots):
        for edge in _edges_from(cls):
            look = f'label="{edge.label}"'
            if edge.by_name:
                look = f'label="{edge.label} (name reference)", style=dashed'
            statements.append(f'"{cls.__qualname__}" -> "{edge.target.__qualname__}" [{look}]')
    return "digraph messages {\n" + "".join(f"  {statement};\n" for statement in statements) + "}\n"


def _svg(roots: Sequence[type[Message]]) -> str:
    program = shutil.which("dot")
    if program is None:
        raise MissingDependencyError(
            "The picture needs Graphviz's `dot` program, which is not on the PATH. "
            "Install Graphviz (`apt install graphviz`), or use the tree or dot format."
        )
    run = subprocess.run([program, "-Tsvg"], input=_dot(roots), capture_output=True, encoding="utf-8")
    if run.returncode or "<svg" not in run.stdout:
        raise MissingDependencyError(f"Graphviz's {program} drew no picture: {run.stderr.strip()}")
    return run.stdout


def _page(roots: Sequence[type[Message]]) -> str:
    svg = _svg(roots)
    script = assets("gestures.js", "message_map.js")
    return fill_in("message_map.html", picture=svg[svg.index("<svg") :], script=script)
