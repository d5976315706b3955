"""`onnxkit merge`"""

from pathlib import Path

import click

from onnxkit._cli.edits import report_written
from onnxkit._cli.options import PATH, Assignment, output_option
from onnxkit._cli.terminal import progress
from onnxkit._editing.merge import merge
from onnxkit._storage import open_model, write_model


@click.command("merge")
@click.argument("first", type=PATH)
@click.argument("second", type=PATH)
@output_option
@click.option(
    "--connect",
    "connections",
    type=Assignment(),
    metavar="OUTPUT=INPUT",
    multiple=True,
    help="Feed an output of FIRST, or any other of its values, to an input of SECOND. May be repeated.",
)
def command(first: Path, second: Path, output: Path, connections: tuple[tuple[str, str], ...]) -> None:
    """Join two models, such as a network and its post-processing.

    Names that clash are settled, and both models are brought to the higher IR version and opset.
    What is not connected stays an input or an output.

    \b
    Example:
      onnxkit merge net.onnx post.onnx -o all.onnx --connect logits=scores
    """
    with progress(f"Merging {first.name} and {second.name}"):
        merged = merge(open_model(first), open_model(second), connections)
        write_model(merged, output, like=[first, second])
    report_written(merged, output)
