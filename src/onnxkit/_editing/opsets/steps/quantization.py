"""Steps of QuantizeLinear and DequantizeLinear. What an older version lacks is spelt out as arithmetic."""

from onnxkit._editing.opsets.draft import Draft, Refusal
from onnxkit._editing.opsets.steps.kinds import Step
from onnxkit._editing.opsets.steps.sizes import positions, size_of
from onnxkit._proto import TensorProto
from onnxkit._tensors import DTYPES
from onnxkit._wording import quoted

_REAL = TensorProto.FLOAT
_BYTES = (TensorProto.INT8, TensorProto.UINT8)
_SHORTS = (TensorProto.INT16, TensorProto.UINT16)
_HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
_HALVES_SINCE = 19


def _code_type(node: Draft) -> int:
    """The type of the quantized side, or 0 if it is not known."""
    if node.op_type == "DequantizeLinear":
        return node.value().dtype
    if node.input(2):
        return node.value(2).dtype
    return ("output_dtype" in node.attributes and node.get("output_dtype")) or TensorProto.UINT8


def _spread(node: Draft, index: int) -> str:
    """The scale or the zero point as floats, in a shape that broadcasts to the data."""
    name = node.cast(node.input(index), _REAL)
    if "block_size" in node.attributes and (block := node.get("block_size")):
        if block < 0 or len(node.shape(index)) != len(node.shape()):
            raise Refusal(f"{quoted(node.input(index))} does not fit its block_size, {block}")
        axis = node.axis(node.get("axis"))
        places = positions(node, size_of(node, node.input(), axis))
        return node.before("Gather", name, node.before("Div", places, node.scalar("block", block)), axis=axis)
    if all(dim == 1 for dim in node.shape(1)):
        return name if node.type_of(name).dims == () else node.before("Squeeze", name)
    after = len(node.shape()) - node.axis(node.get("axis")) - 1
    return node.before("Reshape", name, node.ints("slices", [-1] + [1] * after))


def _spell_out(node: Draft) -> None:
    x, scale, zero = node.cast(node.input(), _REAL), _spread(node, 1), node.input(2) and _spread(node, 2)
    if node.op_type == "DequantizeLinear":
        real = node.before("Mul", node.before("Sub", x, zero) if zero else x, scale)
        node.become_producer_of(node.cast(real, node.dtype(1) if node.opset >= _HALVES_SINCE else _REAL))
        return
    codes = DTYPES[_code_type(node) or node.dtype(2)]
    least = -(1 << codes.bits - 1) if codes.kind == "int" else 0
    bounds = node.scalar("least", least, _REAL), node.scalar("most", least + (1 << codes.bits) - 1, _REAL)
    steps = node.before("Round", node.before("Div", x, scale))
    shifted = node.before("Add", steps, zero) if zero else steps
    node.become("Cast", node.before("Clip", shifted, *bounds), to=codes.code)


def _by_axis_down(node: Draft) -> None:
    """There was one scale for the whole tensor."""
    if all(dim == 1 for dim in node.shape(1)):
        node.drop("axis")
    else:
        _spell_out(node)


BY_AXIS = Step(down=_by_axis_down)


def _half_scale_down(node: Draft) -> None:
    """A code times a scale of 16 bits is exact as a float, so the result is still rounded once."""
    if (dtype := node.value(1).dtype) in _HALVES:
        node.set_input(1, node.cast(node.input(1), _REAL))
        node.after("Cast", to=dtype)


HALF_SCALE = Step(down=_half_scale_down)


def _blocks_and_shorts_down(node: Draft) -> None:
    codes = _code_type(node)
    is_new = codes in _SHORTS or (codes in _BYTES and node.choices("block_size") != [0])
    # The specification would divide 16-bit floats as such, and runtimes do not.
    if is_new and (node.op_type == "DequantizeLinear" or node.dtype() == _REAL):
        _spell_out(node)


BLOCKS_AND_SHORTS = Step(down=_blocks_and_shorts_down)


def _output_type_as_zero_point(node: Draft) -> None:
    dtype = node.pop("output_dtype")
    if node.input(2) or dtype in (0, TensorProto.UINT8):
        return
    if dtype != TensorProto.INT8:
        raise node.lacks(f"output_dtype={dtype}")
    zero = TensorProto(data_type=dtype, dims=[1], int32_data=[0])
    if node.value(1).dims == ():
        node.set_input(2, node.scalar("zero_point", 0, dtype))
    else:
        node.set_input(2, node.before("ConstantOfShape", node.shape_of(node.inputs[1]), value=zero))


OUTPUT_TYPE = Step(down=_output_type_as_zero_point)


def type_of_scale(name: str) -> Step:
    """A new attribute names an element type that was always the scale's."""

    def down(node: Draft) -> None:
        if node.choices(name) != [0]:
            node.require(name, 0, node.dtype(1))
        node.drop(name)

    return Step(down=down)
