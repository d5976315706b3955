"""What an edit may believe of a model's shapes, and what it owes to those that it changes.

A runtime optimizes on the strength of declarations, and files carry stale ones. So an edit goes by what
is proved from the inputs. A declared size counts only behind an operator that inference does not know.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import TypeAlias

from onnxkit._graph import Dataflow, FunctionKey, all_bodies, callee_key, local_functions
from onnxkit._proto import Message, ModelProto, SimpleShardedDimProto, TensorShapeProto, ValueInfoProto
from onnxkit._rewriting import Block, apply, correct_declarations, for_interface, nested_names
from onnxkit._shapes import (
    UNKNOWN,
    Analysis,
    Dim,
    PlacedFault,
    Value,
    analyze,
    has_rule,
    input_symbols,
    is_long,
    is_own_name,
    map_dims,
    parse_dim,
    substitute,
    symbol,
    symbols_of,
)
from onnxkit._wire import find_all, first_alike
from onnxkit._wording import quoted
from onnxkit.errors import EditError

Size: TypeAlias = TensorShapeProto.Dimension | SimpleShardedDimProto

LARGEST_SIZE = 2**63 - 1
_MOST_LISTED = 10

# What is known


def prove(model: ModelProto) -> Analysis:
    return analyze(model, use_declared=False)


def foreign_values(root: Message, functions: Container[FunctionKey]) -> set[str]:
    """The outputs of the operators that inference does not know."""
    names: set[str] = set()
    for nodes in (body.node for body in all_bodies(root)):
        operators = first_alike(nodes, "op_type", "domain", "overload")
        keys = {first: callee_key(nodes[first]) for first in set(operators)}
        foreign = {
            first for first, key in keys.items() if key not in functions and not has_rule(key[1], key[0])
        }
        for index, first in enumerate(operators if foreign else ()):
            if first in foreign:
                names.update(nodes[index].output)
    return names


def port_values(model: ModelProto, proved: Analysis, names: Iterable[str]) -> dict[str, Value]:
    """What an input or an output for each of some values can say."""
    values = {name: proved.graph[name] for name in names}
    ports = {name: for_interface(value, proved.input_symbols) for name, value in values.items()}
    if gaps := [name for name, value in values.items() if not value.is_complete]:
        declared, has_foreign = analyze(model), foreign_values(model, local_functions(model))
        for name in gaps:
            value = declared.graph[name]
            if has_foreign:
                used = {text for dim in value.dims or () for text in symbols_of(dim)}
                own = {text for text in used if is_own_name(text, proved.input_symbols)}
                ports[name] = for_interface(value, proved.input_symbols | own)
            elif values[name].dims is None:  # Without a rank, a port is not valid.
                ports[name] = map_dims(value, lambda _: UNKNOWN)
    return ports


# After a change


def correct(proved: Analysis, doubted_part: tuple[set[int], set[str]] | None = None) -> None:
    """Remove or rewrite the declarations of all graphs that an analysis shows to be untrue.

    In `doubted_part`, some nodes and values of the main graph, so are the sizes that it does not prove.
    """
    main = proved.graph
    nodes, doubted = doubted_part or (set(), set())
    if doubted and main.model and (foreign := foreign_values(main.body, local_functions(main.model))):
        reached, behind = main.flow.downstream(foreign)
        nodes, doubted = nodes - reached, doubted - behind
    doubted = doubted.union(
        *(nested_names(main.node(index).proto) for index in main.children if index in nodes)
    )
    for scope in proved.graph.walk(calls=False):
        correct_declarations(scope, scope.values.__getitem__, proved.input_symbols, doubted=doubted)


def no_longer_proved(whole: ModelProto, part: Analysis) -> set[str]:
    """The values of a part with a size that only the whole decides, as an Add makes `n` of `min(n, 512)`."""
    given = part.input_symbols
    undecided = {
        name: value.dims
        for scope in part.graph.walk(calls=False)
        for name, value in scope.values.items()
        for dim in value.dims or ()
        if not isinstance(dim, int) and not (dim.is_polynomial and dim.symbols <= given)
    }
    return {
        name
        for scope in (prove(whole).graph.walk(calls=False) if undecided else ())
        for name in undecided.keys() & scope.values.keys()
        for old, new in zip(scope[name].dims or (), undecided[name] or (), strict=False)
        if old != new and old is not UNKNOWN and symbols_of(old) <= given
    }


def carry_over(analysis: Analysis, trial: ModelProto, model: ModelProto) -> None:
    """Make the analysis of a trial copy stand for the model itself, which spares a second inference."""
    bodies = zip(all_bodies(trial.graph), all_bodies(model.graph), strict=True)
    twins = {id(body): (body, twin) for body, twin in bodies}
    for scope in list(analysis.graph.walk(calls=False)):
        scope.body = twins[id(scope.body)][1]


def refuse_new_faults(after: Analysis, sources: Iterable[ModelProto], heading: str) -> None:
    """Refuse a result that has faults beyond those of the models that it was made from."""
    faults = _errors(after)
    if not faults:
        return
    old = [fault for source in sources for fault in _errors(analyze(source))]
    # An edit may move a node or reword its fault, so old ones are also known by their number.
    if not Counter(fault.kind for fault in faults) - Counter(fault.kind for fault in old):
        return
    known = {(fault.path, fault.kind) for fault in old}
    new = [str(fault) for fault in faults if (fault.path, fault.kind) not in known] or list(map(str, faults))
    rest = [f"... and {len(new) - _MOST_LISTED:,} more"] if len(new) > _MOST_LISTED else []
    raise EditError("\n  ".join([heading, *new[:_MOST_LISTED], *rest]))


def _errors(analysis: Analysis) -> list[PlacedFault]:
    """A stale declaration is none, since the edit corrects it. A default that misfits its input is."""
    return [
        fault
        for fault in analysis.faults
        if fault.kind not in ("tolerated", "declared") or fault.place[:2] == (analysis.graph, "input")
    ]


def drop_impossible_branches(model: ModelProto, analysis: Analysis) -> bool:
    """Decide the Ifs, if a branch that never runs does not fit the sizes. Returns whether any was.

    onnxruntime refuses such a model, and PyTorch writes an If around each Squeeze of a dynamic axis.
    """
    dead = (inner for scope in analysis.graph.walk() if scope.is_dead for inner in scope.walk())
    if not any(fault.kind == "shape" for scope in dead for fault in scope.faults):
        return False
    from onnxkit._editing.simplify.noops import lift_known_branch

    with Block(model, same_values=True) as block:
        return bool(apply(block, [lift_known_branch]))


# The names of sizes


def sizes_in(root: Message, having: str | None = None) -> list[Size]:
    return [
        *find_all(root, TensorShapeProto.Dimension, having),
        *find_all(root, SimpleShardedDimProto, having),
    ]


def write_size(size: Size, dim: Dim) -> None:
    if isinstance(dim, int):
        size.dim_value = dim
    elif dim is UNKNOWN:
        size.ClearField("dim_value")
        size.ClearField("dim_param")
    else:
        size.dim_param = str(dim)


class Symbols:
    """What each `dim_param` of a model means. A name is shared by all of it, and may stand in formulas."""

    def __init__(self, model: ModelProto, roots: Iterable[Message] | None = None) -> None:
        """With `roots`, only the sizes at or below those are looked at."""
        self._model = model
        self._sizes = [
            size for root in ([model] if roots is None else roots) for size in sizes_in(root, "dim_param")
        ]
        texts = dict.fromkeys(size.dim_param for size in self._sizes)
        self.meanings = {text: _read(text, texts) for text in texts if text and isinstance(text, str)}

    @property
    def names(self) -> list[str]:
        """Each whole `dim_param`, and each name in a formula."""
        inside = (name for dim in self.meanings.values() for name in sorted(symbols_of(dim)))
        return list(dict.fromkeys([*self.meanings, *inside]))

    def replace(self, dims: Mapping[str, Dim]) -> dict[int, Dim]:
        """Put dimensions in the place of names, all at once, and simplify the formulas.

        A runtime would compute with a number, so a claim to have the size of an input does not turn
        into one inside the model. It is left for inference to prove. Returns what to `write` to a twin.
        """
        changes, claims, given = {}, set(), set(input_symbols(self._model.graph))
        for text, old in self.meanings.items():
            new = dims[text] if text in dims else substitute(old, dims)
            if new == old == symbol(text) and "(" in text and not is_own_name(text, dims.keys()):
                new = UNKNOWN  # A formula in an exporter's own spelling.
            if isinstance(new, int) and not 0 <= new <= LARGEST_SIZE:
                raise EditError(f"The dimension {quoted(text)} would be {new:,}, which no size can be.")
            if new != old:
                changes[text] = UNKNOWN if is_long(new) else new
            if isinstance(new, int) and not given.isdisjoint([text, *symbols_of(old)]):
                claims.add(text)
        writes = {
            at: changes[size.dim_param] for at, size in enumerate(self._sizes) if size.dim_param in changes
        }
        claimed = {id(self._sizes[at]): at for at in writes if self._sizes[at].dim_param in claims}
        for believed in self._believed() if claimed else ():
            for size in (size for root in believed for size in sizes_in(root)):
                claimed.pop(id(size), None)
            if not claimed:
                break
        writes |= dict.fromkeys(claimed.values(), UNKNOWN)
        self.write(writes)
        return writes

    def write(self, writes: Mapping[int, Dim]) -> None:
        for position, dim in writes.items():
            write_size(self._sizes[position], dim)

    def _believed(self) -> Iterator[Iterable[Message]]:
        """Inputs and shards, outputs that no node reads, and foreign values. Each costs more to find."""
        model, graph = self._model, self._model.graph
        yield [*graph.input, *find_all(model, SimpleShardedDimProto)]
        links = Dataflow(graph).links
        yield [entry for entry in graph.output if not links.is_read(entry.name)]
        if foreign := foreign_values(graph, local_functions(model)):
            yield [entry for entry in find_all(graph, ValueInfoProto) if entry.name in foreign]


def _read(text: str, others: Mapping[str, None]) -> Dim:
    """`batch-size` is a name, unless `batch` and `size` are. Our own spelling is always a formula."""
    dim = parse_dim(text)
    is_formula = str(dim) == text or symbols_of(dim) <= others.keys()
    return dim if is_formula and not isinstance(dim, int) else symbol(text)
