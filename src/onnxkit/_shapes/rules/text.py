"""Strings and n-grams."""

from onnxkit._shapes.rules import Node, Outputs, Shape, Value, broadcast, differ, format_shape, require, rule


@rule("StringConcat")
def string_concat(x: Value, y: Value) -> Shape:
    return broadcast(x.shape, y.shape)


@rule("RegexFullMatch")
def regex_full_match(x: Value) -> Shape:
    return x.shape


@rule("StringSplit")
def string_split(x: Value, *, node: Node) -> Outputs:
    return [(*x.shape, node.new_symbol()), x.shape]


@rule("StringNormalizer")
def string_normalizer(x: Value, *, stopwords: tuple[str, ...] = (), node: Node) -> Shape:
    require(
        x.rank == 1 or (x.rank == 2 and not differ(x.shape[0], 1)),
        f"expected X of shape [C] or [1, C], found {format_shape(x.shape)}",
    )
    words = node.new_symbol() if stopwords else x.shape[-1]
    return (words,) if x.rank == 1 else (1, words)


@rule("TfIdfVectorizer")
def tf_idf_vectorizer(x: Value, *, ngram_indexes: tuple[int, ...], node: Node) -> Shape:
    require(min(ngram_indexes, default=-1) >= 0, "expected ngram_indexes to list indexes of 0 or more")
    if x.rank not in (1, 2):
        complaint = f"expected X of rank 1 or 2, found {format_shape(x.shape)}"
        require(x.rank == 0, complaint)
        node.tolerate(complaint)
    return *x.shape[:-1], max(ngram_indexes) + 1
