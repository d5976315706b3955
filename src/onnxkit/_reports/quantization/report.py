"""What is quantized in a model and what is not, and the annotations that record it."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from onnxkit._graph import (
    ModulePath,
    Node,
    Scope,
    Stored,
    lineage,
    module_name,
    module_tree,
    modules_by_scope,
    scopes,
    values_of,
)
from onnxkit._proto import GraphProto, ModelProto, TensorAnnotation, TensorProto, require_message
from onnxkit._reports.quantization.dequantizing import Dequantizer
from onnxkit._reports.quantization.links import PACKING_OPERATORS, Link, has_many, is_quantized_operator
from onnxkit._reports.quantization.tracing import SCALE_KEY, ZERO_POINT_KEY, is_narrow, origin, trace
from onnxkit._reports.subject import (
    Opened,
    Source,
    Weight,
    is_plain_float,
    open_source,
    plain_shape,
    stored_tensor,
    type_name,
    weigh,
)
from onnxkit._shapes import TypedScope
from onnxkit._storage import is_external, read_array, unmaps_files
from onnxkit._wire import find_all, rows
from onnxkit.errors import OnnxkitError

# What may stand between a weight and the node that uses it.
_PREPARING = (
    "DequantizeLinear",
    "DequantizePacked",
    "QuantizeLinear",
    "Cast",
    "Transpose",
    "Reshape",
    "Identity",
)
_MAX_STEPS = 16


@dataclass(frozen=True)
class QuantizedTensor:
    """A tensor whose real values are `(tensor - zero_point) * scale`."""

    name: str
    scale: str | None
    """The name of the scale. None when the graph has no tensor that holds it."""
    zero_point: str | None
    """The name of the zero point. None stands for the operator's default."""
    type: str
    shape: tuple[int | str | None, ...] | None
    axis: int | None
    """The axis along which the parameters vary. None when there is one of each."""
    block_size: int | None
    is_weight: bool
    """Whether the file stores the tensor. Otherwise a run computes it."""
    scale_value: float | None
    """The scale, when it is one stored number."""
    zero_point_value: float | None
    scale_factors: tuple[str, ...]
    """For a bias that has no scale of its own, the two scales whose product stands for one."""
    source: str
    """The operator that shows the quantization, or "annotation"."""
    graph: str
    """The path of the graph or function, such as `graph`."""
    scheme: str
    """The type and the layout in words, such as `int8 by channel` or `int4 in blocks of 32`."""
    node: str | None
    """The first node that uses the tensor, past those that only dequantize it."""
    module: str
    """That of the node, such as `/encoder/layer.0`."""


@dataclass(frozen=True)
class FloatWeight:
    """A stored floating-point tensor of more than one element that is no scale or zero point."""

    name: str
    type: str
    shape: tuple[int, ...]
    elements: int
    node: str | None
    module: str


@dataclass(frozen=True)
class ModuleQuantization:
    """The weights of a module and of all that it holds. The whole model is `/`."""

    name: str
    depth: int
    quantized: dict[str, int]
    """The elements in each scheme."""
    unquantized: dict[str, int]
    """The elements of each floating-point type."""


@dataclass(frozen=True)
class Quantization:
    """What is quantized in a model, and what is not."""

    tensors: tuple[QuantizedTensor, ...]
    unquantized: tuple[FloatWeight, ...]
    modules: tuple[ModuleQuantization, ...]
    """Each before those that it holds."""


@unmaps_files
def quantization(model: Source) -> Quantization:
    """List the quantized and the float weights of a model or a model's file. No weights are read."""
    traced = Traced.of(open_source(model))
    # A function has a scope for each way in which it is called.
    tensors = {
        (scope.path, name): traced.describe(scope, link)
        for scope, links in traced.links.items()
        for name, link in links.items()
    }
    return Quantization(tuple(tensors.values()), tuple(traced.float_weights()), tuple(traced.by_module()))


def annotate_quantization(model: ModelProto) -> int:
    """Record each quantized tensor in its graph's `quantization_annotation`, and return how many were new.

    Annotations that are there stay as they are. Functions have no place for any.
    """
    from onnxkit._rewriting import require_text  # No other report needs that package.

    require_message(model, ModelProto)
    fresh: list[tuple[GraphProto, Link]] = []
    for scope, links in Traced.of(Opened(model)).links.items():
        if isinstance(graph := scope.body, GraphProto) and not scope.function:
            present = {name for (name,) in rows(graph.quantization_annotation, "tensor_name")}
            fresh += (
                (graph, link) for link in links.values() if link.name not in present and _has_parameters(link)
            )
    require_text(*(name for _, link in fresh for name in link.names))
    for graph, link in fresh:
        graph.quantization_annotation.append(_annotation(link))
    return len(fresh)


