"""From the messages to a scene that is not yet folded."""

from collections import deque
from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path

from onnxkit._graph import (
    Scope,
    Stored,
    function_key,
    input_names,
    node_modules,
    output_names,
    top_scopes,
    values_of,
)
from onnxkit._operators import canonical_domain, known_schema
from onnxkit._reports.cost import MacCounter, SizedRun
from onnxkit._reports.quantization import Traced
from onnxkit._reports.sharding import describe_node_sharding
from onnxkit._reports.subject import Opened, weigh
from onnxkit._shapes import NOTHING, TypedScope, Value, map_dims, substitute, symbol, symbols_of
from onnxkit._viewer import phrases
from onnxkit._viewer.scene import Held, Item, Kind, Level, Rows, Scene, Signal
from onnxkit._wire import rows
from onnxkit._wording import printable
from onnxkit.errors import TensorError

_DETAILS = ("attribute", "domain", "overload", "doc_string", "metadata_props")
_EXAMPLE_SIZES = (128, 64, 32, 16, 8, 4, 2)


def read_scene(opened: Opened, dims: Mapping[str, int]) -> Scene:
    """Sizes and costs are those of `cost`, which also says what `dims` may name."""
    name = Path(opened.path).name if opened.path else opened.model.graph.name
    scene = Scene(opened, Item("graph", printable(name) or "model"))
    run = SizedRun(opened, dims)
    _Reader(scene, run.sized, dims).read()
    scene.example_sizes = dict(_example_sizes(scene, run))
    return scene


def _example_sizes(scene: Scene, run: SizedRun) -> Iterator[tuple[str, int]]:
    """A batch is 1. Any other symbol is 128, or less if the model or an assumption demands it."""
    costs = {item.macs for levels in scene.levels.values() for level in levels for item in level.nodes}
    shapes = (run.sized[name].dims or () for name in run.sized.inputs)
    leading = {shape[0] for shape in shapes if len(shape) > 1}
    for name in sorted({name for macs in costs for name in symbols_of(macs)}):
        size, facts = symbol(name), scene.opened.analysis.facts
        is_batch = size in leading or "batch" in printable(name).lower()
        yield name, next((n for n in _EXAMPLE_SIZES if not (is_batch or facts.at_most(size, n - 1))), 1)


