"""Edits that remove hard line wraps and padding spaces, and keep whitespace that separates two names."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from unicodedata import east_asian_width

from kg2019.text.offsets import Edit, MappedText
from kg2019.text.patterns import compile_lazily
from kg2019.text.segmenters import load_segmenter

HAN = "\u3400-\u9fff"
_PUNCTUATION = "，。、；：！？《》（）“”‘’「」『』【】·"
_MIN_WRAP_WIDTH = 16  # columns; shorter lines are list items or headings
_MIN_WRAP_FILL = 0.85  # of the block's width; proportional fonts leave a ragged right edge
_MAX_SEGMENTED_TOKEN_LENGTH = 3.5  # mean characters per token, with its space

_HAN_PATTERN = compile_lazily(f"[{HAN}]")
_BLOCK_PATTERN = compile_lazily(r"(?m)^[^\S\n]*+\S.*+(?:\n[^\S\n]*+\S.*+)++")  # 2 or more consecutive non-blank lines
_LINE_PATTERN = compile_lazily(r"\S(?:.*\S)?")
_SENTENCE_END_PATTERN = compile_lazily(r"""[。！？!?…；;.][”’」』）)"'\s]*$""")
_CONTINUATION_PATTERN = compile_lazily("[，、《（]$|《[^》]{0,30}$")
# A line break that does not separate two sentences: inside brackets, in a line's second sentence, after a preposition,
# before punctuation or a particle, or before a remainder of a few characters.
_MID_CLAUSE_PATTERN = compile_lazily(
    r"(?:[（(“][^）)”]*|。.+|[,·的于由在是和与及])\n|\n(?:[，。、；：！？,;）)》”（·的了是于年月日等]|.{1,5}(?:。|$))"
)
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
_MIXED_NAMES_PATTERN = compile_lazily(rf"(?<![{HAN}])([{HAN}]{{2,3}})\n[A-Z]|[a-zA-Z]\n([{HAN}]{{2,3}})(?![{HAN}])")
_WORD_SEPARATOR_PATTERN = compile_lazily(rf"(?<=[{HAN}]) (?=[{HAN}])")


def measure_width(text: str) -> int:
    """Return the width of `text` in terminal columns. A Chinese character occupies 2."""
    return len(text) + sum(map("".join(map(east_asian_width, text)).count, "WFA"))


def ends_sentence(line: str) -> bool:
    return bool(_SENTENCE_END_PATTERN.search(line.rstrip()[-8:]))


def get_wrap_separator(left: str, right: str) -> str:
    """Return the text that a line wrap between `left` and `right` replaced: a space between Latin words only."""
    is_latin = all(character and character < "\u2000" for character in (left[-1:], right[:1]))
    splits_number = re.fullmatch(r"\d[\d.,]|[.,]\d", left[-1:] + right[:1]) and re.search(r"\d[.,]?$", left[-2:])
    return " " if is_latin and not splits_number and not re.search(r"\S-$", left[-2:]) else ""


def is_mid_clause_break(left: str, right: str) -> bool:
    """Return whether the break between the lines `left` and `right` falls inside a word, a title or a clause."""
    if _CONTINUATION_PATTERN.search(left[-32:]) or _MID_CLAUSE_PATTERN.search(f"{left[-40:]}\n{right[:8]}"):
        return True
    if "，" in left and ends_sentence(right):  # a writer who ends `right` with a full stop would end `left` with one
        return True
    words = load_segmenter("jieba")((left[-6:] + right[:6]).encode(errors="replace").decode())
    return len(left[-6:]) not in accumulate(map(len, words))


def remove_line_wraps(text: str) -> str:
    """Return `text` without its hard wraps. Other line breaks are kept."""
    return MappedText(text, text).apply_edits(find_line_wrap_edits(text)).text


def find_line_wrap_edits(text: str) -> Iterator[Edit]:
    """Join the full lines of each hard-wrapped block. Elsewhere, join only after a comma or inside a title.

    A block is hard-wrapped if over half of its lines that end no sentence are full, and a third of those break
    mid-clause. Width alone is no evidence: the longest line is always full, and list items can have equal lengths.
    """
    for block in _BLOCK_PATTERN.finditer(text):
        lines = list(_LINE_PATTERN.finditer(text, *block.span()))
        breaks = [
            (line, following, is_full)
            for (line, following), is_full in zip(
                pairwise(lines), _find_full_lines([x[0] for x in lines]), strict=False
            )
            if not _ITEM_PATTERN.match(following[0]) and not all(_FIELD_PATTERN.match(x[0]) for x in (line, following))
        ]
        unterminated = [x for x in breaks if not ends_sentence(x[0][0])]
        full = [(line[0], following[0]) for line, following, is_full in unterminated if is_full]
        is_wrapped = 2 * len(full) > len(unterminated) and 3 * sum(is_mid_clause_break(*x) for x in full) >= len(full)
        for line, following, is_full in breaks:
            starts_paragraph = ends_sentence(line[0]) and text[following.start() - 1] != "\n"  # it is indented
            if (is_wrapped and is_full and not starts_paragraph) or _CONTINUATION_PATTERN.search(line[0][-32:]):
                yield line.end(), following.start(), get_wrap_separator(line[0], following[0])


def _find_full_lines(lines: list[str]) -> list[bool]:
    """Return whether each line reaches the wrap width, which tools count in characters or in columns."""
    lengths, widths = list(map(len, lines)), list(map(measure_width, lines))
    max_length, max_width = (sorted(sizes)[len(lines) * 19 // 20] for sizes in (lengths, widths))  # without outliers
    return [
        width >= _MIN_WRAP_WIDTH
        and max(length / max_length, width / max_width) >= (0.95 if ends_sentence(line) else _MIN_WRAP_FILL)
        for line, length, width in zip(lines, lengths, widths, strict=True)
    ]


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
    """Delete spaces next to Chinese punctuation, and a single space between Chinese and a letter or digit.

    A space between a Latin word and a Chinese personal name separates two names, and becomes an enumeration comma.
    """
    for match in _PADDING_PATTERN.finditer(text):
        start, end = match.span()
        names = _MIXED_NAMES_PATTERN.search(f"{text[max(start - 4, 0) : start]}\n{text[end : end + 4]}")
        yield start, end, "、" if names and _is_personal_name(names[1] or names[2]) else ""


def _is_personal_name(word: str) -> bool:
    from rjieba import tag

    return bool(tag(word)[0][1].startswith(("nr", "x")))  # x: not in the dictionary
