"""What onnxruntime has in the default domain beyond the specification.

That is its forerunner of RMSNormalization, the experiments that ONNX dropped, and TensorRT's plugins.
"""

from onnxkit._proto import TensorProto
from onnxkit._shapes.rules import UNKNOWN, Node, Outputs, Shape, Value, require, rule, shape_of_rank
from onnxkit._shapes.rules.elementwise import identity, same_shape
from onnxkit._shapes.rules.indexing import slice_
from onnxkit._shapes.rules.layers import layer_normalization

rule("MemcpyFromHost", "MemcpyToHost")(identity)
rule("Affine", "ImageScaler", "ParametricSoftplus", "Scale", "ScaledTanh")(same_shape)
rule("DisentangledAttention_TRT", "GRUUnit")(same_shape)


@rule("SimplifiedLayerNormalization")
def simplified_layer_normalization(
    x: Value, scale: Value, *, axis: int = -1, stash_type: int = TensorProto.FLOAT
) -> Outputs:
    _, statistic, _ = layer_normalization(x, scale, axis=axis, stash_type=stash_type)
    return [Value(scale.dtype, x.dims), statistic]


@rule("Crop")
def crop(x: Value, *, border: tuple[int, ...], scale: tuple[int, ...] = ()) -> Shape:
    batch, channels, height, width = shape_of_rank(x, 4, "input")
    require(len(border) == 4 and len(scale) in (0, 2), "expected a border of 4 values, and a scale of 2")
    left, top, right, bottom = border
    return batch, channels, *(scale or (height - top - bottom, width - left - right))


@rule("DynamicSlice")
def dynamic_slice(x: Value, starts: Value, ends: Value, axes: Value | None, *, node: Node) -> Value:
    return slice_(x, starts, ends, axes, None, node=node)


@rule("EfficientNMS_TRT")
def efficient_nms(boxes: Value, *, max_output_boxes: int) -> Outputs:
    batch = boxes.dims[0] if boxes.dims else UNKNOWN
    kept = batch, max_output_boxes
    return [Value(TensorProto.INT32, (batch, 1)), (*kept, 4), kept, Value(TensorProto.INT32, kept)]


@rule("MultilevelCropAndResize_TRT", "PyramidROIAlign_TRT")
def pyramid_roi_align(boxes: Value, features: Value, *, pooled_size: int) -> Shape:
    batch, count, _ = shape_of_rank(boxes, 3, "boxes")
    return batch, count, shape_of_rank(features, 4, "feature_map_0")[1], pooled_size, pooled_size
