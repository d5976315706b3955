"""From the messages to a scene that is not yet folded."""

from collections import ChainMap, deque
from collections.abc import Hashable, Mapping
from functools import lru_cache
from pathlib import Path

from onnxkit._graph import (
    Stored,
    callee_key,
    canonical_domain,
    function_key,
    initializers,
    input_names,
    node_modules,
    opset_versions,
    output_names,
    top_scopes,
)
from onnxkit._operators import find_schema
from onnxkit._proto import FunctionProto
from onnxkit._reports.cost import MacCounter
from onnxkit._reports.quantization import Traced
from onnxkit._reports.sharding import describe_node_sharding
from onnxkit._reports.subject import Opened
from onnxkit._shapes import NOTHING, TypedScope, Value
from onnxkit._viewer import phrases
from onnxkit._viewer.scene import Item, Kind, Level, Rows, Scene, Signal
from onnxkit._wire import rows
from onnxkit._wording import printable

_Names = ChainMap[str, Signal]
_DETAILS = ("attribute", "domain", "overload", "doc_string", "metadata_props")


def read_scene(opened: Opened, dims: Mapping[str, int]) -> Scene:
    name = Path(opened.path).name if opened.path else opened.model.graph.name
    scene = Scene(opened, Item("graph", printable(name) or "model"))
    _Reader(scene, dims).read()
    return scene


