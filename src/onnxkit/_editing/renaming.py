"""Renaming values, without ever making two of them one."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from onnxkit._editing.refusals import require_main_values
from onnxkit._graph import Body, defined_names, describe_body, scopes, value_names
from onnxkit._proto import FunctionProto, ModelProto, require_message
from onnxkit._rewriting import Renames, require_text, substitute_in_bindings, substitute_locally
from onnxkit._wording import quoted
from onnxkit.errors import EditError


@dataclass
class _Namespace:
    """The values that one body defines, and the new names of some of them."""

    body: Body
    outer: "_Namespace | None"
    defined: set[str]
    renames: Renames

    def outwards(self) -> Iterator["_Namespace"]:
        yield self
        if self.outer:
            yield from self.outer.outwards()

    def new_name(self, name: str) -> str:
        """What the value that this body knows as `name` is going to be called."""
        owner = next((namespace for namespace in self.outwards() if name in namespace.defined), self)
        return owner.renames.get(name, name)

    @cached_property
    def _sources(self) -> Renames:
        return {new: old for old, new in self.renames.items()}

    def holder_of(self, new: str) -> str | None:
        """The present name of a value of this body that is going to be called `new`."""
        return new if new in self.defined and new not in self.renames else self._sources.get(new)

    def renames_among(self, names: Collection[str]) -> Renames:
        return {old: new for old in names if (new := self.new_name(old)) != old}


def rename(model: ModelProto, names: Mapping[str, str]) -> None:
    """Rename values, all at once, so that `{"a": "b", "b": "a"}` is a swap.

    A name means the value of the main graph. If there is none, it means each value of that name in
    the subgraphs and functions. A new name that is in use is refused.
    """
    require_message(model, ModelProto)
    require_text(*names.values())
    for old, new in names.items():
        if not new:
            raise EditError(f"Cannot rename {quoted(old)} to the empty name, which marks an omitted value.")
    namespaces = _namespaces(model, names)
    found = {old for namespace in namespaces.values() for old in namespace.renames}
    require_main_values(model, [old for old in names if old not in found])
    for namespace in namespaces.values():
        _refuse_collisions(namespace)

    for namespace in namespaces.values():
        body = namespace.body
        renames = namespace.renames_among(value_names(body)) if namespace.outer else namespace.renames
        substitute_locally(body, renames)
    main = namespaces[id(model.graph)]
    for training in model.training_info:
        algorithm = namespaces.get(id(training.algorithm), main)
        initialization = namespaces.get(id(training.initialization), main)
        substitute_in_bindings(training, algorithm.renames_among(names), initialization.renames_among(names))


def _namespaces(model: ModelProto, names: Renames) -> dict[int, _Namespace]:
    """The namespace of each body, by the body's identity."""
    defined = defined_names(model.graph)
    main = _Namespace(model.graph, None, defined, {old: names[old] for old in names if old in defined})
    namespaces = {id(main.body): main}
    for scope in scopes(model):
        body, parent = scope.body, scope.parent
        if body is main.body:
            continue
        # The training graphs read the main graph's values as if they were its subgraphs.
        top = None if isinstance(body, FunctionProto) else main
        defined = defined_names(body)
        renames = {old: names[old] for old in defined if old in names and old not in main.defined}
        namespaces[id(body)] = _Namespace(
            body, namespaces[id(parent.body)] if parent else top, defined, renames
        )
    return namespaces


def _refuse_collisions(namespace: _Namespace) -> None:
    """No value of this body may end up with the name of another that the body can see."""
    for old in namespace.defined if namespace.outer else namespace.renames:
        new = namespace.renames.get(old, old)
        for other in namespace.outwards():
            rival = other.holder_of(new)
            if rival is None or rival == old:
                continue
            if rival != new and old != new:
                raise EditError(f"Cannot rename both {quoted(old)} and {quoted(rival)} to {quoted(new)}.")
            renamed, owner = (rival, namespace) if old == new else (old, other)
            raise EditError(
                f"Cannot rename {quoted(renamed)} to {quoted(new)}: "
                f"{describe_body(owner.body)} already has a value of that name."
            )
