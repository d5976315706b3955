"""The enums and small classes that `onnx` nests in `OpSchema`."""

import copy
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, IntEnum

from onnxkit._proto import AttributeProto


class AttrType(IntEnum):
    FLOAT = AttributeProto.FLOAT
    INT = AttributeProto.INT
    STRING = AttributeProto.STRING
    TENSOR = AttributeProto.TENSOR
    GRAPH = AttributeProto.GRAPH
    FLOATS = AttributeProto.FLOATS
    INTS = AttributeProto.INTS
    STRINGS = AttributeProto.STRINGS
    TENSORS = AttributeProto.TENSORS
    GRAPHS = AttributeProto.GRAPHS
    SPARSE_TENSOR = AttributeProto.SPARSE_TENSOR
    SPARSE_TENSORS = AttributeProto.SPARSE_TENSORS
    TYPE_PROTO = AttributeProto.TYPE_PROTO
    TYPE_PROTOS = AttributeProto.TYPE_PROTOS


class FormalParameterOption(IntEnum):
    Single = 0
    Optional = 1
    Variadic = 2


class DifferentiationCategory(IntEnum):
    Unknown = 0
    Differentiable = 1
    NonDifferentiable = 2


class SupportType(IntEnum):
    COMMON = 0
    EXPERIMENTAL = 1


class NodeDeterminism(Enum):
    Unknown = 0
    NonDeterministic = 1
    Deterministic = 2


@dataclass
class FormalParameter:
    """An input or an output. `type_str` is a type, or the name of one of the schema's constraints."""

    name: str
    type_str: str
    description: str = ""
    _: KW_ONLY
    param_option: FormalParameterOption = FormalParameterOption.Single
    is_homogeneous: bool = True
    min_arity: int = 1
    differentiation_category: DifferentiationCategory = DifferentiationCategory.Unknown
    types: set[str] = field(default_factory=set, init=False, repr=False)
    """The types that are allowed. Empty until the parameter is read from a schema."""

    @property
    def option(self) -> FormalParameterOption:
        return self.param_option


@dataclass
class TypeConstraintParam:
    """A type variable, such as `T`, and the types that it may stand for."""

    type_param_str: str
    allowed_type_strs: Sequence[str]
    description: str = ""

    def __post_init__(self) -> None:
        self.allowed_type_strs = list(self.allowed_type_strs)


@dataclass(init=False)
class Attribute:
    """An attribute, made from its type, or from its default value as an `AttributeProto`."""

    name: str
    type: AttrType
    description: str
    default_value: AttributeProto
    required: bool

    def __init__(
        self,
        name: str,
        type: AttrType | AttributeProto | None = None,
        description: str = "",
        *,
        required: bool = True,
        default_value: AttributeProto | None = None,
    ) -> None:
        given = type if default_value is None else default_value
        if given is None:
            raise TypeError("An attribute needs a type or a default value.")
        self.name = name
        self.description = description
        if isinstance(given, AttributeProto):
            self.type, self.default_value, self.required = AttrType(given.type), copy.copy(given), False
        else:
            self.type, self.default_value, self.required = AttrType(given), AttributeProto(), required
