"""How far one value is from another, and what one value holds."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from onnxkit._shapes import format_shape
from onnxkit._tensors import Array, element_type_of, np
from onnxkit._wording import counted

_STEP = 1 << 18  # Elements at a time, since each is widened to 64 bits.
_FILL_BITS = 10
_EXPONENTS = 1025


class Gap(NamedTuple):
    """The errors are None where the elements cannot be set side by side."""

    max_error: float | None = 0.0
    relative_error: float | None = 0.0
    cosine: float | None = 1.0
    reason: str = ""
    """Why the values differ whatever the tolerance."""

    @property
    def size(self) -> float:
        """The relative error, for ranking."""
        return math.inf if self.relative_error is None else self.relative_error

    def exceeds(self, tolerance: float) -> bool:
        return bool(self.reason) or not self.size <= tolerance


def incomparable(reason: str) -> Gap:
    return Gap(None, None, None, reason)


def worst(gaps: Iterable[Gap]) -> Gap:
    """The worst of each figure."""
    gaps = list(gaps)
    reason = next((gap.reason for gap in gaps if gap.reason), "")
    if any(gap.relative_error is None for gap in gaps):
        return incomparable(reason)
    cosines = [gap.cosine for gap in gaps if gap.cosine is not None]
    return Gap(
        max((gap.max_error or 0.0 for gap in gaps), default=0.0),
        max((gap.size for gap in gaps), default=0.0),
        min(cosines, default=1.0) if len(cosines) == len(gaps) else None,
        reason,
    )


def relative_error(reference: Mapping[str, Any], found: Mapping[str, Any]) -> float:
    """The largest over the reference's values. Infinite if one is missing, or has another shape or NaNs."""
    gaps = (gap_between(v, found[name]).size if name in found else math.inf for name, v in reference.items())
    return max(gaps, default=0.0)


