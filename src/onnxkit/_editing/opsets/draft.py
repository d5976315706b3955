"""A node on its way to another opset: the `Editor`'s verbs, with questions that refuse rather than guess."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from onnxkit._builders import make_tensor
from onnxkit._editing.opsets.facts import Facts
from onnxkit._graph import Node, Scope, attribute_graphs, attribute_value, top_scopes
from onnxkit._operators import Schema, find_schema
from onnxkit._proto import AttributeProto, ModelProto, NodeProto, TensorProto
from onnxkit._rewriting import CONSTANTS_OF_ANY_TYPE, Block, EditableNode, Tensor, Workspace
from onnxkit._shapes import NOTHING, Dim, Inference, Value, forget
from onnxkit._tensors import DTYPES
from onnxkit._wording import quoted

_FLOAT16_OVERFLOW = 65520
_MAX_RANK = 2**31 - 1


class Refusal(Exception):
    """Why a node cannot be converted, as a clause: `its axes are not constant`."""


class Job(ExitStack):
    """One conversion, whose changes are written at the end of a `with` block.

    Halfway the model has nodes of two opsets, of which nothing can be inferred. So all is read from
    `original`, a copy, and the model is not even indexed until a node has to change.
    """

    def __init__(self, model: ModelProto, domain: str, target: int) -> None:
        super().__init__()
        self.original = copy.copy(model)
        self.domain = domain
        self.target = target
        self.facts = Facts(self.original)
        self._tops = dict(zip(_top_scopes(self.original), _top_scopes(model), strict=True))
        self.scopes = [scope for top in self._tops for scope in top.walk()]
        self._block = self.enter_context(Block(model, same_values=True))
        self._block.open_in_part()
        self.callback(self._block.remove_orphans)
        self._workspaces: dict[Scope, Workspace] = {}
        self._made: dict[str, Value] = {}
        self._uninferred: dict[str, tuple[NodeProto, int]] = {}
        self._integers: set[str] = set()
        self._constants: dict[tuple[Scope, int, tuple[int, ...], str], str] = {}

    def _workspace(self, scope: Scope) -> Workspace:
        if scope not in self._workspaces:
            top = self._block.top(self._tops[scope.top].body)
            for original, workspace in zip(scope.top.walk(), top.walk(), strict=True):
                workspace.opsets = {**workspace.opsets, self.domain: self.target}
                self._workspaces[original] = workspace
        return self._workspaces[scope]

    def editable(self, node: Node) -> EditableNode:
        return self._workspace(node.scope).node(node.index)

    def home_of_constants(self, scope: Scope) -> Workspace:
        """Where a body's new constants go: not into Constant nodes, if those hold only floats."""
        workspace = self._workspace(scope)
        is_able = workspace.takes_initializers or self.target >= CONSTANTS_OF_ANY_TYPE
        return workspace if is_able else workspace.top

    def constant(self, scope: Scope, role: str, dtype: int, dims: Sequence[int], items: list[Any]) -> str:
        key = scope, dtype, tuple(dims), repr(items)  # The text tells 0.0 from -0.0.
        if key not in self._constants:
            home = self.home_of_constants(scope)
            name = self._constants[key] = home.block.names.make(role)
            home.add_constant(name, Tensor(make_tensor(name, dtype, dims, items)))
            if DTYPES[dtype].kind != "float":
                self._integers.add(name)
            self._made[name] = Value(
                dtype, tuple(dims), None if dtype == TensorProto.STRING else tuple(items)
            )
        return self._constants[key]

    def is_new_integer(self, name: str) -> bool:
        """Whether a value is a constant that a step has made, of another type than floating point."""
        return name in self._integers

    def note_added(self, node: NodeProto, opset: int) -> None:
        """Keep a new node as it is written now, in case its output's type is asked for."""
        self._uninferred[node.output[0]] = copy.copy(node), opset

    def value(self, scope: Scope, name: str) -> Value:
        """What holds of a value in every call of its function."""
        if added := self._uninferred.pop(name, None):
            node, opset = added
            (value,) = self._inference.node(node, lambda name: self.value(scope, name), {self.domain: opset})
            self._made[name] = forget(value, self.facts.new_symbols)  # Two engines may choose one name.
        return self._made.get(name) or (self.facts.value(scope, name) if name else NOTHING)

    def each_value(self, scope: Scope, name: str) -> list[Value]:
        """A value as each call of its function sees it."""
        is_new = name in self._made or name in self._uninferred
        return [self.value(scope, name)] if is_new else self.facts.each(scope, name)

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self.original)


def _top_scopes(model: ModelProto) -> Iterator[Scope]:
    """Those of the model, and the graphs that are the defaults of its functions' attributes."""
    for top in top_scopes(model):
        yield top
        for default in top.function.attribute_proto if top.function else ():
            for graph in attribute_graphs(default):
                yield Scope(graph, model)


