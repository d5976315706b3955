"""The same random calls and random bytes go to onnxkit and to `onnx`, and must give the same results."""

import copy
import os
import pickle
import random

import onnx
import pytest
from google.protobuf.message import DecodeError, Message
from support import random_messages

import onnxkit

ROOTS = [
    "ModelProto",
    "GraphProto",
    "NodeProto",
    "AttributeProto",
    "TensorProto",
    "TypeProto",
    "SequenceProto",
]
WRONG_VALUES = [None, "text", b"\xff", b"ok", 1.5, True, 99, -1, 2**31, 2**64, [1]]
ROUNDS = int(os.environ.get("ONNXKIT_ROUNDS", "1"))


def observed(value):
    """A value in a form that compares across the two packages, NaN included."""
    if isinstance(value, Message):
        return [(field.name, observed(content)) for field, content in value.ListFields()]
    if hasattr(value, "append"):
        return [observed(item) for item in value]
    return repr(value)


def outcome(action, *arguments):
    try:
        return action(*arguments), None
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        return None, next(
            cls for cls in (TypeError, ValueError, IndexError, AttributeError) if isinstance(error, cls)
        )


def message_call(rng, descriptor):
    field = rng.choice(list(descriptor.fields))
    name, content = field.name, random_messages.fields(rng, descriptor, 2)
    value = (
        rng.choice(WRONG_VALUES)
        if field.message_type or rng.random() < 0.2
        else random_messages.scalar(rng, field)
    )
    return rng.choice(
        [lambda m: getattr(m, name)] * 8
        + [lambda m: setattr(m, name, value)] * 4
        + [
            lambda m: m.HasField(name),
            # Clearing an absent member of a oneof can make protobuf lose the member that is set.
            lambda m: m.ClearField(name) if not field.containing_oneof or m.HasField(name) else None,
            lambda m: m.WhichOneof("value"),
            lambda m: m.SetInParent(),
            lambda m: m.Clear(),
            lambda m: m.ByteSize(),
            lambda m: (m.Clear(), m.CopyFrom(type(m)(**content)))[1],
            lambda m: m.MergeFrom(type(m)(**content)),
            lambda m: m.MergeFromString(type(m)(**content).SerializeToString()),
            lambda m: (m.Clear(), m.ParseFromString(type(m)(**content).SerializeToString()))[1],
            lambda m: m == type(m)(**content),
            lambda m: m == type(m).FromString(m.SerializeToString()),
            lambda m: pickle.loads(pickle.dumps(m)),
            copy.deepcopy,
        ]
    )


def list_call(rng, field):
    def item():
        if field.message_type:
            return random_messages.fields(rng, field.message_type, 1)
        return random_messages.scalar(rng, field)

    def made(items, content):
        if not field.message_type:
            return content
        cls = onnxkit if "onnxkit" in type(items).__module__ else onnx
        for name in field.message_type.full_name.split(".")[1:]:
            cls = getattr(cls, name)
        return cls(**content)

    one, many = item(), [item() for _ in range(rng.choice([0, 1, 3, 80]))]
    index, wrong = rng.randint(-4, 4), rng.choice(WRONG_VALUES)
    part = slice(rng.randint(0, 2), rng.choice([None, 3, 5]), rng.choice([None, 2]))
    calls = [lambda r: r[index]] * 5 + [
        lambda r: r[part],
        lambda r: r.append(made(r, one)),
        lambda r: r.append(wrong),
        lambda r: r.insert(index, made(r, one)),
        lambda r: r.extend([made(r, content) for content in many]),
        lambda r: r.__delitem__(index) if -len(r) <= index < len(r) else None,
        lambda r: r.__delitem__(part) if len(r) > 2 else None,  # protobuf crashes on an empty slice
        lambda r: r.pop(index) if -len(r) <= index < len(r) else None,
        lambda r: r.remove(r[index]),
        lambda r: made(r, one) in r,
        lambda r: r.reverse(),
        lambda r: r.sort(key=lambda item: str(observed(item))),
        lambda r: r.clear(),
    ]
    if field.message_type:
        return rng.choice([*calls, lambda r: r.add(**one)])
    return rng.choice(
        [
            *calls,
            lambda r: r.__setitem__(index, one),
            lambda r: r.__setitem__(slice(1, 3), many) if len(r) > 1 else None,
        ]
    )


@pytest.mark.parametrize("root", ROOTS)
def test_random_calls(root):
    for seed in range(60 * ROUNDS):
        rng = random.Random(seed)
        data = getattr(onnx, root)(
            **random_messages.fields(rng, getattr(onnx, root).DESCRIPTOR)
        ).SerializeToString()
        held = [(getattr(onnxkit, root).FromString(data), getattr(onnx, root).FromString(data), None)]
        for step in range(60):
            ours, theirs, field = rng.choice(held)
            call = list_call(rng, field) if field else message_call(rng, theirs.DESCRIPTOR)
            (mine, my_error), (expected, their_error) = outcome(call, ours), outcome(call, theirs)
            where = f"seed {seed}, step {step}, line {getattr(call, '__code__', call)}"
            assert (my_error, observed(mine)) == (their_error, observed(expected)), where
            if isinstance(expected, Message):
                held.append((mine, expected, None))
            elif hasattr(expected, "MergeFrom"):
                name = next(f for f in theirs.DESCRIPTOR.fields if getattr(theirs, f.name) is expected)
                held.append((mine, expected, name))
            if len(held) > 6:
                del held[rng.randrange(1, len(held))]
            if their_error:  # protobuf makes a message present even when it refuses the write
                break
            for ours, theirs, field in held:
                if not field:
                    assert ours.SerializeToString() == theirs.SerializeToString(), where


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        noise = bytes(
            rng.choice([0, 1, 8, 11, 12, 0x7F, 0x80, 0xFF, rng.randrange(256)])
            for _ in range(rng.randint(0, 3))
        )
        data[at : at + rng.choice([0, len(noise), len(noise)])] = noise
    return bytes(data)


@pytest.mark.parametrize("root", ROOTS)
def test_random_bytes(root):
    ours, theirs = getattr(onnxkit, root), getattr(onnx, root)
    rng = random.Random(root)
    accepted = 0
    for _ in range(150 * ROUNDS):
        # Two messages end to end are one message, in which fields repeat and interleave.
        parts = [
            theirs(**random_messages.fields(rng, theirs.DESCRIPTOR, 2)).SerializeToString() for _ in range(2)
        ]
        for data in [b"".join(parts), *(damaged(rng, b"".join(parts)) for _ in range(10))]:
            try:
                expected = theirs.FromString(data)
            except DecodeError:
                with pytest.raises(onnxkit.DecodeError):
                    ours.FromString(data)
                continue
            accepted += 1
            message = ours.FromString(data)
            assert observed(message) == observed(expected), data
            assert message.SerializeToString() == data
            assert message == ours.FromString(expected.SerializeToString()), data
            rewritten = ours()
            rewritten.ClearField(theirs.DESCRIPTOR.fields[0].name)
            rewritten.MergeFrom(message)
            assert theirs.FromString(rewritten.SerializeToString()) == expected, data
            message.DiscardUnknownFields()
            expected.DiscardUnknownFields()
            assert theirs.FromString(message.SerializeToString()) == expected, data
    assert accepted > 300
