"""`onnxkit view`"""

import os
import tempfile
import webbrowser
from pathlib import Path

import click

from onnxkit._cli.options import OUTPUT, PATH, dim_option, model_argument
from onnxkit._cli.terminal import note, progress, say
from onnxkit._viewer import view


@click.command("view")
@model_argument
@click.option("-o", "--output", type=OUTPUT, help="Write the page to this file instead of opening it.")
@click.option(
    "--diff", "other", type=PATH, metavar="OTHER", help="Colour what OTHER adds, removes and changes."
)
@dim_option
def command(model: Path, output: Path | None, other: Path | None, dims: dict[str, int]) -> None:
    """Draw a model in the browser.

    The page is one file that works offline and holds no weights. It needs the
    "view" extra.

    \b
    Examples:
      onnxkit view model.onnx
      onnxkit view model.onnx --dim batch=1 -o model.html
      onnxkit view model.onnx --diff quantized.onnx
    """
    if (
        output
        and output.exists()
        and any(path and path.exists() and output.samefile(path) for path in (model, other))
    ):
        raise click.BadParameter("the page would replace the model.", param_hint="--output")
    with progress(f"Drawing {model}"):
        page = view(model, diff=other, dims=dims)
    if output:
        page.save(output)
        say(f"Wrote {output}")
        return
    # The browser reads the file after this command has ended, so it is left in place.
    descriptor, path = tempfile.mkstemp(".html", "onnxkit-")
    os.close(descriptor)
    page.save(path)
    say(f"Wrote {path}")
    if not webbrowser.open(Path(path).as_uri()):
        note("No browser was found. Open the file in one, or choose its place with -o.")
