"""A model that is ready to run, so that what it gives depends on nothing but the model and its inputs."""

import os
import zlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import Any

from onnxkit._builders import make_attribute, make_node
from onnxkit._graph import (
    Body,
    CycleError,
    FreshNames,
    Node,
    Scope,
    canonical_domain,
    describe_cycle,
    opset_versions,
    scopes,
    value_names,
)
from onnxkit._operators import RANDOM_OPERATORS, known_schema
from onnxkit._proto import PROTOBUF_LIMIT, AttributeProto, ModelProto, NodeProto, TensorProto, TypeProto
from onnxkit._reports.subject import Source, open_source
from onnxkit._running.session import LARGEST_COPIED, Session, Values, for_runtime
from onnxkit._shapes import analyze
from onnxkit._storage import external_tensors
from onnxkit._tensors import describe
from onnxkit._wire import find_all
from onnxkit.errors import RunError, TensorError

_MOVING = ("Cast", "BitCast", "Identity", "Gather", "Shape", "If", "Loop", "Scan", "SplitToSequence")
_LARGEST_SEED = 1 << 24  # The attribute is a float32.
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")


class Runner:
    """Runs a model, or a model's file, and never changes it.

    Args:
        name: What errors call a model in memory.
        lend: Lend the weights even of a small model, which then loads faster and runs slower.
        optimize: Run it as onnxruntime rewrites it. That takes a copy of the weights, if one can be made.
    """

    def __init__(
        self, source: Source, name: str = "the model", *, lend: bool = False, optimize: bool = False
    ) -> None:
        self._lends, self._optimizes = lend, optimize
        self.model = open_source(source, with_data=True).model
        self.name = name if isinstance(source, ModelProto) else os.fspath(source)
        if unloaded := external_tensors(self.model):
            raise TensorError(
                f"{describe(unloaded[0].name)} is in a data file. Load it, or pass the model's path."
            )
        self.scope = Scope(self.model.graph, self.model)
        try:
            self.order = self.scope.order
        except CycleError as error:
            cycle = describe_cycle([repr(self.scope.node(index)) for index in error.vertices])
            raise RunError(f"The nodes of {self.name} form a cycle: {cycle}") from None
        self._session: Session | None = None
        self._seed_numbers: dict[str, int] = {}

    def draw_like(self, other: "Runner") -> None:
        """Before a run: if the other model has these random nodes and more, take its seeds for them."""
        theirs = {node.label: position for position, node in enumerate(other.random_nodes)}
        labels = {node.label for node in self.random_nodes}
        if len(labels) == len(self.random_nodes) and labels < theirs.keys():
            self._seed_numbers = theirs

    def run(self, feeds: Mapping[str, Any]) -> Values:
        return self.load().run(feeds)

    def load(self) -> Session:
        # A session's generators go on from one run to the next, and only a new one starts from the seeds.
        if self._session is None or self.random_nodes:
            lend = self.model.ByteSize() > PROTOBUF_LIMIT if self._optimizes else self._lends or self.is_large
            self._session = Session(self.prepared, self.name, lend=lend, optimize=self._optimizes)
        return self._session

    def unload(self) -> None:
        self._session = None

    @cached_property
    def prepared(self) -> ModelProto:
        """The copy that runs. It has every value of the main graph, under the same name."""
        model = for_runtime(self.model, self.name)
        for position, node in enumerate(_random_nodes(model) if self.random_nodes else ()):
            if "seed" not in node.attributes:
                number = self._seed_numbers.get(node.label, position)
                # The seeds 0 and 1 give the same numbers, and neighbours give related ones.
                seed = 1 + zlib.crc32(b"%d" % number) % _LARGEST_SEED
                value = seed if node.op_type == "Dropout" else float(seed)
                node.proto.attribute.append(make_attribute("seed", value))
        if TensorProto.FLOAT16 in self.element_types:
            _round_float16(model)
        if TensorProto.BFLOAT16 in self.element_types:
            _widen_bfloat16(model)
        return model

    @cached_property
    def is_large(self) -> bool:
        return self.model.ByteSize() > LARGEST_COPIED

    @cached_property
    def random_nodes(self) -> list[Node]:
        return list(_random_nodes(self.model))

    @cached_property
    def element_types(self) -> set[int]:
        """All that the model stores, declares or casts to."""
        found = {tensor.data_type for tensor in find_all(self.model, TensorProto)}
        found |= {tensor.elem_type for tensor in find_all(self.model, TypeProto.Tensor)}
        return found | {a.i for a in find_all(self.model, AttributeProto, "i") if a.name in _TYPE_ATTRIBUTES}

    @cached_property
    def computed(self) -> list[str]:
        """The outputs of the main graph's nodes, Constants apart, in an order in which they can be had."""
        constants = {node.index for node in self.scope.nodes("Constant")}
        outputs = self.scope.flow.outputs
        return [name for index in self.order if index not in constants for name in outputs[index] if name]


