"""The module that an exporter took each node from, and the nodes that a user's pattern names."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import takewhile
from typing import TypeAlias

from onnxkit._graph.node import Node
from onnxkit._graph.order import CycleError
from onnxkit._graph.scope import Scope
from onnxkit._proto import NodeProto
from onnxkit._wire import rows
from onnxkit._wording import printable, quoted, suggestion
from onnxkit.errors import EditError

ModulePath: TypeAlias = tuple[str, ...]
"""`/encoder/layer.0/MatMul` is in `("encoder", "layer.0")`."""

_MAX_DEPTH = 32  # Every level has a row of its own, so a name of many slashes would take quadratic time.
# PyTorch's newer exporter gives flat names, and keeps the scopes under this key.
TORCH_SCOPES = "pkg.torch.onnx.name_scopes"
# What it puts there for the nodes that its own passes add.
_TORCH_NO_SCOPE = "_empty_nn_module_stack"


def module_name(path: ModulePath) -> str:
    return "/" + "/".join(path)


def lineage(path: ModulePath) -> list[ModulePath]:
    """A module and those that hold it, outermost first."""
    return [path[:depth] for depth in range(len(path) + 1)]


def module_tree(modules: Iterable[ModulePath]) -> list[ModulePath]:
    """The root, the modules and all that hold them, each before its parts, else in the order of first use."""
    known = dict.fromkeys(outer for path in dict.fromkeys([(), *modules]) for outer in lineage(path))
    first_seen = {path: order for order, path in enumerate(known)}
    return sorted(known, key=lambda path: [first_seen[outer] for outer in lineage(path)])


def node_modules(scope: Scope) -> list[ModulePath]:
    """The module of each node of a body.

    A node that lost its scope, as those of scripted functions do, joins the module that surrounds it.
    If it only prepares constants, it joins that of its first reader.
    """
    stated = list(_stated_modules(scope))
    if any(stated) and None in stated:
        _adopt_strays(scope, stated)
    return [module or () for module in stated]


def modules_by_scope(scopes: Iterable[Scope]) -> dict[Scope, list[ModulePath]]:
    """`node_modules` of each scope. A node that has none is in the module of the node that holds it."""
    found: dict[Scope, list[ModulePath]] = {}
    for scope in scopes:
        holder = scope.holder
        outer = found[holder.scope][holder.index] if holder and holder.scope in found else ()
        found[scope] = [module or outer for module in node_modules(scope)]
    return found


def select_nodes(scopes: Iterable[Scope], patterns: Iterable[str]) -> list[Node]:
    """The nodes of some scopes that match any pattern, in order. Raises `EditError` if one matches nothing.

    A pattern is a node's name, an operator or a module, and may have `*`, `?` and `[…]`. A module is
    `/encoder/layer.0` in full, or any run of its parts: `layer.0`, `encoder.layer.0`.
    """
    matchers = {pattern: _Pattern(pattern) for pattern in patterns}
    modules = modules_by_scope(scopes) if matchers else {}
    unused = dict(matchers)
    selected = []
    for scope, paths in modules.items():
        for index, (label, operator) in enumerate(_headers(scope)):
            hits = [text for text, p in matchers.items() if p.matches(label, operator, paths[index])]
            if hits:
                selected.append(scope.node(index))
            for text in hits:
                unused.pop(text, None)
    if unused:
        pattern = next(iter(unused))
        hint = suggestion(pattern, node_words(modules))
        raise EditError(f"No node, operator or module matches {quoted(pattern)}.{hint}")
    return selected


def select_groups(scope: Scope, pattern: str) -> list[list[int]]:
    """The nodes of one body that a pattern matches: those of each module together, and any other alone."""
    matcher = _Pattern(pattern)
    groups: dict[ModulePath | int, list[int]] = {}
    for index, (header, path) in enumerate(zip(_headers(scope), node_modules(scope), strict=True)):
        if matcher.matches(*header, path):
            groups.setdefault(next(filter(matcher.holds, lineage(path)), index), []).append(index)
    return list(groups.values())


def select_names(pattern: str, names: Iterable[str]) -> list[str]:
    matcher = _Pattern(pattern)
    return [name for name in names if matcher.fits(printable(name))]


def node_words(scopes: Collection[Scope]) -> list[str]:
    """The names of nodes, operators and modules, to suggest in the place of a wrong pattern."""
    words = {name for scope in scopes for label, operator in _headers(scope) for name in (label, *operator)}
    paths = {path for scope in scopes for path in node_modules(scope)}
    return sorted(words.union(module_name(outer) for path in paths for outer in lineage(path)))


class _Pattern:
    def __init__(self, pattern: str) -> None:
        self._text = printable(pattern)
        self._glob = re.compile(fnmatch.translate(self._text))
        self.holds = cache(self._names_module)

    def matches(self, label: str, operator: tuple[str, str], module: ModulePath) -> bool:
        return self.fits(label) or any(map(self.fits, operator)) or self.holds(module)

    def fits(self, name: str) -> bool:
        """A name with brackets is also taken as it stands."""
        return name == self._text or self._glob.match(name) is not None

    def _names_module(self, path: ModulePath) -> bool:
        """Whether the pattern names this module, or one that holds it."""
        tails = (joint.join(path[start:]) for start in range(len(path)) for joint in "/.")
        names = module_name(path), f"{module_name(path)}/", *tails
        return any(map(self.fits, names)) or (bool(path) and self.holds(path[:-1]))


def _headers(scope: Scope) -> Iterator[tuple[str, tuple[str, str]]]:
    """Each node's label, and its operator without and with the domain."""
    for name, outputs, op_type, domain in rows(scope.body.node, "name", "output", "op_type", "domain"):
        label, operator = name or next(filter(None, outputs), ""), printable(op_type)
        yield printable(label), (operator, f"{printable(domain) or 'ai.onnx'}.{operator}")


