"""`defs`, under the names that the compiled module of `onnx` gives it."""

from onnxkit._operators import opset_ranges as schema_version_map
from onnxkit.defs import (
    OpSchema,
    SchemaError,
    deregister_schema,
    get_all_schemas,
    get_all_schemas_with_history,
    get_schema,
    register_schema,
)
from onnxkit.defs import has as has_schema

__all__ = [
    "OpSchema",
    "SchemaError",
    "deregister_schema",
    "get_all_schemas",
    "get_all_schemas_with_history",
    "get_schema",
    "has_schema",
    "register_schema",
    "schema_version_map",
]
