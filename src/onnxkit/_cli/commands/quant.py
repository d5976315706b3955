"""`onnxkit quant`"""

from collections import Counter
from pathlib import Path

import click

from onnxkit._cli.options import OUTPUT, json_option, model_argument
from onnxkit._cli.sheet import section, shape_text, whole_lines
from onnxkit._cli.terminal import note, print_json, progress, say
from onnxkit._reports.quantization import QuantizedTensor, annotate_quantization, quantization
from onnxkit._storage import open_model, write_model
from onnxkit._wording import counted, printable


@click.command("quant")
@model_argument
@click.option("--annotate", is_flag=True, help="Write a copy that records the result as TensorAnnotations.")
@click.option("-o", "--output", type=OUTPUT, help="The file that --annotate writes.")
@json_option
def command(model: Path, annotate: bool, output: Path | None, as_json: bool) -> None:
    """List the quantized tensors, with their scales and zero points.

    They are worked out from the model's annotations and from its nodes, never from names.

    \b
    Examples:
      onnxkit quant model.onnx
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
        _print_tensors(report.tensors)
    if output is not None:
        note(f"Wrote {output}, with {counted(added, 'new annotation')}.")


def _print_tensors(tensors: tuple[QuantizedTensor, ...]) -> None:
    if not tensors:
        say("No tensor is quantized.")
        return
    for tensor in sorted(tensors, key=lambda tensor: not tensor.is_weight):
        for line in whole_lines(tensor.name, indent=0):
            say(line, bold=True)
        section("  type", whole_lines(_layout(tensor)))
        factors = " * ".join(map(printable, tensor.scale_factors))
        section(
            "  scale", whole_lines(_parameter(tensor.scale, tensor.scale_value) or factors or "not found")
        )
        section("  zero", whole_lines(_parameter(tensor.zero_point, tensor.zero_point_value)))
    say()
    for label, is_weight in (("Weights", True), ("Computed", False)):
        types = Counter(tensor.type for tensor in tensors if tensor.is_weight == is_weight)
        section(label, whole_lines(", ".join(f"{count:,} {name}" for name, count in types.most_common())))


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
