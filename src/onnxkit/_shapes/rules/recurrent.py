"""RNN, GRU and LSTM."""

from onnxkit._shapes.rules import UNKNOWN, Dim, Node, Outputs, Value, require, rule, shape_of_rank
from onnxkit._shapes.rules.operands import at_least, match_shape, require_choice

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}


@rule(*_GATES)
def recurrent(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    sequence_lens: Value | None = None,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    *,
    direction: str = "forward",
    hidden_size: Dim = UNKNOWN,
    layout: int = 0,
    node: Node,
) -> Outputs:
    if direction == "foward" and node.version < 3:  # the default of GRU-1 is spelt so
        direction = "forward"
    require_choice(direction, _DIRECTIONS, "direction")
    require(layout in (0, 1), f"expected layout 0 or 1, found {layout}")
    directions = _DIRECTIONS[direction]
    first, second, features = shape_of_rank(x, 3, "X")
    batch, steps = (first, second) if layout else (second, first)

    gates = _GATES.get(node.op_type, UNKNOWN)
    at_least(hidden_size, 1, "hidden_size")
    _, _, hidden = match_shape(r, (directions, gates * hidden_size, hidden_size), "R")
    match_shape(w, (directions, gates * hidden, features), "W")
    match_shape(bias, (directions, 2 * gates * hidden), "B")
    (batch,) = match_shape(sequence_lens, (batch,), "sequence_lens")

    state = (batch, directions, hidden) if layout else (directions, batch, hidden)
    match_shape(initial_h, state, "initial_h")
    match_shape(initial_c, state, "initial_c")
    return [(batch, steps, directions, hidden) if layout else (steps, *state), state, state]
