"""`onnxkit info`"""

import shlex
import string
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import click

from onnxkit._cli.options import assume_option, dim_option, json_option, model_argument
from onnxkit._cli.sheet import (
    aligned,
    aligned_rows,
    listed,
    packed,
    page_width,
    section,
    shape_text,
    shortened,
    wrapped,
)
from onnxkit._cli.terminal import print_json, progress, say
from onnxkit._reports.cost import Cost, ModuleCost, cost_of
from onnxkit._reports.subject import open_source
from onnxkit._reports.summary import Port, Summary, port_of, summary_of
from onnxkit._shapes import input_values
from onnxkit._wording import counted, human_size, printable

_MOST_PORTS = 6
_LONGEST_SIZE = 28
_LONGEST_FORMULA = 200
_LONGEST_IN_TABLE = 64


@click.command("info")
@model_argument
@dim_option
@assume_option
@click.option("--by-module", is_flag=True, help="Split parameters and cost by name scope.")
@click.option(
    "--depth", type=click.IntRange(1), metavar="N", help="The levels of --by-module to print.  [default: 2]"
)
@json_option
def command(
    model: Path,
    dims: dict[str, int],
    assume: tuple[str, ...],
    by_module: bool,
    depth: int | None,
    as_json: bool,
) -> None:
    """Show a model on one screen: interface, operators, weights and cost.

    No weights are read, so the size of the file hardly matters, and its data files may be missing.

    \b
    Examples:
      onnxkit info model.onnx
      onnxkit info model.onnx --dim batch=1 --by-module
      onnxkit info decoder.onnx --assume "total == past + seq"
    """
    with progress(f"Reading {model.name}"):
        opened = open_source(model, assume=assume)
        summary, cost = summary_of(opened), cost_of(opened, dims, by_module=by_module or bool(depth))
    if as_json:
        print_json(vars(summary) | vars(cost))
        return
    size = f" ({human_size(model.stat().st_size)})" if model.is_file() else ""
    say(shortened(printable(model.name), page_width() - len(size)) + size, bold=True)
    _print_identity(summary)
    say()
    # A size that has no name is shown under the one that the outputs and --dim have for it.
    named = input_values(opened.model.graph)
    _print_ports([port_of(port.name, named[port.name]) for port in summary.inputs], cost.inferred_outputs)
    say()
    section("Nodes", _nodes(summary))
    section("Weights", _weights(summary))
    largest = [(w.name, w.type, shape_text(w.shape), human_size(w.bytes)) for w in summary.largest]
    section("Largest", aligned(largest, right=[3], whole=[1, 2]))
    say()
    section("Cost", _macs(cost))
    section("Memory", _memory(cost))
    section("Shorter", packed([f"--assume {shlex.quote(fact)}" for fact in cost.suggested_assumptions]))
    if summary.metadata or summary.problems:
        say()
    section("Metadata", aligned(list(summary.metadata.items()), most=6))
    section("Problems", _problems(summary), "red")
    if cost.modules:
        say()
        section("Modules", _modules(cost.modules, depth or 2))


def _print_identity(summary: Summary) -> None:
    producer = f"{printable(summary.producer_name)} {printable(summary.producer_version)}".strip()
    opsets = [f"{printable(domain) or 'ai.onnx'} {version}" for domain, version in summary.opsets.items()]
    own = [f"model {summary.model_version}"] if summary.model_version else []
    section("About", wrapped(" ".join(map(printable, summary.doc_string.split())), 2))
    section("Producer", wrapped(producer, 1))
    section("Versions", listed([f"IR {summary.ir_version}", *opsets, *own], 2))


