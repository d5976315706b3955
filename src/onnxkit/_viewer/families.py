"""The family of an operator, which gives its box a colour."""

import re
from functools import lru_cache

# The first match counts. Patterns, not lists, so that the fused operators of other domains fit too.
_FAMILIES = {
    "control": r"^(If|Loop|Scan|SequenceMap)$",
    "quantization": r"[qQ]uantizeLinear|^Cast",
    "layer": r"MatMul|Gemm|Conv(?!ert)|Einsum|Attention|LSTM|GRU|RNN|MoE|Regressor|Classifier|TreeEnsemble",
    "normalization": r"Norm|^LRN$|^Dropout$|^Scaler$",
    "activation": r"[rR]elu|[GSC]elu|^Elu|Sigmoid|Soft|Hard|Swi|^(Tanh|Mish|Erf|Clip|Shrink)$",
    "reduction": r"Pool|Reduce|^Arg|^(TopK|Cum.*|Resize|Upsample|RoiAlign|GridSample)$",
    "movement": r"Gather|Scatter|Sequence|^(Concat|Split|Slice|Pad|Tile|Expand|Compress|Trilu|OneHot)$",
    "shape": r"Shape|[sS]queeze|Space|^(Reshape|Transpose|Flatten|Size|Identity|Constant|Range)$",
}


@lru_cache(maxsize=1024)
def family_of(op_type: str) -> str:
    return next((name for name, pattern in _FAMILIES.items() if re.search(pattern, op_type)), "other")