class _Reader:
    def __init__(self, scene: Scene, dims: Mapping[str, int]) -> None:
        self.scene = scene
        self.model, self.path = scene.opened.model, scene.opened.path
        self.top = scene.opened.analyze(dims).graph
        self.counter = MacCounter(dims)
        self.traced = Traced(scene.opened, self.top)
        self.versions = opset_versions(self.model)
        self.others = [TypedScope(top.body, self.model, step=top.step) for top in top_scopes(self.model)][1:]
        """The training graphs and the functions, for when inference did not reach them."""
        self.functions = {function_key(top.function): top for top in self.others if top.function}
        self.callees: dict[TypedScope, Item] = {}
        self.first_callee: dict[str, Item] = {}
        self.attributes: dict[Hashable, Rows] = {}
        self.types: dict[Value, str] = {}
        # A queue, since functions may call each other to any depth.
        self.pending: deque[tuple[Item, TypedScope, _Names]] = deque()

    def read(self) -> None:
        root, main = self.scene.root, _Names()
        self._read_body(root, self.top, main)
        self._read_pending()
        for scope in self.others:
            if not scope.function:
                self._add_graph(root, scope.path, scope, main)
            elif scope.path not in self.first_callee:
                root.children.append(self._add_function(root, scope))
            self._read_pending()

    def _read_pending(self) -> None:
        while self.pending:
            self._read_body(*self.pending.popleft())

    def _read_body(self, holder: Item, scope: TypedScope, names: _Names) -> None:
        body, flow = scope.body, scope.flow
        level = Level(holder, names.maps[0], [])
        self.scene.levels.setdefault(scope.path, []).append(level)
        stored = scope.stored()
        self._add_sources(level, scope, stored)

        modules, parameters = node_modules(scope), self.traced.parameters(scope)
        macs = self.counter.count(scope)
        headers = list(rows(body.node, "op_type", "name", "domain", "input"))
        for index, (op_type, name, domain, _) in enumerate(headers):
            item = Item("node", printable(op_type) or "?", printable(name), "", modules[index], index)
            item.nodes, item.parameters = 1, parameters.get(index, 0)
            item.macs, item.is_undercounted = macs.nodes.get(index, 0), index in macs.uncounted
            labels = self._labels(op_type, domain, "outputs", len(flow.outputs[index]))
            for label, output in zip(labels, flow.outputs[index], strict=True):
                if output:
                    self._define(level, item, label, output, scope, stored.get(output))
            level.nodes.append(item)
        holder.children += level.nodes

        # Only now are all names known, for the nodes may be out of order.
        for item, (op_type, _, domain, inputs) in zip(level.nodes, headers, strict=True):
            for label, name in zip(self._labels(op_type, domain, "inputs", len(inputs)), inputs, strict=True):
                if name:
                    item.read(label, level.signals.get(name) or self._look_up(level, names, name))
        for index, name in enumerate(output_names(body)):
            self._add_end(level, "output", name, f"{scope.path}.output[{index}]").read(
                "", self._look_up(level, names, name)
            )
        self._add_details(level, scope)
        self._add_inner_bodies(level, scope, names)

    def _add_sources(self, level: Level, scope: TypedScope, stored: Mapping[str, Stored]) -> None:
        body = scope.body
        dense = 0 if isinstance(body, FunctionProto) else len(body.initializer)
        for index, (name, tensor) in enumerate(initializers(body)):
            place = f"initializer[{index}]" if index < dense else f"sparse_initializer[{index - dense}]"
            item = self._add_end(level, "weight", name, f"{scope.path}.{place}")
            item.parameters = self.traced.weigh(scope, name, tensor).elements
            self._define(level, item, "", name, scope, tensor)
        weights = dict(level.signals)
        for index, name in enumerate(input_names(body)):
            path = f"{scope.path}.input[{index}]"
            if name in weights:
                self.scene.places.setdefault(path, weights[name].producer)
            else:
                self._define(level, self._add_end(level, "input", name, path), "", name, scope, None)

    def _add_end(self, level: Level, kind: Kind, name: str, path: str) -> Item:
        item = Item(kind, printable(name), printable(name))
        level.holder.children.append(item)
        self.scene.places.setdefault(path, item)
        return item

    def _define(
        self, level: Level, item: Item, label: str, name: str, scope: TypedScope, stored: Stored | None
    ) -> None:
        value = scope[name]
        signal = Signal(printable(name), "", item, stored=stored, model_path=self.path)
        if stored is not None:
            signal.type = phrases.stored_type(stored)
        elif value.data is None:
            signal.type = self.types.get(value) or self.types.setdefault(value, phrases.value_type(value))
        else:
            signal.type = phrases.value_type(value)
        if value.data is not None and value.kind == "tensor":
            signal.is_static, signal.literal = True, phrases.literal(value)
        item.outputs.append((label, signal))
        level.signals.setdefault(name, signal)

    def _look_up(self, level: Level, names: _Names, name: str) -> Signal:
        if name not in names:
            item = Item("missing", printable(name), printable(name), "undefined")
            level.signals[name] = Signal(item.name, phrases.value_type(NOTHING), item)
            item.outputs.append(("", level.signals[name]))
            level.holder.children.append(item)
        return names[name]

    def _labels(self, op_type: str, domain: str, side: str, count: int) -> tuple[str, ...]:
        return _slot_labels(op_type, domain, self.versions.get(canonical_domain(domain)), side, count)

    def _add_details(self, level: Level, scope: TypedScope) -> None:
        nodes = scope.body.node
        for index, (key, *others, devices) in enumerate(rows(nodes, *_DETAILS, "device_configurations")):
            item = level.nodes[index]
            if key:
                key = key, id(scope.arguments)
                if key not in self.attributes:
                    self.attributes[key] = phrases.attribute_rows(nodes[index], scope.arguments or {})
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

    def _add_inner_bodies(self, level: Level, scope: TypedScope, names: _Names) -> None:
        for index, graphs in scope.children.items():
            item = level.nodes[index]
            for label, inner in graphs.items():
                if len(graphs) == 1:
                    self.pending.append((item, inner, names.new_child()))
                else:
                    self._add_graph(item, printable(label), inner, names)
        if self.functions:
            for index, node in enumerate(scope.body.node):
                if function := self.functions.get(callee_key(node)):
                    self._add_call(level.nodes[index], function, scope.calls.get(index))

    def _add_graph(self, parent: Item, title: str, scope: TypedScope, names: _Names) -> None:
        item = Item("graph", title, caption="never taken" if scope.is_dead else "")
        item.position = len(parent.children)
        parent.children.append(item)
        self.scene.places.setdefault(scope.path, item)
        self.pending.append((item, scope, names.new_child()))

    def _add_call(self, item: Item, function: TypedScope, scope: TypedScope | None) -> None:
        """A call that inference did not follow, such as a recursive one, opens the function's first body."""
        known = self.callees.get(scope) if scope else self.first_callee.get(function.path)
        item.callee = known or self._add_function(item, scope or function)

    def _add_function(self, parent: Item, scope: TypedScope) -> Item:
        name = printable(scope.body.name)
        item = self.callees[scope] = Item("function", name, name, "function", parent=parent)
        self.first_callee.setdefault(scope.path, item)
        self.scene.places.setdefault(scope.path, item)
        self.pending.append((item, scope, _Names()))
        return item


@lru_cache(maxsize=4096)
def _slot_labels(op_type: str, domain: str, version: int | None, side: str, count: int) -> tuple[str, ...]:
    """The schema's names for a node's inputs or outputs, or else their positions."""
    schema = find_schema(op_type, version, domain)
    formal = getattr(schema, side) if schema else ()
    named = [parameter.name for parameter in formal if parameter.option != "variadic"]
    return (*named, *map(str, range(len(named), count)))[:count]
