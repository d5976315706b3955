"""`onnx.tools.update_model_dims`. `editing.set_shapes` does the work."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from onnxkit._editing.dims import set_interface_shapes
from onnxkit._editing.shapes import Symbols
from onnxkit._proto import ModelProto, ValueInfoProto, require_message
from onnxkit._shapes import read_type
from onnxkit._wording import quoted
from onnxkit.errors import EditError

__all__ = ["update_inputs_outputs_dims"]


def update_inputs_outputs_dims(
    model: ModelProto,
    input_dims: Mapping[str, Sequence[int | str]],
    output_dims: Mapping[str, Sequence[int | str]],
) -> ModelProto:
    """Set the shapes of inputs and outputs, in place, and return the model.

    A dimension is a size, a name, or a negative number for a name of its own, such as `x_2`. One
    fixed size cannot be changed to another. Inputs that are left out stay, and outputs are inferred.
    """
    require_message(model, ModelProto)
    taken = set(Symbols(model, [model.graph]).names)
    inputs = _spelt_out(model.graph.input, input_dims, taken)
    outputs = _spelt_out(model.graph.output, output_dims, taken)
    set_interface_shapes(model, inputs, outputs)
    return model


def _spelt_out(
    entries: Iterable[ValueInfoProto], shapes: Mapping[str, Sequence[int | str]], taken: Collection[str]
) -> dict[str, list[int | str]]:
    present = {entry.name: dict(enumerate(read_type(entry.type).dims or ())) for entry in entries}

    def spell(name: str, axis: int, dim: int | str) -> int | str:
        place, old = f"Axis {axis} of {quoted(name)}", present.get(name, {}).get(axis)
        if isinstance(dim, str):
            return dim
        if not isinstance(dim, int):
            raise TypeError(f"{place} must be given an int or a str, not {type(dim).__name__}.")
        if dim < 0 and f"{name}_{axis}" in taken:
            raise EditError(f"{place} needs a name from you, since {quoted(f'{name}_{axis}')} is taken.")
        if dim >= 0 and isinstance(old, int) and old != dim:
            raise EditError(f"{place} is fixed at {old}, not {dim}. `editing.set_shapes` can change it.")
        return dim if dim >= 0 else f"{name}_{axis}"

    return {name: [spell(name, axis, dim) for axis, dim in enumerate(dims)] for name, dims in shapes.items()}
