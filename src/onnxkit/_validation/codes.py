"""The kinds of finding."""

from typing import Literal, Self, TypeAlias

Severity: TypeAlias = Literal["error", "warning"]


class Kind:
    """A sort of fault. Several may have one code."""

    def __init__(self, code: str, severity: Severity) -> None:
        self.code, self.severity = code, severity

    def case(self) -> Self:
        """A narrower kind that users see under the same code."""
        return type(self)(self.code, self.severity)


CODES: dict[str, Severity] = {}
"""Every code. They are public and stable, and the manual lists each with its cure."""


def _error(code: str) -> Kind:
    CODES[code] = "error"
    return Kind(code, "error")


def _warning(code: str) -> Kind:
    CODES[code] = "warning"
    return Kind(code, "warning")


MISSING_FIELD = _error("missing-field")
INVALID_TEXT = _error("invalid-text")
TOO_DEEP = _error("too-deep")
INVALID_IR_VERSION = _error("invalid-ir-version")
DUPLICATE_KEY = _error("duplicate-key")
INVALID_TYPE = _error("invalid-type")

UNDEFINED_VALUE = _error("undefined-value")
OUT_OF_SCOPE = _error("out-of-scope")
OUT_OF_ORDER = _error("out-of-order")
CYCLE = _error("cycle")
DUPLICATE_VALUE = _error("duplicate-value")
DUPLICATE_NODE_NAME = _error("duplicate-node-name")

MISSING_OPSET = _error("missing-opset")
INVALID_OPSET = _error("invalid-opset")
UNKNOWN_OPERATOR = _error("unknown-operator")
DEPRECATED_OPERATOR = _error("deprecated-operator")
WRONG_ARITY = _error("wrong-arity")
UNKNOWN_ATTRIBUTE = _error("unknown-attribute")
MISSING_ATTRIBUTE = _error("missing-attribute")
INVALID_ATTRIBUTE = _error("invalid-attribute")
INVALID_REFERENCE = _error("invalid-reference")
INVALID_CALL = _error("invalid-call")
TYPE_MISMATCH = _error("type-mismatch")
SHAPE_MISMATCH = _error("shape-mismatch")
WRONG_DECLARATION = _error("wrong-declaration")

INVALID_FUNCTION = _error("invalid-function")
RECURSIVE_FUNCTION = _error("recursive-function")
INVALID_TRAINING = _error("invalid-training")

INVALID_TENSOR = _error("invalid-tensor")
INVALID_SPARSE_TENSOR = _error("invalid-sparse-tensor")
EXTERNAL_REFERENCE = _error("external-reference")
EXTERNAL_FILE = _error("external-file")

INVALID_QUANTIZATION = _error("invalid-quantization")
INVALID_CONFIGURATION = _error("invalid-configuration")
UNKNOWN_CONFIGURATION = _error("unknown-configuration")
INVALID_SHARDING = _error("invalid-sharding")

DEAD_NODE = _warning("dead-node")
UNUSED_INITIALIZER = _warning("unused-initializer")
UNUSED_INPUT = _warning("unused-input")
NEWER_THAN_IR = _warning("newer-than-ir-version")
NEWER_OPSET = _warning("newer-opset")
LARGE_FILE = _warning("large-file")
NO_SCHEMA = _warning("no-schema")
INCOMPLETE_TYPE = _warning("incomplete-type")
UNCHECKED_DATA = _warning("unchecked-data")
NON_FINITE_SCALE = _warning("non-finite-scale")
TOLERATED = _warning("tolerated")

# The cases that `as_onnx` tells from the rest of their code.
EMPTY_FIELD = MISSING_FIELD.case()
NO_IR_VERSION = INVALID_IR_VERSION.case()
NEGATIVE_IR_VERSION = INVALID_IR_VERSION.case()
FUTURE_IR_VERSION = INVALID_IR_VERSION.case()
NEWER_ELEMENT_TYPE = NEWER_THAN_IR.case()
INITIALIZER_IS_NO_INPUT = NEWER_THAN_IR.case()
INVALID_MAP_KEY = INVALID_TYPE.case()
NO_RANK = INCOMPLETE_TYPE.case()

UNDEFINED_OUTPUT = UNDEFINED_VALUE.case()
OUTPUT_OUT_OF_SCOPE = OUT_OF_SCOPE.case()
UNDEFINED_FUNCTION_OUTPUT = UNDEFINED_VALUE.case()
FUNCTION_OUTPUT_OUT_OF_SCOPE = OUT_OF_SCOPE.case()

NEGATIVE_OPSET = INVALID_OPSET.case()
OPSET_ZERO = INVALID_OPSET.case()
IMPORTED_TWICE = INVALID_OPSET.case()
FUNCTION_DIFFERS = INVALID_OPSET.case()
FUNCTION_SUBGRAPH_DIFFERS = INVALID_OPSET.case()

LONG_DOMAIN_NAME = TOLERATED.case()
RUNTIME_OPERATOR = TOLERATED.case()
FUTURE_OPERATOR = NO_SCHEMA.case()
NEWER_CUSTOM_OPERATOR = UNKNOWN_OPERATOR.case()
UNNAMED_VARIADIC = WRONG_ARITY.case()
BLANK_ATTRIBUTE = INVALID_ATTRIBUTE.case()
REFERENCE_OUTSIDE_FUNCTION = INVALID_REFERENCE.case()
VALUE_BESIDE_NESTED_REFERENCE = TOLERATED.case()
TOLERATED_SHAPES = TOLERATED.case()

WRONG_AMOUNT_OF_DATA = INVALID_TENSOR.case()
INVALID_LOCATION = EXTERNAL_REFERENCE.case()
SURPLUS_LENGTH = EXTERNAL_REFERENCE.case()
MISSING_FILE = EXTERNAL_FILE.case()
IRREGULAR_FILE = EXTERNAL_FILE.case()
