"""One request to shrink a model. It can be carried out on many copies, with other types each time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from onnxkit._editing.imports import set_import
from onnxkit._editing.refusals import not_among, require_meaning
from onnxkit._editing.shrink.choice import (
    OVERRIDABLE,
    TOO_SENSITIVE,
    Extents,
    Key,
    Record,
    Selection,
    is_weight,
)
from onnxkit._editing.shrink.hazards import Ranges
from onnxkit._editing.shrink.integers import BY_CHANNEL, Style, opset_for, quantize_weights, schemes_for
from onnxkit._editing.shrink.numbers import FLOATS, HALVES, INTEGERS
from onnxkit._editing.shrink.weights import Weight, find_weights, require_finite
from onnxkit._graph import Scope, opset_versions, scopes, values_of
from onnxkit._operators import CONSTANTS_ARE_INPUTS_BELOW, min_ir_version
from onnxkit._operators.kernel_gaps import RUNTIME, gaps_at, nearest_with_kernels
from onnxkit._proto import ModelProto, TensorProto
from onnxkit._rewriting import Block, drop_named
from onnxkit._storage import external_tensors
from onnxkit._tensors import DTYPES, byte_size, describe
from onnxkit.errors import ConvertError, EditError

TYPES = (*HALVES, *INTEGERS)

_BLOCK_SIZES = (16, 32, 64, 128, 256)
_OLDEST_OPSET = {"float16": 7, "bfloat16": 13}
_BFLOAT16_FILTERS = 22  # The opset in which convolutions and recurrent layers learnt bfloat16.


@dataclass(frozen=True)
class Request:
    """The arguments of `shrink` that need no run of the model."""

    to: str
    keep: tuple[str, ...] = ()
    block_size: int | None = None
    activations: bool = False
    symmetric: bool = False
    runtime_operators: bool = False
    weights_only: bool = False
    convert_io: bool = False
    freeze: bool = False

    def __post_init__(self) -> None:
        if self.to not in TYPES:
            raise not_among("shrink", "type", str(self.to), TYPES)
        for_integers = {
            "A block size": self.block_size is not None,
            "Symmetry": self.symmetric,
            "Quantizing activations": self.activations,
            "The use of onnxruntime's operators": self.runtime_operators,
        }
        for subject in (subject for subject, is_given in for_integers.items() if is_given):
            if self.to in HALVES:
                raise EditError(f"{subject} is for int8 and int4, not for {self.to}.")
        if self.convert_io and (self.to in INTEGERS or self.weights_only):
            raise EditError(
                "Inputs and outputs can be converted only with arithmetic in float16 or bfloat16."
            )
        if self.activations and (self.weights_only or self.runtime_operators):
            raise EditError("Activations go neither with weights only, nor with onnxruntime's operators.")
        if self.activations and self.block_size and self.to == "int8":
            raise EditError(
                "With activations, int8 takes no block size: its kernels need a scale for each channel."
            )
        if isinstance(self.block_size, float) or self.block_size not in (None, 0, *_BLOCK_SIZES):
            choice = ", ".join(map(str, _BLOCK_SIZES))
            raise EditError(
                f"The block size is one of {choice}, or 0 for whole channels, not {self.block_size}."
            )


class Rung(NamedTuple):
    """A type that a layer's weight can have, and about how many bytes it then takes."""

    type: str
    bytes: float


