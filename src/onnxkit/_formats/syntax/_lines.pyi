from collections.abc import Callable, Container, Iterable

NODES: str
"""Stands for plain nodes: `[name] y = d.Op <axis = 1> (x)`, with no escape, comment, overload or subgraph."""
VALUES: str
"""Stands for plain values with commas between: `float[n, 3] x, int64 y`."""
NUMBERS: str
"""Stands for what looks like a list of numbers, with its braces."""

def cut_runs(text: str, encode: Callable[[bytes], bytes]) -> tuple[str, list[bytes]]:
    """The text with a marker in place of each run, and the runs. One with a marker as a token is not cut.

    Nodes and values come as the `node` and `value_info` of an encoded `GraphProto`, and numbers as text.
    `encode` is given each distinct `<...>` or type once, and gives a node or a value with only that.
    """

def read_numbers(text: bytes, kind: str, read_tie: Callable[[str], float]) -> bytearray | None:
    """The contents of a field of this kind, from `{1, 2}`. None if a number is faulty or spelt oddly.

    `read_tie` is for a number whose double lies halfway between two 32-bit floats.
    """

def join_nodes(
    names: Iterable[tuple[str, tuple[str, ...], tuple[str, ...]]],
    calls: Iterable[tuple[str, str]],
    indent: str,
    reserved: Container[str],
    print_string: Callable[[str], str],
) -> str:
    """A line for each node, from its name, outputs and inputs, and the text before and after its inputs.

    Names that are not words, or are `reserved`, get quotes. `print_string` spells those that need more.
    """
