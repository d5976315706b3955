"""`onnxkit alias`"""

import click

from onnxkit._alias import environment
from onnxkit._cli.options import json_option
from onnxkit._cli.terminal import print_json, say


@click.group("alias")
def command() -> None:
    """Make `import onnx` give onnxkit, in programs that you do not change.

    \b
    Examples:
      onnxkit alias run -- onnxslim model.onnx slim.onnx
      onnxkit alias on
    """


@command.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def run(words: tuple[str, ...]) -> None:
    """Run one command, and its child processes, under the alias.

    The exit status is the command's. Nothing is written to the environment.

    \b
    Example:
      onnxkit alias run -- optimum-cli export onnx -m openai/whisper-tiny out
    """
    environment.run(words)


@command.command("on")
def on() -> None:
    """Turn the alias on for every program of this Python environment.

    The files of an installed onnx stay as they are.

    \b
    Example:
      onnxkit alias on
    """
    environment.turn_on()
    _print_status(environment.status())


@command.command("off")
def off() -> None:
    """Remove all that `alias on` has written.

    \b
    Example:
      onnxkit alias off
    """
    environment.turn_off()
    _print_status(environment.status())


@command.command("status")
@json_option
def status(as_json: bool) -> None:
    """Say whether the alias is on in this Python environment.

    \b
    Example:
      onnxkit alias status
    """
    (print_json if as_json else _print_status)(environment.status())


def _print_status(found: environment.Status) -> None:
    say(f"The alias is {'on' if found.on else 'off'} in {found.site_packages}")
    real = found.installed_onnx and f"onnx {found.installed_onnx}"
    if found.on:
        say(f"`import onnx` gives onnxkit{f', and not the installed {real}' if real else ''}.")
    else:
        say(f"`import onnx` gives {real}." if real else "onnx is not installed.")