def _print_ports(inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
    """In the same columns. A long size goes by a letter, which is spelt out below."""
    letters: dict[str, str] = {}
    symbols = {dim for port in (*inputs, *outputs) for dim in port.shape or ()}
    free = (letter for letter in string.ascii_uppercase if letter not in symbols)

    def brief(dim: int | str | None) -> int | str | None:
        if isinstance(dim, str) and len(dim) > _LONGEST_SIZE and dim not in letters:
            letters[dim] = next(free, dim)
        return letters.get(dim, dim) if isinstance(dim, str) else dim

    def table(ports: Sequence[Port]) -> list[tuple[str, str, str]]:
        shown = ports if len(ports) <= _MOST_PORTS else ports[: _MOST_PORTS - 1]
        rows = [(port.name, port.type, shape_text(port.shape and map(brief, port.shape))) for port in shown]
        rest = [(f"and {len(ports) - len(shown):,} more", "", "")] if len(shown) < len(ports) else []
        return rows + rest or [("none", "", "")]

    first = table(inputs)
    lines = aligned_rows(first + table(outputs), whole=[2])
    section("Inputs", chain.from_iterable(lines[: len(first)]))
    section("Outputs", chain.from_iterable(lines[len(first) :]))
    section("  where", _legend(letters))


def _legend(letters: Mapping[str, str]) -> Iterator[str]:
    for dim, letter in letters.items():
        if len(dim) <= _LONGEST_FORMULA:
            yield from wrapped(f"{letter} = {dim}")
    if unshown := [letter for dim, letter in letters.items() if len(dim) > _LONGEST_FORMULA]:
        yield from wrapped(f"{', '.join(unshown)}: too long to show, and whole in --json")


def _nodes(summary: Summary) -> list[str]:
    bodies = {"subgraph": summary.subgraphs, "function": summary.functions}
    inner = " and ".join(counted(count, noun) for noun, count in bodies.items() if count)
    heading = f"{summary.nodes:,}, of {counted(len(summary.operators), 'operator')}"
    operators = [f"{printable(name)} {count:,}" for name, count in summary.operators.items()]
    return [f"{heading}, counting {inner}" if inner else heading, *listed(operators, 3)]


def _weights(summary: Summary) -> Iterator[str]:
    if summary.initializers:
        yield f"{counted(summary.parameters, 'parameter')} in {counted(summary.initializers, 'tensor')}"
        by_type = [f"{name} {human_size(size)}" for name, size in summary.bytes_by_type.items()]
        whole = [f"{human_size(summary.weight_bytes)} in all"] if len(by_type) > 1 else []
        yield from listed(by_type + whole, 2)
    else:
        yield "no initializers"
    if summary.constant_bytes * 100 > summary.weight_bytes:
        yield f"{human_size(summary.constant_bytes)} of constants in nodes"
    if summary.data_files:
        yield from listed([f"data in {printable(summary.data_files[0])}", *summary.data_files[1:]], 1)


def _macs(cost: Cost) -> Iterator[str]:
    bound = "at least " if cost.uncounted else ""
    formula = cost.macs_formula if len(cost.macs_formula or "") <= _LONGEST_FORMULA else None
    if cost.macs is not None:
        yield f"{bound}{counted(cost.macs, 'multiply-accumulate')}"
        if formula not in (None, str(cost.macs)):
            yield from wrapped(f"= {formula}")
    elif formula:
        yield from wrapped(f"{bound}{formula} multiply-accumulates")
    elif cost.uncounted and not cost.macs_formula:
        yield "unknown"
    else:
        yield "no short formula; --dim gives the multiply-accumulates"
    gaps = Counter((entry.op_type, entry.reason) for entry in cost.uncounted)
    rows = [(f"not counted: {count:,} {printable(op)}", why) for (op, why), count in gaps.most_common()]
    yield from aligned(rows, most=4)


def _memory(cost: Cost) -> Iterator[str]:
    flags = " ".join(f"--dim {printable(name)}=N" for name in cost.free_symbols)
    if cost.peak_activation_bytes is None:
        yield from wrapped(f"needs {flags}" if flags else "unknown, as an input has no known shape", 2)
        return
    bound = "at least " if cost.unsized else ""
    yield f"{bound}{human_size(cost.peak_activation_bytes)} of activations at the peak"
    if cost.unsized:
        advice = f"; try {flags}" if flags else ""
        yield from wrapped(f"not counted: {counted(len(cost.unsized), 'value')} of unknown size{advice}", 2)


def _problems(summary: Summary) -> Iterator[str]:
    for problem in summary.problems[:2]:
        yield from wrapped(problem, 3)
    if len(summary.problems) > 2:
        yield f"and {len(summary.problems) - 2:,} more, which `onnxkit check` lists"


def _modules(modules: tuple[ModuleCost, ...], depth: int) -> list[str]:
    whole = modules[0]
    rows = [("", "nodes", "parameters", "multiply-accumulates", "")]
    for module in modules:
        if module.depth <= depth:
            name = "  " * module.depth + (module.name.rpartition("/")[2] or "all")
            macs = (module.macs_formula or "?") if module.macs is None else f"{module.macs:,}"
            macs = macs if len(macs) <= _LONGEST_IN_TABLE else "a long formula"
            share = f"{module.macs / whole.macs:.0%}" if module.macs and whole.macs else ""
            bound = "≥ " if module.uncounted and macs != "?" else ""
            rows.append((name, f"{module.nodes:,}", f"{module.parameters:,}", bound + macs, share))
    return aligned(rows, right=[1, 2, 4] if whole.macs is None else [1, 2, 3, 4], whole=[3])
