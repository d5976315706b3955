"""`onnxkit shrink`"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from onnxkit._cli import sheet
from onnxkit._cli.edits import rewriting
from onnxkit._cli.options import json_option, model_argument, output_option
from onnxkit._cli.terminal import print_json
from onnxkit._cli.verifying import Verifier, inputs_option, tolerance_option, verify_flag
from onnxkit._shrinking import TYPES, Kept, Shrunk, shrink
from onnxkit._wording import counted, human_size, printable

_FEW_KERNELS = "onnxruntime's CPU provider has hardly any bfloat16 kernels. For it, use --weights-only."
# The relative errors that --verify lets pass. Beyond them a model is broken, not just rounded.
_TOLERANCES = {"float16": 0.01, "bfloat16": 0.05, "int8": 0.1, "int4": 0.5}


@click.command("shrink")
@model_argument
@output_option
@click.option("--to", type=click.Choice(TYPES), required=True, help="The type of the weights.")
@click.option(
    "--keep",
    metavar="PATTERN",
    multiple=True,
    help="Leave nodes, operators, modules or weights as they are. May be repeated.",
)
@click.option(
    "--block-size",
    type=int,
    metavar="N",
    help="So many weights share a scale, or with 0 a channel. Default: 0 for int8, 32 for int4.",
)
@inputs_option
@click.option("--activations", is_flag=True, help="Quantize what layers read and write too. Needs --inputs.")
@click.option(
    "--max-error",
    type=click.FloatRange(0, min_open=True),
    metavar="E",
    help="Give each layer the lowest precision that keeps the outputs' relative error within E.",
)
@click.option("--symmetric", is_flag=True, help="Do without zero points, as some accelerators must.")
@click.option("--runtime-operators", is_flag=True, help="Write onnxruntime's own quantized operators.")
@click.option("--weights-only", is_flag=True, help="Store weights in 16 bits, and compute in float32.")
@click.option("--convert-io", is_flag=True, help="Give inputs and outputs the 16-bit type too.")
@click.option("--freeze", is_flag=True, help="Make constants of the initializers that are also inputs.")
@verify_flag
@tolerance_option("--max-error, or from 0.01 for float16 to 0.5 for int4")
@json_option
def command(
    model: Path, output: Path, verify: bool, tolerance: float | None, as_json: bool, **options: Any
) -> None:
    """Make a model smaller: float16, bfloat16, int8 or int4.

    It prints the bytes before and after, and what stayed in full precision and why.

    \b
    Examples:
      onnxkit shrink model.onnx -o small.onnx --to int8
      onnxkit shrink model.onnx -o small.onnx --to int4 --max-error 0.1 --inputs samples/
    """
    usual = options["max_error"] or _TOLERANCES["int4" if options["activations"] else options["to"]]
    is_wanted = verify or tolerance is not None
    verifier = Verifier(is_wanted, options["inputs"], usual if tolerance is None else tolerance)
    with rewriting(model, output, "Shrinking") as loaded:
        report = shrink(loaded, **options)
        verifier(model, loaded, ignore_types=options["convert_io"])
    if as_json:
        print_json(report)
    else:
        _print(report, "generated inputs" if options["inputs"] is None else "the inputs")
        if options["to"] == "bfloat16" and not options["weights_only"] and report.weights:
            sheet.section("Note", list(sheet.wrapped(_FEW_KERNELS)))


def _print(report: Shrunk, inputs: str) -> None:
    rows = [
        ("", "before", "after"),
        ("bytes", human_size(report.bytes_before), human_size(report.bytes_after)),
    ]
    if report.opset_after != report.opset_before:
        rows.append(("opset", str(report.opset_before), str(report.opset_after)))
    sheet.section("Model", sheet.aligned(rows, right=(1, 2)))
    done = [
        f"{counted(count, 'weight')} in {name}" for name, count in Counter(report.weights.values()).items()
    ]
    done += [f"{counted(report.activations, 'activation')} in uint8"] if report.activations else []
    done += [f"{counted(report.casts, 'Cast')} added"] if report.casts else []
    sheet.section("Shrunk", done or ["Nothing: the model has no float weight that can be made smaller."])
    sheet.section("Kept", [line for kept in report.kept for line in _kept_lines(kept)])
    errors = [
        (report.error, f"{inputs} that guided it"),
        (report.unseen_error, f"{inputs} that it has not used"),
    ]
    sheet.section("Error", [f"{error:.3g} on {where}" for error, where in errors if error is not None])


def _kept_lines(kept: Kept) -> Iterator[str]:
    parts = [counted(len(kept.nodes), "node")] if kept.nodes else []
    parts += [f"{counted(len(kept.weights), 'weight')} of {human_size(kept.bytes)}"] if kept.weights else []
    yield from sheet.wrapped(f"{' and '.join(parts)}: {kept.reason}")
    names = kept.weights or kept.nodes
    rest = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
    yield f"  {sheet.shortened(printable(names[0]), 50)}{rest}"
