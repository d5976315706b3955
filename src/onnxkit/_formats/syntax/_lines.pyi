from collections.abc import Callable, Container, Iterable

def cut_plain_nodes(
    text: str, marker: str, encode_attributes: Callable[[bytes], bytes]
) -> tuple[str, list[bytes]]:
    """The text with a marker in place of each run of plain nodes, and each run as an encoded `GraphProto`.

    A plain node is `[name] y = domain.Op <axis = 1> (x)`, with no escape, comment, overload or subgraph.
    `encode_attributes` is given each distinct `<...>` once, and gives a `NodeProto` with only those.
    The marker is an ASCII character that starts no token. A text that has it as a token is not cut.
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
