"""The `onnxkit` command. Each module of `commands` is one subcommand, imported when it is called."""

import importlib
import os
import pkgutil
import warnings
from typing import Any

import click
from click.exceptions import Exit

from onnxkit._cli import commands, windows
from onnxkit._cli.terminal import describe_error, note
from onnxkit._wording import printable
from onnxkit.errors import OnnxkitError

_TRACEBACK = "ONNXKIT_TRACEBACK"
_LONGEST_DETAIL = 120
# click ends these itself, a closed pipe quietly.
_ENDINGS = (click.ClickException, click.Abort, Exit, BrokenPipeError, KeyboardInterrupt, SystemExit)


def find_command(name: str) -> click.Command | None:
    if name not in _command_names():
        return None
    command: click.Command = importlib.import_module(f"{commands.__name__}.{name}").command
    return command


def _command_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(commands.__path__)]


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        windows.prepare_output()
        # click would expand `?`, `*`, `$NAME` and `%NAME%` in shapes, formulas and metadata too.
        return super().main(*args, windows_expand_args=False, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _command_names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return find_command(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"Warning: {message}")
            try:
                with windows.ending_with_its_pipe():
                    return super().invoke(ctx)
            except _ENDINGS:
                raise
            except (OnnxkitError, OSError) as error:
                raise click.ClickException(describe_error(error)) from error
            except BaseException as error:  # A panic of a library in Rust is no `Exception`.
                if os.environ.get(_TRACEBACK):
                    raise
                raise click.ClickException(_describe_surprise(error)) from error


def _describe_surprise(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory."
    detail = printable(f"{type(error).__name__}: {error}".removesuffix(": "))[:_LONGEST_DETAIL]
    return f"onnxkit has a fault ({detail}). For the details to report, run it again with {_TRACEBACK}=1."


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="onnxkit", prog_name="onnxkit")
def main() -> None:
    """Inspect, check, edit and convert ONNX models of any size.

    \b
    Example:
      onnxkit info model.onnx
    """
