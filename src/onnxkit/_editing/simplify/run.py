"""The rules in the order in which they are tried, and what is done around them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from onnxkit._editing.imports import drop_unused_imports
from onnxkit._editing.prune import drop_unused_functions
from onnxkit._editing.refusals import distinct, not_among, require_meaning
from onnxkit._editing.simplify import chains, constants, fusions, linear, noops, sizes
from onnxkit._graph import all_bodies, canonical_domain, count_operators
from onnxkit._proto import ModelProto, require_message
from onnxkit._rewriting import Block, EditableNode, Rule, apply, op, rule
from onnxkit._shapes import Inference, analyze, values_before_faults


@rule(op())
def remove_unused(node: EditableNode) -> None:
    """Nodes, initializers, functions and imports that no output depends on go."""
    if node.is_removable:
        node.scope.remove(node)


def _rules_of(*modules: object) -> list[Rule]:
    return [value for module in modules for value in vars(module).values() if isinstance(value, Rule)]


# A node is first made to go, then to be simpler. Only one that stays as it is can stand for later ones.
_ORDER = [
    remove_unused,
    constants.store_constants,
    constants.fold_constants,
    *_rules_of(noops),
    sizes.fix_reshape,
    sizes.fix_expand,
    sizes.fix_slice,
    sizes.leave_to_broadcasting,
    *_rules_of(chains, linear, fusions),
    constants.merge_constants,
    constants.merge_duplicates,
    sizes.share_sizes,
]
RULES = {each.name.replace("_", "-"): each for each in _ORDER}


@dataclass(frozen=True)
class Simplified:
    """What `simplify` did. Nodes are counted at every depth, and bytes with all weights."""

    nodes_before: int
    nodes_after: int
    operators_before: dict[str, int]
    operators_after: dict[str, int]
    bytes_before: int
    bytes_after: int
    rules: dict[str, int]
    """How often each rule was applied."""


def simplify(
    model: ModelProto, *, opset: int | None = None, assume: Iterable[str] = (), skip: Iterable[str] = ()
) -> Simplified:
    """Make the graphs as small as can be, in place, so that they compute the same values.

    New weights are computed only when they are read or saved.

    Args:
        model: The model.
        opset: Convert to this opset first. A newer one has more operators to fuse into.
        assume: What holds of the inputs' sizes, as in `"seq >= 1"`. The result is right only where it does.
        skip: The names of rules to leave out.
    """
    require_message(model, ModelProto)
    skipped = distinct(skip)
    for name in skipped:
        if name not in RULES:
            raise not_among("The simplifier", "rule", name, RULES)
    require_meaning(model)
    assume = distinct(assume)
    Inference(model, assume=assume)  # A bad assumption is refused before anything changes.
    operators, size = _operators(model), model.ByteSize()
    if opset is not None:
        from onnxkit._editing.opsets import convert_opset

        convert_opset(model, opset)
    counts: Counter[str] = Counter()
    prunes = "remove-unused" not in skipped
    with Block(model, assume=assume, same_values=True) as block:
        block.adds_inputs = True
        if prunes:
            counts[remove_unused.name] += _remove_all_unused(block)
        _pin_values_before_faults(block, assume)
        counts += apply(block, [each for name, each in RULES.items() if name not in skipped])
        for scope in list(block.scopes()):
            block.types.correct(scope)
    if prunes:
        counts[remove_unused.name] += drop_unused_functions(model) + drop_unused_imports(model)
    applied = {name: counts[each.name] for name, each in RULES.items() if counts[each.name]}
    after = _operators(model)
    return Simplified(
        sum(operators.values()), sum(after.values()), operators, after, size, model.ByteSize(), applied
    )


def _remove_all_unused(block: Block) -> int:
    """At once, so that no rule spends time on it, or takes it for the source of a size."""
    for scope in block.scopes():
        names = [*scope.initializers, *(node.output() for node in scope.nodes())]
        block.journal.orphans += [(scope, name) for name in names if not scope.is_needed(name)]
    return block.remove_orphans()


def _pin_values_before_faults(block: Block, assume: list[str]) -> None:
    if any(scope.parent for scope in block.scopes()):
        block.settle()
        block.pinned |= values_before_faults(analyze(block.model, assume=assume, use_declared=False).graph)


def _operators(model: ModelProto) -> dict[str, int]:
    named: Counter[str] = Counter()
    for (op_type, domain), count in count_operators(all_bodies(model)).items():
        named[f"{domain}.{op_type}" if canonical_domain(domain) else op_type] += count
    return dict(named.most_common())
