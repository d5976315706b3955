"""Applies a rule: hands it its arguments, and completes and checks what it returns.

A graph has far fewer distinct calls than nodes. So all that follows from an operator, its attributes and
its inputs' types is worked out once, and only the rule itself runs for each new set of shapes.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from onnxkit._operators import Parameter, Schema
from onnxkit._proto import AttributeProto, TensorProto
from onnxkit._shapes._loops import plain_results, types_of
from onnxkit._shapes.dims import format_shape
from onnxkit._shapes.expr import INT64_MAX, Expr
from onnxkit._shapes.faults import BadSignature, TypeMismatch, kind_of
from onnxkit._shapes.node import Node
from onnxkit._shapes.protos import has_negative_zero
from onnxkit._shapes.registry import Output, Outputs, Rule
from onnxkit._shapes.values import (
    FLOATS,
    FOLLOWED,
    MAX_ELEMENTS,
    NOTHING,
    OMITTED,
    Undetermined,
    Value,
    map_of,
    optional_of,
    same_type,
    sequence_of,
    type_only,
)
from onnxkit._tensors import DTYPES
from onnxkit._wording import counted, printable, quoted
from onnxkit.errors import InferenceError

Inputs = tuple[Value, ...]
Results = tuple[Value, ...]


class _Binding(NamedTuple):
    """A call on inputs of certain types."""

    function: Callable[..., Output | Outputs]
    """Takes the node's inputs as they are."""
    implied: Results
    """The types of the outputs, as far as they are known without the rule."""


