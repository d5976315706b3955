"""Single operators as functions of arrays, which constant folders use."""

from dataclasses import dataclass
from typing import Any

from onnxkit._alias.onnx.reference.reference_evaluator import ReferenceEvaluator
from onnxkit._builders import make_node
from onnxkit._operators import Schema, find_schema
from onnxkit._wording import quoted


@dataclass(frozen=True)
class _Operator:
    schema: Schema

    def eval(self, *arguments: Any, n_outputs: int | None = None, **attributes: Any) -> Any:
        """The output, or a tuple of several. An argument of `None` is an omitted input."""
        schema = self.schema
        inputs = ["" if value is None else f"x{index}" for index, value in enumerate(arguments)]
        outputs = [
            f"y{index}"
            for index in range(n_outputs or attributes.get("num_outputs") or schema.output_counts.start or 1)
        ]
        node = make_node(schema.name, inputs, outputs, domain=schema.domain, **attributes)
        feeds = {name: value for name, value in zip(inputs, arguments, strict=True) if name}
        results = ReferenceEvaluator(node, opsets={schema.domain: schema.since_version}).run(None, feeds)
        return results[0] if len(results) == 1 else tuple(results)


def load_op(domain: str, op_type: str, version: int | None = None) -> _Operator:
    schema = find_schema(op_type, version, domain)
    if schema is None:
        raise NotImplementedError(f"Domain {quoted(domain)} has no operator {quoted(op_type)}.")
    return _Operator(schema)
