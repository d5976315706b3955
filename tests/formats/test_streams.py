import io
import os
import threading

import onnx
import pytest
from google.protobuf import proto

from onnxkit import TensorProto, read_delimited, write_delimited
from onnxkit.errors import DecodeError

TENSORS = [TensorProto(name="a"), TensorProto(), TensorProto(name="b", raw_data=b"x" * 300)]


def stream_of(messages):
    file = io.BytesIO()
    write_delimited(file, messages)
    return file.getvalue()


def test_the_bytes_are_those_that_protobuf_writes():
    expected = io.BytesIO()
    for tensor in TENSORS:
        proto.serialize_length_prefixed(onnx.TensorProto.FromString(tensor.SerializeToString()), expected)
    assert stream_of(iter(TENSORS)) == expected.getvalue()
    assert list(read_delimited(io.BytesIO(expected.getvalue()), TensorProto)) == TENSORS


def test_a_stream_that_was_cut_is_told_from_one_that_ended():
    data = stream_of(TENSORS)
    boundaries = [len(stream_of(TENSORS[:count])) for count in range(len(TENSORS) + 1)]
    for length in range(len(data) + 1):
        whole = sum(boundary <= length for boundary in boundaries) - 1
        messages = read_delimited(io.BytesIO(data[:length]), TensorProto)
        assert [next(messages) for _ in range(whole)] == TENSORS[:whole]
        if length in boundaries:
            assert list(messages) == []
            continue
        with pytest.raises(DecodeError, match=f"truncated: message {whole} .*cut short") as caught:
            next(messages)
        assert caught.value.truncated


@pytest.mark.parametrize("damage", [b"\xff" * 9 + b"\x01", b"\x80" * 20, b"\x01\x00", b"\x02\x42\x05"])
def test_damage_names_the_file_and_the_message(damage, tmp_path):
    (tmp_path / "tensors.bin").write_bytes(stream_of(TENSORS) + damage)
    with (
        (tmp_path / "tensors.bin").open("rb") as file,
        pytest.raises(DecodeError, match=r"tensors\.bin is damaged: message 3") as caught,
    ):
        list(read_delimited(file, TensorProto))
    assert not caught.value.truncated


def test_reading_stops_at_the_end_of_the_last_message_yielded():
    file = io.BytesIO(stream_of(TENSORS[:1]) + b"the rest")
    assert next(read_delimited(file, TensorProto)) == TENSORS[0]
    assert file.read() == b"the rest"


@pytest.mark.parametrize("buffering", [0, -1])
def test_a_pipe_delivers_each_message_before_the_next_is_made(buffering):
    sent = [*TENSORS, TensorProto(raw_data=os.urandom(1 << 20))]
    arrived = threading.Semaphore(0)
    reading, writing = os.pipe()

    def in_step():
        for tensor in sent:
            yield tensor
            if not arrived.acquire(timeout=20):
                return

    def produce():
        with os.fdopen(writing, "wb", buffering) as file:
            write_delimited(file, in_step())

    producer = threading.Thread(target=produce)
    producer.start()
    received = []
    with os.fdopen(reading, "rb", buffering) as file:
        for tensor in read_delimited(file, TensorProto):
            received.append(tensor)
            arrived.release()
    producer.join()
    assert received == sent


def test_an_unbuffered_file_that_takes_a_little_at_a_time():
    class Trickle(io.RawIOBase):
        data = b""

        def write(self, data):
            self.data += data[:7]
            return len(data[:7])

    file = Trickle()
    write_delimited(file, TENSORS)
    assert file.data == stream_of(TENSORS)


def test_a_non_blocking_pipe_is_not_taken_for_an_empty_stream():
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    with os.fdopen(reading, "rb") as file, os.fdopen(writing, "wb"), pytest.raises(BlockingIOError):
        next(read_delimited(file, TensorProto))
