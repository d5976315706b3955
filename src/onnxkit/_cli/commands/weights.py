"""`onnxkit weights`"""

from pathlib import Path

import click

from onnxkit._cli.options import PATH, model_argument, output_option
from onnxkit._cli.terminal import note, progress
from onnxkit._storage import export_weights, import_weights
from onnxkit._wording import counted


@click.group("weights")
def command() -> None:
    """Move a model's weights to or from a safetensors or npz file.

    \b
    Example:
      onnxkit weights export model.onnx -o weights.safetensors
    """


@command.command("export")
@model_argument
@output_option
def export(model: Path, output: Path) -> None:
    """Write the initializers to a .safetensors or .npz file.

    \b
    Example:
      onnxkit weights export model.onnx -o weights.safetensors
    """
    with progress(f"Exporting the weights of {model.name}"):
        names = export_weights(model, output)
    note(f"Wrote {counted(len(names), 'tensor')} to {output}.")


@command.command("import")
@model_argument
@click.argument("weights", type=PATH)
@output_option
def import_(model: Path, weights: Path, output: Path) -> None:
    """Replace the initializers that a .safetensors or .npz file names.

    If a name, a shape or a type does not fit, every mismatch is listed and nothing is written.

    \b
    Example:
      onnxkit weights import model.onnx tuned.safetensors -o tuned.onnx
    """
    with progress(f"Importing {weights.name}"):
        names = import_weights(model, weights, output)
    note(f"Wrote {output}, with {counted(len(names), 'initializer')} replaced.")
