"""Rules for one node against what it calls: its operator, inputs, outputs and attributes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeAlias

from onnxkit._builders import ATTRIBUTE_FIELDS
from onnxkit._graph import Place, callee_key, canonical_domain, describe_node
from onnxkit._operators import (
    LATEST_OPSETS,
    ML_DOMAIN,
    UNBOUNDED,
    Parameter,
    Schema,
    find_schema,
    operator_names,
    runtime_operator_names,
    runtime_schema,
    schema_history,
)
from onnxkit._proto import AttributeProto, FunctionProto, NodeProto
from onnxkit._validation import codes
from onnxkit._validation.codes import Kind
from onnxkit._validation.findings import Context, inside
from onnxkit._validation.tensors import check_sparse_tensor, check_tensor
from onnxkit._wire import find_all, present_fields
from onnxkit._wording import counted, quoted

_CLOSED_DOMAINS = ("", ML_DOMAIN, "ai.onnx.training")
"""Where the specification lists every operator, so that any other is a mistake."""

_WITHDRAWN_EXPERIMENTS = frozenset(
    {
        "ATen",
        "Affine",
        "ConstantFill",
        "Crop",
        "DynamicSlice",
        "GRUUnit",
        "GivenTensorFill",
        "ImageScaler",
        "ParametricSoftplus",
        "Scale",
        "ScaledTanh",
    }
)
"""Once part of the default domain. They have no schemas, and old models still use them."""

_MOST_FUNCTIONS_TO_SUGGEST = 2000
_VALUE_FIELDS = frozenset(ATTRIBUTE_FIELDS.values())
# Numbers, text and lists may be left out, and then are zero or empty.
_NEED_A_VALUE = (
    AttributeProto.TENSOR,
    AttributeProto.GRAPH,
    AttributeProto.SPARSE_TENSOR,
    AttributeProto.TYPE_PROTO,
)
_FIRST_IR_WITH_TYPES = 2

_Fault: TypeAlias = tuple[Kind, str]
_type_name = AttributeProto.AttributeType.Name


def describe_domain(domain: str) -> str:
    return f"the domain {quoted(domain)}" if domain else "the default domain"


def referred_attributes(function: FunctionProto) -> list[str]:
    return [use.ref_attr_name for use in find_all(function, AttributeProto, "ref_attr_name")]


def check_node(node: NodeProto, place: Place, context: Context) -> bool:
    """Return False if the node lacks an input or a graph, and so may not read all that it should."""
    call = _Call(node, place, context)
    if not node.op_type:
        call.add(codes.EMPTY_FIELD, "has no op_type.")
        return True
    if not node.input and not node.output:
        call.add(codes.WRONG_ARITY, "has neither inputs nor outputs.")
        return False
    callee = _find_callee(call)
    call.read_attributes(declared=isinstance(callee, Schema))
    if isinstance(callee, Schema):
        call.match_schema(callee)
    elif callee is not None and context.thorough:
        call.match_function(callee)
    return call.reads_all


class _Call:
    def __init__(self, node: NodeProto, place: Place, context: Context) -> None:
        self.node = node
        self.place = place
        self.context = context
        self.subject = describe_node(node)
        self.reads_all = True
        self.given: dict[str, AttributeProto | None] = {}
        """The attributes by name, with None for each whose fault has been reported."""

    def add(self, kind: Kind, fault: str, group: object = None) -> None:
        self.context.report.add(kind, self.place, f"{self.subject} {fault}", group=group)

    def read_attributes(self, declared: bool) -> None:
        for position, attribute in enumerate(self.node.attribute):
            name = attribute.name
            if name and name in self.given:
                self.add(codes.INVALID_ATTRIBUTE, f"has the attribute {quoted(name)} more than once.")
                continue
            sound = check_attribute(attribute, self.subject, self.place, position, self.context, declared)
            self.given[name] = attribute if sound else None
            self.reads_all &= sound or attribute.type != AttributeProto.GRAPH

    def match_schema(self, schema: Schema) -> None:
        callee = f"{schema.name}-{schema.since_version}"
        self.reads_all &= self._match_values("input", schema.inputs, schema.input_counts, schema)
        self._match_values("output", schema.outputs, _output_counts(schema), schema)

        types = {name: attribute.type for name, attribute in schema.attributes.items()}
        strays = self._match_attributes(types, callee, [parameter.name for parameter in schema.inputs])
        missing = [
            item for item in schema.attributes.values() if item.required and item.name not in self.given
        ]
        # A stray attribute is most likely a required one, misspelt.
        for item in missing[strays:]:
            self.add(
                codes.MISSING_ATTRIBUTE, f"lacks the attribute {quoted(item.name)}, which {callee} requires."
            )
        self.reads_all &= all(item.type != AttributeProto.GRAPH for item in missing)

    def match_function(self, function: FunctionProto) -> None:
        callee = f"function {quoted(function.name)}"
        for role in ("input", "output"):
            found, most = len(getattr(self.node, role)), len(getattr(function, role))
            if found > most:
                self.add(codes.WRONG_ARITY, f"has {counted(found, role)}, but {callee} has {most}.")
        self.reads_all &= len(self.node.input) >= len(function.input) and all(self.node.input)
        types = dict.fromkeys(function.attribute, AttributeProto.UNDEFINED)
        types |= {default.name: default.type for default in function.attribute_proto}
        # One that the body uses and the function does not declare is the function's fault.
        if not types.keys() >= self.given.keys():
            types = dict.fromkeys(referred_attributes(function), AttributeProto.UNDEFINED) | types
        self._match_attributes(types, callee)

    def _match_values(
        self, role: str, parameters: Sequence[Parameter], counts: range, schema: Schema
    ) -> bool:
        """Return whether none is missing."""
        names, callee = getattr(self.node, role), f"{schema.name}-{schema.since_version}"
        if len(names) not in counts:
            verb = "takes" if role == "input" else "gives"
            fault = f"has {counted(len(names), role)}, but {callee} {verb} {_describe_counts(counts)}."
            self.add(codes.WRONG_ARITY, fault)
            return len(names) > counts[0]
        for index, name in enumerate(names):
            if name:
                continue
            parameter = parameters[min(index, len(parameters) - 1)]
            fault = f"leaves {role} {index} ({parameter.name}) empty, but {callee} requires it."
            if parameter.option == "single":
                self.add(codes.WRONG_ARITY, fault)
                return False
            # The training operators, and those of users, may leave gaps in a list.
            if parameter.option == "variadic" and schema.standard and schema.domain in ("", ML_DOMAIN):
                self.add(codes.UNNAMED_VARIADIC, fault)
                return False
        return True

    def _match_attributes(self, types: Mapping[str, int], callee: str, inputs: Collection[str] = ()) -> int:
        """Return how many the callee does not know."""
        strays = 0
        for name, attribute in self.given.items():
            if name in types:
                if (
                    attribute is not None
                    and attribute.HasField("type")
                    and types[name] not in (0, attribute.type)
                ):
                    found, wanted = _type_name(attribute.type), _type_name(types[name])
                    fault = f"has the attribute {quoted(name)} as {found}, but {callee} takes {wanted}."
                    self.add(codes.INVALID_ATTRIBUTE, fault)
                    self.reads_all &= types[name] != AttributeProto.GRAPH
            elif name[:2] != "__":  # Such names are left to tools.
                strays += 1
                if attribute is not None:
                    hint = self._attribute_hint(name, types, inputs)
                    fault = f"has the attribute {quoted(name)}, which {callee} does not take.{hint}"
                    self.add(codes.UNKNOWN_ATTRIBUTE, fault)
        return strays

    def _attribute_hint(self, name: str, known: Collection[str], inputs: Collection[str]) -> str:
        if name in inputs:
            return " In this version it is an input."
        unused = tuple(other for other in known if other not in self.given)
        return self.context.report.speller.hint(name, unused, among=unused)


def _output_counts(schema: Schema) -> range:
    counts = schema.output_counts
    if schema.standard and schema.name == "BatchNormalization":
        # It gives all of its statistics or none.
        return range(counts[0], counts.stop, counts[-1] - counts[0])
    return counts


def _describe_counts(counts: range) -> str:
    if counts[-1] == UNBOUNDED:
        return f"at least {counts[0]}"
    return " or ".join(map(str, counts)) if len(counts) <= 2 else f"{counts[0]} to {counts[-1]}"


# What a node calls


def _find_callee(call: _Call) -> Schema | FunctionProto | None:
    """The node's schema or local function. Why there is neither has been reported."""
    node, context = call.node, call.context
    domain = canonical_domain(node.domain)
    if domain not in context.opsets:
        importer = "the model" if context.function is None else f"function {quoted(context.function.name)}"
        hint = context.report.speller.hint(node.domain, context.opsets, among=importer)
        fault = f"is in {describe_domain(node.domain)}, which {importer} does not import.{hint}"
        call.add(codes.MISSING_OPSET, fault, group=(importer, node.domain))
        return None
    version = context.opsets[domain]
    if version is None:
        return None
    if domain != node.domain:
        fault = 'has the domain "ai.onnx", which a node should leave empty.'
        call.add(codes.LONG_DOMAIN_NAME, fault, group="ai.onnx")

    schema = find_schema(node.op_type, version, domain)
    if schema is None:
        function = _find_function(node, context)
        _report_no_schema(call, domain, version, is_function=function is not None)
        return function
    if schema.deprecated:
        withdrawn = f"uses an operator that was withdrawn at opset {schema.since_version}"
        call.add(codes.DEPRECATED_OPERATOR, f"{withdrawn}, and the import is opset {version}.", group=schema)
        return None
    return schema