class Draft:
    """A node as it is written at `opset`.

    Args:
        job: The conversion.
        scope: Where the node stands in the original.
        node: The original's node, or one that a step added.
        opset: The version of its domain.
    """

    def __init__(self, job: Job, scope: Scope, node: Node, opset: int) -> None:
        self.job = job
        self.scope = scope
        self.node = node
        self.target = job.target
        self.opset = opset
        self.next_opset = opset
        """The opset in which the step at hand writes this node and those that it adds."""
        self.helpers: list[Draft] = []
        """The nodes that were added for this one, and have their own way to go."""
        self._shapes: dict[str, str] = {}

    @property
    def op_type(self) -> str:
        return self.node.op_type

    @property
    def schema(self) -> Schema:
        schema = find_schema(self.op_type, self.opset, self.job.domain)
        if schema is None:
            cause = f"opset {self.opset} has no such operator"
            raise Refusal(cause if self.opset else "the model does not import its domain")
        return schema

    @property
    def is_changed(self) -> bool:
        return isinstance(self.node, EditableNode)

    @property
    def is_removed(self) -> bool:
        return isinstance(self.node, EditableNode) and not self.node.is_alive

    def edit(self) -> EditableNode:
        if not isinstance(self.node, EditableNode):
            self.node = self.job.editable(self.node)
        return self.node

    def lacks(self, feature: str) -> Refusal:
        return Refusal(f"{feature} has no equivalent at opset {self.target}")

    # Attributes

    @property
    def attributes(self) -> dict[str, AttributeProto]:
        return self.node.attributes

    def given(self, name: str) -> list[AttributeProto | None]:
        """The attribute, or None. A reference has one for each way in which its function is called."""
        attribute = self.attributes.get(name)
        if attribute is None or not attribute.ref_attr_name:
            return [attribute]
        given = self._resolve(attribute)
        if not given:
            raise Refusal(f"its {name} is left to the function's callers, and there are none")
        if any(item and (item.type != attribute.type or item.ref_attr_name) for item in given):
            raise Refusal(f"a call of the function gives its {name} a value of the wrong type")
        return given

    def choices(self, name: str) -> list[Any]:
        """Each value that the attribute takes, which may be its default or None."""
        default = self.schema.defaults.get(name)
        return list(dict.fromkeys(attribute_value(item) if item else default for item in self.given(name)))

    def get(self, name: str) -> Any:
        """The attribute's one value. Text is `str` and a list is a tuple, as in a schema."""
        value, *others = self.choices(name)
        if others:
            raise Refusal(f"its {name} differs between the calls of the function; inline the function first")
        return value

    def is_always_passed(self, name: str) -> bool:
        """Whether the attribute is a reference to one that no call of the function leaves out."""
        attribute = self.attributes.get(name)
        return bool(attribute and attribute.ref_attr_name and None not in self._resolve(attribute))

    def require(self, name: str, *allowed: Any) -> None:
        """Refuse the node unless the attribute has one of these values."""
        for value in self.choices(name):
            if value not in allowed:
                raise self.lacks(f"{name}={_spell(value)}")

    def set(self, name: str, value: Any) -> None:
        self.edit().set(name, value)

    def drop(self, *names: str) -> None:
        for name in self.attributes.keys() & names:
            self.set(name, None)

    def pop(self, name: str) -> Any:
        value = self.get(name)
        self.drop(name)
        return value

    def _resolve(self, reference: AttributeProto) -> list[AttributeProto | None]:
        function = self.scope.function
        return [] if function is None else self.job.facts.resolve(function, reference.ref_attr_name)

    # Inputs and outputs

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.node.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.node.outputs

    def input(self, index: int = 0) -> str:
        return self.node.input(index)

    def output(self, index: int = 0) -> str:
        return self.node.output(index)

    def set_input(self, index: int, name: str) -> None:
        if name != self.input(index):
            self.edit().set_input(index, name)

    def set_inputs(self, *names: str) -> None:
        if names != self.inputs:
            self.edit().set_inputs(names)

    def set_outputs(self, *names: str) -> None:
        if names != self.outputs:
            self.edit().set_outputs(names)

    def drop_unread_outputs(self, start: int) -> None:
        """Give up the last outputs, from index `start` on, as far as nothing reads them."""
        while len(self.outputs) > start and not self.edit().is_needed(len(self.outputs) - 1):
            self.set_outputs(*self.outputs[:-1])

    def type_of(self, name: str) -> Value:
        """What is proved of any value."""
        return self.job.value(self.scope, name)

    def value(self, index: int = 0) -> Value:
        """What is proved of an input."""
        return self.type_of(self.input(index))

    def dtype(self, index: int = 0) -> int:
        if dtype := self.value(index).dtype:
            return dtype
        raise Refusal(f"the element type of {quoted(self.input(index))} is needed, and is not known")

    def shape(self, index: int = 0) -> tuple[Dim, ...]:
        dims = self.value(index).dims
        if dims is None:
            raise Refusal(f"the rank of {quoted(self.input(index))} is needed, and is not known")
        return dims

    def check_axis(self, axis: int, added: int = 0) -> None:
        """Refuse what is no axis of the first input. `added` is how many axes the node adds to it."""
        dims = self.value().dims
        rank = _MAX_RANK if dims is None else len(dims) + added
        if not -rank <= axis < rank:
            raise Refusal(f"its axis {axis} is out of range" + ("" if dims is None else f" for rank {rank}"))

    def axis(self, axis: int, *, added: int = 0) -> int:
        """An axis of the first input, counted from the front."""
        self.check_axis(axis, added)
        return axis if axis >= 0 else axis + len(self.shape()) + added

    def contents(self, index: int) -> tuple[Any, ...]:
        """The elements of an input that must be constant."""
        numbers = self.value(index).constant
        if numbers is None:
            parameter, name = self.schema.inputs[index].name, self.input(index)
            is_default = name in self.scope.top.overridable and name in self.scope.top.inputs
            cause = "is also an input of the model" if is_default else "is not known before the model runs"
            raise Refusal(f"opset {self.target} needs constant {parameter}, and {quoted(name)} {cause}")
        return numbers

    # New constants

    def constant(self, role: str, dtype: int, dims: Sequence[int], items: Iterable[Any]) -> str:
        """The name of a constant, which the nodes of the body share. It stays only if one reads it."""
        return self.job.constant(self.scope, role, dtype, dims, list(items))

    def ints(self, role: str, numbers: Sequence[int]) -> str:
        if not all(-(2**63) <= number < 2**63 for number in numbers):
            raise Refusal(f"its {role} would not fit in 64 bits")
        return self.constant(role, TensorProto.INT64, [len(numbers)], numbers)

    def scalar(self, role: str, number: float, dtype: int = TensorProto.INT64) -> str:
        if dtype not in DTYPES or dtype == TensorProto.STRING:
            raise Refusal("its input does not hold numbers")
        if not math.isfinite(number) and DTYPES[dtype].kind != "float":
            raise Refusal("its input does not hold floating-point numbers")
        if dtype == TensorProto.FLOAT16 and abs(number) >= _FLOAT16_OVERFLOW:
            number = math.copysign(math.inf, number)  # NumPy would do the same, with a warning.
        return self.constant(role, dtype, [], [number])

    def scalar_like(self, role: str, number: float, index: int = 0) -> str:
        """A scalar with the element type of an input."""
        if self.value(index).dtype:
            return self.scalar(role, number, self.dtype(index))
        return self.cast_like(self.scalar(role, number, TensorProto.DOUBLE), index)

    # New nodes, which are written in `next_opset` unless `opset` says otherwise

    def before(self, op_type: str, *inputs: str, into: str = "", opset: int = 0, **attributes: Any) -> str:
        """Add a node ahead of this one, and return its output: a new name, or `into`, one of this node's."""
        node, opset = self.edit(), opset or self.next_opset
        if into:
            self.set_outputs(*("" if name == into else name for name in self.outputs))
        helper = node.add(op_type, inputs, [into or node.fresh_name(op_type)], attributes)
        self.helpers.append(Draft(self.job, self.scope, helper, opset))
        if not into:
            self.job.note_added(helper.proto, opset)
        return helper.output()

    def after(self, op_type: str, *inputs: str, output: int = 0, opset: int = 0, **attributes: Any) -> None:
        """Pass an output through a new node, which takes it before its other `inputs`."""
        helper = self.edit().after(op_type, *inputs, output=output, **attributes)
        self.helpers.append(Draft(self.job, self.scope, helper, opset or self.next_opset))

    def become(self, op_type: str, *inputs: str, **attributes: Any) -> None:
        """Turn into another operator, with the same outputs."""
        self.edit().become(op_type, *inputs, **attributes)

    def rename(self, op_type: str) -> None:
        attributes: dict[str, Any] = self.attributes
        self.become(op_type, *self.inputs, **attributes)

    def become_producer_of(self, name: str) -> None:
        """Have a value as the one output, if possible by taking the place of the helper that gives it."""
        self.set_outputs(self.output())
        if not self.helpers or self.helpers[-1].outputs != (name,):
            self.become("Identity", name)
            return
        last = self.helpers.pop()
        attributes: dict[str, Any] = last.attributes
        self.become(last.op_type, *last.inputs, **attributes)
        self.next_opset = last.opset
        self.edit().scope.remove(last.edit())

    def shape_of(self, name: str) -> str:
        if name not in self._shapes:
            self._shapes[name] = self.before("Shape", name)
        return self._shapes[name]

    def cast(self, name: str, dtype: int) -> str:
        """A value in an element type. It takes a node only if the value may have another."""
        return name if self.type_of(name).dtype == dtype else self.before("Cast", name, to=dtype, opset=13)

    def cast_like(self, name: str, index: int = 0) -> str:
        """A value in the element type of an input. Before opset 15 that type must be known."""
        if dtype := self.value(index).dtype:
            return self.cast(name, dtype)
        return self.before("CastLike", name, self.input(index), opset=15)


def _spell(value: Any) -> str:
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, tuple):
        return f"[{', '.join(map(_spell, value))}]"
    return f"{value:g}" if isinstance(value, int | float) else "..."
