"""Pairs the constants of two bodies whose nodes are paired, and compares them.

A quantized weight is paired with the float one that it was made from, and compared by its real values.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice, product
from typing import NamedTuple

from onnxkit._graph import Stored
from onnxkit._proto import TensorProto
from onnxkit._reports.diff.matching import Matching, Side
from onnxkit._reports.diff.results import TensorChange
from onnxkit._reports.diff.values import Errors, are_same, errors_between, is_numeric, measure
from onnxkit._reports.quantization import Dequantizer, Traced
from onnxkit._reports.subject import Opened, Weight, is_plain_float, weigh
from onnxkit._shapes import format_shape
from onnxkit._tensors import Array, array_chunks, element_chunks, np, to_array
from onnxkit._wording import printable

# What a quantizer puts around the operator that it rewrites.
_GLUE = (
    "DequantizeLinear",
    "QuantizeLinear",
    "Cast",
    "Mul",
    "Add",
    "Sub",
    "Transpose",
    "Reshape",
    "Relu",
    "Clip",
)
_MAX_STEPS = 8
_SAMPLE = 256
_CLOSE = 0.5
"""Unrelated weights are at a relative error of 1.4, and four bits lose about 0.1."""


class Version:
    """One of the two models. It is traced only when a weight that may be quantized has changed."""

    def __init__(self, opened: Opened) -> None:
        self.opened = opened

    def dequantizer(self, side: Side, name: str) -> Dequantizer | None:
        return None if is_float(side.constants[name]) else self._traced.dequantizer(side, name)

    def weigh(self, side: Side, name: str) -> Weight:
        stored = side.constants[name]
        return weigh(name, stored) if is_float(stored) else self._traced.weigh(side, name, stored)

    @cached_property
    def _traced(self) -> Traced:
        return Traced.of(self.opened)


def pair_weights(matching: Matching, versions: tuple[Version, Version]) -> None:
    """The surest evidence first: place and name, place and values, name, quantization, place, precision."""
    a, b = matching.a, matching.b
    if not (a.constants and b.constants):
        return
    read = [slot for i, j in matching.nodes.items() for slot in matching.slots(i, j)] + matching.outputs
    places = [(old, new) for old, new in dict.fromkeys(read) if old in a.constants and new in b.constants]

    def is_free(old: str, new: str) -> bool:
        return old not in matching.values and new not in matching.taken

    for old, new in places:
        if old == new:
            matching.pair_values(old, new)
    for old, new in chain(places, _past_lone_nodes(a, b, read)):
        if is_free(old, new) and are_same(a.constants[old], b.constants[new]):
            matching.pair_values(old, new)
    for name in a.constants.keys() & b.constants.keys():
        matching.pair_values(name, name)

    def unpaired() -> tuple[list[str], list[str]]:
        return (
            [name for name in a.constants if name not in matching.values],
            [name for name in b.constants if name not in matching.taken],
        )

    old_names, new_names = unpaired()
    for old, new in _quantized_pairs(a, old_names, b, new_names, versions[1]):
        matching.pair_values(old, new)
    old_names, new_names = unpaired()
    for new, old in _quantized_pairs(b, new_names, a, old_names, versions[0]):
        matching.pair_values(old, new)
    for old, new in places:
        matching.pair_values(old, new)
    # A weight of another precision stands behind a Cast or a DequantizeLinear.
    for old, new in _past_lone_nodes(a, b, read):
        first, second = a.constants[old], b.constants[new]
        if first.dims == second.dims and is_float(first) == is_float(second) and old in a.weights:
            matching.pair_values(old, new)


def _past_lone_nodes(a: Side, b: Side, read: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """The constants that would be in one place, were it not for nodes that were added or removed."""
    for old, new in read:
        if a.unmatched_producer(old) is not None or b.unmatched_producer(new) is not None:
            olds = (name for name in a.sources(old) if name in a.constants)
            yield from product(olds, (name for name in b.sources(new) if name in b.constants))


def _quantized_pairs(
    plain: Side, plain_names: list[str], packed: Side, packed_names: list[str], version: Version
) -> Iterator[tuple[str, str]]:
    candidates = ((name, plain.constants[name]) for name in plain_names)
    floats = {
        name: tensor for name, tensor in candidates if isinstance(tensor, TensorProto) and is_float(tensor)
    }
    weights = {
        name: weight for name in packed_names if floats and (weight := version.dequantizer(packed, name))
    }
    return find_originals(plain, floats, packed, weights)


def compare_weights(
    matching: Matching, versions: tuple[Version, Version], old: str, new: str
) -> TensorChange | None:
    a, b = matching.a, matching.b
    first, second = a.constants[old], b.constants[new]
    if are_same(first, second):
        return None
    before, after = versions[0].weigh(a, old), versions[1].weigh(b, new)
    is_packed = (before, after) != (weigh(old, first), weigh(new, second))
    loss = None
    if is_packed or before.type != after.type:
        loss = _loss(versions[0].dequantizer(a, old) or first, versions[1].dequantizer(b, new) or second)
    # The distance between bytes of packed codes means nothing.
    errors = loss.errors if loss else Errors() if is_packed else errors_between(first, second)
    return TensorChange(
        name=old,
        other_name=new,
        before=before.type + format_shape(before.shape),
        after=after.type + format_shape(after.shape),
        max_error=errors.largest,
        relative_error=errors.relative,
        dequantized=loss is not None,
        transposed=loss is not None and loss.transposed,
    )


def _loss(first: Stored | Dequantizer, second: Stored | Dequantizer) -> Loss | None:
    match first, second:
        case TensorProto(), Dequantizer() if is_float(first):
            return loss_between(first, second, original_first=True)
        case Dequantizer(), TensorProto() if is_float(second):
            return loss_between(second, first, original_first=False)
        case Dequantizer(), Dequantizer() if first.shape == second.shape:
            return Loss(measure(first.chunks(), second.chunks()), transposed=False)
    return None


class Loss(NamedTuple):
    errors: Errors
    transposed: bool


def is_float(stored: Stored) -> bool:
    return isinstance(stored, TensorProto) and is_plain_float(stored.data_type) and is_numeric(stored)


def loss_between(original: TensorProto, quantized: Dequantizer, *, original_first: bool) -> Loss | None:
    """None if their shapes do not fit. A square matrix is taken whichever way round is nearer."""

    def errors(transposed: bool, most_pieces: int | None = None) -> Errors:
        pair = [islice(_elements(original, transposed), most_pieces), islice(quantized.chunks(), most_pieces)]
        return measure(*(pair if original_first else reversed(pair)))

    ways = _orientations(tuple(original.dims), quantized.shape)
    if len(ways) > 1:
        ways.sort(key=lambda transposed: errors(transposed, 1).relative or 0)
    return Loss(errors(ways[0]), ways[0]) if ways else None


def _orientations(original: tuple[int, ...], quantized: tuple[int, ...]) -> list[bool]:
    """Whether the original is transposed, for each way in which it has the quantized shape."""
    swapped = (*original[:-2], *reversed(original[-2:]))
    # A quantizer may join the axes of a filter, or split a row into its blocks.
    is_reshaped = original[:1] == quantized[:1] and math.prod(original) == math.prod(quantized)
    return [False] * is_reshaped + [True] * (len(original) > 1 and swapped == quantized)


def _elements(tensor: TensorProto, transposed: bool) -> Iterator[Array]:
    return array_chunks(to_array(tensor).swapaxes(-1, -2)) if transposed else element_chunks(tensor)


def find_originals(
    plain: Side, floats: dict[str, TensorProto], packed: Side, weights: dict[str, Dequantizer]
) -> Iterator[tuple[str, str]]:
    """Pairs of a float weight and a quantized one, by their place in the graph, names, or values."""
    search = _Search(plain, dict(floats), packed)
    waiting = dict(weights)
    for candidates in search.by_place, search.by_name, search.by_values:
        for name, weight in list(waiting.items()):
            found = next((other for other in candidates(name, weight) if search.fits(other, weight)), None)
            if found is not None:
                del waiting[name], search.floats[found]
                yield found, name


class _Search:
    def __init__(self, plain: Side, floats: dict[str, TensorProto], packed: Side) -> None:
        self._plain, self.floats, self._packed = plain, floats, packed
        self._samples: dict[tuple[int, ...], tuple[list[str], Array]] = {}
        self._by_size: defaultdict[int, list[str]] = defaultdict(list)
        for name, tensor in floats.items():
            self._by_size[math.prod(tensor.dims)].append(name)

    def fits(self, name: str, weight: Dequantizer) -> bool:
        return name in self.floats and bool(_orientations(tuple(self.floats[name].dims), weight.shape))

    def by_place(self, name: str, weight: Dequantizer) -> Iterator[str]:
        """Follow the weight through one operator, to a value that the other model has too."""
        flow, operators_passed = self._packed.flow, 0
        for _ in range(_MAX_STEPS):
            index = next(iter(flow.consumers.get(name, ())), None)
            if index is None:
                return
            operators_passed += self._packed.operators[index][0] not in _GLUE
            name = next(iter(flow.outputs[index]), "")
            if operators_passed > 1:
                return
            if name in self._plain.constants:
                yield name
            if name in self._plain.flow.producer:
                yield from self._plain.flow.reads[self._plain.flow.producer[name]]
                return

    def by_name(self, name: str, weight: Dequantizer) -> Iterator[str]:
        """Quantizers add to a name. The longest that is a word of the other model is tried first."""
        text = printable(name)
        return (text[:end] for end in range(len(text) - 1, 0, -1) if not text[end].isalnum())

    def by_values(self, name: str, weight: Dequantizer) -> Iterator[str]:
        if not math.prod(weight.shape):
            return
        names, samples = self._samples_like(weight.shape)
        with np.errstate(all="ignore"):
            sample = next(weight.chunks())[:_SAMPLE]
            distances = np.linalg.norm(samples - sample, axis=1)
            limit = _CLOSE * np.linalg.norm(sample)
        yield from (names[row] for row in np.argsort(distances, kind="stable") if distances[row] <= limit)

    def _samples_like(self, shape: tuple[int, ...]) -> tuple[list[str], Array]:
        """The first elements of each float weight, in each way in which it has this shape."""
        if shape not in self._samples:
            size = math.prod(shape)
            ways = [
                (name, transposed)
                for name in self._by_size[size]
                if name in self.floats
                for transposed in _orientations(tuple(self.floats[name].dims), shape)
            ]
            samples = np.empty((len(ways), min(size, _SAMPLE)))
            for row, (name, transposed) in enumerate(ways):
                samples[row] = next(_elements(self.floats[name], transposed))[:_SAMPLE]
            self._samples[shape] = [name for name, _ in ways], samples
        return self._samples[shape]
