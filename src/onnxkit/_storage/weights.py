"""A model's initializers, to and from safetensors and npz files."""

import copy
import functools
import os
from collections import Counter

from onnxkit._proto import GraphProto, ModelProto, TensorProto, require_message
from onnxkit._storage import npz, safetensors
from onnxkit._storage.diagnosis import folder_error
from onnxkit._storage.files import StrPath, warn
from onnxkit._storage.loading import open_model
from onnxkit._storage.references import drop_data, drop_reference, external_tensors, holds_data
from onnxkit._storage.saving import write_file, write_model
from onnxkit._storage.system import is_stream
from onnxkit._storage.unmapping import unmaps_files
from onnxkit._storage.write import blaming
from onnxkit._tensors import DTYPES, data_fault, describe
from onnxkit._wire import adopt_bytes, find_all
from onnxkit._wording import counted, printable, quoted, suggestion
from onnxkit.errors import EditError, EncodeError, ExternalDataError, TensorError

_MOST_SUGGESTIONS = 20  # Each searches all the names.


@unmaps_files
def export_weights(source: ModelProto | StrPath, target: StrPath) -> list[str]:
    """Write the initializers of a model, or of a model's file, to a `.safetensors` or `.npz` file.

    Returns their names there. Those of subgraphs are included, and a name that is taken gets `#2`.
    Strings and sparse tensors fit neither format: they are left out, with a warning.
    """
    path = os.fsdecode(target)
    is_npz = _is_npz(path)
    model = _open(source, load_external_data=True)
    weights, left_out = _weights_of(model)
    for tensor in weights.values():
        if fault := data_fault(tensor):
            raise TensorError(f"{describe(tensor.name)} {fault}.")
    if left_out:
        warn(
            f"{path} can hold only dense tensors of numbers, so it leaves out "
            f"{counted(len(left_out), 'initializer')}: {', '.join(map(quoted, left_out))}."
        )
    content, size = (functools.partial(npz.pack, weights), None) if is_npz else safetensors.lay_out(weights)
    write_file(path, content, size=size, models=[] if isinstance(source, ModelProto) else [source])
    return list(weights)


@unmaps_files
def import_weights(source: ModelProto | StrPath, weights: StrPath, target: StrPath) -> list[str]:
    """Save a model to `target`, with the initializers that a `.safetensors` or `.npz` file names replaced.

    Returns those names. If any name, shape or type does not fit, an `EditError` lists all that don't,
    and nothing is written. The source is not changed, and the layout of its files is kept.
    """
    path = os.fsdecode(weights)
    if os.path.isdir(path):
        raise folder_error(path, "a file of weights")
    reader = npz.Reader(path) if _is_npz(path) else safetensors.Reader(path)
    model = _open(source, load_external_data=False)  # The old weights may be lost.
    tensors, _ = _weights_of(model)
    if faults := _mismatches(reader, tensors):
        raise EditError("\n  ".join([f"{path} does not fit the model, so nothing was written:", *faults]))

    replaced = {name: tensors[name] for name in reader.signatures}
    output = os.path.abspath(os.fsdecode(target))
    # Beside the output, because the usual temporary folder is often in memory.
    folder = os.path.dirname(output)
    with blaming(os.fsdecode(target)):
        data = reader.read(
            replaced, folder if os.path.isdir(folder) and not is_stream(os.fsdecode(target)) else None
        )
    for name, tensor in replaced.items():
        drop_data(tensor)
        drop_reference(tensor)
        adopt_bytes(tensor, "raw_data", data[name])
    write_model(model, target, like=() if isinstance(source, ModelProto) else source, also_read=[path])
    return list(replaced)


def _is_npz(path: str) -> bool:
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in (".npz", ".safetensors"):
        raise EncodeError(f"{path} has no suffix of a weight format. Use .safetensors or .npz.")
    return suffix == ".npz"


def _open(source: ModelProto | StrPath, *, load_external_data: bool) -> ModelProto:
    """A model of our own to change. One that is given in memory must have all its data."""
    if isinstance(source, str | bytes | os.PathLike):
        return open_model(source, load_external_data=load_external_data)
    require_message(source, ModelProto)
    model = copy.copy(source)
    for tensor in external_tensors(model):
        if not holds_data(tensor):
            raise ExternalDataError(f"{describe(tensor.name)} is in a data file. Give the model's path.")
        drop_reference(tensor)
    return model


def _weights_of(model: ModelProto) -> tuple[dict[str, TensorProto], list[str]]:
    """The initializers by their names in a weight file, and the names of those that none can hold."""
    weights: dict[str, TensorProto] = {}
    left_out = []
    repeats: Counter[str] = Counter()
    for graph in find_all(model, GraphProto):
        left_out += [sparse.values.name for sparse in graph.sparse_initializer]
        for tensor in graph.initializer:
            element = DTYPES.get(tensor.data_type)
            if element is None or element.kind == "string" or tensor.HasField("segment"):
                left_out.append(tensor.name)
                continue
            name = stem = printable(tensor.name)
            while name in weights or name == safetensors.METADATA:
                repeats[stem] += 1
                name = f"{stem}#{repeats[stem] + 1}"
            weights[name] = tensor
    return weights, left_out


def _mismatches(reader: npz.Reader | safetensors.Reader, tensors: dict[str, TensorProto]) -> list[str]:
    faults: list[str] = []
    for name in reader.signatures:
        if name not in tensors:
            hint = suggestion(name, tensors) if len(faults) < _MOST_SUGGESTIONS else ""
            faults.append(f"{quoted(name)} is not among the model's numeric initializers.{hint}")
        elif found := reader.mismatch(name, tensors[name]):
            wanted = safetensors.Signature.of(tensors[name])
            faults.append(f"{quoted(name)} is {printable(found)} in the file, and {wanted} in the model.")
    return faults
