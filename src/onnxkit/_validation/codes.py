"""The kinds of finding, and what `onnx`'s checker makes of each."""

from enum import IntEnum
from typing import Literal, NamedTuple, Self, TypeAlias

Severity: TypeAlias = Literal["error", "warning"]


class Level(IntEnum):
    """How hard one has to look to see a fault."""

    PLAIN = 0
    """`onnx.checker.check_model` rejects it."""
    FULL = 1
    """It does so with `full_check`."""
    BEYOND = 2
    """`onnx` accepts it."""


class Kind(NamedTuple):
    """A code with its usual level. Where `onnx` draws another line, a rule reports a variant."""

    code: str
    severity: Severity
    level: Level = Level.PLAIN
    onnx_code: str | None = None
    """What `onnx` gives as `ValidationError.code`."""

    def at(self, level: Level) -> Self:
        return self._replace(level=level)

    def rejected_if(self, rejected: bool) -> Self:
        return self.at(Level.PLAIN if rejected else Level.BEYOND)

    def rejected(self) -> Self:
        return self.at(Level.PLAIN)

    def accepted(self) -> Self:
        return self.at(Level.BEYOND)

    def called(self, onnx_code: str | None) -> Self:
        return self._replace(onnx_code=onnx_code)


CODES: dict[str, Severity] = {}
"""Every code. They are public and stable, and the manual lists each with its cure."""


def _error(code: str, level: Level = Level.PLAIN, onnx_code: str | None = None) -> Kind:
    CODES[code] = "error"
    return Kind(code, "error", level, onnx_code)


def _warning(code: str, level: Level = Level.BEYOND, onnx_code: str | None = None) -> Kind:
    CODES[code] = "warning"
    return Kind(code, "warning", level, onnx_code)


MISSING_FIELD = _error("missing-field", onnx_code="required-field-missing")
EMPTY_FIELD = MISSING_FIELD.called("required-field-empty")
INVALID_TEXT = _error("invalid-text")
TOO_DEEP = _error("too-deep")
INVALID_IR_VERSION = _error("invalid-ir-version")
DUPLICATE_KEY = _error("duplicate-key", onnx_code="metadata-props-duplicate-key")
INVALID_TYPE = _error("invalid-type")

UNDEFINED_VALUE = _error("undefined-value", onnx_code="input-not-defined")
OUT_OF_SCOPE = _error("out-of-scope", onnx_code="input-not-defined")
OUT_OF_ORDER = _error("out-of-order", onnx_code="input-not-defined")
CYCLE = _error("cycle", onnx_code="input-not-defined")
DUPLICATE_VALUE = _error("duplicate-value", onnx_code="not-ssa")
DUPLICATE_NODE_NAME = _error("duplicate-node-name", Level.BEYOND)

MISSING_OPSET = _error("missing-opset", onnx_code="opset-import-missing")
INVALID_OPSET = _error("invalid-opset")
UNKNOWN_OPERATOR = _error("unknown-operator", onnx_code="operator-not-registered")
DEPRECATED_OPERATOR = _error("deprecated-operator", onnx_code="operator-deprecated")
WRONG_ARITY = _error("wrong-arity", onnx_code="node-schema-mismatch")
UNKNOWN_ATTRIBUTE = _error("unknown-attribute", onnx_code="node-schema-mismatch")
MISSING_ATTRIBUTE = _error("missing-attribute", onnx_code="node-schema-mismatch")
INVALID_ATTRIBUTE = _error("invalid-attribute", onnx_code="node-schema-mismatch")
INVALID_REFERENCE = _error("invalid-reference")
INVALID_CALL = _error("invalid-call", Level.FULL)
TYPE_MISMATCH = _error("type-mismatch", Level.FULL)
SHAPE_MISMATCH = _error("shape-mismatch", Level.FULL)
WRONG_DECLARATION = _error("wrong-declaration", Level.FULL)

INVALID_FUNCTION = _error("invalid-function")
RECURSIVE_FUNCTION = _error("recursive-function")
INVALID_TRAINING = _error("invalid-training", Level.BEYOND)

INVALID_TENSOR = _error("invalid-tensor")
INVALID_SPARSE_TENSOR = _error("invalid-sparse-tensor")
EXTERNAL_REFERENCE = _error("external-reference", onnx_code="external-data-entry-invalid")
EXTERNAL_FILE = _error("external-file", onnx_code="external-data-out-of-range")

INVALID_QUANTIZATION = _error("invalid-quantization", Level.BEYOND)
INVALID_CONFIGURATION = _error("invalid-configuration", Level.BEYOND)
UNKNOWN_CONFIGURATION = _error("unknown-configuration", Level.BEYOND)
INVALID_SHARDING = _error("invalid-sharding", Level.BEYOND)

DEAD_NODE = _warning("dead-node")
UNUSED_INITIALIZER = _warning("unused-initializer")
UNUSED_INPUT = _warning("unused-input")
NEWER_THAN_IR = _warning("newer-than-ir-version")
NEWER_OPSET = _warning("newer-opset")
LARGE_FILE = _warning("large-file")
NO_SCHEMA = _warning("no-schema", onnx_code="operator-not-registered")
INCOMPLETE_TYPE = _warning("incomplete-type", onnx_code="required-field-missing")
UNCHECKED_DATA = _warning("unchecked-data", Level.PLAIN)
TOLERATED = _warning("tolerated")
