"""Write the tables of operator schemas from the installed `onnx` and onnxruntime: facts only, no prose.

Run `python tools/generate_schemas.py` after a new release of either. For `onnx`, then raise `LATEST_OPSETS`.
"""

import json
from itertools import groupby
from pathlib import Path

from onnx import AttributeProto, defs, helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

FOLDER = Path(__file__).parents[1] / "src/onnxkit/_operators"
DIFFERENTIABLE = {"Unknown": None, "Differentiable": True, "NonDifferentiable": False}
DETERMINISTIC = {"Unknown": None, "Deterministic": True, "NonDeterministic": False}
# Its other domain, `com.ms.internal.nhwc`, lives only inside a session.
RUNTIME_DOMAINS = ("", "com.microsoft", "com.microsoft.nchwc")
RANDOM_RUNTIME_OPERATORS = ("BiasDropout", "BitmaskBiasDropout", "BitmaskDropout", "Sampling")


def parameter_row(name, type_str, differentiable, option, *arity):
    extras = {"Single": [], "Optional": ["optional"], "Variadic": ["variadic", *arity]}
    return [name, type_str, differentiable, *extras[option.name]]


def attribute_row(attribute, default):
    row = [attribute.name, int(attribute.type), attribute.required]
    return [*row, helper.get_attribute_value(default)] if default.type else row


def type_list(types):
    """Join neighbours that differ only in their element: `tensor(int8|int16);seq(tensor(bool))`."""
    groups = []
    parts = (type_str.rstrip(")").rpartition("(") for type_str in types)
    for opening, members in groupby(parts, key=lambda part: part[0] + "("):
        elements = "|".join(element for _, _, element in members)
        groups.append(opening + elements + ")" * opening.count("("))
    return ";".join(groups)


def version_facts(schema, parameter, default, flags):
    if schema.deprecated:
        flags = {"deprecated": True} | flags
    return [
        schema.since_version,
        list(map(parameter, schema.inputs)),
        list(map(parameter, schema.outputs)),
        [attribute_row(item, default(item)) for _, item in sorted(schema.attributes.items())],
        {item.type_param_str: type_list(item.allowed_type_strs) for item in schema.type_constraints},
        flags,
    ]


def standard_facts(schema):
    def parameter(item):
        differentiable = DIFFERENTIABLE[item.differentiation_category.name]
        return parameter_row(
            item.name, item.type_str, differentiable, item.option, item.is_homogeneous, item.min_arity
        )

    flags = {}
    if schema.support_level.name == "EXPERIMENTAL":
        flags["experimental"] = True
    if schema.non_deterministic:
        flags["deterministic"] = DETERMINISTIC[schema.node_determinism.name]
    return version_facts(schema, parameter, lambda attribute: attribute.default_value, flags)


def runtime_facts(schema):
    def parameter(item):
        return parameter_row(item.name, item.typeStr, None, item.option, item.isHomogeneous, 1)

    flags = {"deterministic": False} if schema.name in RANDOM_RUNTIME_OPERATORS else {}
    return version_facts(
        schema, parameter, lambda item: AttributeProto.FromString(item._default_value), flags
    )


def identity(schema):
    return schema.domain, schema.name, schema.since_version


def write_table(file_name, schemas, facts_of):
    lines = []
    for (domain, name), versions in groupby(
        sorted(schemas, key=identity), key=lambda item: identity(item)[:2]
    ):
        facts = json.dumps(list(map(facts_of, versions)), separators=(",", ":"), default=bytes.decode)
        lines.append(f"{domain}\t{name}\t{facts}\n")
    (FOLDER / file_name).write_text("".join(lines), encoding="utf-8", newline="\n")


def main():
    standard = defs.get_all_schemas_with_history()
    write_table("schemas.tsv", standard, standard_facts)
    known = set(map(identity, standard))
    added = [s for s in get_all_operator_schema() if s.domain in RUNTIME_DOMAINS and identity(s) not in known]
    write_table("runtime_schemas.tsv", added, runtime_facts)


if __name__ == "__main__":
    main()
