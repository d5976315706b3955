"""`OpSchema`: a `Schema` behind the interface that `onnx` gives it."""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, get_args

from onnxkit._builders import get_attribute_value, make_attribute
from onnxkit._operators import schema_parts as parts
from onnxkit._operators.schema import (
    UNBOUNDED,
    Attribute,
    Option,
    Parameter,
    Schema,
    allowed_types,
    canonical_type,
)
from onnxkit._proto import FunctionProto, TensorProto
from onnxkit._wording import quoted
from onnxkit.errors import SchemaError

# Each is in the order of the values of its enum.
_OPTIONS: tuple[Option, ...] = get_args(Option)
_DIFFERENTIABLE = (None, True, False)
_DETERMINISTIC = (None, False, True)

_TYPE = re.compile(
    r"(?:seq\(|optional\(|map\(\w+,)*(?:(?:sparse_)?tensor\((?P<element>\w+)|opaque\([^()]*)\)+"
)


class OpSchema:
    """One version of one operator: its inputs, outputs, attributes and type constraints.

    The standard operators come with their facts alone: `doc` and every `description` are empty.
    """

    Attribute = parts.Attribute
    AttrType = parts.AttrType
    DifferentiationCategory = parts.DifferentiationCategory
    FormalParameter = parts.FormalParameter
    FormalParameterOption = parts.FormalParameterOption
    NodeDeterminism = parts.NodeDeterminism
    SupportType = parts.SupportType
    TypeConstraintParam = parts.TypeConstraintParam

    def __init__(
        self,
        name: str,
        domain: str,
        since_version: int,
        doc: str = "",
        *,
        inputs: Sequence[parts.FormalParameter] = (),
        outputs: Sequence[parts.FormalParameter] = (),
        type_constraints: Sequence[tuple[str, Sequence[str], str]] = (),
        attributes: Sequence[parts.Attribute] = (),
        node_determinism: parts.NodeDeterminism = parts.NodeDeterminism.Unknown,
    ) -> None:
        if not (isinstance(name, str) and isinstance(domain, str) and isinstance(since_version, int)):
            raise TypeError(
                "A schema takes its name and its domain as strings, then its version as an integer."
            )
        constraints = {variable: tuple(types) for variable, types, _ in type_constraints}
        if len(constraints) < len(type_constraints):
            raise SchemaError(f"Two type constraints of {quoted(name)} have the same name.")
        deterministic = _DETERMINISTIC[node_determinism.value]
        if deterministic is None:
            # What a subgraph does is not known.
            graphs = (parts.AttrType.GRAPH, parts.AttrType.GRAPHS)
            deterministic = not any(attribute.type in graphs for attribute in attributes)
        self._schema = Schema(
            name,
            domain,
            since_version,
            inputs=_parameter_facts(name, inputs, constraints),
            outputs=_parameter_facts(name, outputs, constraints),
            attributes={attribute.name: _attribute_facts(attribute) for attribute in attributes},
            constraints=constraints,
            deterministic=deterministic,
        )
        self.doc = doc
        self.inputs = list(map(_with_types, inputs, self._schema.inputs))
        self.outputs = list(map(_with_types, outputs, self._schema.outputs))
        self.attributes = {attribute.name: attribute for attribute in attributes}
        self.type_constraints = [parts.TypeConstraintParam(*constraint) for constraint in type_constraints]

    @classmethod
    def _standard(cls, schema: Schema) -> Self:
        view = cls.__new__(cls)
        view._schema = schema
        view.doc = ""
        view.inputs = [_formal_parameter(parameter) for parameter in schema.inputs]
        view.outputs = [_formal_parameter(parameter) for parameter in schema.outputs]
        view.attributes = {name: _formal_attribute(item) for name, item in schema.attributes.items()}
        view.type_constraints = [parts.TypeConstraintParam(*item) for item in schema.constraints.items()]
        return view

    @property
    def name(self) -> str:
        return self._schema.name

    @property
    def domain(self) -> str:
        return self._schema.domain

    @property
    def since_version(self) -> int:
        return self._schema.since_version

    @property
    def deprecated(self) -> bool:
        return self._schema.deprecated

    @property
    def support_level(self) -> parts.SupportType:
        return parts.SupportType(self._schema.experimental)

    @property
    def node_determinism(self) -> parts.NodeDeterminism:
        return parts.NodeDeterminism(_DETERMINISTIC.index(self._schema.deterministic))

    @property
    def non_deterministic(self) -> bool:
        return not self._schema.deterministic

    @property
    def min_input(self) -> int:
        return self._schema.input_counts[0]

    @property
    def max_input(self) -> int:
        return self._schema.input_counts[-1]

    @property
    def min_output(self) -> int:
        return self._schema.output_counts[0]

    @property
    def max_output(self) -> int:
        return self._schema.output_counts[-1]

    @staticmethod
    def is_infinite(count: int, /) -> bool:
        """Whether a `max_input` or `max_output` stands for no limit."""
        return count == UNBOUNDED

    @property
    def has_function(self) -> bool:
        """Whether one function body serves every node of the operator."""
        return bool(self.function_opset_versions)

    @property
    def function_opset_versions(self) -> list[int]:
        return self._body_opsets(generic=True)

    @property
    def function_body(self) -> FunctionProto:
        """Empty unless `has_function` is true."""
        opset = min(self.function_opset_versions, default=0)
        return FunctionProto.FromString(self.get_function_with_opset_version(opset))

    def get_function_with_opset_version(self, opset_version: int) -> bytes:
        """The serialized body in the operators of one opset. Empty if there is none."""
        body = self._body(opset_version, None, ()) if self.has_function else None
        return body.SerializeToString() if body else b""

    @property
    def has_context_dependent_function(self) -> bool:
        """Whether there is a body that depends on a node's attributes and types."""
        return bool(self.context_dependent_function_opset_versions)

    @property
    def context_dependent_function_opset_versions(self) -> list[int]:
        return self._body_opsets(generic=False)

    def get_context_dependent_function(self, node: bytes, input_types: Sequence[bytes]) -> bytes:
        """The body for a node and the types of its inputs, all serialized. Empty if there is none."""
        return self.get_context_dependent_function_with_opset_version(self.since_version, node, input_types)

    def get_context_dependent_function_with_opset_version(
        self, opset_version: int, node: bytes, input_types: Sequence[bytes]
    ) -> bytes:
        body = self._body(opset_version, node, input_types) if self.has_context_dependent_function else None
        return body.SerializeToString() if body else b""

    # The bodies are written in a higher layer, so `defs` overrides these two for the standard operators.

    def _body_opsets(self, *, generic: bool) -> list[int]:
        return []

    def _body(self, opset: int, node: bytes | None, input_types: Sequence[bytes]) -> FunctionProto | None:
        return None

    @property
    def has_type_and_shape_inference_function(self) -> bool:
        return self._schema.standard or self._schema.inference_function is not None

    def set_type_and_shape_inference_function(self, function: Callable[[Any], None], /) -> Self:
        """Have inference call `function` with an `InferenceContext` for each node of this operator."""
        self._schema.inference_function = function
        return self

    def get_type_and_shape_inference_function(self) -> Callable[[Any], None] | None:
        """The function that was set, if any. The rules of the standard operators are not of this kind."""
        return self._schema.inference_function

    def __repr__(self) -> str:
        shown = (
            "name",
            "domain",
            "since_version",
            "doc",
            "type_constraints",
            "inputs",
            "outputs",
            "attributes",
        )
        return "OpSchema(\n" + "".join(f"    {name}={getattr(self, name)!r},\n" for name in shown) + ")"


