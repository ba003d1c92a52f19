"""Edits that remove hard line wraps and padding spaces, and keep whitespace that separates two names."""

import re
from collections.abc import Iterator
from itertools import pairwise
from unicodedata import east_asian_width

from kg2019.text.offsets import Edit
from kg2019.text.patterns import compile_lazily

HAN = "\u3400-\u9fff"
_PUNCTUATION = "，。、；：！？《》（）“”‘’「」『』【】·"
_MIN_WRAP_WIDTH = 16  # columns; shorter lines are list items or headings
_MAX_SEGMENTED_TOKEN_LENGTH = 3.5  # mean characters per token, with its space

_HAN_PATTERN = compile_lazily(f"[{HAN}]")
_BLOCK_PATTERN = compile_lazily(r"(?m)^[^\S\n]*+\S.*+(?:\n[^\S\n]*+\S.*+)++")  # 2 or more consecutive non-blank lines
_LINE_PATTERN = compile_lazily(r"\S(?:.*\S)?")
_SENTENCE_END_PATTERN = compile_lazily("[。！？!?][”」』）)]?$")
_CONTINUATION_PATTERN = compile_lazily("[，、《（]$|《[^》]{0,30}$")
_ITEM_PATTERN = compile_lazily(r"[•●■|]|\d{1,2}[.、)）](?!\d)|[一二三四五六七八九十]{1,3}、")
_FIELD_PATTERN = compile_lazily(rf"[{HAN} ]{{2,8}}[：:]")
_SPACED_RUN_PATTERN = compile_lazily(r"(?<!\S)\S(?: ++\S(?!\S)){5,}")  # 6 or more single characters
_SPACES_PATTERN = compile_lazily(" +")
_ATTACHED_PUNCTUATION_PATTERN = compile_lazily(r"\S[，。、]")
_PADDING_PATTERN = compile_lazily(
    rf" (?:(?<=[{_PUNCTUATION}] ) *+|(?<!  ) *+(?=[{_PUNCTUATION}])"
    rf"|(?<=[{HAN}] )(?=[0-9a-zA-Z])|(?<=[0-9a-zA-Z%] )(?=[{HAN}])"
    r"|(?<=\d )(?=[-.,:/] \d)|(?<=\d [-.,:/] )(?=\d))"  # 1 , 604 . 1
)
_WORD_SEPARATOR_PATTERN = compile_lazily(rf"(?<=[{HAN}]) (?=[{HAN}])")


def find_line_wrap_edits(text: str) -> Iterator[Edit]:
    """Join each line that fills its block's width to the next line."""
    for block in _BLOCK_PATTERN.finditer(text):
        lines = list(_LINE_PATTERN.finditer(text, *block.span()))
        max_length, max_width = max(len(line[0]) for line in lines), max(_get_width(line[0]) for line in lines)
        wraps, unterminated_count, unterminated_wrap_count = [], 0, 0
        for line, following in pairwise(lines):
            width = _get_width(line[0])
            # Tools wrap by character count or by column count.
            fill = max(len(line[0]) / max_length, width / max_width)
            is_wrap = bool(
                (width >= _MIN_WRAP_WIDTH and fill >= (0.5 if "，" in line[0] else 0.8))
                or _CONTINUATION_PATTERN.search(line[0])
            ) and not (_ITEM_PATTERN.match(following[0]) or all(_FIELD_PATTERN.match(x[0]) for x in (line, following)))
            if not _SENTENCE_END_PATTERN.search(line[0]):
                unterminated_count += 1
                unterminated_wrap_count += is_wrap
            elif fill < 0.95 or text[following.start() - 1] != "\n":  # a short or indented line: a paragraph break
                continue
            if is_wrap:
                is_between_words = re.fullmatch("[a-zA-Z,.][a-zA-Z]", line[0][-1] + following[0][0])
                wraps.append((line.end(), following.start(), " " if is_between_words else ""))
        if unterminated_wrap_count >= max(1, unterminated_count / 2):
            yield from wraps


def find_letter_spacing_edits(text: str) -> Iterator[Edit]:
    """Undo a space after each character. A wider gap is a real space."""
    for run in _SPACED_RUN_PATTERN.finditer(text):
        if _HAN_PATTERN.search(run[0]):
            for gap in _SPACES_PATTERN.finditer(text, *run.span()):
                yield *gap.span(), " " if len(gap[0]) > 1 else ""


def find_word_spacing_edits(text: str) -> Iterator[Edit]:
    """Undo word segmentation, which is recognized by short tokens and by punctuation that is a token of its own."""
    if (
        (" ，" in text or " 。" in text)
        and len(text) < _MAX_SEGMENTED_TOKEN_LENGTH * len(text.split())
        and not _ATTACHED_PUNCTUATION_PATTERN.search(text)
    ):
        yield from ((*match.span(), "") for match in _WORD_SEPARATOR_PATTERN.finditer(text))


def find_padding_edits(text: str) -> Iterator[Edit]:
    """Delete spaces next to Chinese punctuation, and a single space between Chinese and a letter or digit."""
    return ((*match.span(), "") for match in _PADDING_PATTERN.finditer(text))


def _get_width(line: str) -> int:
    return sum(1 + (east_asian_width(character) in "WFA") for character in line)