def gap_between(a: Any, b: Any) -> Gap:
    """Compare values of any kind. The widths of their element types make no difference."""
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return worst(map(gap_between, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        if a.keys() != b.keys():
            return incomparable("the maps have other keys")
        return gap_between(np.array(list(a.values())), np.array([b[key] for key in a]))
    if a is None and b is None:
        return Gap()
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.shape == b.shape):
        return incomparable(f"{type_text(a)} against {type_text(b)}")
    if kind_of(a) != kind_of(b):
        return incomparable(f"{type_text(a)} against {type_text(b)}")
    if kind_of(a) == "float":
        return _float_gap(a, b)
    unequal = np.count_nonzero(a != b)
    if not unequal:
        return Gap()
    reason = f"{unequal:,} of {counted(a.size, 'element')} differ"
    return incomparable(reason) if kind_of(a) == "string" else _float_gap(a, b)._replace(reason=reason)


def kind_of(value: Any) -> str:
    """Values of one kind can be compared."""
    if not isinstance(value, np.ndarray):
        return type(value).__name__
    kind = element_type_of(value.dtype).kind
    return {"complex": "float", "uint": "int"}.get(kind, kind)


def type_text(value: Any) -> str:
    """`float32[2, 3]`, `sequence of 4`."""
    if isinstance(value, np.ndarray):
        return element_type_of(value.dtype).name + format_shape(value.shape)
    if value is None:
        return "empty optional"
    return f"{'map' if isinstance(value, dict) else 'sequence'} of {len(value):,}"


def arrays_in(value: Any) -> Iterator[Array]:
    if isinstance(value, list):
        for item in value:
            yield from arrays_in(item)
    elif value is not None:
        yield np.array(list(value.values())) if isinstance(value, dict) else value


class Contents(NamedTuple):
    """The range and the mean are those of the finite numbers, and None if there are none."""

    elements: int
    nans: int
    infinities: int
    minimum: float | None
    maximum: float | None
    mean: float | None


def contents_of(value: Any) -> Contents:
    elements = nans = infinities = 0
    lows, highs, totals = [], [], []
    for array in arrays_in(value):
        elements += array.size
        for piece in _pieces(array) if kind_of(array) != "string" else ():
            finite = piece[np.isfinite(piece)]
            missing = int(np.count_nonzero(np.isnan(piece)))
            nans, infinities = nans + missing, infinities + piece.size - finite.size - missing
            if finite.size:
                lows.append(float(finite.min()))
                highs.append(float(finite.max()))
                totals.append(float(np.sum(finite / finite.size)) * finite.size)
    if not totals:
        return Contents(elements, nans, infinities, None, None, None)
    return Contents(
        elements, nans, infinities, min(lows), max(highs), sum(totals) / max(elements - nans - infinities, 1)
    )


def faults_in(value: Any) -> set[str]:
    """Which of "nan" and "overflow" a value shows."""
    found = set()
    for array in arrays_in(value):
        if kind_of(array) == "float" and not np.isfinite(array).all():
            found |= {kind for kind, test in (("nan", np.isnan), ("overflow", np.isinf)) if test(array).any()}
    return found


def _pieces(array: Array) -> Iterator[Array]:
    flat = array.reshape(-1)
    flat = flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat
    return (flat[start : start + _STEP].astype(np.float64) for start in range(0, flat.size, _STEP))


def _float_gap(a: Array, b: Array) -> Gap:
    if a.dtype == b.dtype and np.array_equal(a, b):
        return Gap()
    whole, rest = _Sums(), _Sums()
    with np.errstate(all="ignore"):
        fill = _smallest_fill(a)
        for x, y in zip(_pieces(a), _pieces(b), strict=False):
            finite = np.isfinite(x) & np.isfinite(y)
            if not (finite.all() or ((x == y) | finite | (np.isnan(x) & np.isnan(y))).all()):
                return Gap(math.inf, math.inf, None, _describe_faults(a, b))
            whole.add(*((x, y) if finite.all() else (x[finite], y[finite])))
            if fill is not None:
                ordinary = np.abs(x) < fill
                rest.add(x[ordinary], y[ordinary])
    if (gap := rest.gap()).size == math.inf:  # Beside the fill there are only zeros, as in a mask itself.
        gap = gap._replace(relative_error=gap.max_error, cosine=1.0)
    return worst([whole.gap(), gap])


def _smallest_fill(array: Array) -> float | None:
    """From where on the elements are like the -1e9 of masked scores, which would hide the others' errors."""
    if array.dtype.kind == "c":
        return None
    # All that is below 1 counts as one size, 0 included.
    counts = sum(
        np.bincount(np.frexp(piece[np.isfinite(piece)])[1].clip(0), minlength=_EXPONENTS)
        for piece in _pieces(array)
    )
    exponents = np.flatnonzero(counts)
    beyond_a_gap = exponents[1:][np.diff(exponents) >= _FILL_BITS]
    return 2.0 ** (int(beyond_a_gap[0]) - 1) if beyond_a_gap.size else None


class _Sums:
    """Norms, kept in a unit that grows with the elements, so that no square overflows or vanishes."""

    def __init__(self) -> None:
        self.unit = self.max_error = 0.0
        self.products = np.zeros(4)

    def add(self, x: Array, y: Array) -> None:
        unit = max(self.unit, float(np.abs(x).max(initial=0)), float(np.abs(y).max(initial=0)))
        if not unit:
            return
        self.max_error = max(self.max_error, float(np.abs(x - y).max(initial=0)))
        x, y = x / unit, y / unit
        errors = x - y
        # Not `np.dot`, whose threads cost more than they save on a piece.
        products = [np.einsum("i,i", *pair) for pair in ((x, x), (y, y), (x, y), (errors, errors))]
        self.products = self.products * (self.unit / unit) ** 2 + products
        self.unit = unit

    def gap(self) -> Gap:
        xx, yy, xy, errors = map(float, self.products)
        if not self.max_error:
            return Gap()
        cosine = max(-1.0, min(1.0, xy / math.sqrt(xx) / math.sqrt(yy))) if xx and yy else None
        return Gap(self.max_error, math.sqrt(errors / xx) if xx else math.inf, cosine)


def _describe_faults(a: Array, b: Array) -> str:
    first, second = contents_of(a), contents_of(b)
    if first.nans != second.nans:
        return f"NaN in {counted(first.nans, 'element')} of A and {second.nans:,} of B"
    if first.infinities != second.infinities:
        return f"infinity in {counted(first.infinities, 'element')} of A and {second.infinities:,} of B"
    return "NaN or infinity in other places, or of the other sign"
