"""Renaming values, without ever making two of them one, and setting a model's metadata."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from onnxkit._editing.refusals import no_main_value
from onnxkit._graph import Scope, defined_names, describe_body, top_scopes, value_names
from onnxkit._proto import ModelProto, require_message
from onnxkit._rewriting import Renames, require_text, substitute_in_bindings, substitute_locally
from onnxkit._wording import quoted
from onnxkit.errors import EditError


class _Renamed(Scope):
    """A scope with the new names of some of its own values."""

    renames: Renames
    main: "_Renamed"

    @cached_property
    def defined(self) -> set[str]:
        return defined_names(self.body)

    def visible(self) -> Iterator["_Renamed"]:
        """The training graphs read the main graph's values as if they were its subgraphs."""
        yield from self.outward()
        if self.top is not self.main and self.function is None:
            yield self.main

    def holder_of(self, new: str) -> str | None:
        """The present name of a value of this body that is going to be called `new`."""
        return new if new in self.defined and new not in self.renames else self._sources.get(new)

    def renames_among(self, names: Iterable[str]) -> Renames:
        """What the values that this body knows by some names are going to be called."""
        scopes = list(self.visible())
        owners = ((name, next((scope for scope in scopes if name in scope.defined), self)) for name in names)
        return {name: owner.renames[name] for name, owner in owners if name in owner.renames}

    @cached_property
    def _sources(self) -> Renames:
        return {new: old for old, new in self.renames.items()}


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
    scopes = [scope for top in top_scopes(model) for scope in _Renamed(top.body, model, step=top.step).walk()]
    main = scopes[0]
    for scope in scopes:
        own = (
            names
            if scope is main
            else (old for old in scope.defined if old in names and old not in main.defined)
        )
        scope.main, scope.renames = main, {old: names[old] for old in own if old in scope.defined}
    found = {old for scope in scopes for old in scope.renames}
    for old in names:
        if old not in found:
            raise no_main_value(main, old)
    for scope in scopes:
        _refuse_collisions(scope)

    for scope in scopes:
        is_closed = scope is main or scope.body is scope.function
        renames = scope.renames if is_closed else scope.renames_among(value_names(scope.body))
        if renames:
            substitute_locally(scope.body, renames)
    by_body = {id(scope.body): scope for scope in scopes}
    for training in model.training_info:
        graphs = training.algorithm, training.initialization
        substitute_in_bindings(
            training, *(by_body.get(id(graph), main).renames_among(names) for graph in graphs)
        )


def _refuse_collisions(scope: _Renamed) -> None:
    """No value of this body may end up with the name of another that the body can see."""
    visible = list(scope.visible())
    for old in scope.defined if len(visible) > 1 else scope.renames:
        new = scope.renames.get(old, old)
        for other in visible:
            rival = other.holder_of(new)
            if rival is None or rival == old:
                continue
            if rival != new and old != new:
                raise EditError(f"Cannot rename both {quoted(old)} and {quoted(rival)} to {quoted(new)}.")
            renamed, owner = (rival, scope) if old == new else (old, other)
            raise EditError(
                f"Cannot rename {quoted(renamed)} to {quoted(new)}: "
                f"{describe_body(owner.body)} already has a value of that name."
            )


def set_metadata(model: ModelProto, entries: Mapping[str, str]) -> None:
    """Set entries of `metadata_props`. The other keys stay, and so does their order."""
    require_message(model, ModelProto)
    require_text(*entries.keys(), *entries.values())
    present = {entry.key for entry in model.metadata_props}
    for entry in model.metadata_props:
        if entry.key in entries:
            entry.value = entries[entry.key]
    for key, value in entries.items():
        if key not in present:
            model.metadata_props.add(key=key, value=value)