def _report_no_schema(call: _Call, domain: str, version: int, is_function: bool) -> None:
    op_type, closed, where = call.node.op_type, domain in _CLOSED_DOMAINS, describe_domain(domain)
    group = domain, op_type
    if not domain and op_type in _WITHDRAWN_EXPERIMENTS:
        kind = codes.TOLERATED if runtime_schema(op_type, version) else codes.NO_SCHEMA
        call.add(kind, "uses an experimental operator that ONNX has dropped.", group)
    elif is_function:
        if closed:
            call.add(codes.UNKNOWN_OPERATOR, f"calls a function in {where}, where it needs a schema.", group)
    elif closed and runtime_schema(op_type, version, domain):
        fault = f"uses an operator that is not in opset {version}, although onnxruntime has it."
        call.add(codes.RUNTIME_OPERATOR, fault, group)
    elif history := schema_history(op_type, domain):
        came = f"uses an operator that came with opset {history[0].since_version}"
        kind = codes.UNKNOWN_OPERATOR if closed else codes.NEWER_CUSTOM_OPERATOR
        call.add(kind, f"{came}, but the import is opset {version}.", group)
    elif closed and version <= LATEST_OPSETS[domain]:
        fault = f"uses {quoted(op_type)}, which is not an operator of {where}."
        call.add(codes.UNKNOWN_OPERATOR, fault + _operator_hint(op_type, domain, call.context))
    elif closed or (call.context.thorough and not runtime_schema(op_type, version, domain)):
        hint = _operator_hint(op_type, domain, call.context)
        kind = codes.FUTURE_OPERATOR if closed else codes.NO_SCHEMA
        call.add(kind, f"uses an operator of {where} that has no known schema.{hint}", group)


