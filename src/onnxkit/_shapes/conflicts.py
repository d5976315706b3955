"""Reports contradicted declarations once, where the disagreement starts."""

from collections.abc import Iterator, Mapping

from onnxkit._graph import Dataflow, describe_node
from onnxkit._shapes.declarations import Conflict
from onnxkit._shapes.faults import Fault
from onnxkit._shapes.results import TypedScope
from onnxkit._shapes.values import Value


def report_conflicts(
    scope: TypedScope, conflicts: Mapping[int, list[Conflict]], stated: Mapping[str, list[Value]]
) -> Iterator[Fault]:
    """One changed size or type upsets every declaration downstream, as far as one that agrees."""
    flow = Dataflow(scope.body)
    upset: dict[str, set[bool]] = {}
    for index in range(min(conflicts), max(conflicts) + 1):
        inherited = {aspect for name in flow.reads[index] for aspect in upset.get(name, ())}
        if inherited:
            upset.update((name, inherited) for name in flow.outputs[index] if name not in stated)
        for conflict in conflicts.get(index, ()):
            upset[conflict.name] = inherited | {conflict.of_type}
            if conflict.of_type not in inherited:
                yield conflict.fault(f"{scope.path}.node[{index}]", describe_node(scope.body.node[index]))
