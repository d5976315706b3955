"""`onnxkit infer`"""

import shlex
from pathlib import Path

import click

from onnxkit._cli.options import OUTPUT, assume_option, dim_option, json_option, model_argument
from onnxkit._cli.terminal import print_json, progress, say
from onnxkit._shapes.coverage import Coverage, Shown, infer
from onnxkit._storage import open_model, write_model
from onnxkit._wording import counted, printable, quoted

_MAX_LISTED = 10
_WIDEST_NAME = 48


@click.command("infer")
@model_argument
@click.option("-o", "--output", type=OUTPUT, help="Write the model with its types and shapes to this file.")
@click.option(
    "--show",
    metavar="PATTERN",
    multiple=True,
    help="List values with their shapes, by name, node, operator or module. May be repeated.",
)
@dim_option
@assume_option
@json_option
def command(
    model: Path,
    output: Path | None,
    show: tuple[str, ...],
    dims: dict[str, int],
    assume: tuple[str, ...],
    as_json: bool,
) -> None:
    """Work out the type and symbolic shape of every value.

    It reports how much is known, and which node first lost the shape.

    \b
    Examples:
      onnxkit infer model.onnx -o inferred.onnx
      onnxkit infer model.onnx --show '*attn*' --assume 'seq >= 1'
    """
    with progress(f"Inferring {model.name}"):
        loaded = open_model(model, load_external_data=False)
        coverage = infer(loaded, model_path=model, dims=dims, assume=assume, show=show)
        if output:
            write_model(loaded, output, like=model)
    if as_json:
        print_json(coverage)
        return
    _list(coverage.shown)
    _print(coverage)
    if output:
        say(f"Wrote {output}.")


def _list(values: list[Shown]) -> None:
    """Names and shapes are never cut, since they are there to be copied."""
    names = [printable(value.name) for value in values]
    width = max((len(name) for name in names if len(name) <= _WIDEST_NAME), default=0)
    for name, value in zip(names, values, strict=True):
        say(f"{name:{width}}  {value.type}")
    if values:
        say()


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
    if coverage.suggestions:
        say("The shapes would be simpler with this, if it holds of your inputs:")
        say("  " + " ".join(f"--assume {shlex.quote(printable(fact))}" for fact in coverage.suggestions))
    for fault in coverage.faults[:_MAX_LISTED]:
        say(f"Warning: {fault}.", fg="yellow")
    if len(coverage.faults) > _MAX_LISTED:
        say(f"... and {len(coverage.faults) - _MAX_LISTED:,} more, which `onnxkit check` lists.")