def _parameter_facts(
    operator: str, parameters: Sequence[parts.FormalParameter], constraints: Mapping[str, tuple[str, ...]]
) -> tuple[Parameter, ...]:
    if any(parameter.option == parts.FormalParameterOption.Variadic for parameter in parameters[:-1]):
        raise SchemaError(f"Only the last input or output of {quoted(operator)} may be variadic.")
    for parameter in parameters:
        if not parameter.name:
            raise SchemaError(f"An input or output of {quoted(operator)} has no name.")
        for type_str in constraints.get(parameter.type_str, (parameter.type_str,)):
            if not _is_type(type_str):
                raise SchemaError(
                    f"{quoted(parameter.name)} of {quoted(operator)} has the type {quoted(type_str)}, "
                    'which is neither a constraint nor a type such as "tensor(float)".'
                )
    return tuple(
        Parameter(
            parameter.name,
            parameter.type_str,
            allowed_types(parameter.type_str, constraints),
            _OPTIONS[parameter.option],
            parameter.is_homogeneous,
            parameter.min_arity,
            _DIFFERENTIABLE[parameter.differentiation_category],
        )
        for parameter in parameters
    )


def _is_type(type_str: str) -> bool:
    match = _TYPE.fullmatch(canonical_type(type_str))
    if match is None or type_str.count("(") != type_str.count(")"):
        return False
    return match["element"] in {None, *map(str.lower, TensorProto.DataType.keys())}


def _attribute_facts(attribute: parts.Attribute) -> Attribute:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(plain, value))
        return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value

    default = get_attribute_value(attribute.default_value) if attribute.default_value.type else None
    return Attribute(attribute.name, int(attribute.type), attribute.required, plain(default))


def _with_types(formal: parts.FormalParameter, parameter: Parameter) -> parts.FormalParameter:
    formal = copy.copy(formal)
    formal.types = set(parameter.types)
    return formal


def _formal_parameter(parameter: Parameter) -> parts.FormalParameter:
    formal = parts.FormalParameter(
        parameter.name,
        parameter.type_str,
        param_option=parts.FormalParameterOption(_OPTIONS.index(parameter.option)),
        is_homogeneous=parameter.homogeneous,
        min_arity=parameter.min_arity,
        differentiation_category=parts.DifferentiationCategory(
            _DIFFERENTIABLE.index(parameter.differentiable)
        ),
    )
    formal.types = set(parameter.types)
    return formal


def _formal_attribute(attribute: Attribute) -> parts.Attribute:
    if attribute.default is None:
        return parts.Attribute(attribute.name, parts.AttrType(attribute.type), required=attribute.required)
    default = make_attribute(attribute.name, attribute.default, attr_type=attribute.type)
    return parts.Attribute(attribute.name, default)
