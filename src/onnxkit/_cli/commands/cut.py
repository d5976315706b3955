"""`onnxkit cut`"""

from pathlib import Path

import click

from onnxkit._cli.edits import report_written
from onnxkit._cli.options import PATH, model_argument
from onnxkit._cli.terminal import progress
from onnxkit._editing.cutting import cut
from onnxkit._storage import open_model, write_model


@click.command("cut")
@model_argument
# `--output` names a value here, so the file has only the short option.
@click.option("-o", "target", type=PATH, required=True, help="The file to write.")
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
    with progress(f"Cutting {model.name}"):
        loaded = open_model(model)
        cut(loaded, inputs=inputs, outputs=outputs)
        write_model(loaded, target, like=model)
    report_written(loaded, target)
