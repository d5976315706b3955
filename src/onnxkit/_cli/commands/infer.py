"""`onnxkit infer`"""

from pathlib import Path

import click

from onnxkit._cli.options import json_option, model_argument, output_option
from onnxkit._cli.terminal import print_json, progress, say
from onnxkit._shapes import Coverage, infer
from onnxkit._storage import open_model, write_model
from onnxkit._wording import counted, quoted

_MAX_LISTED = 10


@click.command("infer")
@model_argument
@output_option
@json_option
def command(model: Path, output: Path, as_json: bool) -> None:
    """Write the type and symbolic shape of every value into a model.

    It reports how much is known, and which node first lost the shape.

    \b
    Example:
      onnxkit infer model.onnx -o inferred.onnx
    """
    with progress(f"Inferring {model.name}"):
        loaded = open_model(model, load_external_data=False)
        coverage = infer(loaded, model_path=model)
        write_model(loaded, output, like=model)
    if as_json:
        print_json(coverage)
    else:
        _print(coverage)
        say(f"Wrote {output}.")


def _print(coverage: Coverage) -> None:
    def share(count: int) -> str:
        # Rounded down, so that 100% means all.
        permille = 1000 * count // coverage.values if coverage.values else 1000
        return f"{count:,} ({permille / 10:g}%)"

    typed, shaped = share(coverage.typed), share(coverage.shaped)
    say(f"{counted(coverage.values, 'value')}: {typed} with a type, {shaped} with a full shape.")
    if names := coverage.new_symbols:
        listed = ", ".join(names) if len(names) <= 2 else f"{names[0]} to {names[-1]}"
        say(f"{counted(len(names), 'new symbol')} where a size depends on data: {listed}.")
    if loss := coverage.first_loss:
        say(f"The shape is first lost at {loss.path} {loss.node}:", fg="yellow")
        say(f"  {quoted(loss.value)} is {loss.type}, because {loss.reason}.")
    for fault in coverage.faults[:_MAX_LISTED]:
        say(f"Warning: {fault}.", fg="yellow")
    if len(coverage.faults) > _MAX_LISTED:
        say(f"... and {len(coverage.faults) - _MAX_LISTED:,} more, which `onnxkit check` lists.")