class Call:
    """An operator with its attributes and a number of outputs. The rule or the schema may be missing.

    Args:
        node: What the rule may ask about.
        rule: The operator's rule.
        schema: Gives the defaults, and the types of the outputs.
        attributes: Those that the node has.
        decode: Gives one of them as rules take it.
        is_strict: Whether the node must fit the schema, which those of a runtime need not.
        check_types: Whether that includes the type constraints.
    """

    def __init__(
        self,
        node: Node,
        rule: Rule | None,
        schema: Schema | None,
        attributes: Mapping[str, AttributeProto],
        decode: Callable[[str], Any],
        *,
        is_strict: bool,
        check_types: bool,
    ) -> None:
        self.node = node
        self.faults = node.faults
        self.memo: dict[Inputs, Results] = {}
        """For the engine, which knows when an answer may be given again."""
        self._rule = rule
        self._schema = schema
        self._attributes = attributes
        self._decode = decode
        self._is_strict = is_strict
        self._check_types = check_types and is_strict
        self._bindings: dict[tuple[int | Value, ...], _Binding] = {}

    def infer(self, inputs: Inputs) -> Results:
        """One value for each output of the node. A fault leaves them unknown, and goes to `faults`."""
        try:
            types = types_of(inputs)
            function, implied = self._bindings.get(types) or self._bind(types, inputs)
            try:
                result = function(*inputs)
            except Undetermined:
                return implied
            except InferenceError:
                raise
            except Exception as error:
                # No rule can foresee every way in which a node may be malformed.
                cause = printable(f"{type(error).__name__}: {error}")
                raise InferenceError(
                    f"has inputs or attributes that its rule cannot use ({cause})"
                ) from error
            if plain := plain_results(result, implied, inputs):
                return plain
            results = [*(result if isinstance(result, list) else [result]), *[None] * len(implied)]
            return tuple(map(self._completed, range(len(implied)), results, implied))
        except InferenceError as error:
            self.faults[:] = [(kind_of(error), str(error))]
            return (NOTHING,) * self.node.output_count

    def _completed(self, index: int, result: Output, implied: Value) -> Value:
        if result is None or result is NOTHING:
            return implied
        if not isinstance(result, Value):
            value = self._tensor(implied.dtype, result, None)
        elif result.kind == "tensor":
            value = self._tensor(result.dtype or implied.dtype, result.dims, result.data)
        else:
            value = result
        if value.dtype != implied.dtype or value.kind != "tensor" or implied.kind != "tensor":
            self._check_output(index, value)
        return value

    def _tensor(self, dtype: int, dims: tuple[Any, ...] | None, data: tuple[Any, ...] | None) -> Value:
        if dims is None or len(dims) > MAX_ELEMENTS:
            return Value(dtype) if dtype else NOTHING
        facts = self.node.symbols.facts
        dims = tuple(map(facts.learn_size, dims))
        for dim in dims:
            if not (0 <= dim <= INT64_MAX if isinstance(dim, int) else isinstance(dim, Expr)):
                raise InferenceError(f"would give an output of the impossible shape {format_shape(dims)}")
        if data is None or dtype not in FOLLOWED or (dtype in FLOATS and has_negative_zero(data)):
            return Value(dtype, dims)
        return Value(dtype, dims, tuple([facts.simplify(x) if isinstance(x, Expr) else x for x in data]))

    def _check_output(self, index: int, value: Value) -> None:
        if not -(2**31) <= value.dtype < 2**31:
            raise InferenceError(f"would give an output of the impossible element type {value.dtype}")
        if self._check_types and self._schema and (parameter := self._schema.output_at(index)):
            require_allowed(parameter, value, "output", index)

    # What is done once for each combination of types

    def _bind(self, types: tuple[int | Value, ...], inputs: Inputs) -> _Binding:
        given = [None if value is OMITTED else value for value in inputs]
        if self._schema and self._is_strict:
            self._check_signature(self._schema, given)
        implied = self._implied_types(given)
        for index, value in enumerate(implied):
            self._check_output(index, value)
        function = self._adapted(self._rule, given) if self._rule else lambda *_: None
        binding = self._bindings[types] = _Binding(function, implied)
        return binding

    def _check_signature(self, schema: Schema, inputs: Sequence[Value | None]) -> None:
        if len(inputs) not in schema.input_counts:
            raise BadSignature(f"cannot take {counted(len(inputs), 'input')}")
        if self.node.output_count not in schema.output_counts:
            raise BadSignature(f"cannot give {counted(self.node.output_count, 'output')}")
        for index, value in enumerate(inputs):
            if value is None and (parameter := schema.input_at(index)) and parameter.option == "single":
                raise BadSignature(f"lacks its input {quoted(parameter.name)}")
        for name, expected in schema.attributes.items():
            attribute = self._attributes.get(name)
            if attribute is None and expected.required:
                raise BadSignature(f"lacks its attribute {quoted(name)}")
            if attribute is not None and attribute.type != expected.type:
                wanted, found = map(AttributeProto.AttributeType.Name, (expected.type, attribute.type))
                raise BadSignature(f"expected attribute {quoted(name)} to be {wanted}, found {found}")

    def _implied_types(self, inputs: Sequence[Value | None]) -> Results:
        count, schema, rule = self.node.output_count, self._schema, self._rule
        first = next((value for value in inputs if value is not None), NOTHING)
        like_first = Value(first.dtype) if rule and first.kind == "tensor" else NOTHING
        implied = [like_first] * count
        if schema:
            bound = bind_types(schema, inputs, check=self._check_types)
            for index, parameter in enumerate(filter(None, map(schema.output_at, range(count)))):
                value = implied_type(parameter, bound)
                if value is not NOTHING or self._is_strict or spell_type(like_first) not in parameter.types:
                    implied[index] = value
        if rule and rule.dtype and count:
            implied[0] = self._named_type(rule.dtype, inputs)
        return tuple([value if value.dtype or value.kind != "tensor" else NOTHING for value in implied])

    def _named_type(self, attribute: str, inputs: Sequence[Value | None]) -> Value:
        dtype = self._attribute(attribute)
        if dtype is None:
            return Value(inputs[0].dtype) if inputs and inputs[0] is not None else NOTHING
        if dtype not in DTYPES:
            raise InferenceError(f"has {attribute}={dtype}, which is not an element type")
        return Value(dtype)

    def _adapted(self, rule: Rule, inputs: Sequence[Value | None]) -> Callable[..., Output | Outputs]:
        """The rule with its attributes, as a function of the node's inputs. `rule` says how they match."""
        sources: list[int | Value | None] = []  # For each argument, its input's position or what stands in.
        keywords: dict[str, Any] = {}
        for name, (kind, is_required) in rule.parameters.items():
            if kind == "inputs":
                gap = NOTHING if is_required else None
                sources += [gap if inputs[at] is None else at for at in range(len(sources), len(inputs))]
            elif kind == "attributes":
                known = [*(self._schema.defaults if self._schema else ()), *self._attributes]
                keywords |= {other: self._attribute(other) for other in known if other not in rule.parameters}
            elif kind == "input":
                is_given = len(sources) < len(inputs) and inputs[len(sources)] is not None
                sources.append(len(sources) if is_given else self._attribute_as_input(name))
                if sources[-1] is None and is_required:
                    raise BadSignature(f"lacks its input {quoted(name)}")
            elif name == "node":
                keywords[name] = self.node
            elif (value := self._attribute(name)) is not None:
                keywords[name] = value
            elif is_required:
                raise BadSignature(f"lacks its attribute {quoted(name)}")
        function = partial(rule.function, **keywords) if keywords else rule.function
        if sources == list(range(len(inputs))):
            return function
        return lambda *given: function(*[given[at] if isinstance(at, int) else at for at in sources])

    def _attribute(self, name: str) -> Any:
        if name in self._attributes:
            return self._decode(name)
        return self._schema.defaults.get(name) if self._schema else None

    def _attribute_as_input(self, name: str) -> Value | None:
        if self._schema is None or name not in self._schema.attributes:
            return None
        value = self._attribute(name)
        if value is None or isinstance(value, Value):
            return value
        kind = self._schema.attributes[name].type
        dtype = TensorProto.INT64 if kind in (AttributeProto.INT, AttributeProto.INTS) else TensorProto.FLOAT
        return Value(dtype, (len(value),), value) if isinstance(value, tuple) else Value(dtype, (), (value,))


