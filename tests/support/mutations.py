"""Random damage to a model, for tests that must hold for any model that parses."""

from onnxkit import DecodeError, ModelProto
from onnxkit._wire import present_fields

NUMBERS = (0, 1, 2, 3, 7, -1, -5, 100, 2**31 - 1)
HUGE = (2**40, 2**63 - 1, -(2**63))


def messages_of(message):
    yield message
    for field in present_fields(message):
        if field.kind == "message":
            content = getattr(message, field.name)
            for child in content if field.repeated else [content]:
                yield from messages_of(child)


def edit_field(model, random, *, huge=True):
    """Change one field of one message, and return what was done."""
    messages = list(messages_of(model))
    message = random.choice(messages)
    used = present_fields(message)
    field = random.choice(used if used and random.random() < 0.8 else list(message._fields.values()))
    where = f"{type(message).__name__}.{field.name}"
    content = getattr(message, field.name)
    if random.random() < 0.2:
        message.ClearField(field.name)
        return f"clear {where}"
    if field.repeated and content and random.random() < 0.4:
        item = content.pop(random.randrange(len(content)))
        copies = random.choice([0, 1, 2])
        for _ in range(copies):
            content.insert(random.randint(0, len(content)), item)
        return f"{['drop', 'move', 'repeat'][copies]} one of {where}"

    value = _new_value(field, messages, random, huge)
    if field.repeated:
        index = random.randint(0, len(content))
        del content[index : index + 1]
        content.insert(index, value)
    elif field.kind == "message":
        content.CopyFrom(value)
    else:
        setattr(message, field.name, value)
    return f"set {where} to {'another' if field.kind == 'message' else repr(value)}"


def flip_bytes(data, random):
    """A model that differs from `data` in a few bytes, and still parses."""
    while True:
        damaged = bytearray(data)
        for _ in range(random.randint(1, 3)):
            damaged[random.randrange(len(damaged))] = random.choice([0, 1, 127, 255, random.randrange(256)])
        try:
            return ModelProto.FromString(bytes(damaged))
        except DecodeError:
            continue


def _new_value(field, messages, random, huge):
    if field.kind == "message":
        alike = [message for message in messages if type(message) is field.message_type]
        return field.message_type.FromString(
            random.choice([*alike, field.message_type()]).SerializeToString()
        )
    if field.kind == "string":
        return random.choice([text for text in _texts(random.choice(messages)) if isinstance(text, str)])
    if field.kind == "bytes":
        return random.randbytes(random.choice([0, 1, 4, 8]))
    if field.kind == "enum":
        return random.choice(field.enum.values())
    number = random.choice(NUMBERS + HUGE if huge and field.kind == "int64" else NUMBERS)
    return abs(number) if field.kind == "uint64" else number


def _texts(message):
    yield from ("", "other")
    for field in present_fields(message):
        if field.kind == "string":
            content = getattr(message, field.name)
            yield from content if field.repeated else [content]