class Traced:
    """The quantized tensors of a model, and its weights as they then count.

    Args:
        opened: The model.
        top: Its main graph, inferred. None if nothing in it is quantized.
    """

    def __init__(self, opened: Opened, top: TypedScope | None) -> None:
        self._opened = opened
        self.links = trace(top) if top else {}
        self._weights: dict[tuple[str, str], tuple[TypedScope, Link]] = {}
        for scope, links in self.links.items():
            for name, link in links.items():
                if stored_tensor(scope, name) is not None:
                    self._weights.setdefault(_key(scope, name), (scope, link))

    @classmethod
    def of(cls, opened: Opened) -> Traced:
        """Spares the inference when there is nothing to trace."""
        model, operators = opened.model, opened.operators
        may_be_quantized = (
            any(is_quantized_operator(*operator) for operator in operators)
            or bool(find_all(model, TensorAnnotation))
            or (
                ("Cast", "") in operators
                and any(is_narrow(t.data_type) for t in find_all(model, TensorProto))
            )
        )
        return cls(opened, opened.analysis.graph if may_be_quantized else None)

    @classmethod
    def for_weighing(cls, opened: Opened) -> Traced:
        """Only packed weights count otherwise than they are stored."""
        packs = any(op_type in PACKING_OPERATORS for op_type, _ in opened.operators)
        return cls(opened, opened.analysis.graph if packs else None)

    def weigh(self, scope: Scope, name: str, stored: Stored) -> Weight:
        """Measure a tensor of the scope's own."""
        weight = weigh(name, stored)
        found = self._weights.get((scope.path, name)) if self._weights else None
        packing = found[1].packing if found else None
        # No code has less than a bit, so a node that claims more codes is at fault.
        if (
            packing
            and packing.shape
            and min(packing.shape) > 0
            and math.prod(packing.shape) <= 8 * weight.bytes
        ):
            return replace(weight, type=packing.type, shape=packing.shape, elements=math.prod(packing.shape))
        return weight

    def parameters(self, scope: Scope) -> Counter[int | None]:
        """The elements of the initializers that each node is the first to read, or holds in its subgraphs.

        Those that no node reads are under None.
        """
        counts: Counter[int | None] = Counter()
        for name, tensor in scope.initializers.items():
            counts[next(iter(scope.flow.consumers.get(name, ())), None)] += self.weigh(
                scope, name, tensor
            ).elements
        for index, graphs in scope.children.items():
            counts[index] += sum(self.parameters(graph).total() for graph in graphs.values())
        return counts

    def dequantizer(self, scope: Scope, name: str) -> Dequantizer | None:
        """For a tensor of the scope's own."""
        if (scope.path, name) not in self._weights:
            return None
        typed, link = self._weights[scope.path, name]
        return Dequantizer.of(link, typed, *_layout_of(link, typed))

    def describe(self, scope: TypedScope, link: Link) -> QuantizedTensor:
        tensor, packing, path = scope[link.name], link.packing, self._opened.path
        axis, block_size = _layout_of(link, scope)
        scale = "" if link.second_scale else link.scale
        element = packing.type if packing else type_name(tensor.dtype or scope[link.zero_point].dtype)
        node, module = self._user(scope, link.name)
        return QuantizedTensor(
            name=link.name,
            scale=scale or None,
            zero_point=link.zero_point or None,
            type=element,
            shape=(packing and packing.shape) or plain_shape(tensor.dims),
            axis=axis,
            block_size=block_size or None,
            is_weight=stored_tensor(scope, link.name) is not None,
            scale_value=_single_number(stored_tensor(scope, scale), path),
            zero_point_value=None if packing else _single_number(stored_tensor(scope, link.zero_point), path),
            scale_factors=(link.second_scale, link.scale) if link.second_scale else (),
            source=link.source,
            graph=scope.path,
            scheme=_scheme(element, link, scope),
            node=node,
            module=module,
        )

    def float_weights(self) -> Iterator[FloatWeight]:
        for scope, weight in self._float_weights:
            yield FloatWeight(
                weight.name, weight.type, weight.shape, weight.elements, *self._user(scope, weight.name)
            )

    def by_module(self) -> list[ModuleQuantization]:
        quantized: defaultdict[ModulePath, Counter[str]] = defaultdict(Counter)
        floats: defaultdict[ModulePath, Counter[str]] = defaultdict(Counter)
        for scope, weight in self._float_weights:
            for path in lineage(self._module(_user_of(scope, weight.name))):
                floats[path][weight.type] += weight.elements
        for scope, link in self._weights.values():
            if (stored := stored_tensor(scope, link.name)) is not None:
                weight = self.weigh(scope.owner(link.name) or scope, link.name, stored)
                for path in lineage(self._module(_user_of(scope, link.name))):
                    quantized[path][_scheme(weight.type, link, scope)] += weight.elements
        return [
            ModuleQuantization(
                module_name(path),
                len(path),
                dict(quantized[path].most_common()),
                dict(floats[path].most_common()),
            )
            for path in module_tree(module for paths in self._modules.values() for module in paths)
            if not path or path in quantized or path in floats
        ]

    @cached_property
    def _modules(self) -> Mapping[Scope, list[ModulePath]]:
        return modules_by_scope(self.links or scopes(self._opened.model))

    def _module(self, node: Node | None) -> ModulePath:
        return self._modules[node.scope][node.index] if node else ()

    def _user(self, scope: Scope, name: str) -> tuple[str | None, str]:
        node = _user_of(scope, name)
        return node.label if node else None, module_name(self._module(node))

    @cached_property
    def _float_weights(self) -> list[tuple[Scope, Weight]]:
        linked = {
            _key(scope, origin(scope, name))
            for scope, links in self.links.items()
            for link in links.values()
            for name in link.names
        }
        found = (
            (scope, weigh(name, tensor))
            for scope in {scope.path: scope for scope in self._modules}.values()
            for name, tensor in scope.stored().items()
            if is_plain_float(values_of(tensor).data_type) and (scope.path, name) not in linked
        )
        return [(scope, weight) for scope, weight in found if weight.elements > 1]


