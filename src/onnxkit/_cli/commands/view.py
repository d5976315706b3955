"""`onnxkit view`"""

import os
import tempfile
import webbrowser
from pathlib import Path
from typing import Any

import click

from onnxkit._cli.options import OUTPUT, PATH, assume_option, dim_option, model_argument
from onnxkit._cli.terminal import note, progress, say
from onnxkit._cli.verifying import inputs_option
from onnxkit._viewer import view


@click.command("view")
@model_argument
@click.option("-o", "--output", type=OUTPUT, help="Write the page to this file instead of opening it.")
@click.option(
    "--diff", "other", type=PATH, metavar="OTHER", help="Colour what OTHER adds, removes and changes."
)
@click.option("--run", is_flag=True, help="With --diff, run both models and colour each node by its error.")
@click.option("--profile", is_flag=True, help="Run the model and colour each node by its time.")
@inputs_option
@dim_option
@assume_option
def command(model: Path, output: Path | None, other: Path | None, **options: Any) -> None:
    """Draw a model in the browser.

    The page is one file that works offline and holds no weights. It needs the
    "view" extra, and --run and --profile also need the "run" extra.

    \b
    Examples:
      onnxkit view model.onnx
      onnxkit view model.onnx --dim batch=1 -o model.html
      onnxkit view model.onnx --diff quantized.onnx --run
    """
    if options["run"] and not other:
        raise click.UsageError("--run compares two models. Give the other one with --diff.")
    if options["inputs"] and not (options["run"] or options["profile"]):
        raise click.UsageError("--inputs is only used with --run or --profile.")
    if (
        output
        and output.exists()
        and any(path and path.exists() and output.samefile(path) for path in (model, other))
    ):
        raise click.BadParameter("the page would replace the model.", param_hint="--output")
    with progress(f"Drawing {model}"):
        page = view(model, diff=other, **options)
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
