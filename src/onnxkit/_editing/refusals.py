"""The checks and phrases that the refusals of several edits share."""

from collections.abc import Iterable

from onnxkit._graph import Scope, defined_names, node_words, scopes
from onnxkit._proto import ModelProto
from onnxkit._wording import listed, quoted, suggestion
from onnxkit.errors import EditError


def not_among(owner: str, noun: str, name: str, candidates: Iterable[str]) -> EditError:
    """The error for a wrong name. It gives the nearest one, or else the choice."""
    choice = list(dict.fromkeys(candidates))
    hint = suggestion(name, choice) or f" It has {listed(choice) or 'none'}."
    return EditError(f"{owner} has no {noun} {quoted(name)}.{hint}")


def distinct(names: Iterable[str]) -> list[str]:
    """A list of names without repeats. A lone string would otherwise be taken for its letters."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def require_main_values(model: ModelProto, names: Iterable[str], owner: str = "The model") -> None:
    """Refuse names that the main graph does not define."""
    main = Scope(model.graph, model)
    for name in names:
        if not (name and main.defines(name)):
            raise no_main_value(main, name, owner)


def no_main_value(main: Scope, name: str, owner: str = "The model", *, or_nodes: bool = False) -> EditError:
    """With `or_nodes`, the name could have been that of a node, an operator or a module too."""
    for scope in scopes(main.model or main.body):
        if name in defined_names(scope.body):
            return EditError(
                f"{quoted(name)} exists only inside {scope.path}, out of the main graph's reach."
            )
    for node in main.body.node:
        if name and node.name == name:
            return EditError(f"{quoted(name)} is a node, not a value. It makes {listed(node.output)}.")
    hint = suggestion(name, [*defined_names(main.body), *(node_words([main]) if or_nodes else ())])
    others = ", nor such a node, operator or module" if or_nodes and not hint else ""
    hint = hint or " `onnxkit infer --show '*'` lists its values."
    return EditError(f"{owner} has no value {quoted(name)}{others}.{hint}")


def require_meaning(model: ModelProto) -> None:
    """Refuse a model that is too faulty for an edit to know what it computes."""
    from onnxkit._validation import meaningless_parts

    for fault in meaningless_parts(model):
        raise EditError(f"The model has an error, which `check` explains. {fault.place}: {fault.message}")
