"""Giving the main graph other inputs and outputs."""

import copy
import warnings
from collections.abc import Callable, Iterable, Sequence, Set

from onnxkit._editing.imports import drop_unused_imports
from onnxkit._editing.prune import drop_unused_functions
from onnxkit._editing.refusals import distinct, no_main_value
from onnxkit._editing.shapes import (
    carry_over,
    correct,
    foreign_values,
    no_longer_proved,
    port_values,
    prove,
    sizes_in,
)
from onnxkit._graph import (
    FreshNames,
    Scope,
    local_functions,
    select_groups,
    select_names,
    value_names,
)
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW
from onnxkit._proto import GraphProto, ModelProto, TypeProto, ValueInfoProto, require_message
from onnxkit._rewriting import (
    all_but,
    drop_named,
    needed_by,
    nested_names,
    remove,
    rename_nested,
    require_text,
    substitute_in_sharding,
)
from onnxkit._shapes import (
    Analysis,
    Value,
    input_symbols,
    is_own_name,
    is_writable,
    withhold_shapes,
    write_type,
)
from onnxkit._wire import find_all, rows
from onnxkit._wording import printable, quoted
from onnxkit.errors import EditError

_MOST_BRACKETS = 2


def cut(model: ModelProto, *, outputs: Sequence[str], inputs: Sequence[str] = ()) -> None:
    """Keep just what some values need, and make them the outputs.

    Args:
        model: The model, which is changed in place. It loses its training information.
        outputs: Values of the main graph, by name or by a pattern with `*`, `?` and `[…]`. A node, an
            operator or a module stands for what it gives.
        inputs: The values to start from, where a node, an operator or a module stands for what it
            takes. The model's own inputs stay as far as they are needed too.
    """
    require_message(model, ModelProto)
    plan = _Cut(model, inputs, outputs)
    had_contents = _type_inputs(plan.main, plan.new_inputs)
    # The part is inferred by itself: what held of the whole may have rested on the nodes that go.
    part, proved, unproved = copy.copy(model), None, set()
    if plan.new_inputs or plan.new_outputs or model.graph.value_info:
        plan.apply(part.graph)
        proved = prove(part)
        given = proved.input_symbols.union(input_symbols(model.graph))
        _type_outputs(part, proved, given, plan.new_outputs, plan.new_inputs)
        unproved = no_longer_proved(model, proved) if model.graph.value_info else set()
    if model.training_info:
        warnings.warn("The cut model has no training information, which needs the whole graph.", stacklevel=2)

    model.ClearField("training_info")
    plan.apply(model.graph)
    if proved:
        carry_over(proved, part, model)
        nodes, values = proved.graph.flow.downstream(had_contents) if had_contents else (set(), set())
        correct(proved, (nodes, values | unproved))
    drop_unused_functions(model)
    drop_unused_imports(model)


def expose(model: ModelProto, names: Sequence[str]) -> None:
    """Make values of the main graph outputs too, after those that it has. They are named as for `cut`."""
    require_message(model, ModelProto)
    main = Scope(model.graph, model)
    names = [name for name in _select(main, names, _leaving) if name not in main.outputs]
    ports = _declarations(model.graph, names)
    if untyped := [entry for name, entry in ports.items() if name not in main.inputs]:
        proved = prove(model)
        _type_outputs(model, proved, proved.input_symbols, untyped)
    model.graph.output.extend(ports.values())
    drop_named(model.graph.value_info, ports)


