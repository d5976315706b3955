import random

import pytest

from onnxkit import AttributeProto, GraphProto, NodeProto, _wire, helper

NAMES = ["", "a", "b", "é", "a" * 9, "a" * 2000, *(f"value_{number}" for number in range(30))]


def random_graph(generator):
    """Its nodes are in each state that one can be in: unread, read, changed, and added."""
    names = NAMES[: generator.randint(1, len(NAMES))]

    def node():
        inputs, outputs = (generator.choices(names, k=generator.randint(0, 2)) for _ in range(2))
        attributes = generator.choice([{}, {"axis": 0}, {"axis": 1}, {"text": "x" * 1100}])
        domain, name = generator.choice([None, "", "d"]), generator.choice(names)
        return helper.make_node(generator.choice("AB"), inputs, outputs, name, domain=domain, **attributes)

    graph = GraphProto(node=[node() for _ in range(generator.randint(0, 40))])
    graph = GraphProto.FromString(graph.SerializeToString())
    for changed in graph.node[::3]:
        changed.input.append(generator.choice(names))
    graph.node.insert(2, node())
    return graph, graph.node[1::3]


@pytest.mark.parametrize("seed", range(60))
def test_links_agree_with_the_plain_definitions(seed):
    generator = random.Random(seed)
    graph, _held = random_graph(generator)
    given, further = generator.sample(NAMES, 3), {0: generator.sample(NAMES, 2)}
    links = _wire.Links(graph.node, "input", "output", further)
    reads = [(*node.input, *further.get(index, ())) for index, node in enumerate(graph.node)]
    writes = [tuple(node.output) for node in graph.node]
    graph.Clear()

    read = [(index, name) for index, names in enumerate(reads) for name in names if name]
    written = [(index, name) for index, names in enumerate(writes) for name in names if name]
    writer, used = {name: index for index, name in written}, {name for _, name in read}
    assert (links.reads(), links.writes()) == (reads, writes)
    assert [links.writer_of(name) for name in NAMES] == [writer.get(name) for name in NAMES]
    assert set(filter(links.is_read, NAMES)) == used
    assert links.is_sorted == all(writer.get(name, -1) < index for index, name in read)
    assert links.early_reads(given) == [
        (index, name) for index, name in read if not any(name in names for names in [given, *writes[:index]])
    ]
    assert links.second_writes(given) == [
        (index, name)
        for count, (index, name) in enumerate(written)
        if name in given or name in [earlier for _, earlier in written[:count]]
    ]
    wanted = {*used, *given} - {""}
    assert links.unread(given) == [index for index, names in enumerate(writes) if wanted.isdisjoint(names)]


@pytest.mark.parametrize("seed", range(60))
def test_messages_are_alike_when_their_rows_are(seed):
    graph, _held = random_graph(random.Random(seed))
    calls = [
        (*call, list(map(bool, inputs)), list(map(bool, outputs)))
        for inputs, outputs, *call in _wire.rows(
            graph.node, "input", "output", "op_type", "domain", "attribute"
        )
    ]
    found = _wire.first_alike(graph.node, "op_type", "domain", "attribute", blanks_of=["input", "output"])
    assert found == list(map(calls.index, calls))
    names = [node.name for node in graph.node]
    assert _wire.first_alike(graph.node, "name") == list(map(names.index, names))
    assert _wire.repeats(graph.node, "name") == [
        (names.index(name), index) for index, name in enumerate(names) if name and name in names[:index]
    ]


def test_the_last_record_of_a_scalar_counts_and_a_name_may_be_any_bytes():
    nodes = [NodeProto(name="b"), NodeProto.FromString(b"\x1a\x01a\x1a\x01b\x12\x01\xff")]
    graph = GraphProto(node=nodes)
    links = _wire.Links(graph.node, "input", "output", {})
    assert _wire.first_alike(graph.node, "name") == [0, 0]
    assert (links.writes(), links.writer_of(b"\xff")) == ([(), (b"\xff",)], 1)


def test_field_numbers_may_be_large():
    class Wide(_wire.Message):
        __slots__ = ()
        low = _wire.Field(1, "int32")
        text = _wire.Field(32, "string")
        numbers = _wire.Field(5000, "int64", repeated=True)

    _wire.declare(Wide, {name: getattr(Wide, name) for name in ("low", "text", "numbers")})
    encoded = b"\x08\x01\x82\x02\x01t\xc0\xb8\x02\x07\xc0\xb8\x02\x08"
    assert Wide(low=1, text="t", numbers=[7, 8]).SerializeToString() == encoded
    wide = Wide.FromString(encoded + b"\xc8\xb8\x02\x09")
    assert (wide.text, wide.numbers, _wire.unknown_fields(wide)) == ("t", [7, 8], b"\xc8\xb8\x02\x09")


def test_a_search_of_a_long_list_finds_what_was_added_after_the_last_one():
    nodes = [{"op_type": "Relu", "name": f"node {i}"} for i in range(200)]
    nodes[7]["attribute"] = [{"t": {"name": "old"}}]
    graph = GraphProto.FromString(GraphProto(node=nodes).SerializeToString())
    assert len(graph.node) == 200 and _wire.find_all(graph, GraphProto) == [graph]
    assert [found.t.name for found in _wire.find_all(graph, AttributeProto, "t")] == ["old"]
    graph.node[150].attribute.add().g.name = "new"
    assert [found.name for found in _wire.find_all(graph, GraphProto)] == ["", "new"]
