"""String replacement with an offset map."""

from collections.abc import Mapping


def replace_names(text: str, replacements: Mapping[str, str]) -> tuple[str, list[int | None]]:
    """Apply `replacements`, longest key first.

    Returns:
        The new text, and for each offset of `text` its new offset, or None inside a replaced name.
    """
    # str.split instead of a regex: compiling one for each sentence would dominate the cost of building a batch.
    pieces = [(text, False)]
    for name in sorted(replacements, key=len, reverse=True):
        pieces = [part for piece in pieces for part in ([piece] if piece[1] else _split_at_name(piece[0], name))]
    result = ""
    offset_map: list[int | None] = []
    for piece, is_name in pieces:
        start = len(result)
        offset_map += [start] + [None] * (len(piece) - 1) if is_name else range(start, start + len(piece))
        result += replacements[piece] if is_name else piece
    return result, [*offset_map, len(result)]


def _split_at_name(text: str, name: str) -> list[tuple[str, bool]]:
    return [piece for between in text.split(name) for piece in ((between, False), (name, True))][:-1]
