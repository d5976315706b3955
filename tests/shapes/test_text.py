"""Strings and n-grams."""

import pytest
from support.layers import Layer

UNIGRAMS = {
    "mode": "TF",
    "min_gram_length": 1,
    "max_gram_length": 1,
    "max_skip_count": 0,
    "ngram_counts": [0],
    "ngram_indexes": [0, 4],
    "pool_int64s": [1, 2],
}
RUNNABLE = [
    Layer("StringConcat", "object:n,1='a'", "object:h='b'"),
    Layer("RegexFullMatch", "object:n,h='a'", pattern="a"),
    Layer("StringSplit", "object:n='a '*h", outputs=2),
    Layer("TfIdfVectorizer", "int64:n,h", **UNIGRAMS),
    Layer("TfIdfVectorizer", "int64:h", **UNIGRAMS),
    Layer("StringNormalizer", "object:1,h='a'", is_case_sensitive=1, locale="C"),
    Layer("StringNormalizer", "object:h='a'", stopwords=["a"], is_case_sensitive=1, locale="C"),
]
FAULTY = [
    (Layer("StringNormalizer", "object:2,h"), "[C] or [1, C]"),
    (Layer("TfIdfVectorizer", "int64:n,h,w", **UNIGRAMS), "rank 1 or 2"),
]


@pytest.mark.parametrize("layer", RUNNABLE, ids=str)
def test_shapes_are_those_that_onnxruntime_computes(layer):
    layer.assert_as_run()


@pytest.mark.parametrize(("layer", "words"), FAULTY, ids=str)
def test_contradictions_are_reported(layer, words):
    layer.assert_fault(words)
