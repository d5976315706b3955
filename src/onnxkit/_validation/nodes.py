"""Rules for one node against its operator: inputs, outputs and attributes."""

from collections.abc import Collection, Mapping, Sequence

from onnxkit._graph import describe_node
from onnxkit._operators import UNBOUNDED, Parameter, Schema
from onnxkit._proto import AttributeProto, FunctionProto, NodeProto
from onnxkit._validation import codes
from onnxkit._validation.attributes import check_attribute, referred_attributes, type_name
from onnxkit._validation.codes import Kind
from onnxkit._validation.context import Context
from onnxkit._validation.operators import find_callee
from onnxkit._wording import counted, quoted


def check_node(node: NodeProto, context: Context) -> bool:
    """Return False if the node lacks an input or a graph, and so may not read all that it should."""
    subject = describe_node(node)
    if not node.op_type:
        context.report.add(codes.EMPTY_FIELD, node, f"{subject} has no op_type.")
        return True
    if not node.input and not node.output:
        context.report.add(codes.WRONG_ARITY, node, f"{subject} has neither inputs nor outputs.")
        return False
    callee = find_callee(node, context)
    call = _Call(node, subject, context, has_schema=isinstance(callee, Schema))
    if isinstance(callee, Schema):
        call.match_schema(callee)
    elif callee is not None and context.thorough:
        call.match_function(callee)
    return call.reads_all


class _Call:
    def __init__(self, node: NodeProto, subject: str, context: Context, *, has_schema: bool) -> None:
        self.node = node
        self.subject = subject
        self.context = context
        self.reads_all = True
        self.given: dict[str, AttributeProto | None] = {}
        """The attributes by name, with None for each whose fault has been reported."""
        for attribute in node.attribute:
            name = attribute.name
            if name and name in self.given:
                self._add(codes.INVALID_ATTRIBUTE, f"has the attribute {quoted(name)} more than once.")
                continue
            sound = check_attribute(attribute, subject, node, context, expected=has_schema)
            self.given[name] = attribute if sound else None
            self.reads_all &= sound or attribute.type != AttributeProto.GRAPH

    def match_schema(self, schema: Schema) -> None:
        callee = f"{schema.name}-{schema.since_version}"
        self.reads_all &= self._match_values("input", schema.inputs, schema.input_counts, callee)
        self._match_values("output", schema.outputs, _output_counts(schema), callee)

        types = {name: attribute.type for name, attribute in schema.attributes.items()}
        strays = self._match_attributes(types, callee, [parameter.name for parameter in schema.inputs])
        missing = [
            item for item in schema.attributes.values() if item.required and item.name not in self.given
        ]
        # A stray attribute is most likely a required one, misspelt.
        for item in missing[strays:]:
            self._add(
                codes.MISSING_ATTRIBUTE, f"lacks the attribute {quoted(item.name)}, which {callee} requires."
            )
        self.reads_all &= all(item.type != AttributeProto.GRAPH for item in missing)

    def match_function(self, function: FunctionProto) -> None:
        callee = f"function {quoted(function.name)}"
        for role in ("input", "output"):
            found, most = len(getattr(self.node, role)), len(getattr(function, role))
            if found > most:
                self._add(codes.WRONG_ARITY, f"has {counted(found, role)}, but {callee} has {most}.")
        self.reads_all &= len(self.node.input) >= len(function.input) and all(self.node.input)
        types = dict.fromkeys(function.attribute, AttributeProto.UNDEFINED)
        types |= {default.name: default.type for default in function.attribute_proto}
        # One that the body uses and the function does not declare is the function's fault.
        if not types.keys() >= self.given.keys():
            types = dict.fromkeys(referred_attributes(function), AttributeProto.UNDEFINED) | types
        self._match_attributes(types, callee)

    def _match_values(self, role: str, parameters: Sequence[Parameter], counts: range, callee: str) -> bool:
        """Return whether none is missing."""
        names = getattr(self.node, role)
        if len(names) not in counts:
            verb = "takes" if role == "input" else "gives"
            fault = f"has {counted(len(names), role)}, but {callee} {verb} {_describe_counts(counts)}."
            self._add(codes.WRONG_ARITY, fault)
            return len(names) > counts[0]
        for index, (name, parameter) in enumerate(zip(names, parameters, strict=False)):
            if not name and parameter.option == "single":
                fault = f"leaves {role} {index} ({parameter.name}) empty, but {callee} requires it."
                self._add(codes.WRONG_ARITY, fault)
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
                    found, wanted = type_name(attribute.type), type_name(types[name])
                    fault = f"has the attribute {quoted(name)} as {found}, but {callee} takes {wanted}."
                    self._add(codes.INVALID_ATTRIBUTE, fault)
                    self.reads_all &= types[name] != AttributeProto.GRAPH
            elif name[:2] != "__":  # Such names are left to tools.
                strays += 1
                if attribute is not None:
                    hint = self._attribute_hint(name, types, inputs)
                    fault = f"has the attribute {quoted(name)}, which {callee} does not take.{hint}"
                    self._add(codes.UNKNOWN_ATTRIBUTE, fault)
        return strays

    def _attribute_hint(self, name: str, known: Collection[str], inputs: Collection[str]) -> str:
        if name in inputs:
            return " In this version it is an input."
        unused = tuple(other for other in known if other not in self.given)
        return self.context.report.speller.hint(name, unused, among=unused)

    def _add(self, kind: Kind, fault: str) -> None:
        self.context.report.add(kind, self.node, f"{self.subject} {fault}")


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
