"""Rules for tensors whose data is in a file beside the model."""

import os
from pathlib import Path

from onnxkit._proto import TensorProto
from onnxkit._storage import external_fault
from onnxkit._storage.references import Fault, check_location, read_entries
from onnxkit._validation import codes
from onnxkit._validation.codes import Kind
from onnxkit._validation.context import Context
from onnxkit._wording import quoted

_BAD_LOCATION = "external-data-location-invalid"


def check_external(tensor: TensorProto, subject: str, context: Context) -> None:
    """All the tensors of one bad file make one finding."""
    report, model_path = context.report, context.options.model_path
    location = read_entries(tensor).get("location", "")
    if model_path is None and os.path.normpath(location).startswith("#"):
        return  # Such a location names an array of a model container, and no file.
    if fault := external_fault(tensor, None):
        if _is_allowed(location):
            report.add(codes.EXTERNAL_REFERENCE, tensor, f"{subject} {fault}")
        else:
            kind = codes.EXTERNAL_REFERENCE.called(_BAD_LOCATION)
            report.add(kind, tensor, f"{subject} {fault}", group=location)
    elif model_path is None:
        message = (
            f"{subject} keeps its data in {quoted(location)}, which cannot be found from a model in memory. "
            "Check the model by its path."
        )
        report.add(codes.UNCHECKED_DATA, tensor, message, group="in memory")
    elif context.options.data_files and (fault := external_fault(tensor, model_path)):
        kind = _file_kind(Path(model_path).parent / location)
        report.add(kind, tensor, f"{subject} {fault}", group=location)


def _is_allowed(location: str) -> bool:
    if not location:
        return False
    try:
        check_location(location)
    except Fault:
        return False
    return True


def _file_kind(path: Path) -> Kind:
    if not os.path.lexists(path):
        return codes.EXTERNAL_FILE.called("external-data-file-missing")
    if path.is_symlink() or not path.is_file():
        return codes.EXTERNAL_FILE.called(_BAD_LOCATION)
    return codes.EXTERNAL_FILE
