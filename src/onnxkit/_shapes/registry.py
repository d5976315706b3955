"""Which function infers which operator."""

import importlib
import threading
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import islice
from types import FunctionType
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from onnxkit._operators import canonical_domain
from onnxkit._shapes.dims import Shape
from onnxkit._shapes.values import Value

Output: TypeAlias = Value | Shape | None
Outputs: TypeAlias = list[Output]
_Function = TypeVar("_Function", bound=Callable[..., Any])

_RULES_PACKAGE = "onnxkit._shapes.rules"
_COMMON_MODULES = (
    *("elementwise", "reshaping", "matrices", "generators", "indexing", "joining", "reductions"),
    *("layers", "convolution"),
)
_REQUIRED = (Value, "Value")
_CO_VARARGS, _CO_VARKEYWORDS = 4, 8
_importing = threading.RLock()


class Parameter(NamedTuple):
    kind: Literal["input", "inputs", "attribute", "attributes"]
    is_required: bool = False


class Rule:
    def __init__(self, function: Callable[..., Output | Outputs], since: int, dtype: str | None) -> None:
        self.function, self.since, self.dtype = function, since, dtype

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        function = self.function
        is_plain = isinstance(function, FunctionType) and not vars(function)
        return dict(_from_code(function) if is_plain else _from_signature(function))


def _from_code(function: Any) -> Iterator[tuple[str, Parameter]]:
    """`_from_signature` without `inspect`, which takes as long to import as a model takes to infer."""
    code, annotations = function.__code__, function.__annotations__
    names = iter(code.co_varnames)
    inputs, attributes = list(islice(names, code.co_argcount)), list(islice(names, code.co_kwonlyargcount))
    for name in inputs:
        yield name, Parameter("input", annotations.get(name) in _REQUIRED)
    if code.co_flags & _CO_VARARGS:
        yield (name := next(names)), Parameter("inputs", annotations.get(name) in _REQUIRED)
    for name in attributes:
        yield name, Parameter("attribute", name not in (function.__kwdefaults__ or ()))
    if code.co_flags & _CO_VARKEYWORDS:
        yield next(names), Parameter("attributes")


def _from_signature(function: Any) -> Iterator[tuple[str, Parameter]]:
    import inspect

    for name, given in inspect.signature(function).parameters.items():
        if given.kind is given.VAR_KEYWORD:
            yield name, Parameter("attributes")
        elif given.kind is given.KEYWORD_ONLY:
            yield name, Parameter("attribute", given.default is given.empty)
        else:
            is_many = given.kind is given.VAR_POSITIONAL
            yield name, Parameter("inputs" if is_many else "input", given.annotation in _REQUIRED)


_rules: dict[tuple[str, str], list[Rule]] = {}


def rule(
    *op_types: str, domain: str = "", since: int = 1, dtype: str | None = None
) -> Callable[[_Function], _Function]:
    """Register a function as the inference rule of some operators, from opset version `since` on.

    Positional parameters take the node's inputs, each a `Value`, or None when it is left out. Where
    an old version of the operator has an attribute of the parameter's name, that comes as a constant
    `Value`. Keyword-only parameters take attributes, with the schema's default or else their own:
    numbers, `str`, tuples, and a `Value` for a tensor or a type. One named `node` takes a `Node`.
    Inputs and attributes that the function does not name are passed over.

    The function returns a shape as a tuple, a `Value`, or None for an unknown shape; for several
    outputs, a list of those. An element type that it leaves out is the value of the attribute that
    `dtype` names, else what the schema implies, else, with no schema, that of the first input.
    It raises `InferenceError` for a contradiction.
    """

    def register(function: _Function) -> _Function:
        for op_type in op_types:
            if not function.__module__.startswith(_RULES_PACKAGE):
                _versions(op_type, domain)  # Ours go in first, so that the user's rule replaces them.
            versions = _rules.setdefault((canonical_domain(domain), op_type), [])
            versions[:] = [known for known in versions if known.since != since]
            versions.append(Rule(function, since, dtype))
            versions.sort(key=lambda known: -known.since)
        return function

    return register


def find_rule(op_type: str, version: int, domain: str) -> Rule | None:
    return next((known for known in _versions(op_type, domain) if known.since <= version), None)


def has_rule(op_type: str, domain: str) -> bool:
    return bool(_versions(op_type, domain))


def _versions(op_type: str, domain: str) -> list[Rule]:
    """The rules of an operator, newest first. Modules are imported until one has them."""
    key = canonical_domain(domain), op_type
    with _importing:
        for name in _COMMON_MODULES if not key[0] else ():
            if key not in _rules:
                importlib.import_module(f"{_RULES_PACKAGE}.{name}")
        while key not in _rules and (waiting := _modules(key[0])):
            importlib.import_module(f"{_RULES_PACKAGE}.{waiting.pop()}")
        return _rules.get(key, [])


@cache
def _modules(domain: str) -> list[str]:
    """A domain's modules. Their names start with the first three words of its own."""
    prefix = "_".join(str(domain).split(".")[:3])
    return [
        name
        for name in _all_modules()
        if name.startswith(prefix) and name.startswith(("ai_", "com_")) == bool(prefix)
    ]


@cache
def _all_modules() -> list[str]:
    import pkgutil  # It imports `inspect`.

    return [module.name for module in pkgutil.iter_modules(importlib.import_module(_RULES_PACKAGE).__path__)]
