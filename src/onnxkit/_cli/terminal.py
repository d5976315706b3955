"""All that commands print goes through here, so that strings from a model stay text."""

import dataclasses
import json
import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from onnxkit._wording import printable


def say(line: str = "", **style: Any) -> None:
    """Print one line of the result, in an optional `click.style`."""
    click.echo(styled(line, **style))


def styled(text: str, **style: Any) -> str:
    """Escape `text`, and colour it unless the user has asked for no colour."""
    text = printable(text)
    return click.style(text, **style) if style and not os.environ.get("NO_COLOR") else text


def note(line: str) -> None:
    """Print a remark that is not part of the result."""
    click.echo(printable(line), err=True)


def describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return printable(f"{error.filename}: {error.strerror}")
    return "\n".join(map(printable, str(error).split("\n")))


def print_json(report: Any) -> None:
    """Print dataclasses and plain data as strict JSON, which spells NaN and infinity as strings."""
    click.echo(json.dumps(_plain(report), indent=2))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return printable(value)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """Show the activity and its time on a terminal's stderr, once it has lasted a second."""
    if not sys.stderr.isatty():
        yield
        return
    done = threading.Event()

    def tick() -> None:
        seconds = 0
        while not done.wait(1):
            seconds += 1
            click.echo(f"\r{printable(activity)[:70]}… {seconds} s", err=True, nl=False)
        if seconds:
            click.echo("\r\x1b[K", err=True, nl=False)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