def _find_function(node: NodeProto, context: Context) -> FunctionProto | None:
    """One that has lost its name or domain is reported by itself, and its callers are not."""
    functions = context.functions
    domain, name, overload = callee_key(node)
    if (domain, name, overload) in functions:
        return functions[domain, name, overload]
    if not domain:
        return None
    homeless = functions.get(("", name, overload))
    if homeless is not None and not homeless.HasField("domain"):
        return homeless
    return functions.get((domain, "", overload))


def _operator_hint(op_type: str, domain: str, context: Context) -> str:
    if domain in _CLOSED_DOMAINS:
        for other in _CLOSED_DOMAINS:
            if schema_history(op_type, other):
                return f" It belongs to {describe_domain(other)}."
    return context.report.speller.hint(op_type, _callable_names(domain, context), among=("domain", domain))


def _callable_names(domain: str, context: Context) -> Iterator[str]:
    functions = islice(context.functions, _MOST_FUNCTIONS_TO_SUGGEST)
    yield from (name for owner, name, _ in functions if owner == domain)
    yield from operator_names(domain) or runtime_operator_names(domain)


# One attribute, whatever it is given to


def check_attribute(
    attribute: AttributeProto,
    owner: str,
    place: Place,
    position: int | None,
    context: Context,
    declared: bool,
) -> bool:
    """Return whether it is well formed. Its graphs are left to the walk, which knows their scope.

    `place` is that of the node and `position` the attribute's in it, or the attribute's own and None.
    `declared` says that a schema or a function expects it.
    """
    if not attribute.name:
        context.report.add(codes.EMPTY_FIELD, place, f"{owner} has an attribute with no name.")
        return False
    subject = f"{owner} has the attribute {quoted(attribute.name)}"
    filled = [field.name for field in present_fields(attribute) if field.name in _VALUE_FIELDS]
    fault = _value_fault(attribute, filled, context.ir_version, declared)
    if fault is None and attribute.ref_attr_name:
        fault = _reference_fault(attribute, filled, context)
    reported = fault is not None and context.report.add(fault[0], place, f"{subject}, which {fault[1]}")
    if len(filled) > 1:
        return False  # Which of the values is meant is not known.
    if filled and filled[0] in ("t", "tensors", "sparse_tensor", "sparse_tensors"):
        own_place = place if position is None else inside(place, f"attribute[{position}]")
        _check_tensors(attribute, filled[0], subject, own_place, context)
    return not reported