class _Cut:
    """What is to stay of the main graph. `new_inputs` and `new_outputs` have yet to get their types."""

    def __init__(self, model: ModelProto, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        main = self.main = Scope(model.graph, model)
        outputs, chosen = _select(main, outputs, _leaving), _select(main, inputs, _entering)
        if not outputs:
            raise EditError("A cut needs at least one output.")
        nodes, values = needed_by(main, outputs, given=set(chosen))
        values.update(distinct(inputs))  # One that is given by its name stays, even if nothing reads it.
        inputs = _all_inputs(main, [name for name in chosen if name in values], values)
        ports = _declarations(model.graph, [*inputs, *outputs])
        self._inputs, self._outputs = [ports[name] for name in inputs], [ports[name] for name in outputs]

        starts = self._starts = set(inputs) - main.inputs.keys()
        self.new_inputs = [entry for entry in self._inputs if entry.name in starts]
        computed = set(outputs).difference(inputs)
        self.new_outputs = [
            port for port in self._outputs if port.name in computed and not _is_final(main, port)
        ]
        unneeded = all_but(main, nodes, values - starts)
        self._unneeded = unneeded._replace(values=unneeded.values - starts)
        self._keeps_a_producer = any(main.flow.producer.get(name) in nodes for name in starts)
        # An output that becomes an inner value may have the only declaration of its type.
        inner = (main.outputs.keys() & values) - ports.keys()
        foreign = inner and inner & foreign_values(model.graph, local_functions(model))
        self._inner = [copy.copy(entry) for entry in model.graph.output if entry.name in foreign]

    def apply(self, graph: GraphProto) -> None:
        remove(graph, self._unneeded)
        graph.input[:], graph.output[:] = self._inputs, self._outputs
        drop_named(graph.value_info, {entry.name for entry in (*self._inputs, *self._outputs, *self._inner)})
        graph.value_info.extend(self._inner)
        if self._keeps_a_producer or not self._starts.isdisjoint(nested_names(graph)):
            _rename_rivals(graph, self._starts)


def _rename_rivals(graph: GraphProto, new_inputs: set[str]) -> None:
    """Rename the other values that have a new input's name.

    Those are the outputs of a node that stays for the sake of another output, and the values of
    subgraphs that came too early to see the input.
    """
    fresh = FreshNames(value_names(graph))
    rename_nested(graph, fresh.make, only=new_inputs)
    for index, (outputs,) in enumerate(list(rows(graph.node, "output"))):
        for name in filter(new_inputs.__contains__, outputs):
            node, unused = graph.node[index], fresh.make(f"{name}_unused")
            node.output[outputs.index(name)] = unused
            substitute_in_sharding(node, {name: unused})


# Which values are meant


def _select(
    main: Scope, patterns: Sequence[str], border: Callable[[Scope, list[list[int]]], Iterable[str]]
) -> list[str]:
    selected: list[str] = []
    for pattern in distinct(patterns):
        if pattern and main.defines(pattern):
            selected.append(pattern)
        elif names := select_names(pattern, [*main.inputs, *main.flow.producer]):
            selected += names
        elif not (groups := select_groups(main, pattern)):
            raise no_main_value(main, pattern, or_nodes=True)
        elif names := list(border(main, groups)):
            selected += names
        else:
            raise EditError(
                f"{quoted(pattern)} matches nodes, but no value that depends on the model's inputs."
            )
    return distinct(selected)


def _leaving(main: Scope, groups: list[list[int]]) -> Iterable[str]:
    """What each node gives, and what each module computes for the rest of the model."""
    flow, variable = main.flow, _variable_values(main)
    for group in map(dict.fromkeys, groups):
        for name in (name for index in group for name in flow.outputs[index] if name):
            is_wanted = main.is_output(name) or any(
                index not in group for index in flow.consumers.get(name, ())
            )
            if len(group) == 1 or (is_wanted and name in variable):
                yield name


def _entering(main: Scope, groups: list[list[int]]) -> Iterable[str]:
    """What the nodes take from the rest of the model, but for constants."""
    flow, variable = main.flow, _variable_values(main)
    nodes = dict.fromkeys(index for group in groups for index in group)
    read = (name for index in nodes for name in flow.reads[index])
    return (name for name in read if name in variable and flow.producer.get(name) not in nodes)


def _variable_values(main: Scope) -> set[str]:
    return main.flow.downstream(main.inputs.keys() - main.initializers.keys())[1]


def _all_inputs(main: Scope, chosen: list[str], needed: set[str]) -> list[str]:
    """Beside chosen inputs, one that has a default turns into a constant."""
    others = [name for name in main.inputs if name in needed]
    if chosen and main.model and main.model.ir_version >= CONSTANTS_ARE_INPUTS_BELOW:
        others = [name for name in others if name not in main.initializers]
    return distinct(chosen + others)


# Their types


def _declarations(graph: GraphProto, names: list[str]) -> dict[str, ValueInfoProto]:
    """A copy of what the graph says of each value, or else an empty entry."""
    require_text(*names)
    ports = {name: ValueInfoProto(name=name) for name in names}
    for entries in (graph.value_info, graph.output, graph.input):
        for index, (name, declared) in enumerate(rows(entries, "name", "type")):
            if name in ports and (declared is not None or not ports[name].HasField("type")):
                ports[name] = copy.copy(entries[index])
    return ports


def _is_final(main: Scope, entry: ValueInfoProto) -> bool:
    """An output stays as its author declared it, unless that was with a formula that nobody can read."""
    texts = (printable(size.dim_param) for size in sizes_in(entry, "dim_param"))
    return main.is_output(entry.name) and all(text.count("(") <= _MOST_BRACKETS for text in texts)


def _type_inputs(main: Scope, entries: list[ValueInfoProto]) -> list[str]:
    """Returns the names of those whose contents were known, and so may have decided shapes."""
    if not entries:
        return []
    assert main.model is not None
    head, names = copy.copy(main.model), [entry.name for entry in entries]
    if main.flow.is_sorted:
        del head.graph.node[max(main.flow.producer.get(name, -1) for name in names) + 1 :]
    proved = prove(head)
    for entry, value in zip(entries, port_values(head, proved, names).values(), strict=True):
        _write(entry, value, lambda _: False)
    return [name for name in names if proved.graph[name].data is not None]


def _type_outputs(
    model: ModelProto,
    proved: Analysis,
    given: Set[str],
    entries: list[ValueInfoProto],
    new_inputs: Sequence[ValueInfoProto] = (),
) -> None:
    """An output keeps a name that the author gave to a size. No port shows a runtime a harmless fault."""
    values = port_values(model, proved, [entry.name for entry in entries])
    shaped = [entry for entry in (*entries, *new_inputs) if proved.graph[entry.name].dims is not None]
    for entry in entries:
        _write(entry, values[entry.name], lambda name: is_own_name(name, given))
    withhold_shapes(proved.graph)
    for entry in shaped:
        if proved.graph[entry.name].dims is None:
            for tensor in find_all(entry, TypeProto.Tensor):
                tensor.ClearField("shape")


def _write(entry: ValueInfoProto, value: Value, may_stay: Callable[[str], bool]) -> None:
    """`may_stay` picks the declared names that can stand for a size that is not known."""
    name = quoted(entry.name)
    if not is_writable(value):
        raise EditError(
            f"The type of {name} cannot be inferred, and an input or output must have one. "
            "`onnxkit infer` tells where it is lost; an entry in value_info would supply it."
        )
    if value.kind == "tensor" and value.dims is None:
        warnings.warn(f"The rank of {name} cannot be inferred, so it has no shape.", stacklevel=4)
    for size in sizes_in(entry, "dim_param"):
        if not may_stay(printable(size.dim_param)):
            size.ClearField("dim_param")
    write_type(value, entry.type)
