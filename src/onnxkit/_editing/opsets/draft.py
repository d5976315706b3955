"""A node on its way to another opset. Steps read and change the draft, never the model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from onnxkit._builders import get_attribute_value, make_attribute
from onnxkit._editing.opsets.site import Site
from onnxkit._operators import Schema, find_schema
from onnxkit._proto import AttributeProto, TensorProto
from onnxkit._shapes import Dim, Value
from onnxkit._tensors import DTYPES
from onnxkit._wording import quoted

_FLOAT16_OVERFLOW = 65520


class Refusal(Exception):
    """Why a node cannot be converted, as a clause: `its axes are not constant`."""


class Draft:
    """The operator, inputs, outputs and attributes of a node, as they are written at `opset`."""

    def __init__(
        self,
        site: Site,
        op_type: str,
        inputs: Iterable[str],
        outputs: Iterable[str],
        attributes: Iterable[AttributeProto],
        opset: int,
    ) -> None:
        self.site = site
        self.op_type = op_type
        self.inputs = list(inputs)
        self.outputs = list(outputs)
        self.attributes = {attribute.name: attribute for attribute in attributes}
        self.opset = opset
        self.next_opset = opset
        """The opset in which the step at hand writes this node and those that it adds."""
        self.earlier: list[Draft] = []
        self.later: list[Draft] = []

    @property
    def schema(self) -> Schema:
        schema = find_schema(self.op_type, self.opset, self.site.job.domain)
        if schema is None:
            cause = f"opset {self.opset} has no such operator"
            raise Refusal(cause if self.opset else "the model does not import its domain")
        return schema

    @property
    def target(self) -> int:
        return self.site.job.target

    # Attributes

    def choices(self, name: str) -> list[Any]:
        """The attribute's value or default, or None. A reference has one for each way it is called."""
        default = self.schema.defaults.get(name)
        attribute = self.attributes.get(name)
        if attribute is None or not attribute.ref_attr_name:
            return [default if attribute is None else _plain(attribute)]
        given = self.site.resolve(attribute)
        if not given:
            raise Refusal(f"its {name} is left to the function's callers, and there are none")
        if any(item and (item.type != attribute.type or item.ref_attr_name) for item in given):
            raise Refusal(f"a call of the function gives its {name} a value of the wrong type")
        return list(dict.fromkeys(default if item is None else _plain(item) for item in given))

    def get(self, name: str) -> Any:
        """The attribute's one value. Text is `str` and a list is a tuple, as in a schema."""
        value, *others = self.choices(name)
        if others:
            raise Refusal(f"its {name} differs between the calls of the function; inline the function first")
        return value

    def is_always_passed(self, name: str) -> bool:
        """Whether the attribute is a reference to one that no call of the function leaves out."""
        attribute = self.attributes.get(name)
        return bool(attribute and attribute.ref_attr_name and None not in self.site.resolve(attribute))

    def pop(self, name: str) -> Any:
        value = self.get(name)
        self.drop(name)
        return value

    def drop(self, *names: str) -> None:
        for name in names:
            self.attributes.pop(name, None)

    def set(self, name: str, value: Any) -> None:
        if not isinstance(value, AttributeProto):
            is_empty = isinstance(value, list | tuple) and not value
            value = make_attribute(name, value, attr_type=AttributeProto.INTS if is_empty else None)
        self.attributes[name] = value

    def keeps(self, attribute: AttributeProto) -> bool:
        """Whether an attribute of the original node is still wanted as it is."""
        drafted = self.attributes.get(attribute.name)
        return drafted is attribute or drafted == attribute

    def require(self, name: str, *allowed: Any) -> None:
        """Refuse the node unless the attribute has one of these values."""
        for value in self.choices(name):
            if value not in allowed:
                raise self.lacks(f"{name}={_spell(value)}")

    def lacks(self, feature: str) -> Refusal:
        return Refusal(f"{feature} has no equivalent at opset {self.target}")

    # Inputs and outputs

    def input(self, index: int) -> str:
        return self.inputs[index] if index < len(self.inputs) else ""

    def set_input(self, index: int, name: str) -> None:
        self.inputs += [""] * (index + 1 - len(self.inputs))
        self.inputs[index] = name
        while self.inputs and not self.inputs[-1]:
            self.inputs.pop()

    def value(self, index: int = 0) -> Value:
        """What is known of an input."""
        return self.site.value(self.input(index))

    def dtype(self, index: int = 0) -> int:
        if dtype := self.value(index).dtype:
            return dtype
        raise Refusal(f"the element type of {quoted(self.input(index))} is needed, and is not known")

    def shape(self, index: int = 0) -> tuple[Dim, ...]:
        dims = self.value(index).dims
        if dims is None:
            raise Refusal(f"the rank of {quoted(self.input(index))} is needed, and is not known")
        return dims

    def axis(self, axis: int, index: int = 0, *, added: int = 0) -> int:
        """An axis of an input, counted from the front. `added` is how many axes the node adds to it."""
        if axis >= 0 and self.value(index).dims is None:
            return axis
        rank = len(self.shape(index)) + added
        if not -rank <= axis < rank:
            raise Refusal(f"its axis {axis} is out of range for rank {rank}")
        return axis % rank

    def contents(self, index: int) -> tuple[Any, ...]:
        """The elements of an input that must be constant."""
        numbers = self.value(index).constant
        if numbers is None:
            parameter = self.schema.inputs[index].name
            name = self.input(index)
            is_default = name in self.site.job.overridable_names
            cause = "is also an input of the model" if is_default else "is not known before the model runs"
            raise Refusal(f"opset {self.target} needs constant {parameter}, and {quoted(name)} {cause}")
        return numbers

    def drop_unread_outputs(self, start: int) -> None:
        """Give up the last outputs, from index `start` on, as far as nothing reads them."""
        while len(self.outputs) > start and self.outputs[-1] not in self.site.job.read_names:
            self.outputs.pop()

    # New constants and nodes

    def ints(self, role: str, numbers: Sequence[int]) -> str:
        """The name of a constant int64 vector."""
        return self.site.constant(role, TensorProto.INT64, [len(numbers)], numbers)

    def scalar(self, role: str, number: float, dtype: int = TensorProto.INT64) -> str:
        if dtype not in DTYPES or dtype == TensorProto.STRING:
            raise Refusal("its input does not hold numbers")
        if dtype == TensorProto.FLOAT16 and abs(number) >= _FLOAT16_OVERFLOW:
            number = math.copysign(math.inf, number)  # NumPy would do the same, with a warning.
        return self.site.constant(role, dtype, [], [number])

    def scalar_like(self, role: str, number: float, index: int = 0) -> str:
        """A scalar with the element type of an input."""
        if self.value(index).dtype:
            return self.scalar(role, number, self.dtype(index))
        return self.cast_like(self.scalar(role, number, TensorProto.DOUBLE), index)

    def cast(self, name: str, dtype: int) -> str:
        """A value in an element type. It takes a node only if the value may have another."""
        value = self.site.value(name)
        if value.dtype != dtype:
            name = self.before("Cast", name, to=dtype, opset=9)
            self.site.made[name] = Value(dtype, value.dims)
        return name

    def cast_like(self, name: str, index: int = 0) -> str:
        """A value in the element type of an input. Before opset 15 that type must be known."""
        dtype = self.value(index).dtype
        if not dtype:
            return self.before("CastLike", name, self.input(index), opset=15)
        return self.cast(name, dtype)

    def before(self, op_type: str, *inputs: str, into: str = "", opset: int = 0, **attributes: Any) -> str:
        """Add a node ahead of this one, and return its output: `into`, or else a new name."""
        output = into or self._fresh(op_type)
        self.earlier.append(self._helper(op_type, inputs, output, attributes, opset))
        return output

    def after(self, index: int, op_type: str, *inputs: str, opset: int = 0, **attributes: Any) -> None:
        """Pass an output through a new node, which takes it before its other `inputs`."""
        output, inner = self.outputs[index], self._fresh(self.op_type)
        self.outputs[index] = inner
        self.later.insert(0, self._helper(op_type, (inner, *inputs), output, attributes, opset))

    def become(self, op_type: str, *inputs: str, **attributes: Any) -> None:
        """Turn into another operator, with the same outputs."""
        self.op_type, self.inputs, self.attributes = op_type, list(inputs), {}
        for name, value in attributes.items():
            self.set(name, value)

    def remove(self) -> None:
        self.become("")

    def _helper(
        self, op_type: str, inputs: Sequence[str], output: str, attributes: dict[str, Any], opset: int
    ) -> Draft:
        helper = Draft(self.site, op_type, (), [output], (), opset or self.next_opset)
        helper.become(op_type, *inputs, **attributes)
        return helper

    def _fresh(self, op_type: str) -> str:
        stem = self.outputs[0] if self.outputs and isinstance(self.outputs[0], str) else ""
        return self.site.job.names.make(f"{stem}_{op_type}")


def _plain(attribute: AttributeProto) -> Any:
    value = get_attribute_value(attribute)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return tuple(value) if isinstance(value, list) else value


def _spell(value: Any) -> str:
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, tuple):
        return f"[{', '.join(map(_spell, value))}]"
    return f"{value:g}" if isinstance(value, int | float) else "..."
