"""The range, mean and histogram of each weight, from all its elements, a piece at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

from onnxkit._graph import values_of
from onnxkit._proto import SparseTensorProto, TensorProto
from onnxkit._reports.subject import Opened
from onnxkit._storage import external_fault, external_tensors, holds_data, is_external
from onnxkit._storage.external import DataFolder, load_tensors
from onnxkit._tensors import CHUNK, DTYPES, Array, data_fault, element_chunks, np, sample_elements
from onnxkit._viewer import phrases
from onnxkit._viewer.scene import Held, Signal
from onnxkit._wording import human_size
from onnxkit.errors import TensorError

BUDGET = 1_000_000_000
"""How many elements a page reads in all."""
_UNPACKING_COST = 8  # A packed code takes about as long as this many plain elements.
_BINS = 32

_Pieces: TypeAlias = Callable[[], Iterable[Array]]
_Card: TypeAlias = dict[str, Any]
"""Rows for the side panel, and the heights of the histogram's bars in percent."""


def map_data_files(opened: Opened) -> None:
    """Give a model that was opened without its external data all of it that is there."""
    if path := opened.path:
        waiting = (tensor for tensor in external_tensors(opened.model) if not holds_data(tensor))
        sound = [tensor for tensor in waiting if not external_fault(tensor, path)]
        load_tensors(sound, DataFolder.of(path), mapped=True)


def describe_weights(signals: Iterable[Signal]) -> dict[Signal, _Card]:
    """The smallest come first, so that only the largest are estimated when the budget runs out."""
    tensors = {signal: signal.held for signal in signals if signal.held}
    distinct = {id(held.tensor): held for held in tensors.values()}
    cards, left = {}, BUDGET
    for held in sorted(distinct.values(), key=_effort):
        left -= _effort(held)
        cards[id(held.tensor)] = _card(held, read_all=left >= 0 or held.weight.elements <= CHUNK)
    return {signal: cards[id(held.tensor)] for signal, held in tensors.items()}


def _effort(held: Held) -> int:
    return held.weight.elements * (_UNPACKING_COST if held.is_packed else 1)


def _card(held: Held, *, read_all: bool) -> _Card:
    stored, weight, tensor = held.tensor, held.weight, values_of(held.tensor)
    is_sparse = isinstance(stored, SparseTensorProto)
    rows = [
        ("stored" if is_sparse else "elements", f"{weight.elements:,}"),
        ("size", human_size(weight.bytes)),
    ]
    if is_external(tensor) and not holds_data(tensor):  # The checker's findings say why.
        return {"rows": [*rows, ("data", "not available")]}
    if not held.is_packed and (contents := phrases.contents(stored)):
        rows.append(("values", contents))
    element = DTYPES.get(tensor.data_type)
    if element is None or element.kind in ("string", "complex") or not weight.elements or data_fault(tensor):
        return {"rows": rows}

    pieces: _Pieces
    if dequantizer := held.dequantizer:
        rows.append(("figures", "dequantized"))
        pieces, dtype = lambda: islice(dequantizer.chunks(), None if read_all else 1), TensorProto.FLOAT
    elif held.is_packed:
        return {"rows": [*rows, ("data", "packed")]}
    else:
        dtype = tensor.data_type
        pieces = partial(element_chunks, tensor) if read_all else [sample_elements(tensor)].__iter__
    unstored = max(math.prod(stored.dims) - weight.elements, 0) if is_sparse and read_all else 0
    try:
        with np.errstate(all="ignore"):
            return _with_figures(rows, _survey(pieces, unstored), dtype, is_exact=read_all)
    except TensorError:
        return {"rows": [*rows, ("data", "not available")]}


@dataclass
class _Survey:
    """All but the counts are of the finite elements."""

    count: int = 0
    nans: int = 0
    infinities: int = 0
    zeros: int = 0
    low: float = math.inf
    high: float = -math.inf
    mean: float = 0
    deviation: float = 0
    bins: Array | None = None


