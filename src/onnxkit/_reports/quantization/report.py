"""The list of a model's quantized tensors, and the annotations that record it."""

from collections.abc import Mapping
from dataclasses import dataclass

from onnxkit._graph import all_bodies
from onnxkit._proto import GraphProto, ModelProto, TensorAnnotation, TensorProto, require_message
from onnxkit._reports.quantization.links import Link, has_many, is_quantized_operator
from onnxkit._reports.quantization.tracing import SCALE_KEY, ZERO_POINT_KEY, trace
from onnxkit._reports.sources import Opened, Source, open_source
from onnxkit._reports.stored import Stored, type_name, visible_constants
from onnxkit._reports.summary import plain_shape
from onnxkit._shapes import TypedScope, analyze
from onnxkit._storage import is_external, read_array
from onnxkit._wire import find_all, rows
from onnxkit.errors import OnnxkitError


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


@dataclass(frozen=True)
class Quantization:
    """The quantized tensors of a model."""

    tensors: tuple[QuantizedTensor, ...]


def quantization(model: Source) -> Quantization:
    """List the quantized tensors of a model or a model's file. No weights are read."""
    opened = open_source(model)
    scopes = quantized_scopes(opened)
    visible = visible_constants(next(iter(scopes))) if scopes else {}
    tensors = (
        describe_link(link, scope, visible[scope], opened.path)
        for scope, links in scopes.items()
        for link in links.values()
    )
    # A function has a scope for each way in which it is called.
    return Quantization(tuple({(tensor.graph, tensor.name): tensor for tensor in tensors}.values()))


def annotate_quantization(model: ModelProto) -> int:
    """Record each quantized tensor in its graph's `quantization_annotation`, and return how many were new.

    Annotations that are there stay as they are. Functions have no place for any.
    """
    require_message(model, ModelProto)
    added = 0
    for scope, links in quantized_scopes(Opened(model, None)).items():
        graph = scope.body
        if isinstance(graph, GraphProto):
            present = {name for (name,) in rows(graph.quantization_annotation, "tensor_name")}
            fresh = [link for link in links.values() if link.name not in present and _has_parameters(link)]
            graph.quantization_annotation.extend(map(_annotation, fresh))
            added += len(fresh)
    return added


def _is_quantized(model: ModelProto) -> bool:
    """Whether there is anything to trace. This spares other models the inference."""
    operators = (set(rows(body.node, "op_type", "domain")) for body in all_bodies(model))
    return bool(find_all(model, TensorAnnotation)) or any(
        is_quantized_operator(*operator) for used in operators for operator in used
    )


def quantized_scopes(opened: Opened) -> dict[TypedScope, dict[str, Link]]:
    """The links of every scope, the main graph first. Empty if nothing is quantized."""
    if not _is_quantized(opened.model):
        return {}
    return trace(analyze(opened.model, model_path=opened.path, check_types=False).graph)


def describe_link(
    link: Link, scope: TypedScope, stored: Mapping[str, Stored], model_path: str | None
) -> QuantizedTensor:
    """`stored` has the constants that the scope can see."""
    tensor = scope[link.name]
    axis, block_size = layout_of(link, scope)
    scale = "" if link.second_scale else link.scale
    plain_zero_point = None if link.packed_type else stored.get(link.zero_point)
    return QuantizedTensor(
        name=link.name,
        scale=scale or None,
        zero_point=link.zero_point or None,
        type=link.packed_type or type_name(tensor.dtype or scope[link.zero_point].dtype),
        shape=link.matrix or plain_shape(tensor.dims),
        axis=axis,
        block_size=block_size or None,
        is_weight=link.name in stored,
        scale_value=_single_number(stored.get(scale), model_path),
        zero_point_value=_single_number(plain_zero_point, model_path),
        scale_factors=(link.second_scale, link.scale) if link.second_scale else (),
        source=link.source,
        graph=scope.path,
    )


def layout_of(link: Link, scope: TypedScope) -> tuple[int | None, int]:
    """The axis and the block size. An annotation states neither, so shapes must tell, where they can."""
    shape = scope[link.name].dims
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
