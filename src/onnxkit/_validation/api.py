"""`check`, and the findings that it gives to users."""

import os
from dataclasses import dataclass

from onnxkit._proto import ModelProto, require_message
from onnxkit._storage import StrPath, open_model, unmaps_files
from onnxkit._validation.checking import check_loaded
from onnxkit._validation.codes import Severity


@dataclass(frozen=True)
class Finding:
    """One fault of a model."""

    code: str
    """The kind of fault, such as `undefined-value`. Codes are stable; messages are not."""
    severity: Severity
    path: str
    """Where it is, such as `graph.node[41].attribute[0].g.node[2]`."""
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message} [{self.code}]"


@unmaps_files
def check(model_or_path: ModelProto | StrPath) -> list[Finding]:
    """Find every fault of a model: errors first, then warnings, each in the order of the model.

    The model is not changed, and its weights are not loaded. Data files are checked only when a path
    is given. A file that does not parse raises `DecodeError`; a model that parsed never raises.
    """
    if isinstance(model_or_path, str | os.PathLike):
        entries = check_loaded(open_model(model_or_path, load_external_data=False), model_or_path)
    else:
        require_message(model_or_path, ModelProto)
        entries = check_loaded(model_or_path)
    return [Finding(kind.code, kind.severity, str(place), message) for kind, place, message in entries]
