"""`onnxkit cut`"""

from pathlib import Path

import click

from onnxkit._cli.edits import rewriting
from onnxkit._cli.options import OUTPUT, model_argument
from onnxkit._editing.cut import cut


@click.command("cut")
@model_argument
# `--output` names a value here, so the file has only the short option.
@click.option("-o", "target", type=OUTPUT, required=True, help="The file to write.")
@click.option(
    "--input",
    "inputs",
    metavar="PATTERN",
    multiple=True,
    help="Values to start from. May be repeated. The model's inputs stay as far as they are needed too.",
)
@click.option(
    "--output",
    "outputs",
    metavar="PATTERN",
    multiple=True,
    required=True,
    help="Values to compute. May be repeated.",
)
def command(model: Path, target: Path, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> None:
    """Keep just the part of a model that computes some values.

    A pattern names values, with *, ? and [...], or else a module, a node or an operator. The new inputs
    and outputs get their types by inference.

    \b
    Examples:
      onnxkit cut model.onnx -o head.onnx --input features --output logits
      onnxkit cut model.onnx -o layer.onnx --input layer.3 --output layer.3
    """
    with rewriting(model, target, "Cutting") as loaded:
        cut(loaded, inputs=inputs, outputs=outputs)
