"""Write docs/reference.md from the public modules and the commands: python tools/generate_reference.py"""

import importlib
import inspect
import pkgutil
from pathlib import Path

import click

import onnxkit
from onnxkit._cli import main

PAGE = Path(__file__).parents[1] / "docs/reference.md"
OPENING = """\
# Reference

Every public name, and every command. Anything not listed here is private. `help()` gives the whole
docstring, and [The messages](messages.md) lists the message classes with their fields.
`tools/generate_reference.py` writes this page.
"""
COMMANDS = """\
## Commands

A command writes only to `-o`. With `--json` it prints one object and nothing else. It exits 0 on
success; 1 on a finding, a difference or a bad file; and 2 on wrong usage. A fault in onnxkit itself
takes one line and exits 1; with `ONNXKIT_TRACEBACK=1` in the environment it gives its traceback.
"""


def public_modules():
    found = (module.name for module in pkgutil.walk_packages(onnxkit.__path__, "onnxkit."))
    modules = [onnxkit, *(importlib.import_module(name) for name in found if "._" not in name)]
    return [module for module in modules if getattr(module, "__all__", None)]


def commands(group=main, parent=None):
    """The context of each command that does work."""
    name = group.name if parent else "onnxkit"
    context = click.Context(group, parent, info_name=name, terminal_width=80, help_option_names=[])
    if not isinstance(group, click.Group):
        return [context]
    children = (group.get_command(context, name) for name in group.list_commands(context))
    return [leaf for child in children for leaf in commands(child, context)]


def is_message_class(value):
    return inspect.isclass(value) and hasattr(value, "SerializeToString")


def plain_signature(function):
    """The parameters without their annotations, and with `...` for a default that is not a literal."""

    class Elided:
        def __repr__(self):
            return "..."

    def plain(parameter):
        is_literal = isinstance(parameter.default, int | float | str | tuple | type | None)
        default = parameter.default if is_literal else Elided()
        return parameter.replace(annotation=parameter.empty, default=default)

    return str(inspect.Signature([plain(p) for p in inspect.signature(function).parameters.values()]))


def entries(module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isfunction(value) or (inspect.isclass(value) and not is_message_class(value)):
            call = name + (plain_signature(value) if inspect.isfunction(value) else "")
            summary = " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())
            yield f"- `{call}`" + (f": {summary}" if summary else "")


def render():
    parts = [OPENING]
    for module in public_modules():
        constants = [f"`{name}`" for name in module.__all__ if not callable(getattr(module, name))]
        listed = [*entries(module), *([f"- Constants: {', '.join(constants)}"] if constants else [])]
        parts.append(f"## `{module.__name__}`\n\n" + "\n".join(listed) + "\n")
    parts.append(COMMANDS)
    for context in commands():
        parts.append(f"### `{context.command_path}`\n\n```text\n{context.get_help()}\n```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8", newline="\n")
