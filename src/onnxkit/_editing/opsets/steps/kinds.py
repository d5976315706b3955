"""The kinds of step that many operators share."""

import math
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from onnxkit._builders import make_attribute_ref
from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._proto import AttributeProto, TensorProto
from onnxkit._tensors import DTYPES

Change: TypeAlias = Callable[[Draft], None]


class Step(NamedTuple):
    """What a node needs to cross one version of its operator, in each direction. None is nothing."""

    up: Change | None = None
    down: Change | None = None


def is_floating(dtype: int) -> bool:
    return dtype in DTYPES and DTYPES[dtype].kind == "float"


def largest(dtype: int) -> float:
    """The largest finite number of a floating-point type."""
    import ml_dtypes

    return float(ml_dtypes.finfo(DTYPES[dtype].dtype).max)  # type: ignore[no-untyped-call]


def as_float32(number: float) -> float:
    """What a float attribute keeps of a number."""
    try:
        rounded: float = struct.unpack("<f", struct.pack("<f", number))[0]
    except OverflowError:
        return math.copysign(math.inf, number)
    return rounded


# For each type of attribute, the element type of its tensor and the attribute of Constant that takes it.
_AS_TENSOR = {
    AttributeProto.INT: (TensorProto.INT64, "value_int"),
    AttributeProto.INTS: (TensorProto.INT64, "value_ints"),
    AttributeProto.FLOAT: (TensorProto.FLOAT, "value_float"),
    AttributeProto.FLOATS: (TensorProto.FLOAT, "value_floats"),
}


def take_as_tensor(node: Draft, name: str) -> str:
    """Remove an attribute, and return the name of a tensor with its value, or "" if it has none."""
    attr_type = node.schema.attributes[name].type
    dtype, form = _AS_TENSOR[attr_type]
    if node.is_always_passed(name):
        passed = node.attributes[name].ref_attr_name
        node.drop(name)
        reference: dict[str, Any] = {form: make_attribute_ref(form, attr_type, ref_attr_name=passed)}
        return node.before("Constant", opset=12, **reference)
    value = node.pop(name)
    if isinstance(value, tuple):
        return node.constant(name, dtype, [len(value)], value)
    return "" if value is None else node.scalar(name, value, dtype)


def take_like_input(node: Draft, name: str) -> str:
    """Remove a float attribute, and return it as a scalar of the first input's type."""
    if node.value().dtype and not is_floating(node.dtype()):
        raise Refusal(f"its {name} is a float, and its input is not")
    if node.is_always_passed(name):
        return node.cast_like(take_as_tensor(node, name))
    return node.scalar_like(name, node.pop(name))


def take_single(node: Draft, index: int) -> Any:
    """Remove a constant input of one element, and return that."""
    numbers = node.contents(index)
    if len(numbers) != 1:
        raise Refusal(f"its {node.schema.inputs[index].name} must have one element, not {len(numbers)}")
    node.set_input(index, "")
    return numbers[0]


def list_to_input(name: str, index: int) -> Step:
    """A list attribute became an input."""

    def up(node: Draft) -> None:
        node.set_input(index, take_as_tensor(node, name))

    def down(node: Draft) -> None:
        if node.input(index):
            node.set(name, node.contents(index))
            node.set_input(index, "")

    return Step(up, down)


def negative_axes(name: str, *, added: Callable[[Any], int] = lambda value: 0) -> Step:
    """An attribute's axes may now count from the back. `added` gives the number of axes the node adds."""

    def down(node: Draft) -> None:
        if name not in node.attributes or not any(map(_has_negative, node.choices(name))):
            return
        value = node.get(name)
        if isinstance(value, tuple):
            node.set(name, [node.axis(axis, added=added(value)) for axis in value])
        elif value != node.schema.defaults.get(name):
            node.set(name, node.axis(value, added=added(value)))

    return Step(down=down)


def _has_negative(value: int | tuple[int, ...] | None) -> bool:
    return any(axis < 0 for axis in (value if isinstance(value, tuple) else [value or 0]))


def new_values(name: str, *values: str) -> Step:
    """An attribute can take more values."""

    def down(node: Draft) -> None:
        node.require(name, *(item for item in node.choices(name) if item not in values))

    return Step(down=down)


def renamed_values(name: str, **new_names: str) -> Step:
    def renaming(names: dict[str, str]) -> Change:
        def change(node: Draft) -> None:
            if name in node.attributes and not names.keys().isdisjoint(node.choices(name)):
                node.set(name, names[node.get(name)])

        return change

    return Step(renaming(new_names), renaming({new: old for old, new in new_names.items()}))


def was_fixed(name: str, value: Any) -> Step:
    """A new attribute, whose default is not what the operator did before."""

    def down(node: Draft) -> None:
        node.require(name, value)
        node.drop(name)

    return Step(lambda node: node.set(name, value), down)


def old_default(name: str, value: Any) -> Step:
    """An attribute's default changed, or went."""

    def up(node: Draft) -> None:
        if name not in node.attributes:
            node.set(name, value)

    return Step(up, lambda node: node.set(name, node.attributes.get(name) or node.get(name)))


def removed(*names: str) -> Step:
    """Attributes went that had no bearing on the result."""
    return Step(up=lambda node: node.drop(*names))


def now_fixed(name: str, value: Any) -> Step:
    """An attribute went, and the operator does what this value did."""
    return Step(up=was_fixed(name, value).down)


def without_effect(*names: str) -> Step:
    """New attributes that bear only on what is refused anyway, such as new element types."""
    return Step(down=lambda node: node.drop(*names))


def _drop_unit_dilations(node: Draft) -> None:
    if all(set(dilations or ()) <= {1} for dilations in node.choices("dilations")):
        node.drop("dilations")


NEW_DILATIONS = Step(down=_drop_unit_dilations)


def renamed_to(op_type: str) -> Change:
    def change(node: Draft) -> None:
        node.rename(op_type)

    return change


def _refuse(node: Draft) -> None:
    version = node.next_opset if node.opset < node.target else node.schema.since_version
    raise Refusal(f"{node.op_type} was redefined at opset {version}")


REDEFINED = Step(_refuse, _refuse)
"""The two versions have too little in common to convert."""
