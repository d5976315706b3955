"""The sizes that a caller gives to symbolic dimensions."""

from collections.abc import Mapping, Sequence

from onnxkit._proto import ModelProto
from onnxkit._shapes import Dim, read_type, symbol
from onnxkit._wording import printable, quoted, suggestion
from onnxkit.errors import InferenceError

_MOST_LISTED = 10


def input_symbols(model: ModelProto) -> list[str]:
    """The names of the inputs' dimensions, in the order of first use."""
    names: dict[str, Dim] = {}
    for entry in model.graph.input:
        read_type(entry.type, lambda name: names.setdefault(name, symbol(name)))
    return list(names)


def require_symbols(dims: Mapping[str, int], known: Sequence[str]) -> None:
    """Refuse a size that would be ignored, or that no dimension can have."""
    for name, size in dims.items():
        if name not in known:
            listed = ", ".join(map(printable, list(dict.fromkeys(known))[:_MOST_LISTED])) or "none"
            hint = suggestion(name, known) or f" It has {listed}."
            raise InferenceError(f"The model has no symbolic dimension {quoted(name)}.{hint}")
        if not isinstance(size, int) or size < 0:
            raise InferenceError(f"The size of {quoted(name)} must be an int of 0 or more, not {size!r}.")
