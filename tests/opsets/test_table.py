"""The table of steps against the table of schemas."""

from itertools import pairwise

from onnxkit._editing.opsets.steps import table
from onnxkit._editing.opsets.steps.table import find_steps
from onnxkit._operators import all_schemas

VERSIONS = [
    (older, newer)
    for older, newer in pairwise(all_schemas())
    if (older.domain, older.name) == (newer.domain, newer.name)
]


def test_every_version_of_every_operator_is_accounted_for():
    assert len(VERSIONS) == 440
    keys = [(newer.name, newer.since_version) for _, newer in VERSIONS]
    assert [key for key in keys if find_steps(*key) is None] == []


def test_every_row_names_a_real_version_and_stands_in_one_table():
    real = {(schema.name, schema.since_version) for schema in all_schemas()}
    changed = {(name, version) for version, names, _ in table._STEPS for name in names.split()}
    same = {(name, version) for version, names in table._SAME_MEANING.items() for name in names.split()}
    assert changed | same <= real
    assert not changed & same


def test_a_version_without_a_step_up_takes_every_node_of_the_older_one():
    for older, newer in VERSIONS:
        label = newer.name, newer.since_version
        if any(step.up for step in find_steps(*label)):
            continue
        assert not newer.deprecated, label
        for name, attribute in older.attributes.items():
            assert newer.attributes[name].type == attribute.type, label
            assert attribute.default in (None, newer.attributes[name].default), label
        for name, attribute in newer.attributes.items():
            assert not attribute.required or older.attributes[name].required, label
        for old, new in (
            (older.input_counts, newer.input_counts),
            (older.output_counts, newer.output_counts),
        ):
            assert new.start <= old.start and old.stop <= new.stop, label
