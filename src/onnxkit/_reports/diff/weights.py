"""Pairs the constants of two bodies whose nodes are paired, and compares them."""

from collections.abc import Iterator
from itertools import chain, product

from onnxkit._proto import TensorProto
from onnxkit._reports.diff.matching import Matching
from onnxkit._reports.diff.originals import Loss, find_originals, is_float, loss_between
from onnxkit._reports.diff.results import TensorChange
from onnxkit._reports.diff.sides import Side
from onnxkit._reports.diff.values import are_same, errors_between, type_text
from onnxkit._reports.stored import values_of


def pair_weights(matching: Matching) -> None:
    """The surest evidence first: place and name, place and values, name, quantization, place."""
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
    for old, new in _quantized_pairs(a, old_names, b, new_names):
        matching.pair_values(old, new)
    old_names, new_names = unpaired()
    for new, old in _quantized_pairs(b, new_names, a, old_names):
        matching.pair_values(old, new)
    for old, new in places:
        matching.pair_values(old, new)


def _past_lone_nodes(a: Side, b: Side, read: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """The constants that would be in one place, were it not for nodes that were added or removed."""
    for old, new in read:
        if a.unmatched_producer(old) is not None or b.unmatched_producer(new) is not None:
            olds = (name for name in a.sources(old) if name in a.constants)
            yield from product(olds, (name for name in b.sources(new) if name in b.constants))


def _quantized_pairs(
    plain: Side, plain_names: list[str], packed: Side, packed_names: list[str]
) -> Iterator[tuple[str, str]]:
    candidates = ((name, plain.constants[name]) for name in plain_names)
    floats = {
        name: tensor for name, tensor in candidates if isinstance(tensor, TensorProto) and is_float(tensor)
    }
    narrow = [name for name in packed_names if not is_float(packed.constants[name])] if floats else []
    weights = {name: weight for name in narrow if (weight := packed.dequantizer(name))}
    return find_originals(plain, floats, packed, weights)


def compare_weights(a: Side, old: str, b: Side, new: str) -> TensorChange | None:
    first, second = a.constants[old], b.constants[new]
    if are_same(first, second):
        return None
    loss = None
    if values_of(first).data_type != values_of(second).data_type:
        loss = _loss(a, old, b, new, original_first=True) or _loss(b, new, a, old, original_first=False)
    errors = loss.errors if loss else errors_between(first, second)
    return TensorChange(
        name=old,
        other_name=new,
        before=type_text(first),
        after=type_text(second),
        max_error=errors.largest,
        relative_error=errors.relative,
        dequantized=loss is not None,
        transposed=loss is not None and loss.transposed,
    )


def _loss(plain: Side, name: str, packed: Side, packed_name: str, *, original_first: bool) -> Loss | None:
    original, codes = plain.constants[name], packed.constants[packed_name]
    if not (isinstance(original, TensorProto) and is_float(original)) or is_float(codes):
        return None
    weight = packed.dequantizer(packed_name)
    return None if weight is None else loss_between(original, weight, original_first=original_first)
