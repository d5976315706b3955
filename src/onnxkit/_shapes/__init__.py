"""Symbolic inference of the type and shape of every value.

`analyze` runs the engine and changes nothing; `annotate` writes an analysis into its model; `Inference`
takes one node at a time. A `Value` holds dimensions, each a number, an `Expr` or `UNKNOWN`. The engine
knows no operator: what each one does is a function in `rules`.

`infer` is imported from `coverage`, so that `infer_shapes` does not wait for `dataclasses`.
"""

from onnxkit._shapes.analysis import Inference, analyze, suggest_assumptions
from onnxkit._shapes.annotate import annotate, is_own_name
from onnxkit._shapes.calls import spell_type
from onnxkit._shapes.checks import broadcast
from onnxkit._shapes.contents import fixed
from onnxkit._shapes.declarations import reconcile
from onnxkit._shapes.dims import (
    Shape,
    broadcast_dim,
    differ,
    evaluate,
    format_shape,
    highest,
    lowest,
    maximum,
    minimum,
    parse_dim,
    product,
    substitute,
    total,
)
from onnxkit._shapes.expr import (
    UNKNOWN,
    Dim,
    Expr,
    compact_text,
    exact_quotient,
    symbol,
    symbols_of,
)
from onnxkit._shapes.facts import Facts
from onnxkit._shapes.faults import FaultKind, PlacedFault
from onnxkit._shapes.hidden_faults import values_before_faults, withhold_shapes
from onnxkit._shapes.inputs import (
    input_symbols,
    input_values,
    is_long,
    name_input_sizes,
    parse_assumption,
    require_symbols,
)
from onnxkit._shapes.protos import is_writable, read_type, tensor_value, to_type_proto, write_type
from onnxkit._shapes.registry import has_rule
from onnxkit._shapes.results import Analysis, TypedScope
from onnxkit._shapes.values import (
    NOTHING,
    OMITTED,
    Undetermined,
    Value,
    forget,
    join,
    map_dims,
    same_type,
    without_data,
)
