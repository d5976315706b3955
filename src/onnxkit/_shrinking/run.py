"""The public function."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from onnxkit._editing.refusals import distinct
from onnxkit._editing.shrink import Kept, Request, Shrinker
from onnxkit._graph import opset_versions
from onnxkit._proto import ModelProto, require_message
from onnxkit.errors import EditError

if TYPE_CHECKING:
    from onnxkit._running import Inputs


@dataclass(frozen=True)
class Shrunk:
    """What `shrink` did. Bytes are counted with all weights."""

    bytes_before: int
    bytes_after: int
    opset_before: int
    opset_after: int
    weights: dict[str, str]
    """The new type of each weight that has one, by its name in the original."""
    casts: int
    """The Cast nodes that were added between 16-bit and 32-bit values."""
    activations: int
    """The computed values that are quantized."""
    kept: tuple[Kept, ...]
    """What stayed in full precision, and why."""
    error: float | None
    """The outputs' largest relative error on the inputs that guided the conversion, if any did."""
    unseen_error: float | None
    """The same on the inputs that did not, if there were any."""


def shrink(
    model: ModelProto,
    to: Literal["float16", "bfloat16", "int8", "int4"],
    *,
    keep: Iterable[str] = (),
    block_size: int | None = None,
    inputs: Inputs | None = None,
    activations: bool = False,
    max_error: float | None = None,
    symmetric: bool = False,
    runtime_operators: bool = False,
    weights_only: bool = False,
    convert_io: bool = False,
    freeze: bool = False,
) -> Shrunk:
    """Give a model's weights a smaller type, in place. It raises the opset where it must.

    New weights are computed only when they are read or saved. `inputs` and `max_error` need the `run` extra.

    Args:
        model: The model. After an error it is as it was.
        to: The type. With float16 and bfloat16 the arithmetic is converted too, where that is safe.
        keep: Patterns of nodes, operators, modules or weights to leave as they are.
        block_size: How many weights share a scale, or 0 for a whole channel. By default, a channel for int8
            and 32 for int4.
        inputs: Typical inputs, as for `running.make_inputs`. What overflows on them stays in float32, and
            the error on them is reported.
        activations: Also quantize what the layers read and write, to the ranges that it has on `inputs`.
        max_error: Give each layer the lowest precision, down to `to`, that keeps the relative error of the
            outputs within this. Without `inputs`, it is measured on generated ones.
        symmetric: Do without zero points, as some accelerators must. It costs accuracy.
        runtime_operators: Write onnxruntime's MatMulNBits and GatherBlockQuantized.
        weights_only: Store weights in 16 bits, and go on computing in float32.
        convert_io: Give float32 inputs and outputs the 16-bit type too, unless that is not safe.
        freeze: Make constants of the initializers that are also inputs, so that they can shrink.
    """
    require_message(model, ModelProto)
    patterns = tuple(distinct(keep if isinstance(keep, str) else list(keep)))
    request = Request(
        to, patterns, block_size, activations, symmetric, runtime_operators, weights_only, convert_io, freeze
    )
    if max_error is not None and not 0 < max_error < math.inf:
        raise EditError(f"The largest error must be a finite number above 0, not {max_error}.")
    if activations and inputs is None:
        raise EditError("Activations are quantized to the ranges of typical inputs. Give some with --inputs.")
    original = copy.copy(model)
    try:
        shrinker = Shrinker(model, request)
        if inputs is None and max_error is None:
            record, error, unseen_error = shrinker.apply(model, shrinker.lowest, {}), None, None
        else:
            from onnxkit._shrinking.search import shrink_by_running

            record, error, unseen_error = shrink_by_running(shrinker, inputs, max_error)
    except BaseException:
        model.CopyFrom(original)
        raise
    return Shrunk(
        bytes_before=original.ByteSize(),
        bytes_after=model.ByteSize(),
        opset_before=opset_versions(original).get("", 0),
        opset_after=opset_versions(model).get("", 0),
        weights=record.weights,
        casts=record.casts,
        activations=record.activations,
        kept=record.kept,
        error=error,
        unseen_error=unseen_error,
    )
