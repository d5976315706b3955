"""Writing models and tensors."""

from typing import IO, cast

from onnxkit._proto import PROTOBUF_LIMIT, ModelProto, TensorProto, require_message
from onnxkit._storage.atomic import atomic_write, is_stream
from onnxkit._storage.encoding import (
    BINARY,
    PathOrFile,
    choose_format,
    encode,
    is_path,
    name_of,
    parse,
    path_behind,
    require_file,
)
from onnxkit._storage.notices import warn
from onnxkit._storage.output import write_chunks
from onnxkit._wire import Encoding, find_all
from onnxkit._wording import human_size
from onnxkit.errors import ExternalDataError


def save_model(
    proto: ModelProto | bytes,
    f: PathOrFile,
    format: str | None = None,
    *,
    save_as_external_data: bool = False,
    all_tensors_to_one_file: bool = True,
    location: str | None = None,
    size_threshold: int = 1024,
    convert_attribute: bool = False,
) -> None:
    """Write a model to a path or a binary file object. The model in memory does not change.

    Old files at a path are replaced only when all the new ones are complete.

    Args:
        proto: The model, or its binary encoding.
        f: The file. Data files go into its folder.
        format: `protobuf`, `textproto`, `json` or `onnxtxt`. By default the suffix decides.
        save_as_external_data: Whether to put the weights into data files. The rest apply only then.
        all_tensors_to_one_file: If false, each tensor gets a file that is named after it.
        location: The one file's path from the model's folder. By default, the model's name plus `.data`.
        size_threshold: Tensors of fewer bytes stay in the model.
        convert_attribute: Whether the tensors in nodes' attributes go too.
    """
    model = parse(ModelProto, proto, BINARY) if isinstance(proto, bytes) else proto
    require_message(model, ModelProto)
    require_file(f, "write")
    format = choose_format(format, name_of(f))
    if not (save_as_external_data or find_all(model, TensorProto, "data_location")):
        _write(f, _encode_model(model, f, format))
        return
    model = model.__copy__()
    if save_as_external_data:
        from onnxkit._storage.marking import convert_model_to_external_data

        convert_model_to_external_data(
            model, all_tensors_to_one_file, location, size_threshold, convert_attribute
        )
    save_marked(model, f, format)


def save_tensor(proto: TensorProto, f: PathOrFile, format: str | None = None) -> None:
    """Write one tensor to a path or a binary file object."""
    require_message(proto, TensorProto)
    require_file(f, "write")
    _write(f, encode(proto, choose_format(format, name_of(f))))


save = save_model


def save_marked(model: ModelProto, file: PathOrFile, format: str) -> None:
    """Save a model that may have external tensors. It must be a copy, since the marked ones are emptied."""
    # Imported here because they would double the time of a plain save.
    from onnxkit._storage.external_writing import save_with_data, write_data
    from onnxkit._storage.folder import DataFolder
    from onnxkit._storage.references import external_tensors, holds_data

    path = name_of(file) if is_path(file) else path_behind(file)
    if path is None or is_stream(path):
        if any(map(holds_data, external_tensors(model))):
            raise ExternalDataError(
                f"External data goes beside the model, but {path or 'this file object'} is in no folder. "
                "Save to a path, or keep the weights inline."
            )
    elif is_path(file):
        save_with_data(model, path, lambda model: _encode_model(model, file, format))
        return
    else:
        write_data(model, DataFolder.of(path))
    _write(file, _encode_model(model, file, format))


def _encode_model(model: ModelProto, file: PathOrFile, format: str) -> Encoding:
    chunks = encode(model, format)
    size = chunks.nbytes
    if format == BINARY and size > PROTOBUF_LIMIT:
        warn(
            f"{name_of(file) or 'The model'} takes {human_size(size)}, and onnxruntime cannot open a file "
            "over 2 GiB. Save with save_as_external_data=True, or run `onnxkit convert --external-data`."
        )
    return chunks


def _write(file: PathOrFile, chunks: Encoding) -> None:
    if is_path(file):
        with atomic_write(file, size=chunks.nbytes) as opened:
            write_chunks(opened, chunks)
    else:
        write_chunks(cast("IO[bytes]", file), chunks)
