"""Giving the main graph other inputs and outputs."""

import copy
import warnings
from collections.abc import Sequence

from onnxkit._editing.imports import drop_unused_imports
from onnxkit._editing.pruning import Needed, drop_unused_functions, keep_needed, needed_by
from onnxkit._editing.refusals import distinct, require_main_values
from onnxkit._graph import FreshNames, initializer_names, input_names, output_names, value_names
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW
from onnxkit._proto import GraphProto, ModelProto, ValueInfoProto, require_message
from onnxkit._rewriting import drop_named, nested_names, rename_nested, require_text, substitute_in_sharding
from onnxkit._shapes import analyze, is_writable, write_type
from onnxkit._wire import rows
from onnxkit._wording import listed, quoted
from onnxkit.errors import EditError


def cut(model: ModelProto, *, outputs: Sequence[str], inputs: Sequence[str] = ()) -> None:
    """Keep just what some values need, and make them the outputs.

    Args:
        model: The model, which is changed in place. It loses its training information.
        outputs: Values of the main graph.
        inputs: The values to start from, which must be enough. By default, the original inputs
            that are needed.
    """
    require_message(model, ModelProto)
    outputs, inputs = distinct(outputs), distinct(inputs)
    if not outputs:
        raise EditError("A cut needs at least one output.")
    require_main_values(model, inputs + outputs)
    graph = model.graph
    needed = needed_by(graph, outputs, given=set(inputs))
    inputs = _all_inputs(model, inputs, needed)
    old_inputs = {entry.name: entry for entry in graph.input}
    new_inputs = [name for name in inputs if name not in old_inputs]
    declared = _declare(model, new_inputs + outputs)
    if model.training_info:
        warnings.warn("The cut model has no training information, which needs the whole graph.", stacklevel=2)

    model.ClearField("training_info")
    graph.input[:] = [old_inputs[name] if name in old_inputs else declared[name] for name in inputs]
    graph.output[:] = [declared[name] for name in outputs]
    keep_needed(graph, Needed(needed.nodes, (needed.values | set(inputs)) - set(new_inputs)))
    drop_named(graph.value_info, {*inputs, *outputs})
    _remove_rivals(graph, set(new_inputs))
    drop_unused_functions(model)
    drop_unused_imports(model)


def expose(model: ModelProto, names: Sequence[str]) -> None:
    """Make values of the main graph outputs too, after those that it has."""
    require_message(model, ModelProto)
    present = set(output_names(model.graph))
    names = [name for name in distinct(names) if name not in present]
    require_main_values(model, names)
    model.graph.output.extend(_declare(model, names).values())
    drop_named(model.graph.value_info, set(names))


def _all_inputs(model: ModelProto, chosen: list[str], needed: Needed) -> list[str]:
    original = [name for name in input_names(model.graph) if name in needed.values]
    if not chosen:
        return original
    have_defaults, given = set(initializer_names(model.graph)), set(chosen)
    others = [name for name in original if name not in given]
    if forgotten := [name for name in others if name not in have_defaults]:
        raise EditError(
            f"The outputs also depend on {listed(forgotten)}, which the inputs of the cut leave out."
        )
    return chosen + others if model.ir_version < CONSTANTS_ARE_INPUTS_BELOW else chosen


def _declare(model: ModelProto, names: list[str]) -> dict[str, ValueInfoProto]:
    """What an input or output of each name would say: its old declaration, completed by inference."""
    require_text(*names)
    graph = model.graph
    interface = {entry.name: entry for entry in (*graph.input, *graph.output) if entry.HasField("type")}
    inner = {name: index for index, (name,) in enumerate(rows(graph.value_info, "name"))}
    values = analyze(model).graph.values if set(names) - interface.keys() else {}
    declared = {}
    for name in names:
        if name in interface:
            declared[name] = copy.copy(interface[name])
            continue
        value = values[name]
        if not is_writable(value):
            raise EditError(
                f"The type of {quoted(name)} cannot be inferred, and an input or output must have one. "
                "`onnxkit infer` tells where it is lost; an entry in value_info would supply it."
            )
        if value.kind == "tensor" and value.dims is None:
            warnings.warn(f"The rank of {quoted(name)} cannot be inferred, so it has no shape.", stacklevel=3)
        entry = copy.copy(graph.value_info[inner[name]]) if name in inner else ValueInfoProto(name=name)
        write_type(value, entry.type)
        declared[name] = entry
    return declared


def _remove_rivals(graph: GraphProto, new_inputs: set[str]) -> None:
    """Rename the other values that have a new input's name.

    Those are the outputs of a node that stays for the sake of another output, and the values of
    subgraphs that came too early to see the input.
    """
    rivals = [
        graph.node[index]
        for index, (outputs,) in enumerate(rows(graph.node, "output"))
        if not new_inputs.isdisjoint(outputs)
    ]
    if not rivals and new_inputs.isdisjoint(nested_names(graph)):
        return
    fresh = FreshNames(value_names(graph))
    rename_nested(graph, fresh.make, only=new_inputs)
    for node in rivals:
        for position, name in enumerate(node.output):
            if name in new_inputs:
                node.output[position] = fresh.make(f"{name}_unused")
                substitute_in_sharding(node, {name: node.output[position]})
