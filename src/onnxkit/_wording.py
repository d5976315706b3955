"""The phrases that errors and reports are made of."""

from collections.abc import Iterable

_MOST_LISTED = 10


def printable(text: str | bytes) -> str:
    """Escape whatever a terminal would act on, so that a string from a model stays text."""
    if isinstance(text, bytes):
        text = text.decode(errors="backslashreplace")
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(name: str | bytes) -> str:
    return f'"{printable(name)}"'


def counted(count: int, noun: str) -> str:
    """`1 node`, `1,200 nodes`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def human_size(size: float) -> str:
    """`512 B`, `90.4 MB`."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.95 or unit == "TB":
            break
        size /= 1000
    return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"


def suggestion(name: str | bytes, candidates: Iterable[str | bytes]) -> str:
    """` Did you mean "x"?`, to follow a sentence, or nothing when no candidate is near."""
    import difflib
    import heapq

    def trigrams(text: str) -> set[str]:
        return {text[i : i + 3] for i in range(len(text) - 2)}

    wanted = printable(name).lower()
    spellings = {printable(candidate).lower(): candidate for candidate in candidates if candidate != name}
    parts = trigrams(wanted)
    # difflib takes seconds over 100,000 similar names, so a cheap measure draws up a short list.
    likely = heapq.nsmallest(200, spellings, key=lambda text: len(parts ^ trigrams(text)))
    near = difflib.get_close_matches(wanted, likely, n=1)
    return f" Did you mean {quoted(spellings[near[0]])}?" if near else ""


def listed(names: Iterable[str]) -> str:
    """`"a", "b"`, with only a count for the end of a long list."""
    names = list(names)
    rest = len(names) - _MOST_LISTED
    return ", ".join(map(quoted, names[:_MOST_LISTED])) + (f" and {rest:,} more" if rest > 0 else "")
