"""What the commands that edit a model print when they are done."""

from collections.abc import Sequence
from pathlib import Path

from onnxkit._cli.terminal import note
from onnxkit._graph import initializer_names
from onnxkit._proto import ModelProto, ValueInfoProto
from onnxkit._shapes import read_type
from onnxkit._wording import counted, printable

_MOST_LISTED = 8


def report_written(model: ModelProto, path: Path) -> None:
    graph = model.graph
    have_defaults = set(initializer_names(graph))
    note(f"Wrote {path}, with {counted(len(graph.node), 'node')}.")
    _list("input", [entry for entry in graph.input if entry.name not in have_defaults])
    _list("output", graph.output)


def _list(noun: str, entries: Sequence[ValueInfoProto]) -> None:
    for entry in entries[:_MOST_LISTED]:
        note(f"  {noun:6} {printable(entry.name)}: {read_type(entry.type)}")
    if len(entries) > _MOST_LISTED:
        note(f"  and {counted(len(entries) - _MOST_LISTED, f'more {noun}')}")
