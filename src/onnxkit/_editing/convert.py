"""Rewriting a model's file in another layout, format or version."""

from collections.abc import Callable
from pathlib import Path

from onnxkit._proto import ModelProto
from onnxkit._storage import StrPath, open_model, unmaps_files, write_model
from onnxkit.errors import ConvertError


@unmaps_files
def convert(
    source: StrPath,
    target: StrPath,
    *,
    external_data: bool | None = None,
    max_file_size: int | None = None,
    ir_version: int | None = None,
    opset: int | None = None,
    drop_annotations: bool = False,
    before_saving: Callable[[ModelProto], object] | None = None,
) -> list[Path]:
    """Rewrite a model, streaming its weights, and return the files written: the model's, then its data's.

    Args:
        source: The model's file, in the format of its suffix.
        target: The file to write, in the format of its suffix. It may be the source.
        external_data: True puts large tensors into data files, and False keeps all inline. By default
            the layout is kept, except that a model over 2 GiB gets external data, with a warning.
        max_file_size: The most bytes in one data file. It implies `external_data`.
        ir_version: The IR version to declare, if the model uses nothing newer.
        opset: The version of the default domain to bring the nodes to.
        drop_annotations: Leave out the doc strings, metadata and denotations of graphs and of all in
            them, and the metadata of functions. The ONNX text syntax has no place for those.
        before_saving: Called with the converted model. If it raises, nothing is written.
    """
    if max_file_size is not None and max_file_size < 1:
        raise ConvertError(f"max_file_size must be at least 1 byte, not {max_file_size}.")
    if max_file_size is not None and external_data is False:
        raise ConvertError("max_file_size limits data files, and external_data=False writes none.")
    # Only a change of opset, or the caller, reads weights. Otherwise the save maps them, once.
    model = open_model(source, load_external_data=opset is not None or before_saving is not None)
    if drop_annotations:
        from onnxkit._formats.syntax import clear_annotations

        clear_annotations(model)
    # The operator table is loaded only for a change of version.
    if opset is not None:
        from onnxkit._editing.opsets import convert_opset

        convert_opset(model, opset)
    if ir_version is not None:
        from onnxkit._operators import set_ir_version

        set_ir_version(model, ir_version)
    if before_saving:
        before_saving(model)
    written = write_model(
        model, target, like=source, external_data=external_data, max_file_size=max_file_size
    )
    return list(map(Path, written))
