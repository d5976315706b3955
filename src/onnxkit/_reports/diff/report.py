"""The comparison of two whole models."""

from onnxkit._graph import local_functions, opset_versions
from onnxkit._proto import FunctionProto
from onnxkit._reports.diff import facts
from onnxkit._reports.diff.attributes import by_name, changed_attributes
from onnxkit._reports.diff.bodies import Comparison
from onnxkit._reports.diff.matching import Matching
from onnxkit._reports.diff.results import Change, Diff
from onnxkit._reports.diff.sides import Side, Version
from onnxkit._reports.sources import Source, open_source
from onnxkit._storage import external_tensors
from onnxkit._tensors import describe
from onnxkit._wording import quoted
from onnxkit.errors import TensorError


def diff(a: Source, b: Source) -> Diff:
    """Compare the meaning of two models, or of two models' files.

    How weights are stored, the order of nodes, `value_info`, and the names of nodes and of inner
    values make no difference. Weights are read a piece at a time.
    """
    return diff_and_matchings(a, b)[0]


def diff_and_matchings(a: Source, b: Source) -> tuple[Diff, list[Matching]]:
    """Also gives the partners of the nodes and values of each pair of bodies, the main graphs first."""
    versions = [_open(a), _open(b)]
    old, new = (version.opened.model for version in versions)
    found = Comparison()
    first, second = (Side(v, v.opened.model.graph, opset_versions(v.opened.model)) for v in versions)
    main = found.add(first, second, is_main=True)
    for before, after in zip(old.training_info, new.training_info, strict=False):
        found.add_graphs(main, before.initialization, after.initialization)
        found.add_graphs(main, before.algorithm, after.algorithm)
    new_functions = local_functions(new)
    for key, function in local_functions(old).items():
        if key in new_functions:
            _compare_functions(found, facts.function_name(key), first, function, second, new_functions[key])

    interface = facts.changes(facts.interface(old), facts.interface(new))
    interface += facts.changes(facts.port_order(old, new), facts.port_order(new, old))
    differences = (
        (*interface, *found.interface),
        tuple(facts.changes(facts.versions(old), facts.versions(new))),
        (*facts.changes(facts.metadata(old), facts.metadata(new)), *found.metadata),
        tuple(found.nodes),
        tuple(found.tensors),
        tuple(found.added_tensors),
        tuple(found.removed_tensors),
    )
    result = Diff(not any(differences), *differences, found.renamed_values, found.renamed_nodes)
    return result, found.matchings


def _open(source: Source) -> Version:
    opened = open_source(source, with_data=True)
    if unloaded := external_tensors(opened.model):
        raise TensorError(
            f"{describe(unloaded[0].name)} is in a data file. Load it, or pass the model's path."
        )
    return Version(opened)


def _compare_functions(
    found: Comparison, name: str, first: Side, old: FunctionProto, second: Side, new: FunctionProto
) -> None:
    a, b = (
        Side(main.version, function, {**main.opsets, **opset_versions(function)})
        for main, function in ((first, old), (second, new))
    )
    matching = found.add(a, b)
    old_defaults, new_defaults = by_name(old.attribute_proto), by_name(new.attribute_proto)
    for attribute, before, after in changed_attributes(old_defaults, new_defaults, {}, {}):
        found.interface.append(Change(f"{name}: default of {quoted(attribute)}", before, after))
    found.add_attribute_graphs(matching, old_defaults, new_defaults)
