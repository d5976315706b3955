"""`onnxkit verify`"""

from pathlib import Path
from typing import Any

import click

from onnxkit._cli.options import PATH, assume_option, dim_option, json_option, shape_option
from onnxkit._cli.terminal import print_json, progress, say
from onnxkit._cli.verifying import inputs_option, print_verification, seed_option, tolerance_option
from onnxkit._running import verify


@click.command("verify")
@click.argument("a", type=PATH)
@click.argument("b", type=PATH)
@inputs_option
@tolerance_option()
@dim_option
@shape_option
@assume_option
@seed_option
@click.option(
    "--ignore-types", is_flag=True, help="Let B's inputs and outputs have other widths, such as float16."
)
@json_option
def command(a: Path, b: Path, as_json: bool, **options: Any) -> None:
    """Run two models on the same inputs. Exits 0 if they agree, and 1 if not.

    If they differ, it names the node at which they part, the first NaN or overflow, and the layers
    that add the most error. It needs the "run" extra.

    \b
    Examples:
      onnxkit verify model.onnx simplified.onnx
      onnxkit verify model.onnx int8.onnx --inputs samples/ --tolerance 0.05
    """
    with progress(f"Running {a.name} and {b.name}"):
        result = verify(a, b, **options)
    if as_json:
        print_json(result)
    else:
        print_verification(result)
        verdict, colour = ("agree", "green") if result.agree else ("differ", "red")
        say(f"The models {verdict}, at a tolerance of {result.tolerance:g}.", fg=colour)
    if not result.agree:
        click.get_current_context().exit(1)