def _check_tensors(
    attribute: AttributeProto, field: str, subject: str, place: Place, context: Context
) -> None:
    content = getattr(attribute, field)
    listed = field.endswith("s")
    for index, tensor in enumerate(content if listed else [content]):
        own_place = inside(place, f"{field}[{index}]" if listed else field)
        if field.startswith("sparse"):
            check_sparse_tensor(tensor, own_place, context)
        else:
            check_tensor(tensor, own_place, context, f"{subject}, whose tensor")


def _value_fault(
    attribute: AttributeProto, filled: list[str], ir_version: int, declared: bool
) -> _Fault | None:
    if len(filled) > 1:
        return codes.INVALID_ATTRIBUTE, f"has values in {' and '.join(filled)}, but may use only one field."
    if not attribute.HasField("type"):
        return (codes.MISSING_FIELD, "has no type.") if ir_version >= _FIRST_IR_WITH_TYPES else None
    if attribute.type == AttributeProto.UNDEFINED:
        return codes.INVALID_ATTRIBUTE if filled else codes.BLANK_ATTRIBUTE, "has the type UNDEFINED."
    field = ATTRIBUTE_FIELDS[attribute.type]
    if filled and filled != [field]:
        kind, fault = codes.INVALID_ATTRIBUTE, f"its value is in {filled[0]}, not {field}"
    elif attribute.type in _NEED_A_VALUE and not filled and not attribute.ref_attr_name:
        kind, fault = codes.INVALID_ATTRIBUTE if declared else codes.BLANK_ATTRIBUTE, f"no value in {field}"
    else:
        return None
    return kind, f"has the type {_type_name(attribute.type)}, but {fault}."


def _reference_fault(attribute: AttributeProto, filled: list[str], context: Context) -> _Fault | None:
    target, parameters = attribute.ref_attr_name, context.parameters
    refers = f"refers to {quoted(target)}"
    is_nested_with_value = bool(filled) and context.in_subgraph
    if parameters is None:
        is_only_misplaced = context.function is None and not is_nested_with_value
        kind = codes.REFERENCE_OUTSIDE_FUNCTION if is_only_misplaced else codes.INVALID_REFERENCE
        return kind, f"{refers}, but only the body of a function may refer to attributes."
    if target not in parameters:
        hint = context.report.speller.hint(target, parameters)
        return codes.INVALID_REFERENCE, f"{refers}, an attribute that the function does not declare.{hint}"
    default = parameters[target]
    if default is not None and default.type and default.type != attribute.type:
        types = f"has the type {_type_name(attribute.type)}, but {refers}, a {_type_name(default.type)}."
        return codes.INVALID_REFERENCE, types
    if filled:
        kind = codes.VALUE_BESIDE_NESTED_REFERENCE if is_nested_with_value else codes.TOLERATED
        return kind, f"{refers} and so may have no value, but has one in {filled[0]}."
    return None
