"""The arguments and options that commands share."""

import contextlib
import os
import sys
from pathlib import Path
from typing import Any

import click

# Nothing is checked here: the loader says better what is wrong with a file, and that is exit 1.
PATH = click.Path(path_type=Path, readable=False)


class _Output(click.Path):
    """A file to write. If that is stdout, all that the command prints goes to stderr."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        with contextlib.suppress(OSError):
            if ctx and value != os.devnull and os.path.samestat(Path(value).stat(), os.fstat(1)):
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