# A schema's type constraints: whether the inputs meet them, and what they imply for the outputs

_SCHEMA_NAMES = {row.code: row.proto_name.lower() for row in DTYPES.values()}
_CODES = {name: code for code, name in _SCHEMA_NAMES.items()}
_MAX_LISTED = 8


def bind_types(schema: Schema, inputs: Sequence[Value | None], *, check: bool) -> dict[str, Value]:
    """The type that each of the schema's variables stands for in a node with these inputs."""
    bound: dict[str, Value] = {}
    binders: dict[str, tuple[int, Parameter]] = {}
    for index, value in enumerate(inputs):
        parameter = schema.input_at(index)
        if value is None or parameter is None or spell_type(value) is None:
            continue
        if check:
            require_allowed(parameter, value, "input", index)
        if parameter.homogeneous:
            first = bound.setdefault(parameter.type_str, value)
            binder = binders.setdefault(parameter.type_str, (index, parameter))
            if check and not same_type(first, value):
                found = f"{describe_type(first)} and {describe_type(value)}"
                both = f"{_label(*binder)} and {_label(index, parameter)}"
                raise TypeMismatch(f"expected inputs {both} to have one type, found {found}")
    return bound


def require_allowed(parameter: Parameter, value: Value, side: str, index: int) -> None:
    spelling = spell_type(value)
    if spelling is not None and spelling not in parameter.types:
        allowed = sorted(describe_type(_parse_type(text)) for text in parameter.types)
        if len(allowed) > _MAX_LISTED:
            allowed[_MAX_LISTED - 1 :] = [f"{len(allowed) - _MAX_LISTED + 1} others"]
        choices = " or ".join(filter(None, [", ".join(allowed[:-1]), *allowed[-1:]]))
        label = f"{side} {_label(index, parameter)}"
        raise TypeMismatch(f"expected {label} to be {choices}, found {describe_type(value)}")


def _label(index: int, parameter: Parameter) -> str:
    return f"{index} ({printable(parameter.name)})"


def implied_type(parameter: Parameter, bound: dict[str, Value]) -> Value:
    """The type of an output, as far as the constraints decide it."""
    if len(parameter.types) == 1:
        return _parse_type(*parameter.types)
    if parameter.homogeneous and parameter.type_str in bound:
        return type_only(bound[parameter.type_str])
    return NOTHING


def spell_type(value: Value) -> str | None:
    """As schemas do: `seq(tensor(float))`. None when a part of it is unknown."""
    if value.kind == "opaque":
        return f"opaque({','.join(map(printable, filter(None, value.data or ())))})"
    name = _SCHEMA_NAMES.get(value.dtype, str(value.dtype))
    if value.element is None:
        return f"{value.kind}({name})" if value.dtype else None
    inner = spell_type(value.element)
    if value.kind == "map":
        return inner and f"map({name},{inner})"
    return inner and f"{'seq' if value.kind == 'sequence' else value.kind}({inner})"


def describe_type(value: Value) -> str:
    return str(type_only(value)).replace("[...]", "")


@cache
def _parse_type(text: str) -> Value:
    match re.split(r"\(", text.removesuffix(")"), maxsplit=1):
        case ["tensor" | "sparse_tensor" as kind, name]:
            return Value(_CODES.get(name, 0), kind="tensor" if kind == "tensor" else "sparse_tensor")
        case ["seq", inner]:
            return sequence_of(_parse_type(inner))
        case ["optional", inner]:
            return optional_of(_parse_type(inner))
        case ["map", pair]:
            key, _, inner = pair.partition(",")
            return map_of(_CODES.get(key, 0), _parse_type(inner))
        case ["opaque", qualified]:
            domain, _, name = qualified.rpartition(",")
            return Value(kind="opaque", data=(domain, name))
    return NOTHING
