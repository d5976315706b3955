"""The keys and values that a model carries for people and tools."""

from collections.abc import Mapping

from onnxkit._proto import ModelProto, require_message
from onnxkit._rewriting import require_text


def set_metadata(model: ModelProto, entries: Mapping[str, str]) -> None:
    """Set entries of `metadata_props`. The other keys stay, and so does their order."""
    require_message(model, ModelProto)
    require_text(*entries.keys(), *entries.values())
    present = {entry.key for entry in model.metadata_props}
    for entry in model.metadata_props:
        if entry.key in entries:
            entry.value = entries[entry.key]
    for key, value in entries.items():
        if key not in present:
            model.metadata_props.add(key=key, value=value)