class _Reader:
    def __init__(self, scene: Scene, main: TypedScope, dims: Mapping[str, int]) -> None:
        self.scene, self.main = scene, main
        self.sized = partial(map_dims, change=partial(substitute, sizes=dims))
        self.counter = MacCounter(dims)
        self.traced = Traced(scene.opened, main)
        model = scene.opened.model
        self.others = [TypedScope(top.body, model, step=top.step) for top in top_scopes(model)][1:]
        """The training graphs and the functions, for when inference did not reach them."""
        self.functions = {function_key(top.function): top for top in self.others if top.function}
        self.levels: dict[Scope, Level] = {}
        self.captures: dict[Item, dict[Signal, None]] = {}
        self.callees: dict[TypedScope, Item] = {}
        self.first_callee: dict[str, Item] = {}
        self.attributes: dict[Hashable, Rows] = {}
        self.types: dict[Value, str] = {}
        # A queue, since functions may call each other to any depth.
        self.pending: deque[tuple[Item, TypedScope]] = deque([(scene.root, main)])

    def read(self) -> None:
        root = self.scene.root
        self._read_pending()
        for scope in self.others:
            if not scope.function:
                self._add_graph(root, scope.path, scope)
            elif scope.path not in self.first_callee:
                root.children.append(self._add_function(root, scope))
            self._read_pending()
        for item, signals in self.captures.items():
            item.captures = tuple(signals)

    def _read_pending(self) -> None:
        while self.pending:
            self._read_body(*self.pending.popleft())

    def _read_body(self, holder: Item, scope: TypedScope) -> None:
        level = self.levels[scope] = Level(holder)
        self.scene.levels.setdefault(scope.path, []).append(level)
        self._add_sources(level, scope)

        parameters = self.traced.parameters(scope)
        modules, macs = node_modules(scope), self.counter.count(scope)
        constants = {node.index: node.stored for node in scope.nodes("Constant")}
        headers = list(rows(scope.body.node, "name", "input", "output", "domain", "op_type", "overload"))
        for index, (name, _, outputs, *operator) in enumerate(headers):
            item = Item("node", printable(operator[1]) or "?", printable(name), "", modules[index], index)
            item.nodes, item.parameters = 1, parameters.get(index, 0)
            item.macs, item.is_undercounted = macs.nodes.get(index, 0), index in macs.uncounted
            for label, output in self._slots(scope, operator, "outputs", outputs):
                self._define(scope, item, label, output, constants.get(index))
            level.nodes.append(item)
        holder.children += level.nodes

        # Only now are all names known, for the nodes may be out of order.
        for item, (_, inputs, _, *operator) in zip(level.nodes, headers, strict=True):
            for label, name in self._slots(scope, operator, "inputs", inputs):
                item.read(label, level.signals.get(name) or self._look_up(scope, name))
        for index, name in enumerate(output_names(scope.body)):
            end = level.ends["output", index] = _add_end(level, "output", name)
            end.read("", self._look_up(scope, name))
        self._add_details(level, scope)
        self._add_inner_bodies(level, scope)

    def _add_sources(self, level: Level, scope: TypedScope) -> None:
        """Before IR version 4 every initializer is listed as an input, and is still a constant."""
        defaults = scope.overridable & scope.inputs.keys()
        for index, name in enumerate(input_names(scope.body)):
            if name in defaults or name not in scope.initializers:
                item = level.ends["input", index] = _add_end(level, "input", name)
                item.caption = "has a default" if name in defaults else ""
                self._define(scope, item, "", name, scope.initializers.get(name))
        for field in "initializer", "sparse_initializer":
            for index, tensor in enumerate(getattr(scope.body, field, ())):
                name = values_of(tensor).name
                if name in defaults:
                    item = level.signals[name].producer
                else:
                    item = _add_end(level, "weight", name)
                    self._define(scope, item, "", name, tensor)
                level.ends[field, index] = item
                if name in scope.inputs:
                    level.ends["input", scope.inputs[name]] = item
                if name not in scope.flow.consumers:  # Else it counts with its first reader.
                    item.parameters = self.traced.weigh(scope, name, tensor).elements

    def _define(self, scope: TypedScope, item: Item, label: str, name: str, stored: Stored | None) -> None:
        value = scope[name]
        if (text := self.types.get(value)) is None:
            text = self.types[value] = phrases.value_type(self.sized(value))
        signal = Signal(printable(name), text, item)
        if value.data is not None and value.kind == "tensor":
            signal.is_static, signal.literal = True, phrases.literal(self.sized(value))
        if stored is not None:
            signal.held = self._hold(scope, name, stored)
            if signal.held.is_packed:
                signal.literal = ""
            elif signal.is_constant:
                signal.literal = signal.literal or phrases.stored_literal(stored)
            if signal.is_constant or signal.held.is_packed:
                signal.type = phrases.stored_type(stored, signal.held.weight)
        item.outputs.append((label, signal))
        self.levels[scope].signals.setdefault(name, signal)

    def _hold(self, scope: TypedScope, name: str, stored: Stored) -> Held:
        weight = self.traced.weigh(scope, name, stored)
        is_packed = weight != weigh(name, stored)
        try:
            dequantizer = self.traced.dequantizer(scope, name) if is_packed else None
        except TensorError:  # A data file is missing.
            dequantizer = None
        return Held(stored, weight, is_packed, dequantizer)

    def _look_up(self, scope: Scope, name: str) -> Signal:
        """Each branch and each node that the value enters on its way notes it as captured."""
        # A training graph also sees the values of the main graph.
        around = [*scope.outward(), *([] if scope.function else [self.main])]
        for depth, outer in enumerate(around):
            if signal := self.levels[outer].signals.get(name):
                for inner in around[:depth]:
                    self.captures.setdefault(self.levels[inner].holder, {})[signal] = None
                    if node := inner.holder:
                        self.captures.setdefault(self.levels[node.scope].nodes[node.index], {})[signal] = None
                return signal
        level = self.levels[scope]
        item = _add_end(level, "missing", name)
        item.caption = "undefined"
        level.signals[name] = Signal(item.name, phrases.value_type(NOTHING), item)
        item.outputs.append(("", level.signals[name]))
        return level.signals[name]

    def _slots(
        self, scope: Scope, operator: list[str], side: str, names: tuple[str, ...]
    ) -> Iterator[tuple[str, str]]:
        """The label and the name of each input or output that is not left out."""
        domain, op_type, overload = operator
        if self.functions and (function := self.functions.get((canonical_domain(domain), op_type, overload))):
            formal = tuple(map(printable, (input_names if side == "inputs" else output_names)(function.body)))
        else:
            formal = _formal_names(op_type, domain, scope.opsets.get(canonical_domain(domain)), side)
        return ((formal[at] if at < len(formal) else str(at), name) for at, name in enumerate(names) if name)

    def _add_details(self, level: Level, scope: TypedScope) -> None:
        nodes = scope.body.node
        for index, (key, *others, devices) in enumerate(rows(nodes, *_DETAILS, "device_configurations")):
            item = level.nodes[index]
            if key:
                key = key, id(scope.arguments)
                if key not in self.attributes:
                    self.attributes[key] = phrases.attribute_rows(scope.node(index))
                item.attributes = self.attributes[key]
            if any(others):
                item.sections += (("About", phrases.about_node(nodes[index])),)
            if devices:
                lines = describe_node_sharding(nodes[index], scope)
                item.sections += (("Sharding", tuple(("", printable(line)) for line in lines)),)
        for name, link in self.traced.links.get(scope, {}).items():
            if name in level.signals:
                tensor = self.traced.describe(scope, link)
                level.signals[name].quantization = phrases.quantization_rows(tensor)

    def _add_inner_bodies(self, level: Level, scope: TypedScope) -> None:
        for index, graphs in scope.children.items():
            item = level.nodes[index]
            for label, inner in graphs.items():
                if len(graphs) == 1:
                    self.pending.append((item, inner))
                else:
                    self._add_graph(item, printable(label), inner)
        for node in scope.nodes() if self.functions else ():
            if function := self.functions.get(node.callee):
                self._add_call(level.nodes[node.index], function, scope.calls.get(node.index))

    def _add_graph(self, parent: Item, title: str, scope: TypedScope) -> None:
        item = Item("graph", title, caption="never taken" if scope.is_dead else "")
        item.position = len(parent.children)
        parent.children.append(item)
        self.pending.append((item, scope))

    def _add_call(self, item: Item, function: TypedScope, scope: TypedScope | None) -> None:
        """A call that inference did not follow, such as a recursive one, opens the function's first body."""
        known = self.callees.get(scope) if scope else self.first_callee.get(function.path)
        item.callee = known or self._add_function(item, scope or function)

    def _add_function(self, parent: Item, scope: TypedScope) -> Item:
        name = printable(scope.body.name)
        item = self.callees[scope] = Item("function", name, name, "function", parent=parent)
        self.first_callee.setdefault(scope.path, item)
        self.pending.append((item, scope))
        return item


def _add_end(level: Level, kind: Kind, name: str) -> Item:
    item = Item(kind, printable(name), printable(name))
    level.holder.children.append(item)
    return item


@lru_cache(maxsize=4096)
def _formal_names(op_type: str, domain: str, version: int | None, side: str) -> tuple[str, ...]:
    schema = known_schema(op_type, version, canonical_domain(domain))
    formal = getattr(schema, side) if schema else ()
    return tuple(parameter.name for parameter in formal if parameter.option != "variadic")
