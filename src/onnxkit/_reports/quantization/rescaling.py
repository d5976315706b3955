"""The scales of MatMulInteger and ConvInteger, which stand only in the Mul that follows them."""

from collections.abc import Mapping

from onnxkit._graph import Dataflow
from onnxkit._reports.quantization.links import Link, has_many
from onnxkit._shapes import TypedScope

_RESHAPING = ("Reshape", "Unsqueeze", "Squeeze", "Identity", "Cast")
_MAX_STEPS = 8


class Rescaling:
    def __init__(self, scope: TypedScope, flow: Dataflow, op_types: list[str]) -> None:
        self._scope, self._flow, self._op_types = scope, flow, op_types

    def complete(self, index: int, operands: list[Link], known: Mapping[str, Link]) -> list[Link]:
        """Give the two operands of a node their scales, where the graph leaves no doubt."""
        factors = self._factors(next(iter(self._flow.outputs[index]), ""))
        if len(operands) != 2 or len(factors) != 2:
            return operands
        stated = [self._origin(known[link.name].scale) if link.name in known else "" for link in operands]

        def fit(order: list[str]) -> tuple[int, ...]:
            """Compared from the left: what is stated elsewhere, then constancy, then the shapes."""
            pairs = list(zip(operands, order, strict=True))
            return (
                sum(scale == factor for scale, factor in zip(stated, order, strict=True)),
                sum(self._is_computed(link.name) == self._is_computed(factor) for link, factor in pairs),
                has_many(self._scope, order[1]),
            )

        order = max(factors, factors[::-1], key=fit)
        if any(scale and scale != factor for scale, factor in zip(stated, order, strict=True)):
            return operands
        return [link._replace(scale=factor) for link, factor in zip(operands, order, strict=True)]

    def _factors(self, product: str) -> list[str]:
        """What the integer product is multiplied by, in one Mul or in two."""
        factors: list[str] = []
        for _ in range(_MAX_STEPS):
            readers = self._flow.consumers.get(product, [])
            index = next((i for i in readers if self._op_types[i] in ("Cast", "Add", "Mul")), None)
            if index is None or len(factors) >= 2 or (factors and self._op_types[index] != "Mul"):
                break
            if self._op_types[index] == "Mul":
                others = [name for name in self._flow.reads[index] if name != product]
                factors += [part for name in others for part in self._split(name)]
            product = next(iter(self._flow.outputs[index]), "")
        return factors

    def _split(self, factor: str) -> list[str]:
        factor = self._origin(factor)
        index = self._flow.producer.get(factor)
        if index is None or self._op_types[index] != "Mul":
            return [factor]
        return [self._origin(name) for name in self._flow.reads[index]]

    def _origin(self, name: str) -> str:
        """A scale as it was before it was shaped to broadcast."""
        for _ in range(_MAX_STEPS):
            index = self._flow.producer.get(name)
            if index is None or self._op_types[index] not in _RESHAPING or not self._flow.reads[index]:
                break
            name = self._flow.reads[index][0]
        return name

    def _is_computed(self, name: str) -> bool:
        index = self._flow.producer.get(name)
        return index is not None and self._op_types[index] != "Constant"
