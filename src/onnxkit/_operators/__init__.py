"""What each version of ONNX defines: the operators' schemas, and the IR versions."""

from onnxkit._operators.ir_versions import (
    CONSTANTS_ARE_INPUTS_BELOW,
    Obstacle,
    describe_obstacles,
    element_ir_version,
    field_ir_version,
    min_ir_version,
    newer_than,
    set_ir_version,
)
from onnxkit._operators.registry import (
    LATEST_OPSETS,
    ML_DOMAIN,
    ONNX_DOMAIN,
    PREVIEW_DOMAIN,
    PREVIEW_TRAINING_DOMAIN,
    RANDOM_OPERATORS,
    RUNTIME_DOMAIN,
    all_schemas,
    canonical_domain,
    find_schema,
    known_schema,
    operator_names,
    opset_ranges,
    runtime_operator_names,
    runtime_schema,
    schema_history,
)
from onnxkit._operators.schema import UNBOUNDED, Attribute, Parameter, Schema
