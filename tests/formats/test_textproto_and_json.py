import re

import pytest
from google.protobuf import json_format, text_format
from support.texts import EVERY_CONSTRUCT, mutations, read, round_trip, theirs, write

import onnxkit
from onnxkit import AttributeProto, TensorProto, parser
from onnxkit.errors import ParseError


def test_the_text_is_what_protobuf_writes():
    model = parser.parse_model(EVERY_CONSTRUCT)
    assert write(model, "textproto").decode() == text_format.MessageToString(theirs(model), as_utf8=True)
    expected = json_format.MessageToJson(theirs(model), preserving_proto_field_name=True)
    assert write(model, "json").decode() == expected


@pytest.mark.parametrize("format_name", ["textproto", "json"])
def test_any_bytes_and_any_message_come_back(format_name):
    tensor = TensorProto(name="", raw_data=bytes(range(256)), string_data=[b"\xff"], segment={})
    sequence = onnxkit.SequenceProto(tensor_values=[tensor], optional_values=[{}])
    assert round_trip(sequence, format_name) == sequence


@pytest.mark.parametrize(
    "text",
    [
        "",
        "i: -0x1F ints: [010, 0, +5], floats: [1.5f, -inf, .5, 1E-3, 1e50, -0, Infinity, -nan]; type: 2",
        "t: <dims: 1>, tensors [{}, <>] tensors: {name: 'a' \"b\"} strings: []  # comment",
        r's: "\a\b\f\n\r\t\v\'\"\\x41\0\12\47\377\x7\xfF\u00e9\U0001F600 é#"',
        r"name: '\303' '\251' type: GRAPH g {}",
    ],
)
def test_textproto_is_read_in_all_of_protobufs_spellings(text):
    expected = text_format.Parse(text, theirs(AttributeProto()))
    assert read(text, "textproto", AttributeProto).SerializeToString() == expected.SerializeToString()


@pytest.mark.parametrize("format_name", ["textproto", "json"])
def test_damaged_text_is_read_or_refused_with_a_position(format_name):
    sample = parser.parse_model(EVERY_CONSTRUCT).graph.node[0]
    accepted = 0
    for text in mutations(write(sample, format_name).decode(), 1000):
        try:
            node = read(text, format_name, onnxkit.NodeProto)
        except ParseError as error:
            assert re.match(r"line \d+, column \d+: ", str(error)), text
            continue
        accepted += 1
        assert round_trip(node, format_name) == node, text
    assert accepted > 50


def test_json_is_read_in_all_of_protobufs_spellings():
    text = '{"refAttrName": "a", "i": 1.0, "ints": ["1e3", 2], "type": 2, "t": null, "s": "-_8", "f": "1.5"}'
    expected = json_format.Parse(text, theirs(AttributeProto()))
    assert theirs(read(text, "json", AttributeProto)) == expected


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{\n "graph": {"name": "g"\n', "line 3, column 1: expected ',' delimiter."),
        ("[]", "line 1, column 1: expected an object for ModelProto, found a list."),
        (
            '{"graph":\n {"nodes": []}}',
            'line 2, column 3: expected a field of GraphProto, found "nodes". Did',
        ),
        (
            '{"graph": {"node": [{},\n {"input": ["a", 1]}]}}',
            'line 2, column 18: expected a string of UTF-8 text for "input"',
        ),
        ('{"graph": {"node": {}}}', 'column 20: expected a list for "node", found an object.'),
        ('{"ir_version": 1.5}', 'column 16: expected a 64-bit integer for "ir_version", found 1.5.'),
        ('{"ir_version": "1e999999999"}', "column 16: expected a 64-bit integer"),
        ('{"ir_version": true}', "column 16: expected a 64-bit integer"),
        (f'{{"ir_version": {"9" * 5000}}}', "column 16: expected a 64-bit integer"),
        ('{"ir_version": 1, "irVersion": 2}', 'column 19: expected only one "ir_version"'),
        ('{"doc_string": "\\udcff"}', "column 16: expected a string"),
        (
            '{"graph": {"initializer": [{"raw_data": "$$"}]}}',
            'column 41: expected a string for "raw_data" in base64',
        ),
        ('{"graph": {"initializer": [{"float_data": [1e39]}]}}', "column 44: expected a 32-bit float"),
        ('{"graph": {"initializer": [{"data_location": "FAR"}]}}', "expected one of DEFAULT, EXTERNAL"),
    ],
    ids=lambda value: value[:40],
)
def test_a_json_error_gives_line_column_and_expectation(text, problem):
    with pytest.raises(json_format.ParseError, match=re.escape(problem)) as caught:
        read(text, "json")
    assert isinstance(caught.value, ParseError)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('graph {\n  name "g"\n}', 'line 2, column 8: expected ":", found the string "g".'),
        ('graph {\n  name: "g"\n', 'line 3, column 1: expected a field of GraphProto or "}", found the end'),
        (
            "graph <\n  nodes {}\n>",
            'line 2, column 3: expected a field of GraphProto or ">", found "nodes". Did',
        ),
        ("ir_version: x", 'line 1, column 13: expected a 64-bit integer for "ir_version", found "x".'),
        (f"ir_version: {2**63}", "column 13: expected a 64-bit integer"),
        ("ir_version: [1]", "column 13: expected a 64-bit integer"),
        ("graph {} graph {}", 'column 10: expected only one "graph" in ModelProto'),
        ("graph: 1", 'column 8: expected "{"'),
        (
            'domain: "a\n"',
            'column 9: expected a string of UTF-8 text for "domain", found a string that never',
        ),
        (r'domain: "\xff"', "column 9: expected a string of UTF-8 text"),
        *[(rf'domain: "\{escape}"', "valid escapes") for escape in ("q", "x", "400", "ud800", "UFFFFFFFF")],
        (f'doc_string: "{"x" * 100_000}" ir_version 3', 'line 1, column 100027: expected ":"'),
    ],
    ids=lambda value: value[:40],
)
def test_a_textproto_error_gives_line_column_and_expectation(text, problem):
    with pytest.raises(text_format.ParseError, match=re.escape(problem)) as caught:
        read(text, "textproto")
    assert isinstance(caught.value, ParseError)
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize("depth", [60, 20_000])
@pytest.mark.parametrize(
    ("format_name", "opening", "middle", "closing"),
    [
        ("textproto", "sequence_type { elem_type {", "", "}}"),
        ("json", '{"sequence_type": {"elem_type":', "{}", "}}"),
    ],
)
def test_deep_nesting_is_refused(format_name, opening, middle, closing, depth):
    with pytest.raises(ParseError, match="nested more than 100 deep"):
        read(opening * depth + middle + closing * depth, format_name, onnxkit.TypeProto)
