"""Write docs/messages.md and its picture from the field table. The picture needs Graphviz.

python tools/generate_messages_page.py
"""

from pathlib import Path

from onnxkit import schema

DOCS = Path(__file__).parent.parent / "docs"

INTRODUCTION = """\
<!-- Written by tools/generate_messages_page.py. Change that, or the field table, and run it. -->

# Find your way among the messages

A model is a tree of protobuf messages with `ModelProto` at the top. Sequences, maps and optionals,
which are values that a model takes or returns, have a tree of their own.

![Which message contains which](messages.svg)

## Draw the map

```console
$ onnxkit schema
$ onnxkit schema TensorProto --format fields
$ onnxkit schema NodeProto --format dot -o node.dot
```

| Option | Result |
|---|---|
| `--format tree` | The tree below. This is the default. |
| `--format fields` | The number, type and IR version of each field. |
| `--format dot` | Input for Graphviz. |
| `--format svg` | The picture above. It needs Graphviz's `dot` (`apt install graphviz`). |
| `--format html` | That picture in one page, to zoom and pan. A click on a message lights its arrows. |
| `--json` | The fields, as `{"messages": [{"name", "summary", "fields"}, ...]}`. |

In Python, `schema.draw` returns the same text, and `schema.describe` the data:

```python
from onnxkit import schema

print(schema.draw("TypeProto"))
(node,) = schema.describe("NodeProto")
print({field.name: field.ir_version for field in node.fields})
```

## The tree

`(↑)` marks a message that is expanded further up. A name reference is a string that holds the
`name` of another message.
"""


def page() -> str:
    messages = schema.describe()
    names = {message.name for message in messages}
    lines = [INTRODUCTION, f"```text\n{schema.draw()}```", "", "## The fields", ""]
    lines.append("The IR column gives the IR version that brought each field.")
    for message in messages:
        lines += ["", f"### {message.name}", "", message.summary, ""]
        lines += ["| Number | Field | Type | IR |", "|--:|---|---|--:|"]
        for field in message.fields:
            kind = type_cell(field, names)
            lines.append(f"| {field.number} | `{field.name}` | {kind} | {field.ir_version} |")
    return "\n".join(lines) + "\n"


def type_cell(field: schema.FieldInfo, messages: set[str]) -> str:
    cell = link(field.type) if field.type in messages else field.type
    if field.repeated:
        return f"repeated {cell}"
    if field.refers_to:
        return f"{cell}, the name of a {link(field.refers_to)}"
    return f"{cell}, in the oneof `{field.oneof}`" if field.oneof else cell


def link(message: str) -> str:
    return f"[{message}](#{message.lower().replace('.', '')})"


if __name__ == "__main__":
    (DOCS / "messages.svg").write_text(schema.draw(format="svg"), "utf-8")
    (DOCS / "messages.md").write_text(page(), "utf-8")
