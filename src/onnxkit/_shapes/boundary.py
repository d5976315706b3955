"""The values of a graph that no node gives, and what it declares of those that nodes do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from onnxkit._graph import initializer_names, input_names
from onnxkit._proto import GraphProto
from onnxkit._shapes.constants import read_constant, read_sparse
from onnxkit._shapes.declarations import Declarations
from onnxkit._shapes.merging import type_only
from onnxkit._shapes.options import Options
from onnxkit._shapes.results import TypedScope
from onnxkit._shapes.values import NOTHING, Value


@dataclass
class Boundary:
    """The steps before and after the walk over a graph's nodes, in their order."""

    scope: TypedScope
    graph: GraphProto
    options: Options
    declarations: Declarations

    def bind_initializers(self) -> None:
        values, model_path = self.scope.values, self.options.model_path
        skipped = self.options.skipped(self.scope.path, "initializer")
        for index, tensor in enumerate(self.graph.initializer):
            values[tensor.name] = NOTHING if index in skipped else read_constant(tensor, model_path)
        skipped = self.options.skipped(self.scope.path, "sparse_initializer")
        for index, sparse in enumerate(self.graph.sparse_initializer):
            values[sparse.values.name] = NOTHING if index in skipped else read_sparse(sparse)

    def bind_inputs(self, given: Sequence[Value], carried: bool) -> None:
        """Inputs beyond those that are given have their declared types."""
        values = self.scope.values
        for index, name, declared in self._declared("input"):
            if index >= len(given):
                values.setdefault(name, declared if self.options.use_declared else type_only(declared))
            elif values.outer is None:
                self._bind_model_input(index, name, given[index])
            elif self.options.use_declared:
                stated = type_only(declared) if carried and given[index].kind != "unknown" else declared
                values[name] = self._meet(name, given[index], stated, f"input[{index}]")
            else:
                values[name] = given[index]

    def _bind_model_input(self, index: int, name: str, value: Value) -> None:
        values, faults = self.scope.values, self.scope.faults
        if index in self.options.skipped(self.scope.path, "input"):
            value = NOTHING
        if name in values:
            count = len(faults)
            merged = self._meet(name, values[name], value, f"input[{index}]")
            if len(faults) > count:
                value = NOTHING  # There is no telling which of the two is right.
            elif self.options.constant_defaults or value.kind == "unknown":
                value = merged
        values[name] = value

    def read_declarations(self, carried: bool) -> dict[str, list[Value]]:
        """What `value_info` and the outputs say of each name that the nodes have yet to define."""
        values = self.scope.values
        stated: dict[str, list[Value]] = {}
        for field_name in ("output", "value_info") if self.options.use_declared else ():
            for index, name, declared in self._declared(field_name):
                if name not in values:
                    # Exporters declare a sequence that grows in a loop with the shape of its first item.
                    grows = carried and declared.kind == "sequence"
                    if declared.kind != "unknown":
                        stated.setdefault(name, []).append(type_only(declared) if grows else declared)
                elif field_name == "value_info":
                    values[name] = self._meet(name, values[name], declared, f"value_info[{index}]")
        return stated

    def collect_outputs(self) -> None:
        scope = self.scope
        sources = {*input_names(self.graph), *initializer_names(self.graph)}
        for index, name, declared in self._declared("output"):
            value = scope[name]
            # An output that no node of this graph gives has yet to meet its declaration.
            if self.options.use_declared and (name in sources or name not in scope.values):
                value, conflict = self.declarations.merge(name, value, declared)
                if conflict and not self.options.as_onnx:
                    scope.faults.append(conflict.fault(f"{scope.path}.output[{index}]"))
            scope.outputs.append(value)

    def _declared(self, field_name: str) -> Iterator[tuple[int, str, Value]]:
        skipped = self.options.skipped(self.scope.path, field_name)
        entries = self.declarations.read(getattr(self.graph, field_name), named=self.scope.attributes is None)
        for index, (name, declared) in enumerate(entries):
            yield index, name, NOTHING if index in skipped else declared

    def _meet(self, name: str, value: Value, declared: Value, place: str) -> Value:
        merged, conflict = self.declarations.merge(name, value, declared)
        if conflict:
            self.scope.faults.append(conflict.fault(f"{self.scope.path}.{place}"))
        return merged
