"""The operators on trial, `ai.onnx.preview`."""

from onnxkit._operators import PREVIEW_DOMAIN
from onnxkit._shapes.rules import Shape, Value, rule, shape_of_rank
from onnxkit._shapes.rules.attention import Heads, attend


@rule("FlexAttention", domain=PREVIEW_DOMAIN)
def flex_attention(q: Value, k: Value, v: Value) -> Shape:
    operands = (Heads(*shape_of_rank(x, 4, name)) for x, name in ((q, "Q"), (k, "K"), (v, "V")))
    return tuple(attend(*operands))
