"""The time that each node takes, from onnxruntime's own profiler."""

import copy
import json
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnxkit._builders import make_node
from onnxkit._graph import FreshNames, lineage, module_name, node_modules, value_names
from onnxkit._proto import GraphProto, ModelProto
from onnxkit._running.runner import Runner
from onnxkit._running.session import Session, for_runtime
from onnxkit._tensors import from_array, np

_MOST_RUNS = 10
_ENOUGH_SECONDS = 1.0
_MOST_EVENTS = 200_000
# Weights that are lent are not repacked, which would slow the products down. So they are only if need be.
_LARGEST_COPIED = 1900 << 20
_KERNEL = "_kernel_time"


@dataclass(frozen=True)
class NodeTime:
    """A node of the main graph. Its time includes that of its subgraphs, or of the function that it calls."""

    name: str
    op_type: str
    index: int
    """Its position in the graph."""
    module: str
    seconds: float


@dataclass(frozen=True)
class GroupTime:
    """The nodes of one operator, or those in one module and below it."""

    name: str
    nodes: int
    seconds: float


@dataclass(frozen=True)
class Profile:
    """Each node has its best time over the runs, since whatever else the machine does only adds to it."""

    seconds: float
    """The sum over the nodes."""
    runs: int
    operators: tuple[GroupTime, ...]
    """The slowest first."""
    modules: tuple[GroupTime, ...]
    """Each before those that it holds."""
    nodes: tuple[NodeTime, ...]


def profile_of(runner: Runner, feeds: Mapping[str, Any]) -> Profile:
    model = for_runtime(runner.model, runner.name)
    # A node goes by its first output, which a change of opset keeps.
    indices = runner.scope.flow.producer
    for position, node in enumerate(model.graph.node):
        index = next((indices[name] for name in node.output if name in indices), None)
        node.name = f"{index}#{position}"
    runs, times = _measure(runner, model, feeds)
    untimed = {node.name for node in model.graph.node if node.op_type != "Constant"} - times.keys()
    if untimed:
        _enclose(model, untimed)
        runs, times = _measure(runner, model, feeds)

    modules = node_modules(runner.scope)
    seconds: defaultdict[str, float] = defaultdict(float)
    for name, spent in times.items():
        seconds[name.partition("#")[0]] += spent
    nodes = tuple(
        NodeTime(
            node.label, node.op_type, node.index, module_name(modules[node.index]), seconds[str(node.index)]
        )
        for node in runner.scope.nodes()
        if not node.is_op("Constant")
    )
    by_operator = _grouped((node.op_type, node) for node in nodes)
    by_module = _grouped((module_name(path), node) for node in nodes for path in lineage(modules[node.index]))
    first_seen = {group.name: position for position, group in enumerate(by_module)}
    paths = {module_name(path): path for module in set(modules) for path in lineage(module)}
    by_module.sort(key=lambda group: [first_seen[module_name(path)] for path in lineage(paths[group.name])])
    by_operator.sort(key=lambda group: -group.seconds)
    return Profile(sum(node.seconds for node in nodes), runs, tuple(by_operator), tuple(by_module), nodes)


def _measure(runner: Runner, model: ModelProto, feeds: Mapping[str, Any]) -> tuple[int, dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        lend = model.ByteSize() > _LARGEST_COPIED
        session = Session(model, runner.name, lend=lend, profile_to=str(Path(folder, "profile")))
        most = min(_MOST_RUNS, _MOST_EVENTS // max(len(model.graph.node), 1))
        runs, end = 0, time.perf_counter() + _ENOUGH_SECONDS
        while runs < 2 or (runs < most and time.perf_counter() < end):
            session.run(feeds)
            runs += 1
        events = json.loads(Path(session.end_profiling()).read_text("utf-8", "replace"), strict=False)
    spans = defaultdict(list)
    for name, microseconds in _main_kernels(events):
        spans[name].append(microseconds / 1e6)
    return runs, {name: min(spent) for name, spent in spans.items()}


def _main_kernels(events: list[dict[str, Any]]) -> Iterator[tuple[str, int]]:
    """The kernels that are nodes of the main graph, under the names that `profile_of` gave them."""
    for event in events:
        name = event["name"].removesuffix(_KERNEL)
        if name != event["name"] and name.replace("#", "", 1).isdigit():
            yield name, event["dur"]


def _enclose(model: ModelProto, untimed: set[str]) -> None:
    """onnxruntime replaces a function's call by nameless nodes. Inside an If, they are timed as one."""
    names = FreshNames(value_names(model))
    true = names.make("true")
    model.graph.initializer.append(from_array(np.array(True), true))
    for node in model.graph.node:
        if node.name in untimed:
            inner = copy.copy(node)
            inner.name = ""
            inner.output[:] = [name and names.make(name) for name in node.output]
            branch = GraphProto(name="call", node=[inner], output=[{"name": n} for n in inner.output if n])
            outputs = list(filter(None, node.output))
            node.CopyFrom(make_node("If", [true], outputs, node.name, then_branch=branch, else_branch=branch))
    if not any(opset.domain in ("", "ai.onnx") for opset in model.opset_import):
        model.opset_import.add(domain="", version=21)


def _grouped(members: Iterable[tuple[str, NodeTime]]) -> list[GroupTime]:
    counts: Counter[str] = Counter()
    seconds: defaultdict[str, float] = defaultdict(float)
    for name, node in members:
        counts[name] += 1
        seconds[name] += node.seconds
    return [GroupTime(name, count, seconds[name]) for name, count in counts.items()]
