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
    metavar="NAME",
    multiple=True,
    help="A value to start from. May be repeated. By default, the original inputs that are needed.",
)
@click.option(
    "--output",
    "outputs",
    metavar="NAME",
    multiple=True,
    required=True,
    help="A value to compute. May be repeated.",
)
def command(model: Path, target: Path, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> None:
    """Keep just the part of a model that computes some values.

    The new inputs and outputs get their types by inference.

    \b
    Example:
      onnxkit cut model.onnx -o head.onnx --input features --output logits
    """
    with rewriting(model, target, "Cutting") as loaded:
        cut(loaded, inputs=inputs, outputs=outputs)