def _stated_modules(scope: Scope) -> Iterator[ModulePath | None]:
    """None for a node that does not say."""
    nodes = scope.body.node
    by_prefix: dict[str, ModulePath | None] = {"": None}
    for index, (name, outputs, metadata) in enumerate(rows(nodes, "name", "output", "metadata_props")):
        label = printable(name or next(iter(outputs), ""))
        prefix = label[: label.rfind("/") + 1]
        if prefix not in by_prefix:
            by_prefix[prefix] = tuple(filter(None, prefix.split("/")))[:_MAX_DEPTH]
        recorded = _torch_module(nodes[index]) if metadata else None
        yield by_prefix[prefix] if recorded is None else recorded


def _torch_module(node: NodeProto) -> ModulePath | None:
    """`['', 'encoder', 'encoder.layer.0', 'linear']` ends with the node's own name."""
    text = dict(rows(node.metadata_props, "key", "value")).get(TORCH_SCOPES, "")
    scopes = re.findall(r"'([^']*)'", printable(text))[:-1]
    if not scopes or scopes[0].startswith(_TORCH_NO_SCOPE):
        return None
    parts = (scope.removeprefix(f"{outer}.") for outer, scope in zip(["", *scopes], scopes, strict=False))
    return tuple(filter(None, parts))[:_MAX_DEPTH]


def _adopt_strays(scope: Scope, modules: list[ModulePath | None]) -> None:
    flow = scope.flow
    try:
        order = scope.order
    except CycleError:
        order = range(len(modules))
    fixed = {"", *scope.initializers}
    strays: list[int] = []
    preparing: list[int] = []
    for index in order:
        if is_fixed := fixed.issuperset(flow.reads[index]):
            fixed.update(flow.outputs[index])
        if modules[index] is None:
            (preparing if is_fixed else strays).append(index)

    def producers(index: int) -> Iterator[int | None]:
        return (flow.producer.get(name) for name in flow.reads[index] if name not in fixed)

    def readers(index: int) -> Iterator[int | None]:
        for name in flow.outputs[index]:
            yield from flow.consumers.get(name, ())
            if scope.is_output(name):
                yield None

    before = _nearest_modules(strays, producers, modules)
    after = _nearest_modules(strays[::-1], readers, modules)
    for index in strays:
        modules[index] = _common_module([before[index], after[index]])
    for index in reversed(preparing):
        reader = next(readers(index), None)
        modules[index] = None if reader is None else modules[reader]


def _nearest_modules(
    strays: list[int], neighbours: Callable[[int], Iterable[int | None]], modules: Sequence[ModulePath | None]
) -> Mapping[int, ModulePath | None]:
    """The module that holds all of a stray's nearest other nodes on one side. None when it has none.

    The neighbour None is outside the body, and so in no module.
    """
    found: dict[int, ModulePath | None] = {}
    for index in strays:
        around = (() if other is None else found.get(other, modules[other]) for other in neighbours(index))
        found[index] = _common_module(around)
    return found


def _common_module(modules: Iterable[ModulePath | None]) -> ModulePath | None:
    known = {module for module in modules if module is not None}
    shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*known, strict=False))
    return tuple(parts[0] for parts in shared) if known else None
