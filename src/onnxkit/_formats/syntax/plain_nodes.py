"""The usual line of a printed model, `[name] y = Op <axis = 1> (x)`, which is read as a single token.

That is several times faster than reading its parts, and means the same. Only a node can start with
a name in brackets, a name and `=`, so the pattern needs no context.
"""

import re

_WORD = r"[A-Za-z_] \w*+"
_QUOTED = r'" [^"\\]*+ "'
_NAME = rf"(?: {_WORD} | {_QUOTED} )"
_NAMES = rf"{_NAME} (?: ,[ ] {_NAME} )*+"
_FLAT_ATTRIBUTES = rf'< (?: [^<>(\["\#]++ | \[ [^<>(\[\]"\#]*+ \] | {_QUOTED} )*+ (?<! = ) >'

_PARTS = rf"""
    \[ (?P<name> {_NAME} ) \] [ ] (?P<outputs> {_NAMES} ) [ ]=[ ]
    (?: (?P<domain> {_WORD} (?: \. {_WORD} )* ) \. )? (?P<op_type> {_WORD} ) [ ]?
    (?P<attributes> {_FLAT_ATTRIBUTES} )? [ ]? \( (?P<inputs> {_NAMES} )? \)
"""

PLAIN_NODE = re.compile(_PARTS, re.ASCII | re.VERBOSE)
PLAIN_NODE_TOKEN = r"(?<= \s )" + re.sub(r"\?P<\w+>", "?:", _PARTS)

_ONE_NAME = re.compile(_NAME, re.ASCII | re.VERBOSE)


def split_names(names: str | None) -> list[str]:
    if not names:
        return []
    return [name.strip('"') for name in _ONE_NAME.findall(names)] if "," in names else [names.strip('"')]
