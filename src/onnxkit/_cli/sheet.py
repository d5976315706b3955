"""The layout of reports: labelled sections of aligned rows, fitted to the terminal or to 80 columns."""

import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Sequence

import click

from onnxkit._cli.terminal import styled
from onnxkit._wording import printable

_LABEL_WIDTH = 10
_GAP = "  "
_NARROWEST_COLUMN = 12


def page_width() -> int:
    return max(shutil.get_terminal_size().columns, 60) if sys.stdout.isatty() else 80


def _room() -> int:
    return page_width() - _LABEL_WIDTH


def section(label: str, lines: Iterable[str], colour: str = "cyan") -> None:
    """Print lines beside a label, or nothing if there are none."""
    for line in lines:
        click.echo((styled(label.ljust(_LABEL_WIDTH), bold=True, fg=colour) + printable(line)).rstrip())
        label = ""


def wrapped(text: str, most_lines: int | None = None, indent: int = 0) -> list[str]:
    # No more can show, and textwrap is slow on a megabyte of metadata.
    text = text if most_lines is None else text[: 2 * most_lines * _room()]
    return textwrap.wrap(
        printable(text), _room() - indent, max_lines=most_lines, placeholder=" …", break_on_hyphens=False
    )


def whole_lines(text: str, indent: int = _LABEL_WIDTH) -> list[str]:
    """Lines that leave nothing out, for names that a reader may want to search for."""
    return textwrap.wrap(printable(text), page_width() - indent, break_on_hyphens=False)


def listed(items: Sequence[str], most_lines: int) -> list[str]:
    """Items between commas, of which none is split, and a count of those that do not fit."""
    lines: list[list[str]] = [[]]
    for position, item in enumerate(items):
        item = shortened(printable(item), _room() - 20)
        rest = len(items) - position - 1
        on_last_line = len(lines) == most_lines
        ending = f", and {rest:,} more" if on_last_line and rest else ","
        if len(", ".join([*lines[-1], item]) + ending) <= _room():
            lines[-1].append(item)
        elif on_last_line:
            lines[-1].append(f"and {rest + 1:,} more")
            break
        else:
            lines.append([item])
    return ",\n".join(map(", ".join, lines)).splitlines()


def aligned(
    rows: Sequence[Sequence[str]], *, right: Collection[int] = (), most: int | None = None
) -> list[str]:
    """Rows in columns, of which the widest are shortened to fit. `right` lists those of numbers."""
    hidden = len(rows) - most + 1 if most is not None and len(rows) > most else 0
    cells = [[printable(cell) for cell in row] for row in rows[: len(rows) - hidden]]
    widths = [min(max(map(len, column)), _room()) for column in zip(*cells, strict=True)]
    gaps = len(_GAP) * (sum(map(bool, widths)) - 1)
    while sum(widths) + gaps > _room() and max(widths) > _NARROWEST_COLUMN:
        widths[widths.index(max(widths))] -= 1
    lines = [
        _GAP.join(
            cell.rjust(width) if column in right else shortened(cell, width).ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
            if width
        )
        for row in cells
    ]
    return [*lines, f"and {hidden:,} more"] if hidden else lines


def shortened(text: str, width: int) -> str:
    """Cut out the middle, since names tend to differ at either end."""
    if len(text) <= width:
        return text
    head = (width - 1) // 2
    return f"{text[:head]}…{text[len(text) - (width - 1 - head) :]}"


def shape_text(shape: Iterable[int | str | None] | None) -> str:
    return "" if shape is None else f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"
