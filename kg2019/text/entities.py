"""The label normalization that training, `check`, `evaluate` and `graph` share, and mention search."""

from collections.abc import Iterator

# Unicode whitespace, and the invisible characters that copying from a page or a file with a BOM leaves behind.
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"


def trim_label(label: str) -> str:
    return label.strip(_PADDING)


def normalize_entity(name: str, is_key: bool = False) -> str:
    """Remove padding and one enclosing pair of 《》.

    The outer marks of `《a》和《b》` are not a pair, and are kept except in an evaluation key (`is_key`), from which
    the competition's script removes them.
    """
    name = name.strip(_PADDING)
    if name.startswith("《") and name.endswith("》") and (is_key or not 0 < name.find("》") < name.find("《", 1)):
        return name[1:-1].strip(_PADDING)
    return name


def normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def find_starts(name: str, text: str) -> Iterator[int]:
    """Yield the start of every occurrence of `name`, including overlapping ones."""
    start = -1
    while (start := text.find(name, start + 1)) >= 0:
        yield start
