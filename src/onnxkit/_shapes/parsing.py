"""Reads back the expressions that inference writes to `dim_param`."""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache, reduce

from onnxkit._shapes.dims import maximum, minimum, product, substitute
from onnxkit._shapes.expr import MAX_DEGREE, MAX_TEXT, Dim, symbol, symbols_of

_Binary = Callable[[Dim, Dim], Dim]
_OPERATORS: dict[type[ast.operator], _Binary] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
# Those with capitals are SymPy's, which PyTorch writes.
_FUNCTIONS: dict[str, _Binary] = {
    "min": minimum,
    "max": maximum,
    "Min": minimum,
    "Max": maximum,
    "Mod": operator.mod,
}


@lru_cache(maxsize=4096)
def parse_dim(text: str) -> Dim:
    """The expression that `text` spells. Any other text is the name of a symbol."""
    if text.isidentifier() or len(text) > MAX_TEXT:
        return symbol(text)
    try:
        return build_dim(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError):
        return symbol(text)


def evaluate(dim: Dim | str, sizes: Mapping[str, int]) -> int | None:
    """The number that a dimension or a `dim_param` comes to, or None if the sizes do not decide it."""
    if isinstance(dim, str):
        dim = symbol(dim)
    # A name may itself be a formula, as those of the inputs of a model that was cut from another are.
    spelt = {name: substitute(parse_dim(name), sizes) for name in symbols_of(dim) if name not in sizes}
    result = substitute(dim, {**spelt, **sizes})
    return result if isinstance(result, int) else None


def build_dim(tree: ast.expr) -> Dim:
    match tree:
        case ast.Constant(int(number)):
            return int(number)
        case ast.Name(name) | ast.Call(ast.Name("dim"), [ast.Constant(str(name))], []):
            return symbol(name)
        case ast.UnaryOp(ast.USub(), operand):
            return -build_dim(operand)
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(exponent))) if exponent <= MAX_DEGREE:
            return product([build_dim(base)] * exponent)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](build_dim(left), build_dim(right))
        case ast.Call(ast.Name(name), [_, _, *_] as operands, []) if name in _FUNCTIONS:
            return reduce(_FUNCTIONS[name], map(build_dim, operands))
    raise ValueError("not an expression of sizes")
