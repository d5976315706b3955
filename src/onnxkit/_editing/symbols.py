"""The names of sizes, which are shared by a whole model and may stand inside formulas."""

from collections.abc import Mapping
from typing import TypeAlias

from onnxkit._proto import Message, SimpleShardedDimProto, TensorShapeProto
from onnxkit._shapes import UNKNOWN, Dim, parse_dim, substitute, symbol, symbols_of
from onnxkit._wire import find_all
from onnxkit._wording import quoted
from onnxkit.errors import EditError

Size: TypeAlias = TensorShapeProto.Dimension | SimpleShardedDimProto

LARGEST_SIZE = 2**63 - 1


def sizes_in(root: Message, having: str | None = None) -> list[Size]:
    return [
        *find_all(root, TensorShapeProto.Dimension, having),
        *find_all(root, SimpleShardedDimProto, having),
    ]


def write_size(size: Size, dim: Dim) -> None:
    if isinstance(dim, int):
        size.dim_value = dim
    elif dim is UNKNOWN:
        size.ClearField("dim_value")
        size.ClearField("dim_param")
    else:
        size.dim_param = str(dim)


class Symbols:
    """What each `dim_param` at or below some messages means."""

    def __init__(self, *roots: Message) -> None:
        self._sizes = [size for root in roots for size in sizes_in(root, "dim_param")]
        texts = dict.fromkeys(size.dim_param for size in self._sizes)
        self.meanings = {text: _read(text, texts) for text in texts if text and isinstance(text, str)}

    @property
    def names(self) -> list[str]:
        """Each whole `dim_param`, and each name in a formula."""
        inside = (name for dim in self.meanings.values() for name in sorted(symbols_of(dim)))
        return list(dict.fromkeys([*self.meanings, *inside]))

    def replace(self, dims: Mapping[str, Dim]) -> None:
        """Put dimensions in the place of names, all at once, and simplify the formulas."""
        changes = {}
        for text, old in self.meanings.items():
            new = dims[text] if text in dims else substitute(old, dims)
            if isinstance(new, int) and not 0 <= new <= LARGEST_SIZE:
                raise EditError(f"The dimension {quoted(text)} would be {new:,}, which no size can be.")
            if new != old:
                changes[text] = new
        for size in self._sizes:
            if size.dim_param in changes:
                write_size(size, changes[size.dim_param])


def _read(text: str, others: Mapping[str, None]) -> Dim:
    """`batch-size` is a name, unless `batch` and `size` are. Our own spelling is always a formula."""
    dim = parse_dim(text)
    is_formula = str(dim) == text or symbols_of(dim) <= others.keys()
    return dim if is_formula and not isinstance(dim, int) else symbol(text)
