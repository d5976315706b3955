"""Applies a rule to one node: hands it its arguments, and completes and checks what it returns."""

from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any

from onnxkit._operators import Schema
from onnxkit._proto import AttributeProto, TensorProto
from onnxkit._shapes.constraints import bind_types, implied_type, require_allowed
from onnxkit._shapes.dims import format_shape
from onnxkit._shapes.expr import INT64_MAX, Expr
from onnxkit._shapes.faults import BadSignature
from onnxkit._shapes.node import Node
from onnxkit._shapes.registry import Output, Outputs, Rule
from onnxkit._shapes.scalars import FOLLOWED
from onnxkit._shapes.values import MAX_ELEMENTS, NOTHING, Undetermined, Value
from onnxkit._tensors import DTYPES
from onnxkit._wording import counted, printable, quoted
from onnxkit.errors import InferenceError

Decoder = Callable[[str], Any]


class Application:
    """One node, its rule and its schema. Either of the two may be missing."""

    def __init__(
        self,
        node: Node,
        rule: Rule | None,
        schema: Schema | None,
        attributes: Mapping[str, AttributeProto],
        decode: Decoder,
    ) -> None:
        self.node = node
        self.rule = rule
        self.schema = schema
        self.attributes = attributes
        self.decode = decode

    def outputs(self, inputs: Sequence[Value | None], *, check_types: bool) -> list[Value]:
        """One value for each output of the node. Raises `InferenceError` for a fault."""
        count, schema = self.node.output_count, self.schema
        if schema is None:
            first = next((value for value in inputs if value is not None), NOTHING)
            implied = [Value(first.dtype) if first.kind == "tensor" else NOTHING] * count
        else:
            self._check_signature(schema, inputs)
            bound = bind_types(schema, inputs, check=check_types)
            parameters = [parameter for parameter in map(schema.output_at, range(count)) if parameter]
            implied = [implied_type(parameter, bound) for parameter in parameters]
        if self.rule and self.rule.dtype and count:
            implied[0] = self._named_type(self.rule.dtype, inputs)

        results = self._call(self.rule, inputs) if self.rule else []
        results += [None] * (count - len(results))
        values = list(map(_completed, results, implied))
        if schema is not None and check_types:
            for index, (parameter, value) in enumerate(zip(parameters, values, strict=True)):
                require_allowed(parameter, value, f"output {index} ({printable(parameter.name)})")
        return values

    def _check_signature(self, schema: Schema, inputs: Sequence[Value | None]) -> None:
        if len(inputs) not in schema.input_counts:
            raise BadSignature(f"cannot take {counted(len(inputs), 'input')}")
        if self.node.output_count not in schema.output_counts:
            raise BadSignature(f"cannot give {counted(self.node.output_count, 'output')}")
        for index, value in enumerate(inputs):
            if value is None and (parameter := schema.input_at(index)) and parameter.option == "single":
                raise BadSignature(f"lacks its input {quoted(parameter.name)}")
        for name, expected in schema.attributes.items():
            attribute = self.attributes.get(name)
            if attribute is None and expected.required:
                raise BadSignature(f"lacks its attribute {quoted(name)}")
            if attribute is not None and attribute.type != expected.type:
                wanted, found = map(AttributeProto.AttributeType.Name, (expected.type, attribute.type))
                raise BadSignature(f"expected attribute {quoted(name)} to be {wanted}, found {found}")

    def _attribute(self, name: str) -> Any:
        if name in self.attributes:
            return self.decode(name)
        return self.schema.defaults.get(name) if self.schema else None

    def _named_type(self, attribute: str, inputs: Sequence[Value | None]) -> Value:
        dtype = self._attribute(attribute)
        if dtype is None:
            return Value(inputs[0].dtype) if inputs and inputs[0] is not None else NOTHING
        if dtype not in DTYPES:
            raise InferenceError(f"has {attribute}={dtype}, which is not an element type")
        return Value(dtype)

    def _call(self, rule: Rule, inputs: Sequence[Value | None]) -> Outputs:
        arguments, keywords = self._arguments(rule, inputs)
        try:
            result = rule.function(*arguments, **keywords)
        except Undetermined:
            return []
        except InferenceError:
            raise
        except Exception as error:
            # No rule can foresee every way in which a node may be malformed.
            cause = printable(f"{type(error).__name__}: {error}")
            raise InferenceError(f"has inputs or attributes that its rule cannot use ({cause})") from error
        return list(result) if isinstance(result, list) else [result]

    def _arguments(self, rule: Rule, inputs: Sequence[Value | None]) -> tuple[list[Any], dict[str, Any]]:
        arguments: list[Any] = []
        keywords: dict[str, Any] = {}
        for name, parameter in rule.parameters.items():
            if parameter.kind is Parameter.VAR_POSITIONAL:
                gap = NOTHING if parameter.annotation in (Value, "Value") else None
                arguments += [gap if value is None else value for value in inputs[len(arguments) :]]
            elif parameter.kind is Parameter.VAR_KEYWORD:
                known = [*(self.schema.defaults if self.schema else ()), *self.attributes]
                keywords |= {other: self._attribute(other) for other in known if other not in rule.parameters}
            elif parameter.kind is not Parameter.KEYWORD_ONLY:
                given = inputs[len(arguments)] if len(arguments) < len(inputs) else None
                given = self._attribute_as_input(name) if given is None else given
                if given is None and parameter.annotation in (Value, "Value"):
                    raise BadSignature(f"lacks its input {quoted(name)}")
                arguments.append(given)
            elif name == "node":
                keywords[name] = self.node
            elif (value := self._attribute(name)) is not None:
                keywords[name] = value
            elif parameter.default is Parameter.empty:
                raise BadSignature(f"lacks its attribute {quoted(name)}")
        return arguments, keywords

    def _attribute_as_input(self, name: str) -> Value | None:
        if self.schema is None or name not in self.schema.attributes:
            return None
        value = self._attribute(name)
        if value is None or isinstance(value, Value):
            return value
        kind = self.schema.attributes[name].type
        dtype = TensorProto.INT64 if kind in (AttributeProto.INT, AttributeProto.INTS) else TensorProto.FLOAT
        return Value(dtype, (len(value),), value) if isinstance(value, tuple) else Value(dtype, (), (value,))


def _completed(result: Output, implied: Value) -> Value:
    if result is None or result is NOTHING:
        return implied if implied != Value() else NOTHING
    if not isinstance(result, Value):
        result = Value(dims=result)
    if result.kind != "tensor":
        return result
    dtype, dims, data = result.dtype or implied.dtype, result.dims, result.data
    if not -(2**31) <= dtype < 2**31:
        raise InferenceError(f"would give an output of the impossible element type {dtype}")
    if dims is None or len(dims) > MAX_ELEMENTS:
        return Value(dtype) if dtype else NOTHING
    for dim in dims:
        if not (isinstance(dim, Expr) or (isinstance(dim, int) and 0 <= dim <= INT64_MAX)):
            raise InferenceError(f"would give an output of the impossible shape {format_shape(dims)}")
    return Value(dtype, dims, data if dtype in FOLLOWED else None)