def _key(scope: Scope, name: str) -> tuple[str, str]:
    """Tells a value from those of its name in other bodies."""
    return (scope.owner(name) or scope).path, name


def _user_of(scope: Scope, name: str) -> Node | None:
    node = None
    for _ in range(_MAX_STEPS):
        readers = scope.flow.consumers.get(name, ())
        if not readers:
            break
        node = scope.node(next((i for i in readers if not scope.node(i).is_op("Shape", "Size")), readers[0]))
        graphs = scope.children.get(node.index, {}).values()
        if inner := next((graph for graph in graphs if name in graph.flow.consumers), None):
            scope = inner
        elif (node.op_type in _PREPARING and node.input() == name) or _only_scales(scope, node, name):
            name = node.output()
        else:
            break
    return node


def _only_scales(scope: Scope, node: Node, name: str) -> bool:
    others = (origin(scope, other) for other in node.inputs if other != name)
    return node.is_op("Mul", "Sub") and all(stored_tensor(scope, other) is not None for other in others)


def _scheme(element: str, link: Link, scope: TypedScope) -> str:
    if link.packing and not link.scale:
        return element
    axis, block_size = _layout_of(link, scope)
    if block_size:
        return f"{element} in blocks of {block_size}"
    return (
        f"{element} by channel"
        if axis is not None or has_many(scope, link.scale)
        else f"{element} per tensor"
    )


def _layout_of(link: Link, scope: TypedScope) -> tuple[int | None, int]:
    """The axis and the block size. An annotation states neither, so shapes must tell, where they can."""
    shape = (link.packing and link.packing.shape) or scope[link.name].dims
    several = next((name for name in (link.scale, link.zero_point) if has_many(scope, name)), None)
    if several is None and not link.block_size:
        return None, 0
    if link.axis is not None:
        return link.axis % len(shape) if shape else link.axis, link.block_size
    parameters = scope[several or ""].dims or ()
    if shape is not None and len(parameters) == 1:
        axes = [axis for axis, size in enumerate(shape) if size == parameters[0]]
        if axes:
            return axes[0] if len(axes) == 1 else None, 0
    if shape is not None and len(parameters) == len(shape):
        cuts = [(axis, *sizes) for axis, sizes in enumerate(zip(shape, parameters, strict=True))]
        match [cut for cut in cuts if cut[1] != cut[2]]:
            case [(axis, int(size), int(blocks))] if blocks:
                return axis, -(-size // blocks)
    return None, 0


def _single_number(stored: Stored | None, model_path: str | None) -> float | None:
    if not isinstance(stored, TensorProto) or any(size != 1 for size in stored.dims):
        return None
    if is_external(stored) and model_path is None:
        return None
    try:
        number = read_array(stored, model_path=model_path).item()
    except (OnnxkitError, OSError):
        return None  # Damaged or missing data is the checker's to report.
    return number if isinstance(number, int | float) else None


def _has_parameters(link: Link) -> bool:
    return bool(link.scale or link.zero_point) and not link.second_scale


def _annotation(link: Link) -> TensorAnnotation:
    annotation = TensorAnnotation(tensor_name=link.name)
    for key, name in ((SCALE_KEY, link.scale), (ZERO_POINT_KEY, link.zero_point)):
        if name:
            annotation.quant_parameter_tensor_names.add(key=key, value=name)
    return annotation
