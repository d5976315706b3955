"""The arguments and options that commands share."""

import contextlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from onnxkit import _storage

# Nothing is checked here: the loader says better what is wrong with a file, and that is exit 1.
PATH = click.Path(path_type=Path, readable=False)


class _Output(click.Path):
    """A file to write. If that is stdout, all that the command prints goes to stderr."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if ctx and _storage.is_stdout(os.fsdecode(value)):
            ctx.with_resource(contextlib.redirect_stdout(sys.stderr))
        return super().convert(value, param, ctx)


OUTPUT = _Output(path_type=Path, readable=False)

model_argument = click.argument("model", type=PATH)
output_option = click.option("-o", "--output", type=OUTPUT, required=True, help="The file to write.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


class Assignment(click.ParamType):  # type: ignore[type-arg]  # generic only in newer versions of click
    """`KEY=VALUE`, split at the first `=`."""

    name = "KEY=VALUE"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, str]:
        key, equals, rest = value.partition("=")
        if not (key and equals):
            self.fail(f"expected {(param and param.metavar) or self.name}, found {value!r}", param, ctx)
        return key, rest


_SIZE: Any = click.IntRange(0, 2**63 - 1)


def _sizes(ctx: click.Context, param: click.Parameter, pairs: tuple[tuple[str, str], ...]) -> dict[str, int]:
    return {name: _SIZE(size, param, ctx) for name, size in pairs}


dim_option = click.option(
    "--dim",
    "dims",
    type=Assignment(),
    metavar="NAME=SIZE",
    multiple=True,
    callback=_sizes,
    help="Give a symbolic dimension a size. May be repeated.",
)
assume_option = click.option(
    "--assume",
    metavar="FACT",
    multiple=True,
    help="Take a fact about sizes as true, such as 'seq >= 1'. May be repeated.",
)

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


def pairs_option(
    flag: str, name: str, metavar: str, help: str, callback: Any = _mapping
) -> Callable[[_F], _F]:
    return click.option(
        flag, name, type=Assignment(), metavar=metavar, multiple=True, callback=callback, help=help
    )


shape_option = pairs_option(
    "--shape", "shapes", "INPUT=DIM,...", "Give an input a shape of sizes, names and ?.", _shapes
)
