"""`onnxkit edit`"""

from pathlib import Path

import click

from onnxkit import editing
from onnxkit._cli.edits import rewriting
from onnxkit._cli.options import (
    assume_option,
    dim_option,
    model_argument,
    output_option,
    pairs_option,
    shape_option,
)
from onnxkit._cli.terminal import note
from onnxkit._cli.verifying import Verifier, verify_option
from onnxkit._shapes.coverage import infer
from onnxkit._wording import counted


@click.command("edit")
@model_argument
@output_option
@click.option("--sort", is_flag=True, help="Put the nodes in an order in which they can run.")
@click.option("--inline-functions", is_flag=True, help="Replace all local functions by their bodies.")
@click.option("--inline", metavar="NAME", multiple=True, help="Inline one function: NAME or DOMAIN.NAME.")
@shape_option
@dim_option
@assume_option
@click.option(
    "--expose", metavar="PATTERN", multiple=True, help="Make values outputs too, named as for `cut`."
)
@pairs_option("--rename", "renames", "OLD=NEW", "Rename a value. All renames happen at once.")
@pairs_option("--meta", "metadata", "KEY=VALUE", "Set a metadata entry. Other keys stay.")
@click.option("--prune", is_flag=True, help="Remove dead nodes, initializers, functions and imports.")
@verify_option
def command(
    model: Path,
    output: Path,
    sort: bool,
    inline_functions: bool,
    inline: tuple[str, ...],
    shapes: dict[str, list[int | str | None]],
    dims: dict[str, int],
    assume: tuple[str, ...],
    expose: tuple[str, ...],
    renames: dict[str, str],
    metadata: dict[str, str],
    prune: bool,
    verify: Verifier,
) -> None:
    """Rename, expose, resize, inline, sort or prune.

    Options may be repeated, and take effect in the order below. If one is refused, nothing is written.

    \b
    Examples:
      onnxkit edit model.onnx -o out.onnx --dim batch=1 --rename input.1=image
      onnxkit edit model.onnx -o out.onnx --shape image=batch,3,224,224 --prune
    """
    # A value that is renamed may be given to the other options under either name.
    old_names = {new: old for old, new in renames.items() if new not in renames}
    with rewriting(model, output, "Editing") as loaded:
        if sort:
            editing.sort(loaded)
        if inline:
            editing.inline(loaded, inline)
        if inline_functions:
            editing.inline(loaded)
        if shapes:
            editing.set_shapes(loaded, {old_names.get(name, name): shape for name, shape in shapes.items()})
        if dims:
            editing.set_dims(loaded, dims)
        if assume:
            infer(loaded, assume=assume)
        if expose:
            editing.expose(loaded, [old_names.get(name, name) for name in expose])
        if renames:
            editing.rename(loaded, renames)
        editing.set_metadata(loaded, metadata)
        pruned = editing.prune(loaded) if prune else None
        verify(model, loaded, renames=renames, assume=assume)
    if pruned:
        note(
            f"Removed {counted(pruned.nodes, 'node')}, {counted(pruned.initializers, 'initializer')}, "
            f"{counted(pruned.functions, 'function')} and {counted(pruned.imports, 'import')}."
        )
