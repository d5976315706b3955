"""Symbolic inference of the type and shape of every value.

`analyze` runs the engine and changes nothing; `annotate` writes an analysis into its model; `infer`
does both. A `Value` holds dimensions, each a number, an `Expr` or `UNKNOWN`. The engine (`engine`,
`visit`, `applying`) knows no operator: what each one does is a function in `rules`.
"""

from onnxkit._shapes.analysis import analyze
from onnxkit._shapes.annotating import annotate
from onnxkit._shapes.coverage import Coverage, Loss, infer
from onnxkit._shapes.dims import Shape, format_shape, product, substitute, total
from onnxkit._shapes.expr import UNKNOWN, Dim, Expr, compact_text, symbol, symbols_of
from onnxkit._shapes.faults import Fault, FaultKind
from onnxkit._shapes.incremental import Inference, tensor_value
from onnxkit._shapes.parsing import evaluate, parse_dim
from onnxkit._shapes.results import Analysis, TypedScope
from onnxkit._shapes.type_protos import read_type, to_type_proto
from onnxkit._shapes.values import NOTHING, Value
