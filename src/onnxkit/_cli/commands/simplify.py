"""`onnxkit simplify`"""

from pathlib import Path

import click

from onnxkit._cli import sheet
from onnxkit._cli.edits import rewriting
from onnxkit._cli.options import (
    assume_option,
    dim_option,
    json_option,
    model_argument,
    output_option,
    shape_option,
)
from onnxkit._cli.terminal import print_json
from onnxkit._cli.verifying import Verifier, verify_option
from onnxkit._editing.dims import set_dims, set_shapes
from onnxkit._editing.simplify import Simplified, simplify
from onnxkit._wording import human_size


@click.command("simplify")
@model_argument
@output_option
@shape_option
@dim_option
@assume_option
@click.option(
    "--opset", type=click.IntRange(1), help="Convert to this opset first, to fuse into its operators."
)
@click.option("--skip", metavar="RULE", multiple=True, help="Leave out a rule. May be repeated.")
@json_option
@verify_option
def command(
    model: Path,
    output: Path,
    shapes: dict[str, list[int | str | None]],
    dims: dict[str, int],
    assume: tuple[str, ...],
    opset: int | None,
    skip: tuple[str, ...],
    as_json: bool,
    verify: Verifier,
) -> None:
    """Fold constants and sizes, remove what does nothing, and fuse operators.

    The result computes the same values. It prints what each rule did, under the name that --skip takes.

    \b
    Examples:
      onnxkit simplify model.onnx -o small.onnx
      onnxkit simplify model.onnx -o small.onnx --dim batch=1 --opset 21 --verify
    """
    with rewriting(model, output, "Simplifying") as loaded:
        if shapes:
            set_shapes(loaded, shapes)
        if dims:
            set_dims(loaded, dims)
        report = simplify(loaded, opset=opset, assume=assume, skip=skip)
        verify(model, loaded, dims=dims, shapes=shapes, assume=assume)
    if as_json:
        print_json(report)
    else:
        _print(report)


def _print(report: Simplified) -> None:
    before, after = report.operators_before, report.operators_after
    changed = [name for name in {**before, **after} if before.get(name) != after.get(name)]
    changed.sort(key=lambda name: after.get(name, 0) - before.get(name, 0))
    rows = [
        ("", "before", "after"),
        ("bytes", human_size(report.bytes_before), human_size(report.bytes_after)),
        ("nodes", f"{report.nodes_before:,}", f"{report.nodes_after:,}"),
        *((f"  {name}", f"{before.get(name, 0):,}", f"{after.get(name, 0):,}") for name in changed),
    ]
    sheet.section("Model", sheet.aligned(rows, right=(1, 2)))
    applied = [(name, f"{count:,}") for name, count in report.rules.items()]
    sheet.section("Rules", sheet.aligned(applied, right=(1,)) or ["None applies."])
