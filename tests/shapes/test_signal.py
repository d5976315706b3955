"""Fourier transforms, window functions and mel filters."""

import numpy as np
import pytest
from support.layers import Layer

from onnxkit import TensorProto

RUNNABLE = [
    Layer("DFT", "n,h,1"),
    Layer("DFT", "n,h,w,1", onesided=1, opset=17),
    Layer("DFT", "n,h,w,2", np.int64(16), np.int64(1), inverse=1),
    Layer("DFT", "n,h,2", inverse=1, onesided=1),
    Layer("DFT", "n,h,1", "int64:=w", onesided=1),
    Layer("STFT", "n,h,1", np.int64(2), "4"),
    Layer("STFT", "n,h,2", np.int64(3), None, np.int64(5), onesided=0),
    Layer("STFT", "n,h", np.int64(2), None, np.int64(4)),
    Layer("STFT", "n,h,1", "int64:=2", None, "int64:=4"),
    Layer("HannWindow", np.int64(8)),
    Layer("HammingWindow", "int64:=h", output_datatype=TensorProto.DOUBLE),
    Layer("BlackmanWindow", np.int32(5)),
    Layer("MelWeightMatrix", np.int64(4), np.int64(16), np.int64(8000), np.float32(0), np.float32(3000)),
]
FAULTY = [
    (Layer("DFT", "n,h,3"), "last dimension is 1 or 2"),
    (Layer("DFT", "n,h,2", None, np.int64(-1)), "cannot transform the last axis"),
    (Layer("STFT", "n,h,1", np.int64(2), "4", np.int64(5)), "window and frame_length"),
    (Layer("STFT", "n,3,1", np.int64(2), "4"), "the length of the signal"),
    (Layer("STFT", "n,h,1", np.int64(0), "4"), "frame_step of 1 or more"),
]


@pytest.mark.parametrize("layer", RUNNABLE, ids=str)
def test_shapes_are_those_that_onnxruntime_computes(layer):
    layer.assert_as_run()


@pytest.mark.parametrize(("layer", "words"), FAULTY, ids=str)
def test_contradictions_are_reported(layer, words):
    layer.assert_fault(words)


def test_a_signal_of_rank_2_is_noted():
    Layer("STFT", "n,h", np.int64(2), "4").assert_fault("signal of rank 3", "tolerated")
