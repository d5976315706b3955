"""Which function infers which operator."""

import importlib
import inspect
import pkgutil
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeAlias, TypeVar

from onnxkit._operators import canonical_domain
from onnxkit._shapes.dims import Shape
from onnxkit._shapes.values import Value

Output: TypeAlias = Value | Shape | None
Outputs: TypeAlias = list[Output]
_Function = TypeVar("_Function", bound=Callable[..., Any])

_RULES_PACKAGE = "onnxkit._shapes.rules"
_COMMON_MODULES = (
    "elementwise",
    "generators",
    "indexing",
    "joining",
    "matrices",
    "reductions",
    "reshaping",
)
_importing = threading.RLock()


@dataclass
class Rule:
    function: Callable[..., Output | Outputs]
    since: int
    dtype: str | None

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters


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
        waiting = _modules(key[0])
        while waiting and key not in _rules:
            importlib.import_module(f"{_RULES_PACKAGE}.{waiting.pop()}")
        return _rules.get(key, [])


@cache
def _modules(domain: str) -> list[str]:
    """A domain's modules, the commonest last. Their names start with the first three words of its own."""
    prefix = "_".join(str(domain).split(".")[:3])
    names = [
        name
        for name in _all_modules()
        if name.startswith(prefix) and name.startswith(("ai_", "com_")) == bool(prefix)
    ]
    return sorted(names, key=lambda name: name in _COMMON_MODULES)


@cache
def _all_modules() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(importlib.import_module(_RULES_PACKAGE).__path__)]
