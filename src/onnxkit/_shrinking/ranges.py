"""What each float32 value of a model holds on some inputs, at every depth."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from onnxkit._builders import make_node, make_tensor_value_info
from onnxkit._editing.imports import set_import
from onnxkit._editing.shrink import Range, Steps
from onnxkit._graph import opset_versions
from onnxkit._proto import FunctionProto, ModelProto, TensorProto
from onnxkit._rewriting import Block, EditableNode, Workspace
from onnxkit._running import Runner, Tracer, Trial
from onnxkit._tensors import Array, from_array, np

_AXES_AS_INPUT = 18


def measure_ranges(original: ModelProto, sets: Iterable[Trial]) -> dict[str, Range]:
    """By name. Values of one name in several bodies, and all calls of a function, share a range."""
    model = copy.copy(original)
    probes = _Probes(Block(model))
    tracer = Tracer(Runner(model), probes.wanted)
    ranges: dict[str, Range] = {}
    for trial in sets:
        for source in trial.feeds.items(), tracer.values(trial.feeds):
            for name, value in source:
                for inner, seen in probes.read(name, value):
                    ranges[inner] = seen.join(ranges.get(inner, seen))
    return ranges


def _range_of(array: Array) -> Range:
    low, high = (float(reduce(array, None)) for reduce in (np.fmin.reduce, np.fmax.reduce))
    is_mask = low in (0, 1) and high in (0, 1) and bool(((array == 0) | (array == 1)).all())
    return Range(low, high, is_mask)


class _Summary(NamedTuple):
    """A row that has two numbers for each of some values: its largest element, and minus its least."""

    row: str
    names: Sequence[str]


class _Probes:
    """Only the main graph's values can be traced. So each body is made to hand out a summary of its own."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self._floats: defaultdict[Workspace, list[str]] = defaultdict(list)
        for flow in Steps(block, TensorProto.FLOAT16).flows.values():
            if flow.writer:
                self._floats[flow.scope].append(flow.name)
        self._functions: dict[Workspace, Sequence[str]] = {}
        self._summaries = dict(self._inner_summaries(block.first))
        self.wanted = [*self._floats[block.first], *self._summaries]

    def read(self, name: str, value: Any) -> Iterator[tuple[str, Range]]:
        if name in self._summaries:
            for inner, (high, low) in zip(self._summaries[name], value.reshape(-1, 2).tolist(), strict=True):
                if -low <= high:  # Otherwise it was never computed.
                    yield inner, Range(-low, high)
        elif isinstance(value, np.ndarray) and value.dtype == np.float32 and value.size:
            seen = _range_of(value)
            if seen.low <= seen.high:  # Otherwise it is all NaN.
                yield name, seen

    def _inner_summaries(self, scope: Workspace) -> Iterator[_Summary]:
        for node in scope.nodes():
            if function := self._block.functions.get(node.callee):
                yield from self._of_call(node, self._block.top(function))
            elif node.is_op("If"):
                yield from self._of_branches(node)
            elif node.is_op("Loop", "Scan") and "body" in node.graphs and node.opset >= 9:
                yield from self._of_loop(node, node.graphs["body"])

    def _summary(self, scope: Workspace) -> _Summary:
        parts = list(self._inner_summaries(scope))
        for name in self._floats[scope]:
            flat = self._add(scope, "Flatten", name, axis=0)
            ends = (self._add(scope, "ReduceMax", each) for each in (flat, self._add(scope, "Neg", flat)))
            parts.append(_Summary(self._add(scope, "Concat", *ends, axis=1), [name]))
        names = [name for part in parts for name in part.names]
        return _Summary(
            self._add(scope, "Concat", *(part.row for part in parts), axis=1) if names else "", names
        )

    def _of_call(self, node: EditableNode, function: Workspace) -> Iterator[_Summary]:
        body = function.body
        assert isinstance(body, FunctionProto)
        if function not in self._functions:
            summary = self._summary(function)
            self._functions[function] = summary.names
            if summary.names:
                body.output.append(summary.row)
                if "" not in opset_versions(body):
                    set_import(body, "", opset_versions(self._block.model)[""])
        if names := self._functions[function]:
            yield _Summary(self._add_output(node, len(body.output)), names)

    def _of_branches(self, node: EditableNode) -> Iterator[_Summary]:
        for branch, summary in [(branch, self._summary(branch)) for branch in node.graphs.values()]:
            blank = from_array(np.full((1, 2 * len(summary.names)), -np.inf, np.float32))
            for other in node.graphs.values() if summary.names else ():
                row = summary.row if other is branch else self._add(other, "Constant", value=blank)
                _hand_out(other, summary._replace(row=row))
            if summary.names:
                yield summary._replace(row=self._add_output(node, len(branch.body.output)))

    def _of_loop(self, node: EditableNode, body: Workspace) -> Iterator[_Summary]:
        summary, scope = self._summary(body), node.scope
        if not summary.names:
            return
        _hand_out(body, summary)
        for attribute in node.proto.attribute:
            if attribute.name in ("scan_output_axes", "scan_output_directions"):
                attribute.ints.append(0)
        rows = self._add_output(node, len(body.body.output) - node.is_op("Loop"))
        if node.opset < _AXES_AS_INPUT:
            row = self._add(scope, "ReduceMax", rows, axes=[0], keepdims=0)
        else:
            row = self._add(
                scope, "ReduceMax", rows, self._add(scope, "Constant", value_ints=[0]), keepdims=0
            )
        yield summary._replace(row=row)

    def _add(self, scope: Workspace, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = self._block.names.make("probe")
        scope.body.node.append(make_node(op_type, inputs, [name], **attributes))
        return name

    def _add_output(self, node: EditableNode, count: int) -> str:
        """The name of the last of so many outputs."""
        outputs = node.proto.output
        outputs.extend(self._block.names.make("probe") for _ in range(count - len(outputs)))
        return outputs[-1]


def _hand_out(scope: Workspace, summary: _Summary) -> None:
    entry = make_tensor_value_info(summary.row, TensorProto.FLOAT, [1, 2 * len(summary.names)])
    scope.body.output.append(entry)  # type: ignore[arg-type]
