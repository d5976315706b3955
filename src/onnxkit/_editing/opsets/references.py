"""What the attribute references in a function's body stand for, over all calls of the function."""

from collections import defaultdict
from collections.abc import Iterable

from onnxkit._graph import FunctionKey, callee_key, function_key, local_functions, top_bodies
from onnxkit._proto import AttributeProto, FunctionProto, ModelProto, NodeProto
from onnxkit._wire import find_all


class References:
    def __init__(self, model: ModelProto) -> None:
        self._functions = local_functions(model)
        self._calls: dict[FunctionKey, list[tuple[NodeProto, FunctionKey | None]]] = defaultdict(list)
        self._resolved: dict[tuple[FunctionKey, str], list[AttributeProto | None]] = {}
        for body in top_bodies(model):
            caller = function_key(body) if isinstance(body, FunctionProto) else None
            for node in find_all(body, NodeProto):
                if callee_key(node) in self._functions:
                    self._calls[callee_key(node)].append((node, caller))

    def resolve(self, function: FunctionProto, name: str) -> list[AttributeProto | None]:
        """Each value that the function's attribute takes, with None for being left out."""
        key = function_key(function), name
        if key not in self._resolved:
            found = self._search(*key)
            distinct = {None if item is None else item.SerializeToString(): item for item in found}
            self._resolved[key] = list(distinct.values())
        return self._resolved[key]

    def _search(self, key: FunctionKey, name: str) -> list[AttributeProto | None]:
        found: list[AttributeProto | None] = []
        seen = set()
        pending: list[tuple[FunctionKey, str, AttributeProto | None]] = [(key, name, None)]
        while pending:
            key, name, inner_default = pending.pop()
            default = _named(self._functions[key].attribute_proto, name) or inner_default
            visit = key, name, default and default.SerializeToString()
            if visit in seen:
                continue
            seen.add(visit)
            if default and not self._calls[key]:
                found.append(default)
            for call, caller in self._calls[key]:
                given = _named(call.attribute, name)
                if given and given.ref_attr_name and caller:
                    pending.append((caller, given.ref_attr_name, default))
                else:
                    found.append(given or default)
        return found


def _named(attributes: Iterable[AttributeProto], name: str) -> AttributeProto | None:
    return next((attribute for attribute in attributes if attribute.name == name), None)
