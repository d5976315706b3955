"""Every way to write a file. Each makes a plan and has it written.

What concerns data files is imported late, because it would double the time of a plain save.
"""

import os
from collections.abc import Callable, Sequence
from typing import IO

from onnxkit._proto import PROTOBUF_LIMIT, ModelProto, TensorProto, require_message
from onnxkit._storage.files import (
    BINARY,
    PathOrFile,
    StrPath,
    choose_format,
    encode,
    name_of,
    parse,
    require_file,
)
from onnxkit._storage.plan import Piece, plan_file, sources_of
from onnxkit._storage.write import write
from onnxkit._wire import find_all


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
    inline: bool = False,
) -> None:
    """Write a model to a path or a binary file object. The model in memory does not change.

    Old files at a path are replaced only when all the new ones are complete.

    Args:
        proto: The model, or its binary encoding.
        f: The file. Data files go into its folder.
        format: `protobuf`, `textproto`, `json` or `onnxtxt`. By default the suffix decides.
        save_as_external_data: Whether to put the weights into data files. The next four apply only then.
        all_tensors_to_one_file: If false, each tensor gets a file that is named after it.
        location: The one file's path from the model's folder. By default, the model's name plus `.data`.
        size_threshold: Tensors of fewer bytes stay in the model.
        convert_attribute: Whether the tensors in nodes' attributes go too.
        inline: Whether to write one file even over 2 GiB. By default such a model gets a data file.
    """
    model = parse(ModelProto, proto, BINARY) if isinstance(proto, bytes) else proto
    require_message(model, ModelProto)
    require_file(f, "write")
    if inline and save_as_external_data:
        raise ValueError("inline=True writes one file, and save_as_external_data=True writes more.")
    format = choose_format(format, name_of(f))
    if not (save_as_external_data or find_all(model, TensorProto, "data_location")):
        encoding = encode(model, format)
        if format != BINARY or encoding.nbytes <= PROTOBUF_LIMIT:
            write(plan_file(f, [Piece(0, encoding)], encoding.nbytes))
            return
    from onnxkit._storage.layout import plan_save
    from onnxkit._storage.references import convert_model_to_external_data, origin_of_references

    origin, model = origin_of_references(model), model.__copy__()
    if save_as_external_data:
        convert_model_to_external_data(
            model, all_tensors_to_one_file, location, size_threshold, convert_attribute
        )
    write(plan_save(model, f, format, origin, inline))


save = save_model


def save_tensor(proto: TensorProto, f: PathOrFile, format: str | None = None) -> None:
    """Write one tensor to a path or a binary file object."""
    require_message(proto, TensorProto)
    require_file(f, "write")
    encoding = encode(proto, choose_format(format, name_of(f)))
    write(plan_file(f, [Piece(0, encoding)], encoding.nbytes, sources=sources_of(proto)))


def write_model(
    model: ModelProto,
    path: StrPath,
    *,
    like: StrPath | Sequence[StrPath] = (),
    external_data: bool | None = None,
    max_file_size: int | None = None,
    also_read: Sequence[StrPath] = (),
) -> list[str]:
    """Save a model, without changing it, and return the paths of the files written, its own first.

    Args:
        model: The model. The data of its external tensors is taken from beside the first of `like`.
        path: The file to write, in the format of its suffix.
        like: The model files that were read. Their layout is kept, and their data files are left alone.
        external_data: Overrides the layout. Otherwise only a model over 2 GiB changes it, with a warning.
        max_file_size: The most bytes in one data file. It implies `external_data`.
        also_read: Other inputs, which must not be overwritten.
    """
    from onnxkit._storage.layout import plan_rewrite

    target = os.fsdecode(path)
    sources = list(map(os.fsdecode, [like] if isinstance(like, str | bytes | os.PathLike) else like))
    plan = plan_rewrite(
        model, target, sources, list(map(os.fsdecode, also_read)), external_data, max_file_size
    )
    write(plan)
    # Data files are written only beside the model.
    folder = os.path.dirname(target)
    return [target, *(os.path.join(folder, os.path.basename(file.path)) for file in plan.data)]


def write_file(
    path: StrPath,
    content: bytes | Callable[[IO[bytes]], object] | Sequence[Piece],
    *,
    size: int | None = None,
    models: Sequence[StrPath] = (),
    also_read: Sequence[StrPath] = (),
) -> None:
    """Write a file that is no model: bytes, what a function writes to the open file, or pieces of a `size`.

    It may replace none of the `models` that were read, their data files, or the other inputs.
    """
    from onnxkit._storage.ownership import data_of, skeleton, with_links

    names = list(map(os.fsdecode, models))
    data = [entry for name in names for entry in data_of(name, skeleton(name))]
    inputs = with_links([*names, *data, *map(os.fsdecode, also_read)])
    if isinstance(content, bytes):
        content, size = [Piece(0, memoryview(content))], len(content)
    elif callable(content):
        content = [Piece(0, content)]
    write(plan_file(path, content, size, inputs=inputs))


def write_external_data_tensors(model: ModelProto, filepath: StrPath) -> ModelProto:
    """Write the data of the marked tensors to files in the folder `filepath`, and drop it from the model."""
    from onnxkit._storage.external import DataFolder
    from onnxkit._storage.layout import plan_data
    from onnxkit._storage.ownership import note_awaiting_a_model
    from onnxkit._storage.references import external_tensors, origin_of_references

    require_message(model, ModelProto)
    emptied = model.__copy__()
    plan = plan_data(emptied, DataFolder(os.fsdecode(filepath)), origin_of_references(model))
    write(plan)
    note_awaiting_a_model(file.path for file in plan.data)
    for tensor, written in zip(external_tensors(model), external_tensors(emptied), strict=True):
        tensor.CopyFrom(written)
    return model


def append_tensor(tensor: TensorProto, base_dir: StrPath) -> None:
    """Add one marked tensor to the end of its file, and record where it went."""
    from onnxkit._storage.external import DataFolder
    from onnxkit._storage.layout import plan_addition
    from onnxkit._storage.ownership import note_awaiting_a_model
    from onnxkit._storage.references import set_reference

    folder = DataFolder(os.fsdecode(base_dir))
    plan, reference = plan_addition(tensor, folder)
    write(plan)
    note_awaiting_a_model([folder.entry(reference.location)])
    set_reference(tensor, reference)
