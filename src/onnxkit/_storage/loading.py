"""Reading models and tensors."""

import os
from typing import IO, TypeVar, cast

from onnxkit._proto import Message, ModelProto, TensorProto
from onnxkit._storage import system
from onnxkit._storage.files import (
    BINARY,
    Origin,
    PathOrFile,
    StrPath,
    choose_format,
    is_path,
    name_of,
    parse,
    path_behind,
    read_file,
    require_file,
)
from onnxkit._wire import decode, find_all, origin_of, present_fields, rows, with_origin
from onnxkit.errors import DecodeError, FileChangedError

_M = TypeVar("_M", bound=Message)


def load_model(
    f: PathOrFile, format: str | None = None, load_external_data: bool = True, *, mmap: bool = False
) -> ModelProto:
    """Read a model from a path or a binary file object.

    Args:
        f: The file. Data files are looked for in its folder.
        format: `protobuf`, `textproto`, `json` or `onnxtxt`. By default the suffix decides.
        load_external_data: Whether to bring in the weights that are kept in data files.
        mmap: Map a path and its data files, so that weights are read only when they are used.
            No program may rewrite those files in place while the model or its arrays live.
    """
    model = _load(ModelProto, f, format, mapped=mmap)
    if load_external_data and (path := name_of(f) if is_path(f) else path_behind(f)):
        _load_data(model, path, mapped=mmap)
    elif not load_external_data:
        _note_data_files(model)
    return model


def open_model(path: StrPath, *, load_external_data: bool = True) -> ModelProto:
    """Load as the commands do: mapped, in any format, and only from a file that holds a model."""
    name = os.fsdecode(path)
    model = _load(ModelProto, name, None, mapped=True)
    if not (model.HasField("graph") or model.opset_import or model.functions):
        if present_fields(model) or os.path.getsize(name):
            raise DecodeError(f"{name} holds no graph: it is truncated, or is not an ONNX model.")
        raise DecodeError(f"{name} is empty. A download or a save may have failed.")
    if load_external_data:
        for tensor in _load_data(model, name, mapped=True):
            tensor.ClearField("data_location")  # A trip through a data file leaves no trace.
    else:
        _note_data_files(model)
    return model


def load_tensor(f: PathOrFile, format: str | None = None) -> TensorProto:
    """Read one tensor from a path or a binary file object."""
    return _load(TensorProto, f, format, mapped=False)


def load_model_from_string(s: bytes | str, format: str | None = BINARY) -> ModelProto:
    """Decode a model. Its external data, if any, stays where it is."""
    return parse(ModelProto, _frozen(s), format or BINARY)


def load_tensor_from_string(s: bytes | str, format: str | None = BINARY) -> TensorProto:
    """Decode one tensor."""
    return parse(TensorProto, _frozen(s), format or BINARY)


load = load_model
load_from_string = load_model_from_string


def _load(cls: type[_M], file: PathOrFile, format: str | None, *, mapped: bool) -> _M:
    require_file(file, "read")
    name = name_of(file)
    format = choose_format(format, name)
    if name is None or not is_path(file):
        return parse(cls, _frozen(cast("IO[bytes]", file).read()), format, name)
    if not system.is_stream(name) and os.path.isdir(name):
        from onnxkit._storage.diagnosis import folder_error

        raise folder_error(name, "an ONNX file")
    data = read_file(name, mapped=mapped)
    message = parse(cls, data, format, name)
    if format != BINARY and (found := origin_of(data)):
        found[0].require_unchanged()
        if find_all(message, TensorProto, "data_location"):  # A save will ask where their data is.
            message = decode(cls, with_origin(message.SerializeToString(), found[0]))
    return message


def _load_data(model: ModelProto, path: str, *, mapped: bool) -> list[TensorProto]:
    if not find_all(model, TensorProto, "data_location"):
        return []
    # Most models have no external data, and these imports would double the time of loading them.
    from onnxkit._storage.external import DataFolder, load_tensors
    from onnxkit._storage.references import external_tensors

    tensors = external_tensors(model)
    load_tensors(tensors, DataFolder.of(path), mapped=mapped)
    # A save replaces the model before its data, so the same model means that the data is its own.
    if tensors and (found := origin_of(model)) and system.stamp_of(path) not in (None, found[0].stamp):
        raise FileChangedError(f"{path} changed while its data was being read.")
    return tensors


def _note_data_files(model: ModelProto) -> None:
    """Remember which files the model means, so that a save can tell them from others of those names."""
    if not (found := origin_of(model)):
        return
    origin: Origin = found[0]
    tensors = find_all(model, TensorProto, "data_location")
    origin.references = {tuple(rows(tensor.external_data, "key", "value")) for tensor in tensors}
    locations = {os.fsdecode(dict(entries).get("location", "")) for entries in origin.references}
    for location in locations:
        path = os.path.normpath(os.path.join(origin.folder, location))
        if system.is_inside(path, origin.folder) and (stamp := system.stamp_of(path)):
            origin.data_files[location] = stamp


def _frozen(data: bytes | str) -> bytes | str:
    """Messages keep the buffer that they were decoded from, so one that can change is copied."""
    return data if isinstance(data, bytes | str) else memoryview(data).tobytes()
