"""The layout of reports: labelled sections of aligned rows, fitted to the terminal or to 80 columns."""

import re
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Sequence

import click

from onnxkit._cli.terminal import styled
from onnxkit._wording import printable

_LABEL_WIDTH = 10
_GAP = "  "
_NARROWEST_COLUMN = 18
_LONGEST_NAME = 1000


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


def packed(items: Iterable[str]) -> list[str]:
    """Items between spaces, of which none is split, so that each can be copied."""
    lines: list[str] = []
    for item in map(printable, items):
        if lines and len(lines[-1]) + len(item) < _room():
            lines[-1] += f" {item}"
        else:
            lines.append(item)
    return lines


def aligned(
    rows: Sequence[Sequence[str]],
    *,
    right: Collection[int] = (),
    whole: Collection[int] = (),
    most: int | None = None,
) -> list[str]:
    """The lines of `aligned_rows`, and a count of the rows past the `most`."""
    hidden = len(rows) - most + 1 if most is not None and len(rows) > most else 0
    lines = [
        line for row in aligned_rows(rows[: len(rows) - hidden], right=right, whole=whole) for line in row
    ]
    return [*lines, f"and {hidden:,} more"] if hidden else lines


def aligned_rows(
    rows: Sequence[Sequence[str]], *, right: Collection[int] = (), whole: Collection[int] = ()
) -> list[list[str]]:
    """The lines of each row, in columns of which the widest are shortened to fit.

    `right` lists the columns of numbers, and `whole` those of shapes. Neither is ever cut: what does not
    fit goes on in the next line.
    """
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _room()) for column in zip(*cells, strict=True)]
    gaps = len(_GAP) * (sum(map(bool, widths)) - 1)
    flexible = [column for column in range(len(widths)) if column not in right and column not in whole]
    while flexible and sum(widths) + gaps > _room():
        widest = max(flexible, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST_COLUMN:
            break
        widths[widest] -= 1

    def padded(column: int, cell: str) -> str:
        width = widths[column]
        if column in right:
            return cell.rjust(width)
        return (cell if column in whole else shortened(cell, width)).ljust(width)

    def lines_of(row: list[str]) -> list[str]:
        lines: list[str] = []
        for cell in (padded(column, cell) for column, cell in enumerate(row) if widths[column]):
            if not lines:
                lines.append(cell)
            elif len((lines[-1] + _GAP + cell).rstrip()) <= _room():
                lines[-1] += _GAP + cell
            else:
                lines += (line.rjust(_room()) for line in textwrap.wrap(cell.strip(), _room()))
        return lines

    return list(map(lines_of, cells))


def shortened(text: str, width: int) -> str:
    """Cut what lies between a name's numbers, which tell the layer. Prose loses its end."""
    if len(text) <= width:
        return text
    parts = re.split(r"(\D+)", text[:_LONGEST_NAME])
    lengths = {index: len(parts[index]) for index in range(1, len(parts), 2)}
    excess = len(text) - width
    if " " in text.strip() or len(text) > _LONGEST_NAME or excess > sum(lengths.values()) - len(lengths):
        return text[: width - 1] + "…"
    for _ in range(excess):
        # Names differ least at the start, so that goes twice as fast.
        lengths[max(lengths, key=lambda index: (lengths[index] - 1) * (2 if index == 1 else 1))] -= 1
    for index, length in lengths.items():
        if length < len(part := parts[index]):
            head = (length - 1) // 2
            parts[index] = f"{part[:head]}…{part[len(part) - (length - 1 - head) :]}"
    return "".join(parts)


def shape_text(shape: Iterable[int | str | None] | None) -> str:
    return "" if shape is None else f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"
