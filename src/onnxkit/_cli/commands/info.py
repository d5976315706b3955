"""`onnxkit info`"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from onnxkit._cli.options import dim_option, json_option, model_argument
from onnxkit._cli.sheet import aligned, listed, page_width, section, shape_text, shortened, wrapped
from onnxkit._cli.terminal import print_json, progress, say
from onnxkit._reports.cost import Cost, ModuleCost, cost_of
from onnxkit._reports.sources import open_source
from onnxkit._reports.summary import Port, Summary, summary_of
from onnxkit._wording import counted, human_size, printable


@click.command("info")
@model_argument
@dim_option
@click.option("--by-module", is_flag=True, help="Split parameters and cost by name scope.")
@click.option(
    "--depth", type=click.IntRange(1), metavar="N", help="The levels of --by-module to print.  [default: 2]"
)
@json_option
def command(model: Path, dims: dict[str, int], by_module: bool, depth: int | None, as_json: bool) -> None:
    """Show a model on one screen: interface, operators, weights and cost.

    No weights are read, so the size of the file hardly matters, and its data files may be missing.

    \b
    Examples:
      onnxkit info model.onnx
      onnxkit info model.onnx --dim batch=1 --by-module
    """
    with progress(f"Reading {model.name}"):
        opened = open_source(model)
        summary, cost = summary_of(opened), cost_of(opened, dims, by_module=by_module or bool(depth))
    if as_json:
        print_json(vars(summary) | vars(cost))
        return
    size = f" ({human_size(model.stat().st_size)})" if model.is_file() else ""
    say(shortened(printable(model.name), page_width() - len(size)) + size, bold=True)
    _print_identity(summary)
    say()
    inputs, outputs = _ports(summary)
    section("Inputs", inputs or ["none"])
    section("Outputs", outputs or ["none"])
    say()
    section("Nodes", _nodes(summary))
    section("Weights", _weights(summary))
    largest = [(w.name, w.type, shape_text(w.shape), human_size(w.bytes)) for w in summary.largest]
    section("Largest", aligned(largest, right=[3]))
    say()
    section("Cost", _macs(cost))
    section("Memory", _memory(cost))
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


def _ports(summary: Summary) -> tuple[list[str], list[str]]:
    """The lines of the inputs and of the outputs, in the same columns."""

    def first_rows(ports: tuple[Port, ...]) -> list[tuple[str, str, str]]:
        rows = [(port.name, port.type, shape_text(port.shape)) for port in ports]
        return rows if len(rows) <= 6 else [*rows[:5], (f"and {len(rows) - 5:,} more", "", "")]

    inputs = first_rows(summary.inputs)
    lines = aligned(inputs + first_rows(summary.outputs))
    return lines[: len(inputs)], lines[len(inputs) :]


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
    if cost.macs is not None:
        yield f"{bound}{counted(cost.macs, 'multiply-accumulate')}"
        if cost.macs_formula not in (None, str(cost.macs)):
            yield from wrapped(f"= {cost.macs_formula}", 3)
    elif cost.macs_formula:
        yield from wrapped(f"{bound}{cost.macs_formula} multiply-accumulates", 4)
    else:
        yield "unknown" if cost.uncounted else "no short formula; --dim gives the multiply-accumulates"
    gaps = Counter((entry.op_type, entry.reason) for entry in cost.uncounted)
    rows = [(f"not counted: {count:,} {printable(op)}", why) for (op, why), count in gaps.most_common()]
    yield from aligned(rows, most=4)


def _memory(cost: Cost) -> Iterator[str]:
    flags = " ".join(f"--dim {name}=N" for name in cost.free_symbols)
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
            share = f"{module.macs / whole.macs:.0%}" if module.macs and whole.macs else ""
            bound = "≥ " if module.uncounted and macs != "?" else ""
            rows.append((name, f"{module.nodes:,}", f"{module.parameters:,}", bound + macs, share))
    return aligned(rows, right=[1, 2, 4] if whole.macs is None else [1, 2, 3, 4])
