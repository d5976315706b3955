"""What the commands that edit a model have in common."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from onnxkit._cli.terminal import note, progress
from onnxkit._graph import initializer_names
from onnxkit._proto import ModelProto, ValueInfoProto
from onnxkit._shapes import read_type
from onnxkit._storage import open_model, write_model
from onnxkit._wording import counted, printable
from onnxkit.errors import EditError, ValidationError

_MOST_LISTED = 8


@contextmanager
def rewriting(source: Path, target: Path, activity: str) -> Iterator[ModelProto]:
    """Give a model to be changed, then save it. A refusal names the file, and writes nothing."""
    with progress(f"{activity} {source.name}"):
        model = open_model(source)
        try:
            yield model
        except (EditError, ValidationError) as error:
            raise EditError(f"{source}: {error}") from None
        write_model(model, target, like=source)
    report_written(model, target)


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
