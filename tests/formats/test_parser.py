import random
import re
import struct

import onnx
import pytest
from support.texts import EVERY_CONSTRUCT, mutations

from onnxkit import GraphProto, ModelProto, parser, printer
from onnxkit._formats.syntax import parsing
from onnxkit._formats.syntax.tokens import Tokens

LONG = ", ".join(["1"] * 600)


@pytest.mark.parametrize(
    ("function", "text"),
    [
        ("parse_model", EVERY_CONSTRUCT),
        ("parse_model", "g () => () {} f () => () {}"),
        ("parse_graph", "g => (undefined[1] y) <> {}"),
        ("parse_graph", 'g (opaque() a, opaque(x.y) b, opaque("a-b",) c) => () {}'),
        ("parse_graph", f"g () => () <float[600] a = {{{LONG}}}, int8[600] b = {{{LONG}}}> {{}}"),
        ("parse_graph", f"g () => () <double[602] a = {{-inf, nan, {LONG}}}> {{}}"),
        ("parse_graph", f"g () => () <uint64[601] a = {{{LONG}, # one more\n 2}}> {{}}"),
        ("parse_function", '"a b" <"c d" = 1, e> ("", seq) => (float x, float) {}'),
        ("parse_node", ", = Op (,)"),
        ("parse_node", "[] y, = Op (x,) <a = 010>  # comment"),
        ("parse_node", 'y = "a-b".c."d e":"f g" <a = -nan, b = Infinity, c = 1., d = 1e-50> (x)'),
        ("parse_node", 'y = Op <a = float[2] = ["location": "f"], b = int4[3] {33, 2}, c = "\\n"> ()'),
    ],
    ids=lambda value: value[:30],
)
def test_builds_the_same_bytes_as_onnx(function, text):
    expected = getattr(onnx.parser, function)(text)
    assert getattr(parser, function)(text).SerializeToString() == expected.SerializeToString()


def test_keeps_the_lists_that_onnx_drops():
    node = parser.parse_node('= Op <a = [float {1}, int64 {2}], b = ["g 1" () => () {}], c = [float[]]> ()')
    tensors, graphs, types = node.attribute
    assert [tensor.data_type for tensor in tensors.tensors] == [1, 7]
    assert [graph.name for graph in graphs.graphs] == ["g 1"]
    assert types.type_protos[0].tensor_type.elem_type == 1
    assert parser.parse_node(printer.to_text(node)) == node


@pytest.mark.parametrize("padding", ["", f", {LONG}"], ids=["short", "long"])
@pytest.mark.parametrize(
    ("literal", "bits"),
    [
        ("7.038531e-26", 0x15AE43FD),
        ("1.00000005960464477539062500001", 0x3F800001),
        ("1.000000059604644775390625", 0x3F800000),
        ("3.4028235e38", 0x7F7FFFFF),
        ("-0", 0x80000000),
    ],
)
def test_floats_are_rounded_once(literal, bits, padding):
    tensor = parser.parse_node(f"= Op <a = float {{{literal}{padding}}}> ()").attribute[0].t
    assert struct.pack("<f", tensor.float_data[0]) == struct.pack("<I", bits)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "line 1, column 1: expected the name of a graph, found the end of the text."),
        ("g () => () {\n  y = Add[a, b]\n}", 'line 2, column 10: expected "(", found "[".'),
        ("g () => () {\n  y = Add(a b)\n}", 'line 2, column 13: expected "," or ")", found "b".'),
        ("g () => () { y = Relu(x)", 'column 25: expected a node or "}", found the end of the text.'),
        ("g (flaot[2] x) => () {}", 'column 4: expected a type, found "flaot". Did you mean "float"?'),
        ('g () => () { y = A <s = "abc> () }', "column 25: expected a number, a string, a tensor"),
        ("g () => () { y = A <i: int = 1.5> () }", 'column 30: expected a 64-bit integer, found "1.5".'),
        ("g () => () { y = A <i: ints = 1> () }", 'column 31: expected "[", found "1".'),
        ("g () => () { y = A <i = []> () }", "column 25: expected an empty list to have its kind"),
        ("g () => () { y = A <f = 1e39> () }", "column 25: expected a 32-bit float"),
        (f"g () => () {{ y = A <i = {'9' * 5000}> () }}", "column 25: expected a 64-bit integer"),
        ("g () => () <float[N] w = {1}> {}", "column 26: expected these data to have a tensor type"),
        (f"g () => () <int32 w = {{{LONG},\n 2147483648}}> {{}}", "line 2, column 2: expected a 32-bit"),
        (f"g () => () <float w = {{{LONG},\n 1e39, inf}}> {{}}", "line 2, column 2: expected a 32-bit float"),
        (f"g () => () <float w = {{{LONG},\n 1 2}}> {{}}", 'line 2, column 4: expected "," or "}"'),
        (f"g () => () <double w = {{{LONG},\n}}> {{}}", 'line 2, column 1: expected a number, found "}"'),
        ("g () => () {} }", 'column 15: expected the end of the text, found "}".'),
        ('"\ud800" () => () {}', "column 2: expected a character, found a surrogate."),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_an_error_gives_line_column_and_expectation(text, problem):
    with pytest.raises(parser.ParseError, match=re.escape(problem)):
        parser.parse_graph(text)