def _random_nodes(model: ModelProto) -> Iterator[Node]:
    for scope in scopes(model):
        for node in scope.nodes(*RANDOM_OPERATORS, "Dropout"):
            if node.op_type != "Dropout" or node.input(2):
                yield node


def _round_float16(model: ModelProto) -> None:
    """Make each float16 value a real one, as it is on a GPU.

    onnxruntime's CPU provider computes float16 in float32 and drops the Casts between nodes, even with
    its rewrites off, which hides overflow. It leaves a pair of Identity nodes alone.
    """
    names = FreshNames(value_names(model))
    for body, values in _values_of_type(model, TensorProto.FLOAT16):
        nodes: list[NodeProto] = []
        for node in body.node:
            nodes.append(node)
            for position, name in enumerate(node.output):
                if name in values and node.op_type != "Constant":
                    wide, narrow = names.make(name), names.make(name)
                    node.output[position] = wide
                    nodes += [
                        make_node("Identity", [wide], [narrow]),
                        make_node("Identity", [narrow], [name]),
                    ]
        body.node[:] = nodes


def _widen_bfloat16(model: ModelProto) -> None:
    """onnxruntime's CPU provider has no bfloat16 arithmetic, so a node computes in float32 and is rounded."""
    names = FreshNames(value_names(model))
    for body, values in _values_of_type(model, TensorProto.BFLOAT16):
        nodes: list[NodeProto] = []
        for node in body.node:
            rounding = []
            if not values.isdisjoint(node.input) and _computes(node, model):
                for ports, is_input in (node.input, True), (node.output, False):
                    for position, name in enumerate(ports):
                        if name in values:
                            ports[position] = wide = names.make(name)
                            if is_input:
                                nodes.append(make_node("Cast", [name], [wide], to=TensorProto.FLOAT))
                            else:
                                rounding.append(make_node("Cast", [wide], [name], to=TensorProto.BFLOAT16))
            nodes += [node, *rounding]
        body.node[:] = nodes


def _computes(node: NodeProto, model: ModelProto) -> bool:
    """Whether a node is an operator that does more than hand its inputs on, in the type that they have."""
    domain = canonical_domain(node.domain)
    schema = known_schema(node.op_type, opset_versions(model).get(domain, 0), domain)
    if schema is None or schema.name in _MOVING or schema.name.startswith(("Sequence", "Optional")):
        return False
    return not any(a.name in _TYPE_ATTRIBUTES and a.i == TensorProto.BFLOAT16 for a in node.attribute)


def _values_of_type(model: ModelProto, dtype: int) -> list[tuple[Body, set[str]]]:
    """Each body, with the tensors that it reads or writes which have a type in some call.

    Inner bodies come first, since a new list of nodes holds copies of them.
    """
    found: dict[int, tuple[Body, set[str]]] = {}
    for typed in analyze(model).graph.walk():
        names = chain(typed.values, *typed.flow.reads) if typed.parent else typed.values
        chosen = (name for name in names if typed[name].kind == "tensor" and typed[name].dtype == dtype)
        found.setdefault(id(typed.body), (typed.body, set()))[1].update(chosen)
    return list(found.values())[::-1]
