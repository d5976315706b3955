"""The inference rules, one module for each family of operators, and the words they are written in.

A module here is found by its name: see `registry`. `rule` says how a rule is called.
"""

from onnxkit._shapes.checks import (
    agree,
    agree_shapes,
    broadcast,
    normal_axes,
    normal_axis,
    require,
    require_broadcast_to,
    shape_of_min_rank,
    shape_of_rank,
    with_dim,
)
from onnxkit._shapes.dims import (
    Shape,
    at_most,
    ceil_div,
    differ,
    format_shape,
    maximum,
    minimum,
    product,
    total,
)
from onnxkit._shapes.expr import UNKNOWN, Dim
from onnxkit._shapes.faults import TypeMismatch
from onnxkit._shapes.node import Node
from onnxkit._shapes.registry import Output, Outputs, rule
from onnxkit._shapes.values import NOTHING, Undetermined, Value, map_of, optional_of, sequence_of, vector
