"""`onnxkit edit`"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from onnxkit import editing
from onnxkit._cli.edits import rewriting
from onnxkit._cli.options import Assignment, dim_option, model_argument, output_option
from onnxkit._cli.terminal import note
from onnxkit._wording import counted

_F = TypeVar("_F", bound=Callable[..., None])
_Pairs = tuple[tuple[str, str], ...]
_Shape = list[int | str | None]


def _mapping(ctx: click.Context, param: click.Parameter, pairs: _Pairs) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for key, value in pairs:
        if mapping.setdefault(key, value) != value:
            raise click.BadParameter(f"{key!r} is given both {mapping[key]!r} and {value!r}")
    return mapping


def _shapes(ctx: click.Context, param: click.Parameter, pairs: _Pairs) -> dict[str, _Shape]:
    lists = {
        name: text.strip().removeprefix("[").removesuffix("]")
        for name, text in _mapping(ctx, param, pairs).items()
    }
    return {
        name: [_dimension(part.strip()) for part in text.split(",") if text] for name, text in lists.items()
    }


def _dimension(text: str) -> int | str | None:
    if text in ("?", "-1"):
        return None
    if re.fullmatch(r"[0-9]{1,19}", text):
        return int(text)
    # `1x3x224x224` and `1.5` are mistakes, and `2*n` is not.
    if not re.match(r"[^-+.\d]|\d+ ?[-+*] ?[^\d\s]", text):
        raise click.BadParameter(f"expected sizes, names or ? between commas, found {text!r}")
    return text


def _pairs_option(
    flag: str, name: str, metavar: str, help: str, callback: Any = _mapping
) -> Callable[[_F], _F]:
    return click.option(
        flag, name, type=Assignment(), metavar=metavar, multiple=True, callback=callback, help=help
    )


@click.command("edit")
@model_argument
@output_option
@click.option("--sort", is_flag=True, help="Put the nodes in an order in which they can run.")
@click.option("--inline-functions", is_flag=True, help="Replace all local functions by their bodies.")
@click.option("--inline", metavar="NAME", multiple=True, help="Inline one function: NAME or DOMAIN.NAME.")
@_pairs_option("--shape", "shapes", "INPUT=DIM,...", "Give an input a shape of sizes, names and ?.", _shapes)
@dim_option
@click.option("--expose", metavar="NAME", multiple=True, help="Make a value an output too.")
@_pairs_option("--rename", "renames", "OLD=NEW", "Rename a value. All renames happen at once.")
@_pairs_option("--meta", "metadata", "KEY=VALUE", "Set a metadata entry. Other keys stay.")
@click.option("--prune", is_flag=True, help="Remove dead nodes, initializers, functions and imports.")
def command(
    model: Path,
    output: Path,
    sort: bool,
    inline_functions: bool,
    inline: tuple[str, ...],
    shapes: dict[str, _Shape],
    dims: dict[str, int],
    expose: tuple[str, ...],
    renames: dict[str, str],
    metadata: dict[str, str],
    prune: bool,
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
        if expose:
            editing.expose(loaded, [old_names.get(name, name) for name in expose])
        if renames:
            editing.rename(loaded, renames)
        editing.set_metadata(loaded, metadata)
        pruned = editing.prune(loaded) if prune else None
    if pruned:
        note(
            f"Removed {counted(pruned.nodes, 'node')}, {counted(pruned.initializers, 'initializer')}, "
            f"{counted(pruned.functions, 'function')} and {counted(pruned.imports, 'import')}."
        )
