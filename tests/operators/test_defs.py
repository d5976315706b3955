"""`defs`, and the table behind it, held to `onnx`."""

import subprocess
import sys

import onnx
import pytest

from onnxkit import defs, helper
from onnxkit.defs import OpSchema

Parameter = OpSchema.FormalParameter


def facts(schema):
    def parameter(item):
        arity = item.option.name, item.is_homogeneous, item.min_arity
        return item.name, item.type_str, item.types, arity, item.differentiation_category.name

    def attribute(item):
        return item.name, item.type.name, item.required, item.default_value.SerializeToString()

    return {
        "identity": (schema.domain, schema.name, schema.since_version),
        "status": (schema.deprecated, schema.support_level.name),
        "determinism": (schema.node_determinism.name, schema.non_deterministic),
        "counts": (schema.min_input, schema.max_input, schema.min_output, schema.max_output),
        "inputs": [parameter(item) for item in schema.inputs],
        "outputs": [parameter(item) for item in schema.outputs],
        "attributes": {name: attribute(item) for name, item in schema.attributes.items()},
        "constraints": [(item.type_param_str, item.allowed_type_strs) for item in schema.type_constraints],
    }


@pytest.mark.parametrize("listing", ["get_all_schemas", "get_all_schemas_with_history"])
def test_every_fact_is_as_in_onnx(listing):
    ours, theirs = (
        sorted(map(facts, getattr(module, listing)()), key=lambda item: item["identity"])
        for module in (defs, onnx.defs)
    )
    for found, expected in zip(ours, theirs, strict=True):
        assert found == expected


def test_each_opset_gives_the_version_that_onnx_gives():
    for schema in onnx.defs.get_all_schemas():
        for opset in range(onnx.defs.onnx_opset_version() + 2):
            request = schema.name, opset, schema.domain
            assert defs.has(*request) == onnx.defs.has(*request)
            if defs.has(*request):
                assert defs.get_schema(*request).since_version == onnx.defs.get_schema(*request).since_version


def test_constants_and_enums_are_as_in_onnx():
    assert defs.onnx_opset_version() == onnx.defs.onnx_opset_version()
    assert defs.onnx_ml_opset_version() == onnx.defs.onnx_ml_opset_version()
    for name in (
        "ONNX_DOMAIN",
        "ONNX_ML_DOMAIN",
        "AI_ONNX_PREVIEW_DOMAIN",
        "AI_ONNX_PREVIEW_TRAINING_DOMAIN",
    ):
        assert getattr(defs, name) == getattr(onnx.defs, name)
    for name in (
        "AttrType",
        "DifferentiationCategory",
        "FormalParameterOption",
        "NodeDeterminism",
        "SupportType",
    ):
        ours, theirs = getattr(OpSchema, name), getattr(onnx.defs.OpSchema, name)
        assert {item.name: item.value for item in ours} == {item.name: item.value for item in theirs}


def test_the_domain_may_stand_second():
    assert defs.has("ZipMap", "ai.onnx.ml")
    assert not defs.has("ZipMap")
    assert defs.get_schema("LabelEncoder", domain="ai.onnx.ml").since_version == 4
    assert defs.get_schema("Relu", max_inclusive_version=12, domain="ai.onnx").since_version == 6


def test_a_missing_schema_gets_a_hint():
    with pytest.raises(defs.SchemaError, match='Did you mean "MatMul"'):
        defs.get_schema("Matmul")
    with pytest.raises(defs.SchemaError, match=r"at version 13 .* Its first version is 20"):
        defs.get_schema("Gelu", 13)


def test_changing_a_result_does_not_change_the_table():
    defs.get_schema("Softmax").attributes["axis"].default_value.i = 7
    assert defs.get_schema("Softmax").attributes["axis"].default_value.i == -1


def custom(module, make_attribute, version=2):
    cls = module.OpSchema
    variadic = cls.FormalParameterOption.Variadic
    return cls(
        "Blend",
        "com.example",
        version,
        "Blends.",
        inputs=[
            cls.FormalParameter("weight", "float", "How much."),
            cls.FormalParameter("parts", "T", param_option=variadic, min_arity=2),
        ],
        outputs=[cls.FormalParameter("y", "T")],
        type_constraints=[
            ("T", ["tensor(float)", "seq(int64)", "map(int64, float)", "opaque(a.b,C)"], "Any.")
        ],
        attributes=[
            cls.Attribute("body", cls.AttrType.GRAPH, required=False),
            cls.Attribute("modes", make_attribute("modes", ["add"]), "Which."),
        ],
    )


def test_a_new_schema_is_completed_as_in_onnx():
    assert facts(custom(defs, helper.make_attribute)) == facts(custom(onnx.defs, onnx.helper.make_attribute))


def test_register_and_deregister():
    for version in (5, 2):
        defs.register_schema(custom(defs, helper.make_attribute, version))
    try:
        found = defs.get_schema("Blend", 4, "com.example")
        assert (found.since_version, found.doc, found.inputs[0].description) == (2, "Blends.", "How much.")
        assert [item.since_version for item in defs.get_all_schemas() if item.name == "Blend"] == [5]
        with pytest.raises(defs.SchemaError, match="already registered"):
            defs.register_schema(custom(defs, helper.make_attribute))
        with pytest.raises(defs.SchemaError, match="not registered"):
            defs.deregister_schema("Blend", 3, "com.example")
    finally:
        for version in (5, 2):
            defs.deregister_schema("Blend", version, "com.example")
    assert not defs.has("Blend", "com.example")


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"inputs": [Parameter("x", "T")]}, "neither a constraint nor a type"),
        ({"inputs": [Parameter("x", "tensor(float32)")]}, "neither a constraint nor a type"),
        ({"outputs": [Parameter("", "float")]}, "has no name"),
        ({"type_constraints": [("T", ["float"], "")] * 2}, "same name"),
        (
            {"inputs": [Parameter("x", "float", param_option=OpSchema.FormalParameterOption.Variadic)] * 2},
            "last",
        ),
    ],
)
def test_a_malformed_schema_is_refused(parts, message):
    with pytest.raises(defs.SchemaError, match=message):
        OpSchema("Bad", "com.example", 1, **parts)


def test_schemas_need_no_numpy():
    program = "import sys, onnxkit.defs as d; d.get_all_schemas(); sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_inference_function_can_be_read_back():
    schema = defs.OpSchema("Mine", "com.example", 1)
    assert schema.get_type_and_shape_inference_function() is None
    schema.set_type_and_shape_inference_function(print)
    assert schema.get_type_and_shape_inference_function() is print
