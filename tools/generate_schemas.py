"""Write the table of operator schemas from the installed `onnx`: facts only, no prose or functions.

Run `python tools/generate_schemas.py` after a new release of `onnx`, then raise `LATEST_OPSETS`.
"""

import json
from itertools import groupby
from pathlib import Path

from onnx import defs, helper

TABLE = Path(__file__).parents[1] / "src/onnxkit/_operators/schemas.tsv"
DIFFERENTIABLE = {"Unknown": None, "Differentiable": True, "NonDifferentiable": False}
DETERMINISTIC = {"Unknown": None, "Deterministic": True, "NonDeterministic": False}


def parameter_row(parameter):
    row = [parameter.name, parameter.type_str, DIFFERENTIABLE[parameter.differentiation_category.name]]
    if parameter.option.name == "Optional":
        row += ["optional"]
    elif parameter.option.name == "Variadic":
        row += ["variadic", parameter.is_homogeneous, parameter.min_arity]
    return row


def attribute_row(attribute):
    row = [attribute.name, int(attribute.type), attribute.required]
    if attribute.default_value.type:
        row.append(helper.get_attribute_value(attribute.default_value))
    return row


def type_list(types):
    """Join neighbours that differ only in their element: `tensor(int8|int16);seq(tensor(bool))`."""
    groups = []
    parts = (type_str.rstrip(")").rpartition("(") for type_str in types)
    for opening, members in groupby(parts, key=lambda part: part[0] + "("):
        elements = "|".join(element for _, _, element in members)
        groups.append(opening + elements + ")" * opening.count("("))
    return ";".join(groups)


def version_facts(schema):
    flags = {}
    if schema.deprecated:
        flags["deprecated"] = True
    if schema.support_level.name == "EXPERIMENTAL":
        flags["experimental"] = True
    if schema.non_deterministic:
        flags["deterministic"] = DETERMINISTIC[schema.node_determinism.name]
    return [
        schema.since_version,
        [parameter_row(parameter) for parameter in schema.inputs],
        [parameter_row(parameter) for parameter in schema.outputs],
        [attribute_row(attribute) for _, attribute in sorted(schema.attributes.items())],
        {item.type_param_str: type_list(item.allowed_type_strs) for item in schema.type_constraints},
        flags,
    ]


def table_lines():
    schemas = defs.get_all_schemas_with_history()
    schemas.sort(key=lambda schema: (schema.domain, schema.name, schema.since_version))
    for (domain, name), versions in groupby(schemas, key=lambda schema: (schema.domain, schema.name)):
        facts = [version_facts(schema) for schema in versions]
        yield f"{domain}\t{name}\t{json.dumps(facts, separators=(',', ':'), default=bytes.decode)}\n"


if __name__ == "__main__":
    TABLE.write_text("".join(table_lines()), encoding="utf-8", newline="\n")