def _survey(pieces: _Pieces, unstored_zeros: int) -> _Survey:
    """One pass finds the range, and a second the spread within it."""
    found = _Survey(count=unstored_zeros, zeros=unstored_zeros)
    if unstored_zeros:
        found.low = found.high = 0
    for piece in map(_plain, pieces()):
        found.count += len(piece)
        found.zeros += int(np.count_nonzero(piece == 0))
        low, high = piece.min().item(), piece.max().item()
        if not (math.isfinite(low) and math.isfinite(high)):
            found.nans += int(np.count_nonzero(np.isnan(piece)))
            found.infinities += int(np.count_nonzero(np.isinf(piece)))
            finite = piece[np.isfinite(piece)]
            low, high = finite.min(initial=math.inf).item(), finite.max(initial=-math.inf).item()
        found.low, found.high = min(found.low, low), max(found.high, high)
    if float(found.low) < float(found.high):
        _add_spread(found, pieces, unstored_zeros)
    else:
        found.mean = found.low
    return found


def _add_spread(found: _Survey, pieces: _Pieces, unstored_zeros: int) -> None:
    unit = float(max(-found.low, found.high))  # In units of the largest magnitude, nothing overflows.
    start = found.low / unit
    bin_width = (found.high / unit - start) / _BINS or 1.0
    counts = np.zeros(_BINS + 1)
    total = squares = 0.0  # The squares are of distances from the start, which lose no digits to an offset.
    if unstored_zeros:
        counts[int(-start / bin_width)] = unstored_zeros
        squares = unstored_zeros * start**2
    distances = unstored_zeros * -start
    for piece in map(_plain, pieces()):
        scaled = (piece[np.isfinite(piece)] if found.nans or found.infinities else piece).astype(np.float64)
        scaled /= unit
        total += float(scaled.sum())
        scaled -= start
        distances += float(scaled.sum())
        squares += float(np.einsum("i,i", scaled, scaled))
        scaled /= bin_width
        counts += np.bincount(scaled.astype(np.intp), minlength=_BINS + 1)
    finite = found.count - found.nans - found.infinities
    found.mean = total / finite * unit
    found.deviation = math.sqrt(max(squares / finite - (distances / finite) ** 2, 0)) * unit
    counts[-2] += counts[-1]  # The largest elements lie on the edge of the last bin.
    found.bins = counts[:-1]


def _plain(piece: Array) -> Array:
    """In a type that holds every element exactly, and that NumPy is quick with."""
    return piece if piece.dtype.kind in "iu" or piece.dtype.itemsize >= 4 else piece.astype(np.float32)


def _with_figures(rows: list[tuple[str, str]], found: _Survey, dtype: int, *, is_exact: bool) -> _Card:
    about, at_most, at_least = ("", "", "") if is_exact else ("≈ ", "≤ ", "≥ ")
    if not is_exact:
        rows.append(("estimated from", f"{found.count:,}"))
    faults = {"NaN": found.nans, "infinite": found.infinities}
    rows += [(name, f"{at_least}{count:,}") for name, count in faults.items() if count]
    if found.low > found.high:
        return {"rows": rows}
    if found.low == found.high and is_exact and not any(faults.values()):
        return {"rows": [*rows, ("all equal to", phrases.exact(found.low, dtype))]}
    rows += [
        ("min", at_most + _bound(found.low, 5)),
        ("max", at_least + _bound(found.high, 5)),
        ("mean", f"{about}{found.mean:.5g}"),
        ("deviation", f"{about}{found.deviation:.5g}"),
        ("zeros", about + _share(found.zeros, found.count)),
    ]
    if found.bins is None:
        return {"rows": rows}
    bars = np.ceil(100 * found.bins / found.bins.max()).astype(int).tolist()
    return {"rows": rows, "bars": bars, "range": [about + _bound(end, 3) for end in (found.low, found.high)]}


def _bound(number: float, digits: int) -> str:
    return str(number) if isinstance(number, int) else f"{number:.{digits}g}"


def _share(part: int, whole: int) -> str:
    """Never rounded to none or to all."""
    text = f"{part / whole:.1%}"
    return {"0.0%": "< 0.1%", "100.0%": "> 99.9%"}.get(text, text) if 0 < part < whole else text
