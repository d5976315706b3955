"""A new opset brings operators, and none may be left without a rule."""

from onnxkit import defs
from onnxkit._shapes.registry import find_rule


def test_every_version_of_every_operator_has_a_rule():
    versions = [(item.name, item.since_version, item.domain) for item in defs.get_all_schemas_with_history()]
    assert len(versions) >= 675
    assert [version for version in versions if find_rule(*version) is None] == []
