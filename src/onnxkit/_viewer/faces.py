"""What is written on a box, and the room that it takes. The measures are those of `graph.css`."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from onnxkit._viewer import phrases
from onnxkit._viewer.scene import Item, Rows, Signal
from onnxkit._viewer.wiring import Port, is_row_of
from onnxkit._wording import counted

_MOST_ROWS = 6
_LONGEST_PORT_NAME = 34
_WIDEST = 360
_TITLE_SIZE, _SMALL_SIZE = 15, 11.5  # The title is bold, and so as wide as a larger type.
_HEAD_HEIGHT, _PORT_HEIGHT, _ROW_HEIGHT, _ROWS_PADDING = 30, 24, 17, 8
_TELLING_ATTRIBUTES = ("perm", "axis", "axes", "to", "strides", "dilations", "group", "mode", "equation")
_PLAIN_SETTING = re.compile(r"(strides|dilations|group) \[?1(, 1)*\]?")
# An operator's family gives its box a colour. The first match counts.
# Patterns, not lists, so that the fused operators of other domains fit too.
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


class Face(NamedTuple):
    style: str
    """Classes of the style sheet."""
    title: str
    caption: str = ""
    rows: Rows = ()


def face_of(item: Item, example_sizes: Mapping[str, int]) -> Face:
    totals = _totals(item, example_sizes) if item.children or item.callee else ()
    measures = tuple((name, phrases.measured(name, value)) for name, value in item.measures)
    if item.kind == "node":
        return _node_face(item, totals + measures)
    if item.children or item.kind in ("graph", "function"):
        return Face(f"group {item.kind}", item.title, item.caption or _node_count(item), totals + measures)
    return Face(f"end {item.kind}", item.title, item.caption or ("weight" if item.kind == "weight" else ""))


def port_face(port: Port) -> Face:
    name, others = port.signals[0].name, len(port.signals) - 1
    if len(name) > _LONGEST_PORT_NAME:
        tail = name[-_LONGEST_PORT_NAME:]
        name = "…" + tail[max(tail.find("/"), 0) :]
    return Face("port stub" if port.is_stub else "port", name, f"+{others:,}" if others else "")


def _node_face(item: Item, figures: Rows) -> Face:
    rows = [
        (label, signal.literal or signal.type) for label, signal in item.inputs if is_row_of(item, signal)
    ]
    for name, text in item.attributes:
        is_telling = name in _TELLING_ATTRIBUTES or (name == "kernel_shape" and "Pool" in item.title)
        if is_telling and not _PLAIN_SETTING.fullmatch(f"{name} {text}"):
            rows.append((name, text))
    if len(rows) > _MOST_ROWS:
        rows[_MOST_ROWS - 1 :] = [("", f"and {len(rows) - _MOST_ROWS + 1:,} more")]
    caption = item.caption or item.name.rpartition("/")[2]
    if caption.rstrip("0123456789_").removeprefix("node_").lower() == item.title.lower():
        caption = ""
    style = "group control" if item.children or item.callee else f"node {_family_of(item.title)}"
    return Face(style, item.title, caption, (*rows, *figures))


@lru_cache(maxsize=1024)
def _family_of(op_type: str) -> str:
    return next((name for name, pattern in _FAMILIES.items() if re.search(pattern, op_type)), "other")


def _node_count(item: Item) -> str:
    return counted(item.nodes, "node") if item.nodes else ""


def _totals(item: Item, example_sizes: Mapping[str, int]) -> Rows:
    rows = [("parameters", phrases.rounded(item.parameters))] if item.parameters else []
    if item.macs != 0:
        rows.append(("MACs", phrases.cost(item, example_sizes)))
    return tuple(rows)


def outlet_label(signals: list[Signal]) -> str:
    """What is written on a wire."""
    types = list(dict.fromkeys(signal.type for signal in signals))
    if len(types) > 1:
        return counted(len(set(signals)), "value")
    return "" if types[0] == "unknown" else types[0]


def size_of(face: Face) -> tuple[int, int]:
    """The width is an estimate, for a wide font. The page cuts short what does not fit."""
    caption = _text_width(face.caption, _SMALL_SIZE) + 10 if face.caption else 0
    if face.style.startswith("port"):
        return _snapped(_text_width(face.title, _SMALL_SIZE) + caption + 26), _PORT_HEIGHT
    opener = 20 if face.style.startswith("group") else 0
    widths = [_text_width(face.title, _TITLE_SIZE) + caption + opener]
    widths += (_text_width(key + text, _SMALL_SIZE) + 14 for key, text in face.rows)
    height = _HEAD_HEIGHT + (len(face.rows) * _ROW_HEIGHT + _ROWS_PADDING if face.rows else 0)
    return _snapped(max(*widths, 44) + 26), height


def label_width(text: str) -> int:
    return _snapped(_text_width(text, _SMALL_SIZE) + 6) if text else 0


def _snapped(width: float) -> int:
    """Few distinct widths look tidier, and let like modules share one layout."""
    return min(math.ceil(width / 8) * 8, _WIDEST)


@lru_cache(maxsize=4096)
def _text_width(text: str, size: float) -> float:
    return size * sum(map(_letter_width, text[:100]))


@lru_cache(maxsize=4096)
def _letter_width(letter: str) -> float:
    if letter in "iljtfrI.,:;·/[]() ":
        return 0.37
    if letter in "mwMW…" or ord(letter) >= 0x2E80:
        return 1.0
    return 0.72 if letter.isupper() else 0.62