class Shrinker:
    """Checks a model, and brings it to the opset that the request needs."""

    def __init__(self, model: ModelProto, request: Request) -> None:
        _require_shrinkable(model)
        self.model, self.request = model, request
        self._selection = Selection(model, request.keep)
        self._style = Style(
            request.block_size, request.runtime_operators, request.symmetric, request.activations
        )
        self._extents = Extents()
        if request.freeze or model.ir_version < CONSTANTS_ARE_INPUTS_BELOW:
            _freeze(model)
        weights = self._find_weights()
        needed = self._opset_for(weights)
        adds_quantizers = request.to in INTEGERS and needed >= BY_CHANNEL
        if _raise_opset(model, needed) or (adds_quantizers and _lower_opset_for_quantizers(model)):
            weights = self._find_weights()
        require_finite(weights, self._extents)
        self.ladders = self._ladders(weights)
        """For the weight of each layer, the types that it can have, from the smallest to its own."""

    @property
    def lowest(self) -> dict[Key, str]:
        return {key: ladder[0].type for key, ladder in self.ladders.items()}

    def apply(self, model: ModelProto, types: Mapping[Key, str], ranges: Ranges) -> Record:
        """Convert the model, or a copy of it. The layers that are not in `types` stay as they are."""
        record = Record()
        # No value is asked for its type after a change, and each declaration is corrected by hand.
        with Block(model, same_values=True) as block:
            _record_other_types(block, record)
            if self.request.to in HALVES:
                self._halve(block, types, ranges, record)
            else:
                self._quantize(block, types, ranges, record)
        for function in model.functions:
            if "" not in opset_versions(function) and any(not node.domain for node in function.node):
                set_import(function, "", opset_versions(model)[""])
        model.ir_version = max(model.ir_version, min_ir_version(model))
        return record

    def _halve(self, block: Block, types: Mapping[Key, str], ranges: Ranges, record: Record) -> None:
        from onnxkit._editing.shrink.halves import Halving

        request = self.request
        options = request.weights_only, request.convert_io
        halving = Halving(HALVES[request.to], self._selection, self._extents, ranges, *options)
        halving.apply(block, self.ladders.keys() - types.keys(), record)
        block.remove_orphans()

    def _quantize(self, block: Block, types: Mapping[Key, str], ranges: Ranges, record: Record) -> None:
        weights = find_weights(block, self._selection)
        if self.request.activations:
            from onnxkit._editing.shrink.activations import Activations

            activations = Activations(block, self._selection, self._extents, ranges)
            activations.quantize(quantize_weights(weights, self._style, types, record), record)
        else:
            quantize_weights(weights, self._style, types, record)
        block.remove_orphans()
        for weight in weights:
            if weight.key not in types and weight.scope.defines(weight.name):
                record.keep_weight(weight.reason or TOO_SENSITIVE, weight.name, weight.tensor.nbytes)
        main = block.first
        for name in (name for name in main.initializers if name in main.overridable):
            if (tensor := values_of(main.initializers[name])).data_type in FLOATS:
                record.keep_weight(OVERRIDABLE, name, byte_size(tensor))

    def _find_weights(self) -> list[Weight]:
        return find_weights(Block(self.model), self._selection)

    def _opset_for(self, weights: list[Weight]) -> int:
        to = self.request.to
        if to in INTEGERS:
            types = dict.fromkeys((weight.key for weight in weights), to)
            return max((opset_for(*pair) for pair in schemes_for(weights, self._style, types)), default=0)
        readers = (node for weight in weights for node in weight.scope.readers(weight.name))
        if to == "bfloat16" and not self.request.weights_only:
            has_filters = any(node.is_op("Conv", "ConvTranspose", "LSTM", "GRU", "RNN") for node in readers)
            lacking = gaps_at(_BFLOAT16_FILTERS)
            if has_filters and not any(any(scope.nodes(*lacking)) for scope in scopes(self.model)):
                return _BFLOAT16_FILTERS
        return _OLDEST_OPSET[to]

    def _ladders(self, weights: list[Weight]) -> dict[Key, list[Rung]]:
        to = self.request.to
        ladders: dict[Key, list[Rung]] = {}
        if to in INTEGERS:
            for name in ("int4", "int8")[to == "int8" :]:
                types = dict.fromkeys((weight.key for weight in weights), name)
                for weight, scheme in schemes_for(weights, self._style, types):
                    if scheme.type == name:
                        bits = DTYPES[INTEGERS[name].dtype].bits + (
                            scheme.block_size and 32 / scheme.block_size
                        )
                        ladders.setdefault(weight.key, []).append(Rung(name, weight.tensor.size * bits / 8))
        for weight in weights:
            is_layer = weight.key in ladders or (to in HALVES and weight.is_a_layers and not weight.is_asked)
            if is_layer and weight.tensor.dtype == TensorProto.FLOAT:
                half = to if to in HALVES else "float16"
                ladders.setdefault(weight.key, []).append(Rung(half, weight.tensor.size * 2))
            if weight.key in ladders:
                ladders[weight.key].append(Rung("", weight.tensor.nbytes))
        return ladders


def _require_shrinkable(model: ModelProto) -> None:
    if unloaded := external_tensors(model):
        raise EditError(f"{describe(unloaded[0].name)} is in a data file. Load it first, or map it.")
    if model.training_info:
        raise EditError("The model has training information, which needs its weights as they are.")
    require_meaning(model)


def _freeze(model: ModelProto) -> None:
    """Take the initializers off the list of inputs, on which old IR versions need them."""
    drop_named(model.graph.input, Scope(model.graph).initializers.keys())
    if not model.opset_import:
        set_import(model, "", 1)
    model.ir_version = max(model.ir_version, CONSTANTS_ARE_INPUTS_BELOW)


def _raise_opset(model: ModelProto, needed: int) -> bool:
    own = opset_versions(model).get("", 0)
    if min([own, *(opset_versions(function).get("", own) for function in model.functions)]) >= needed:
        return False
    from onnxkit._editing.opsets import convert_opset

    convert_opset(model, max(needed, own))
    return True


def _lower_opset_for_quantizers(model: ModelProto) -> bool:
    own = opset_versions(model).get("", 0)
    target = nearest_with_kernels(["QuantizeLinear", "DequantizeLinear"], own)
    if target >= own:
        return False
    from onnxkit._editing.opsets import convert_opset

    try:
        convert_opset(model, target)
    except ConvertError as error:
        raise EditError(
            f"{RUNTIME} has no DequantizeLinear at opset {own}. Ask for its own operators or, for another "
            f"runtime, convert the model to a newer opset first. {error}"
        ) from None
    return True


def _record_other_types(block: Block, record: Record) -> None:
    for scope in block.scopes():
        for name, stored in scope.initializers.items():
            if not isinstance(stored, TensorProto):
                record.keep_weight("sparse", name, stored.ByteSize())
            elif stored.data_type == TensorProto.DOUBLE:
                record.keep_weight("float64, which is left alone", name, byte_size(stored))
            elif _holds_codes(stored):
                record.keep_weight("already quantized", name, byte_size(stored))


def _holds_codes(tensor: TensorProto) -> bool:
    element = DTYPES.get(tensor.data_type)
    return element is not None and 0 < element.bits <= 8 and element.kind != "bool" and is_weight(tensor.dims)
