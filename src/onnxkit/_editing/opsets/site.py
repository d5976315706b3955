"""What the nodes of one conversion share, and what those of one body do."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from onnxkit._builders import make_tensor
from onnxkit._editing.opsets.facts import Facts
from onnxkit._editing.opsets.references import References
from onnxkit._graph import (
    Body,
    FreshNames,
    FunctionKey,
    all_bodies,
    annotated_names,
    bound_names,
    initializer_names,
    input_names,
    local_functions,
    output_names,
    value_names,
)
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW
from onnxkit._proto import AttributeProto, FunctionProto, GraphProto, ModelProto, TensorProto, ValueInfoProto
from onnxkit._shapes import NOTHING, Value
from onnxkit._wire import rows

CONSTANTS_OF_ANY_TYPE = 9
"""Before this opset, a Constant node makes only floating-point tensors."""


@dataclass
class Job:
    """One conversion. What is costly to find out waits until a node asks, and most never do."""

    model: ModelProto
    domain: str
    target: int

    @cached_property
    def facts(self) -> Facts:
        return Facts(self.model)

    @cached_property
    def names(self) -> FreshNames:
        return FreshNames(value_names(self.model))

    @cached_property
    def functions(self) -> set[FunctionKey]:
        return set(local_functions(self.model))

    @cached_property
    def references(self) -> References:
        return References(self.model)

    @cached_property
    def read_names(self) -> set[str]:
        names = {*bound_names(self.model), *annotated_names(self.model)}
        for body in all_bodies(self.model):
            names.update(output_names(body), *(inputs for (inputs,) in rows(body.node, "input")))
        return names - {""}

    @cached_property
    def overridable_names(self) -> set[str]:
        """The initializers that are only the defaults of inputs."""
        if self.model.ir_version < CONSTANTS_ARE_INPUTS_BELOW:
            return set()
        return set(input_names(self.model.graph)).intersection(initializer_names(self.model.graph))


@dataclass
class Site:
    """One body, and the constants that its nodes have asked for."""

    job: Job
    body: Body
    function: FunctionProto | None
    """The function that the body is, or is in."""
    constants: dict[str, TensorProto] = field(default_factory=dict)
    """Each is added only if a node still reads it in the end."""
    initializers: dict[str, TensorProto] = field(default_factory=dict)
    """These take the place of Constant nodes."""
    declarations: list[tuple[ValueInfoProto, Value]] = field(default_factory=list)
    """Types to write into the outputs of the body's subgraphs."""
    made: dict[str, Value] = field(default_factory=dict)
    """What is known of the values that steps added."""
    _constant_names: dict[Hashable, str] = field(default_factory=dict)

    @property
    def takes_initializers(self) -> bool:
        """Whether new constants become initializers. Constant nodes spare an old model a new IR version."""
        is_old = self.job.model.ir_version < CONSTANTS_ARE_INPUTS_BELOW
        return isinstance(self.body, GraphProto) and not (is_old and self.job.target >= CONSTANTS_OF_ANY_TYPE)

    def value(self, name: str) -> Value:
        """What holds of a value in every call of the function."""
        return self.made.get(name) or (self.job.facts.value(self.body, name) if name else NOTHING)

    def each_value(self, name: str) -> list[Value]:
        """A value as each call of the function sees it."""
        return [self.made[name]] if name in self.made else self.job.facts.each(self.body, name)

    def constant(self, role: str, dtype: int, dims: Sequence[int], numbers: Sequence[float]) -> str:
        """The name of a constant, which the nodes of the body share."""
        key = dtype, tuple(dims), repr(list(numbers))  # The text tells 0.0 from -0.0.
        if key not in self._constant_names:
            name = self._constant_names[key] = self.job.names.make(role)
            self.constants[name] = make_tensor(name, dtype, dims, list(numbers))
            self.made[name] = Value(dtype, tuple(dims), tuple(numbers))
        return self._constant_names[key]

    def resolve(self, reference: AttributeProto) -> list[AttributeProto | None]:
        """Each value that an attribute reference takes, with None for being left out."""
        if self.function is None:
            return []
        return self.job.references.resolve(self.function, reference.ref_attr_name)