def test_an_error_marks_its_place_and_keeps_control_characters_out():
    with pytest.raises(parser.ParseError) as caught:
        parser.parse_node("\ty = Add(a \x1b[2J)")
    assert str(caught.value).splitlines()[1:] == ["  y = Add(a \\x1b[2J)", "            ^"]


@pytest.mark.parametrize("text", ["g (" + "seq(" * 20_000, "g () => () { y = If <a = " * 20_000], ids=len)
def test_deep_nesting_is_refused(text):
    with pytest.raises(parser.ParseError, match=r"line 1, column \d+: .* nested more than 100 deep"):
        parser.parse_graph(text)


def test_whatever_depth_is_accepted_can_be_saved():
    accepted = 0
    for depth in range(28, 40):
        text = "g () => () { y = If <a = " * depth + "g (seq(float[1]) x) => () {}" + "> () }" * depth
        try:
            model = parser.parse_model(text)
        except parser.ParseError:
            continue
        accepted += 1
        assert onnx.ModelProto.FromString(model.SerializeToString()).graph.name == "g"
    assert 0 < accepted < 12


def test_damaged_text_is_parsed_or_refused_with_a_position():
    accepted = 0
    for text in mutations(EVERY_CONSTRUCT, 2000):
        try:
            model = parser.parse_model(text)
        except parser.ParseError as error:
            assert re.match(r"line \d+, column \d+: expected ", str(error)), text
            continue
        accepted += 1
        printed = printer.to_text(model)
        assert printer.to_text(parser.parse_model(printed)) == printed, text
    assert accepted > 100


def outcome(tokens, text, cls=GraphProto):
    try:
        return parsing._parse_all(tokens(text), cls).SerializeToString()
    except parser.ParseError:
        return None


def test_values_and_numbers_that_are_read_ahead_mean_the_same_as_their_parts():
    text = """g (float[n, "a]", ?] x, int64 "y z", seq(float) s, bool[] b, float[1] w = {1}) => (float y, z)
    <float[3] f = {1.5, -2e-3, 3.}, int32[2] i = {-1, 2}, float[2] v, double[2] d = {0.1,-inf},
    uint64 u = {1}>
    { y = Op <g = h (float[2] p) => (float q) {}, t = int64[1] {5}> (x) } f (float[1] a, b) => (int8 c) {}"""
    assert len(list(parsing._with_runs(text).runs)) == 14
    outcomes = [(outcome(Tokens, damaged, ModelProto), damaged) for damaged in [text, *mutations(text, 1500)]]
    for expected, damaged in outcomes:
        assert outcome(parsing._with_runs, damaged, ModelProto) == expected, damaged
    assert sum(expected is not None for expected, _ in outcomes) > 100


@pytest.mark.parametrize("element", ["float", "double", "int32", "int64", "uint64"])
def test_numbers_that_are_read_ahead_have_the_same_bits(element):
    rng = random.Random(0)
    edges = [sign * 2**bits + step for sign in (1, -1) for bits in (24, 31, 63, 64) for step in (-1, 0, 1)]
    odd = "-0 -0.0 1e 1e+ 1e00001 -inf -nan -nanf 3.4028235e38 3.4028236e38 1e309 7e-46 16777217.000000001"
    spellings = [*odd.split(), *map(str, edges), str(2**64 + 10**19), "0" * 25 + "1"]
    for _ in range(300):
        digits = str(rng.randrange(10 ** rng.randint(1, 21)))
        spellings.append(f"{rng.choice(['', '-'])}{digits[0]}.{digits[1:]}e{rng.randint(-50, 40)}")
    for spelling in spellings:
        text = f"g () => () <{element}[2] w = {{1, {spelling}}}> {{}}"
        assert outcome(parsing._with_runs, text) == outcome(Tokens, text), text


def test_nodes_that_are_read_ahead_mean_the_same_as_their_parts():
    body = """
        [a] y, "z, ]" = com.example.Op <k = [1, 2], s = "x>(y)", t = float[1] {2}> (x, "a, b")
        ["b c"] float = Op <k = [1, 2], s = "x>(y)", t = float[1] {2}> () <last = 1>
        [""] w = Op<k = @r>(y)
        [d] v = Loop <body = g (x) => (y) { [e] y = Relu (x) }> (w)
    """
    body += 'a, , "é" = x.Op ("$", , c,)  = Op()\n# $ ) y = Op (x)\n y = Op (x) # <\n <k = 1> "\\"" = Op ()'
    assert len(list(parsing._with_runs(f"g () => () {{{body}}}").runs)) == 5
    valid = 0
    for damaged in [body, *mutations(body, 1500)]:
        text = f"g (x) => (y) {{{damaged}}}"
        expected = outcome(Tokens, text)
        assert outcome(parsing._with_runs, text) == expected, text
        valid += expected is not None
    assert valid > 100


def test_an_error_among_the_attributes_of_a_named_node_has_its_place():
    with pytest.raises(parser.ParseError, match=r'line 2, column 21: expected "=", found "1"'):
        parser.parse_graph("g (x) => (y) {\n [n] y = Relu <axis 1> (x)\n}")
