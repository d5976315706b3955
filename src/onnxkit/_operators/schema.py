"""The facts of one version of one operator, in the form that the engines read."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

UNBOUNDED = 2**31 - 1
"""The most inputs or outputs of a variadic operator."""

Option = Literal["single", "optional", "variadic"]

_BARE_ELEMENT = re.compile(r"(^|map\(\w+,|seq\(|optional\()(\w+)(?=\)|$)")


@cache
def canonical_type(type_str: str) -> str:
    """The one spelling of a type: `map(int64, float)` is `map(int64,tensor(float))`."""
    return _BARE_ELEMENT.sub(r"\1tensor(\2)", "".join(type_str.split()))


class Parameter(NamedTuple):
    """An input or an output."""

    name: str
    type_str: str
    """A key of the schema's `constraints`, such as `T`, or a type, such as `tensor(int64)`."""
    types: frozenset[str]
    """The types that are allowed, spelt as `canonical_type` does."""
    option: Option = "single"
    homogeneous: bool = True
    """False when the values of a variadic parameter may differ in type."""
    min_arity: int = 1
    differentiable: bool | None = None


class Attribute(NamedTuple):
    name: str
    type: int
    """A value of `AttributeProto.AttributeType`."""
    required: bool = False
    default: Any = None
    """None when there is none. Text is `str`, and a list is a tuple."""


class Schema:
    """Compared and hashed by identity: the registry hands out one object for each version."""

    def __init__(
        self,
        name: str,
        domain: str,
        since_version: int,
        inputs: tuple[Parameter, ...],
        outputs: tuple[Parameter, ...],
        attributes: Mapping[str, Attribute],
        constraints: Mapping[str, tuple[str, ...]],
        *,
        standard: bool = False,
        deprecated: bool = False,
        experimental: bool = False,
        deterministic: bool | None = True,
    ) -> None:
        self.name, self.domain, self.since_version = name, domain, since_version
        self.inputs, self.outputs, self.attributes = inputs, outputs, attributes
        self.constraints = constraints
        """The types of each type variable, as the specification lists them."""
        self.standard = standard
        """True for those of the specification, False for those of onnxruntime and of users."""
        self.deprecated = deprecated
        """The operator was withdrawn at this version, and a node may not use it."""
        self.experimental, self.deterministic = experimental, deterministic
        self.inference_function: Callable[[Any], None] | None = None
        """What a user gave to `OpSchema.set_type_and_shape_inference_function`."""

    @cached_property
    def defaults(self) -> Mapping[str, Any]:
        """The value of each attribute that has a default."""
        return {name: item.default for name, item in self.attributes.items() if item.default is not None}

    @cached_property
    def input_counts(self) -> range:
        """How long a node's `input` may be."""
        return _counts(self.inputs)

    @cached_property
    def output_counts(self) -> range:
        """How long a node's `output` may be."""
        return _counts(self.outputs)

    def input_at(self, index: int) -> Parameter | None:
        """The parameter that a node's input fills, or None if it is one too many."""
        return _parameter_at(self.inputs, index)

    def output_at(self, index: int) -> Parameter | None:
        """The parameter that a node's output fills, or None if it is one too many."""
        return _parameter_at(self.outputs, index)


def allowed_types(type_str: str, constraints: Mapping[str, tuple[str, ...]]) -> frozenset[str]:
    """The `types` of a parameter."""
    return _canonical_types(constraints.get(type_str, (type_str,)))


@cache
def _canonical_types(types: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(canonical_type, types))


def _counts(parameters: Sequence[Parameter]) -> range:
    least = 0
    for index, parameter in enumerate(parameters):
        if parameter.option == "variadic":
            return range(index + parameter.min_arity, UNBOUNDED + 1)
        if parameter.option == "single":
            least = index + 1
    return range(least, len(parameters) + 1)


def _parameter_at(parameters: Sequence[Parameter], index: int) -> Parameter | None:
    if index < len(parameters):
        return parameters[index]
    if parameters and parameters[-1].option == "variadic":
        return parameters[-1]
    return None
