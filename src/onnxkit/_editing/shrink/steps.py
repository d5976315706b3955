"""A model as its float32 values see it: the steps that write and read them, at every depth.

A step has one type for all its values. It is a node, or a passage between bodies: one carried value of
a Loop, one output of an If, one parameter of a function in all its calls, an input of the model.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from onnxkit._editing.shrink.choice import OVERRIDABLE
from onnxkit._graph import input_names, output_names
from onnxkit._operators import Parameter
from onnxkit._proto import TensorProto
from onnxkit._rewriting import Block, EditableNode, Tensor, Workspace
from onnxkit._shapes import analyze
from onnxkit._tensors import DTYPES

UNKNOWN_TYPES = "an operator or a type that is not known"
_HANDED_ON = "handed on unchanged"
_FLOAT = "tensor(float)"
_NO_TENSOR = -1

# They name the type of their output in an attribute that is easily changed.
_SETTING_TYPE = ("Cast", "ConstantOfShape")
# The second is defined by a function with float32 constants, whatever its schema allows.
_ONLY_FLOAT32 = ("BitCast", "MeanVarianceNormalization")
_MOVING = ("Transpose", "Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Slice", "Split", "Concat")
# Inputs that may be narrow by the schema, but that runtimes take only as float32.
_WIDE_INPUTS = {("Resize", 1), ("Dropout", 1), ("OneHot", 0), ("OneHot", 1)}


@dataclass(eq=False, slots=True)
class Flow:
    """A float32 value."""

    scope: Workspace
    name: str
    constant: Tensor | None = None
    writer: Step | None = None
    """None for a constant."""
    reads: list[Read] = field(default_factory=list)


class Read(NamedTuple):
    step: Step
    flow: Flow
    node: EditableNode | None = None
    """None where a body hands the value out."""
    position: int = 0


@dataclass(eq=False, slots=True)
class Step:
    node: EditableNode | None = None
    """None for a passage."""
    reason: str = ""
    """Why it must stay in float32."""
    is_port: bool = False
    """Whether it is an input or an output of the model."""
    reads: list[Read] = field(default_factory=list)
    writes: list[Flow] = field(default_factory=list)

    def is_op(self, *op_types: str) -> bool:
        return self.node is not None and self.node.is_op(*op_types)


class Steps:
    """All that the main graph can reach, in an order in which they first run.

    Args:
        dtype: The narrow type. A step whose schema does not allow it gets a reason.
    """

    def __init__(self, block: Block, dtype: int) -> None:
        self.steps: list[Step] = []
        self.flows: dict[tuple[Workspace, str], Flow] = {}
        self._block = block
        self._narrow = f"tensor({DTYPES[dtype].proto_name.lower()})"
        self._unsupported = f"an operator that has no {DTYPES[dtype].name}"
        self._types = _element_types(block)
        self._parameters: dict[Workspace, tuple[list[Step], list[Step]]] = {}
        main = block.first
        for name in main.inputs:
            is_default = name in main.overridable
            self._passage(main, name).is_port = not is_default
        self._add_body(main)
        for name in output_names(main.body):
            step = self._step()
            step.is_port = True
            self._leave(step, main, name)

    def flow(self, scope: Workspace, name: str) -> Flow | None:
        """None unless the value is known to be a float32 tensor."""
        owner = scope.owner(name)
        if owner is None:
            return None
        if (owner, name) not in self.flows and self.dtype(owner, name) == TensorProto.FLOAT:
            self.flows[owner, name] = Flow(owner, name, owner.tensor(name))
        return self.flows.get((owner, name))

    def dtype(self, scope: Workspace, name: str) -> int:
        """0 if it is not known, or not the same in each call of a function."""
        owner = scope.owner(name)
        return self._types[id(owner.body)].get(name, 0) if owner else 0

    def handed_on(self, constants: Iterable[Flow]) -> set[Flow]:
        """Some constants, and the values that are nothing but their elements."""
        found = set(constants)
        for step in self.steps:
            moves = step.node is None or step.is_op(*_MOVING)
            if moves and any(read.flow in found for read in step.reads[:1]):
                found.update(step.writes)
        return found

    def _step(self, node: EditableNode | None = None, reason: str = "") -> Step:
        self.steps.append(step := Step(node, reason))
        return step

    def _read(self, step: Step, node: EditableNode, position: int) -> None:
        if flow := self.flow(node.scope, node.input(position)):
            _link(Read(step, flow, node, position))
        elif node.input(position) and step.node is None:
            step.reason = UNKNOWN_TYPES

    def _write(self, step: Step, scope: Workspace, name: str) -> None:
        if flow := self.flow(scope, name):
            flow.writer = step
            step.writes.append(flow)
        elif name and step.node is None:
            step.reason = UNKNOWN_TYPES

    def _leave(self, step: Step, scope: Workspace, name: str) -> None:
        """Only a node's output can be cast on its way out, since the cast value takes over its name."""
        if (flow := self.flow(scope, name)) is None:
            step.reason = UNKNOWN_TYPES
            return
        is_repeated = any(read.node is None for read in flow.reads)
        _link(Read(step, flow))
        is_computed = flow.scope is scope and scope.producer(name) is not None and flow.constant is None
        if is_repeated or not (is_computed or flow.writer is step):
            for other in filter(None, [flow.writer, *(r.step for r in flow.reads if r.node is None)]):
                other.reason = other.reason or _HANDED_ON

    def _passage(self, scope: Workspace, name: str = "") -> Step:
        step = self._step(reason=OVERRIDABLE if name in scope.overridable else "")
        self._write(step, scope, name)
        return step

    def _add_body(self, scope: Workspace, reason: str = "") -> None:
        for name in scope.initializers:
            if name not in scope.inputs and scope.tensor(name) is None:
                self._write(self._step(reason="sparse"), scope, name)
        for node in scope.running_order():
            if function := self._block.functions.get(node.callee):
                self._add_call(node, self._block.top(function), reason)
            elif node.is_op("If") and len(node.graphs) == 2:
                self._add_branches(node, reason)
            elif _is_plain_loop(node):
                self._add_loop(node, reason)
            elif not (
                node.is_op("Shape", "Size") or (node.is_op("Constant") and scope.tensor(node.output()))
            ):
                self._add_node(node, reason)

    # Nodes

    def _add_node(self, node: EditableNode, reason: str) -> None:
        is_opaque = bool(node.graphs) or node.schema is None or node.is_op("If", "Loop", "Scan")
        step = self._step(node, reason or (UNKNOWN_TYPES if is_opaque else self._obstacle(node)))
        for position in range(len(node.inputs)):
            is_fixed = not step.reason and node.schema and self._is_fixed(node, position)
            self._read(self._step(reason="fixed by a schema") if is_fixed else step, node, position)
        for name in node.outputs:
            self._write(step, node.scope, name)
        if not (step.reason or step.writes or step.reads or step is not self.steps[-1]):
            self.steps.pop()
        self._add_opaque_bodies(node)

    def _add_opaque_bodies(self, node: EditableNode) -> None:
        for body in node.graphs.values():
            for name in body.inputs:
                self._passage(body, name).reason = UNKNOWN_TYPES
            self._add_body(body, UNKNOWN_TYPES)
            for name in output_names(body.body):
                self._leave(self._step(reason=UNKNOWN_TYPES), body, name)

    def _is_fixed(self, node: EditableNode, position: int) -> bool:
        assert node.schema
        parameter = node.schema.input_at(position)
        if parameter is None or self.dtype(node.scope, node.input(position)) != TensorProto.FLOAT:
            return False
        if node.op_type == "Resize" and node.opset < 11:
            return position == 1
        return self._narrow not in parameter.types or (node.op_type, position) in _WIDE_INPUTS

    def _obstacle(self, node: EditableNode) -> str:
        """Why a node with a schema cannot take the narrow type in place of float32."""
        assert node.schema
        holds_floats = any(each.t.data_type == TensorProto.FLOAT for each in node.proto.attribute)
        if node.is_op(*_ONLY_FLOAT32) or (holds_floats and not _can_set_type(node)):
            return "an operator that depends on the width of its type"
        inputs = self._typed(node, node.inputs, map(node.schema.input_at, range(len(node.inputs))))
        outputs = self._typed(node, node.outputs, map(node.schema.output_at, range(len(node.outputs))))
        if any(parameter is None or dtype == _NO_TENSOR for parameter, dtype in inputs + outputs):
            return "a sequence, or another value that is no tensor"
        floats = {
            parameter.type_str for parameter, dtype in inputs if parameter and dtype == TensorProto.FLOAT
        }
        # An input of an unknown type is never narrowed, so neither can those that must have its type.
        if any(p and not dtype and _FLOAT in p.types for p, dtype in inputs + outputs):
            return UNKNOWN_TYPES
        for parameter, dtype in outputs:
            if parameter and dtype == TensorProto.FLOAT:
                if self._narrow not in parameter.types:
                    return self._unsupported
                if parameter.type_str not in floats and not _can_set_type(node):
                    return "an operator that chooses its own type"
        return ""

    def _typed(
        self, node: EditableNode, names: Sequence[str], parameters: Iterable[Parameter | None]
    ) -> list[tuple[Parameter | None, int]]:
        pairs = zip(names, parameters, strict=True)
        return [(parameter, self.dtype(node.scope, name)) for name, parameter in pairs if name]

    # Passages

    def _add_branches(self, node: EditableNode, reason: str) -> None:
        for branch in node.graphs.values():
            self._add_body(branch, reason)
        results = [(branch, output_names(branch.body)) for branch in node.graphs.values()]
        for position, name in enumerate(node.outputs):
            step = self._holder_passage(node, reason)
            self._write(step, node.scope, name)
            for branch, names in results:
                self._leave(step, branch, names[position])

    def _add_loop(self, node: EditableNode, reason: str) -> None:
        """The inputs of the node are those of the body. A Loop's body gives its condition first."""
        body, is_loop = node.graphs["body"], node.is_op("Loop")
        entries = []
        for position, name in enumerate(input_names(body.body)):
            entries.append(step := self._holder_passage(node, reason))
            self._read(step, node, position)
            self._write(step, body, name)
        self._add_body(body, reason)
        carried = entries[2:] if is_loop else entries[: -node["num_scan_inputs"]]
        for position, name in enumerate(output_names(body.body)[is_loop:]):
            step = carried[position] if position < len(carried) else self._holder_passage(node, reason)
            self._leave(step, body, name)
            self._write(step, node.scope, node.output(position))

    def _holder_passage(self, node: EditableNode, reason: str) -> Step:
        allows = node.schema is not None and self._narrow in node.schema.outputs[-1].types
        return self._step(reason=reason or ("" if allows else self._unsupported))

    def _add_call(self, node: EditableNode, function: Workspace, reason: str) -> None:
        if function not in self._parameters:
            entries = [self._passage(function, name) for name in input_names(function.body)]
            exits: list[Step] = []
            self._parameters[function] = entries, exits
            self._add_body(function)
            for name in output_names(function.body):
                exits.append(self._step())
                self._leave(exits[-1], function, name)
        entries, exits = self._parameters[function]
        for position, step in enumerate(entries):
            self._read(step, node, position)
        for step, name in zip(exits, node.outputs, strict=False):
            self._write(step, node.scope, name)
        if reason or node.graphs:
            for step in entries + exits:
                step.reason = reason or UNKNOWN_TYPES
            self._add_opaque_bodies(node)


def _link(read: Read) -> None:
    read.step.reads.append(read)
    read.flow.reads.append(read)


def _is_plain_loop(node: EditableNode) -> bool:
    is_scan = node.is_op("Scan") and node.opset >= 9 and node.get("num_scan_inputs", 0) > 0
    return (is_scan or node.is_op("Loop")) and "body" in node.graphs


def _can_set_type(node: EditableNode) -> bool:
    return node.is_op(*_SETTING_TYPE) and not any(each.ref_attr_name for each in node.proto.attribute)


def _element_types(block: Block) -> defaultdict[int, dict[str, int]]:
    """By the `id` of each body, what all its calls agree on."""
    block.roots()  # A body keeps its `id` only while it is held.
    found: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for scope in analyze(block.model).graph.walk():
        types = found[id(scope.body)]
        for name, value in scope.values.items():
            dtype = value.dtype if value.kind in ("tensor", "unknown") else _NO_TENSOR
            types[name] = dtype if types.get(name, dtype) == dtype else 0
    return found
