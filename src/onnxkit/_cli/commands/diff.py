"""`onnxkit diff`"""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from onnxkit._cli.options import PATH, json_option
from onnxkit._cli.sheet import aligned, section, wrapped
from onnxkit._cli.terminal import print_json, progress, say
from onnxkit._reports.diff import Change, Diff, NodeChange, TensorChange, diff
from onnxkit._wording import counted, printable

_MOST_ROWS = 12
_SIGNS = {"added": "+", "removed": "-", "changed": "~"}


@click.command("diff")
@click.argument("a", type=PATH)
@click.argument("b", type=PATH)
@click.option("--all", "show_all", is_flag=True, help="Print every difference, not the first of each kind.")
@json_option
def command(a: Path, b: Path, show_all: bool, as_json: bool) -> None:
    """Compare the meaning of two models. Exits 0 if they are the same, and 1 if not.

    How weights are stored, the order of nodes, and the names of nodes and inner values make no
    difference. A quantized weight is compared with its float original after dequantizing.

    \b
    Example:
      onnxkit diff model.onnx model_int8.onnx
    """
    with progress(f"Comparing {a.name} and {b.name}"):
        result = diff(a, b)
    if as_json:
        print_json(result)
    else:
        _print_diff(result, None if show_all else _MOST_ROWS)
    if not result.same:
        click.get_current_context().exit(1)


def _print_diff(result: Diff, most: int | None) -> None:
    section("Interface", _changes(result.interface, most))
    section("Versions", _changes(result.versions, most))
    section("Metadata", _changes(result.metadata, most))
    section("Nodes", _nodes(result.nodes, most))
    section("Weights", _weights(result, most))
    renamed = {"value": result.renamed_values, "node": result.renamed_nodes}
    section("Renamed", wrapped(", ".join(counted(count, noun) for noun, count in renamed.items() if count)))
    if result.same:
        say("The models are the same.", fg="green")


def _rest(items: Sequence[object], most: int | None) -> list[str]:
    hidden = len(items) - len(items[:most])
    return [f"and {hidden:,} more, which --all shows"] if hidden else []


def _changes(changes: Sequence[Change], most: int | None) -> Iterator[str]:
    for change in changes[:most]:
        values = [printable(text) for text in (change.before, change.after) if text is not None]
        sign = "+" if change.before is None else "-" if change.after is None else "~"
        yield from wrapped(f"{sign} {change.subject}: {' → '.join(values)}", most and 3)
    yield from _rest(changes, most)


def _nodes(nodes: Sequence[NodeChange], most: int | None) -> Iterator[str]:
    yield from wrapped(", ".join(f"{n:,} {kind}" for kind, n in Counter(node.kind for node in nodes).items()))
    for kind, sign in _SIGNS.items():
        some = [node for node in nodes if node.kind == kind]
        shown = some[: most and most // 2]
        headings = aligned([(sign, node.op_type, node.name) for node in shown])
        for node, heading in zip(shown, headings, strict=True):
            yield heading
            for detail in node.details:
                yield from (f"   {line}" for line in wrapped(detail, most and 2, indent=3))
        yield from _rest(some, most and most // 2)


def _weights(result: Diff, most: int | None) -> Iterator[str]:
    counts = {
        "changed": len(result.tensors),
        "of them dequantized": sum(tensor.dequantized for tensor in result.tensors),
        "added": len(result.added_tensors),
        "removed": len(result.removed_tensors),
    }
    yield from wrapped(", ".join(f"{count:,} {what}" for what, count in counts.items() if count))
    if result.tensors:
        worst_first = sorted(
            result.tensors, key=lambda t: (t.relative_error is not None, -(t.relative_error or 0))
        )
        rows = [("", "", "", "max error", "relative"), *map(_weight_row, worst_first[:most])]
        yield from aligned(rows, right=[3, 4], whole=[2])
        yield from _rest(worst_first, most)
    for sign, names in (("+", result.added_tensors), ("-", result.removed_tensors)):
        yield from aligned([(sign, name) for name in names[: most and most // 4]])
        yield from _rest(names, most and most // 4)


def _weight_row(tensor: TensorChange) -> tuple[str, ...]:
    old_type, _, old_shape = tensor.before.partition("[")
    new_type, _, new_shape = tensor.after.partition("[")
    if old_type != new_type:
        retyped = f"{old_type} → {new_type}"
    else:
        retyped = f"[{old_shape} → [{new_shape}" if old_shape != new_shape else ""
    errors = ("" if error is None else f"{error:.3g}" for error in (tensor.max_error, tensor.relative_error))
    return "~", tensor.name, retyped, *errors
