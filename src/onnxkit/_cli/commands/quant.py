"""`onnxkit quant`"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click

from onnxkit._cli.options import OUTPUT, json_option, model_argument
from onnxkit._cli.sheet import aligned, listed, section, shape_text, whole_lines
from onnxkit._cli.terminal import note, print_json, progress, say
from onnxkit._reports.quantization import (
    FloatWeight,
    ModuleQuantization,
    Quantization,
    QuantizedTensor,
    annotate_quantization,
    quantization,
)
from onnxkit._storage import open_model, write_model
from onnxkit._wording import counted, printable

_MOST_ROWS = 5
_FEWEST_MODULES = 6


@click.command("quant")
@model_argument
@click.option(
    "--all", "show_all", is_flag=True, help="Also list every tensor, with its scale and zero point."
)
@click.option("--depth", type=click.IntRange(1), metavar="N", help="The levels of modules to print.")
@click.option("--annotate", is_flag=True, help="Write a copy that records the result as TensorAnnotations.")
@click.option("-o", "--output", type=OUTPUT, help="The file that --annotate writes.")
@json_option
def command(
    model: Path, show_all: bool, depth: int | None, annotate: bool, output: Path | None, as_json: bool
) -> None:
    """Show what is quantized and how, by module, and what stayed float.

    It is worked out from the model's annotations and from its nodes, never from names.

    \b
    Examples:
      onnxkit quant model.onnx --all
      onnxkit quant model.onnx --annotate -o annotated.onnx
    """
    if annotate != (output is not None):
        raise click.UsageError("--annotate and -o go together.")
    with progress(f"Reading {model.name}"):
        report = quantization(model)
        if output is not None:
            proto = open_model(model)
            added = annotate_quantization(proto)
            write_model(proto, output, like=model)
    if as_json:
        print_json(report)
    elif output is None:
        _print_summary(report, depth, None if show_all else _MOST_ROWS)
        if show_all:
            _print_tensors(report.tensors)
    if output is not None:
        note(f"Wrote {output}, with {counted(added, 'new annotation')}.")


def _print_summary(report: Quantization, depth: int | None, most: int | None) -> None:
    whole = report.modules[0]
    if not report.tensors:
        say("No tensor is quantized.")
        if whole.unquantized.keys() <= {"float32"}:
            return
    weights = [tensor for tensor in report.tensors if tensor.is_weight]
    counts = Counter(
        [*(tensor.scheme for tensor in weights), *(weight.type for weight in report.unquantized)]
    )
    elements = whole.quantized | whole.unquantized
    rows = [
        (
            kind,
            counted(counts[kind], "tensor"),
            counted(count, "parameter"),
            _share(count, sum(elements.values())),
        )
        for kind, count in elements.items()
    ]
    section("Weights", aligned(rows, right=[1, 2, 3]))
    computed = Counter(tensor.scheme for tensor in report.tensors if not tensor.is_weight)
    section("Computed", listed([f"{count:,} {scheme}" for scheme, count in computed.most_common()], 2))
    if len(report.modules) > 1:
        say()
        section("Modules", _modules(report.modules, depth))
    if elements:
        say()
    section("Quantized", _largest(weights, most))
    section("Float", _largest(report.unquantized, most))


def _share(part: int, whole: int) -> str:
    """Only all is 100%, and only nothing is 0%."""
    if not 0 < part < whole:
        return "100%" if part else "0%"
    return f"{min(max(part / whole, 0.001), 0.999):.1%}"


def _modules(modules: Sequence[ModuleQuantization], depth: int | None) -> list[str]:
    """Exporters wrap the layers in several modules, so go down until there is something to compare."""
    depths = sorted(module.depth for module in modules)
    depth = depth or depths[:_FEWEST_MODULES][-1]
    rows: list[tuple[str, ...]] = [("", "quantized", "float", "")]
    for module in modules:
        if module.depth <= depth:
            name = "  " * module.depth + (module.name.rpartition("/")[2] or "all")
            counts = (f"{sum(kinds.values()):,}" for kinds in (module.quantized, module.unquantized))
            rows.append((name, *counts, _main_kind(module.quantized or module.unquantized)))
    return aligned(rows, right=[1, 2], whole=[3])


def _main_kind(kinds: Mapping[str, int]) -> str:
    return f"mostly {next(iter(kinds))}" if len(kinds) > 1 else "".join(kinds)


def _largest(weights: Sequence[QuantizedTensor | FloatWeight], most: int | None) -> Iterator[str]:
    ranked = sorted(weights, key=lambda w: -math.prod(dim for dim in w.shape or () if isinstance(dim, int)))
    yield from aligned([(_title(w), w.type, shape_text(w.shape)) for w in ranked[:most]], whole=[1, 2])
    if hidden := len(ranked) - len(ranked[:most]):
        yield f"and {hidden:,} more, which --all shows"


def _title(weight: QuantizedTensor | FloatWeight) -> str:
    """Exporters number the weights, and name the nodes by their modules."""
    node = printable(weight.node or weight.name)
    return node if "/" in node or weight.module == "/" else f"{weight.module}/{node}"


def _print_tensors(tensors: Sequence[QuantizedTensor]) -> None:
    for tensor in sorted(tensors, key=lambda tensor: not tensor.is_weight):
        say()
        for line in whole_lines(_title(tensor) if tensor.is_weight else tensor.name, indent=0):
            say(line, bold=True)
        section("  tensor", whole_lines(tensor.name) if tensor.is_weight else [])
        section("  type", whole_lines(_layout(tensor)))
        factors = " * ".join(map(printable, tensor.scale_factors))
        section(
            "  scale", whole_lines(_parameter(tensor.scale, tensor.scale_value) or factors or "not found")
        )
        section("  zero", whole_lines(_parameter(tensor.zero_point, tensor.zero_point_value)))


def _layout(tensor: QuantizedTensor) -> str:
    parts = [f"{tensor.type} {shape_text(tensor.shape)}".rstrip()]
    if tensor.block_size:
        parts.append(f"in blocks of {tensor.block_size} along axis {tensor.axis}")
    elif tensor.axis is not None:
        parts.append(f"along axis {tensor.axis}")
    if tensor.graph != "graph":
        parts.append(f"in {tensor.graph}")
    return ", ".join(parts)


def _parameter(name: str | None, value: float | None) -> str:
    return printable(name or "") if value is None else f"{printable(name or '')} = {value:.7g}"
