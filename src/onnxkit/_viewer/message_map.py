"""Draws which message contains which: as a tree, a table, or a picture by Graphviz."""

import importlib.resources
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from onnxkit._proto import Message
from onnxkit._viewer.message_table import ROOTS, MessageInfo, describe, edges_from, find_class, reachable
from onnxkit.errors import MissingDependencyError

Format: TypeAlias = Literal["tree", "fields", "dot", "svg", "html"]

_DOT_STYLE = (
    "graph [rankdir=LR, nodesep=0.2, ranksep=0.3, pad=0.2]",
    'node [shape=box, style="rounded,filled", color="#57606a", fillcolor="#f6f8fa", fontname=Helvetica]',
    'edge [color="#8c959f", fontcolor="#424a53", fontname=Helvetica, fontsize=11, arrowsize=0.7]',
)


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
    roots: Sequence[type[Message]] = ROOTS if message is None else [find_class(message)]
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
        edges = edges_from(cls)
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
    for cls in reachable(roots):
        for edge in edges_from(cls):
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
    template = importlib.resources.files(__package__).joinpath("message_map.html").read_text("utf-8")
    return template.replace("<!-- picture -->", svg[svg.index("<svg") :])
