"""Text normalization with an offset map, and length-preserving case folding."""

import re
from collections.abc import Callable
from functools import cache
from string import ascii_letters, digits

from kg2019.text import markup, whitespace
from kg2019.text.offsets import MappedText
from kg2019.text.patterns import compile_lazily

# str.lower() expands İ to two characters and maps Σ by context. The Rust segmenter rejects lone surrogates.
_SPECIAL_CASE_PATTERN = compile_lazily("[İΣ\ud800-\udfff]")
_SPECIAL_CASES = {"İ": "i", "Σ": "σ"}
_NON_WORD_PATTERN = compile_lazily(r"\W+")

_MAX_MARKDOWN_DEPTH = 3
_ASCII_FORMS = {ord(character) + 0xFEE0: character for character in ascii_letters + digits + "%"}
_CHARACTER_FORMS = _ASCII_FORMS | str.maketrans("\t\xa0\u2002\u2003\u2009\u202f\u3000‧・", "       ··")
_CHARACTER_FORM_PATTERN = compile_lazily(f"[{''.join(map(chr, _CHARACTER_FORMS))}]")
_DECIMAL_POINT_PATTERN = compile_lazily(r"(?<=\d)．(?=\d)")
_GROUPED_NUMBER_PATTERN = compile_lazily(r"(?<![\d,.])\d{1,3}(?:,\d{3})++(?!,?\d)")
_INVISIBLE_PATTERN = compile_lazily("[\xad\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]+")
_REPETITION_PATTERN = compile_lazily(r"([^\d\s])\1{9,}+")
_HAN_RUN_PATTERN = compile_lazily(f"[{whitespace.HAN}\uf900-\ufaff]+")
# GB 2312's 6,763 ideographs are Simplified, except for two that are far more often Traditional.
_GB2312_BYTES = b"".join(bytes((row, cell)) for row in range(0xB0, 0xF8) for cell in range(0xA1, 0xFF))
_SIMPLIFIED = frozenset(_GB2312_BYTES.decode("gb18030")) - set("後於")
# No step of _normalize_markup_and_forms changes a text that has only these characters.
_PLAIN_CHARACTERS = _SIMPLIFIED | set(
    ascii_letters + digits + "，。、；：！？《》（）“”‘’「」【】·—–－～….:;!?()-/%+|'\""
)


def normalize_text(text: str) -> MappedText:
    """Rewrite `text` as plain Simplified Chinese. docs/documents.md lists the steps. Letter case is kept."""
    result = MappedText(text, text) if _PLAIN_CHARACTERS.issuperset(text) else _normalize_markup_and_forms(text)
    if not _REPETITION_PATTERN.search(result.text):
        return result
    return result.apply_edits((x.start() + 2, x.end() - 1, "") for x in _REPETITION_PATTERN.finditer(result.text))


def _normalize_markup_and_forms(text: str) -> MappedText:
    result = MappedText(text, text)
    characters = set(text) - _PLAIN_CHARACTERS
    if not characters.isdisjoint("<&"):
        result = result.apply_edits(markup.find_html_edits(text))
    if not characters.isdisjoint("*_~`[#>\n") or text.startswith(("- ", "+ ")):
        for _ in range(_MAX_MARKDOWN_DEPTH):
            previous, result = result, result.apply_edits(markup.find_markdown_edits(result.text))
            if result is previous:
                break
    if characters != {" "}:
        result = result.apply_edits((*match.span(), "") for match in _INVISIBLE_PATTERN.finditer(result.text))
        if _CHARACTER_FORM_PATTERN.search(result.text):
            result = result._replace(text=_DECIMAL_POINT_PATTERN.sub(".", result.text.translate(_CHARACTER_FORMS)))
    if "\n" in result.text:
        result = result.apply_edits(whitespace.find_line_wrap_edits(result.text))
    if result.text.count(" ") >= 5:
        result = result.apply_edits(whitespace.find_letter_spacing_edits(result.text))
        result = result.apply_edits(whitespace.find_word_spacing_edits(result.text))
    if " " in result.text:
        result = result.apply_edits(whitespace.find_padding_edits(result.text))
    if "," in result.text:
        numbers = _GROUPED_NUMBER_PATTERN.finditer(result.text)
        result = result.apply_edits((i, i + 1, "") for x in numbers for i in range(x.end() - 4, x.start(), -4)[::-1])
    return result if characters == {" "} else result._replace(text=convert_to_simplified(result.text))


def normalize_mention(text: MappedText, name: str) -> str:
    """Return the normalized form of `name`. Normalization depends on context, so a mention in `text` is preferred."""
    if (start := fold_case(text.original).find(fold_case(name))) < 0:
        return normalize_text(name).text
    return text.text[slice(*text.from_original((start, start + len(name))))]


def prepare_text(text: str, normalize: bool) -> MappedText:
    """Return the text that a network reads: case-folded, and normalized if `normalize`."""
    _, normalized, passes = normalize_text(text) if normalize else (text, text, ())
    return MappedText(text, fold_case(normalized), passes)


def convert_to_simplified(text: str) -> str:
    """Convert Traditional characters, preserving length. OpenCC is loaded only for an ideograph of Big5 alone."""
    rare_ideographs = "".join(_HAN_RUN_PATTERN.findall("".join(set(text) - _PLAIN_CHARACTERS)))
    if not rare_ideographs.encode("big5hkscs", "ignore"):
        return text
    convert = _load_converter()

    def convert_run(match: re.Match[str]) -> str:
        return converted if len(converted := convert(match[0])) == len(match[0]) else match[0]

    return _HAN_RUN_PATTERN.sub(convert_run, text)


@cache
def _load_converter() -> Callable[[str], str]:
    from opencc import OpenCC

    convert: Callable[[str], str] = OpenCC("t2s").convert
    return convert


def make_deduplication_key(text: str) -> str:
    """Return a key that is equal for texts that differ only in case, whitespace or punctuation."""
    return _NON_WORD_PATTERN.sub("", text.lower())


def fold_case(text: str) -> str:
    return _SPECIAL_CASE_PATTERN.sub(lambda match: _SPECIAL_CASES.get(match[0], "\ufffd"), text).lower()
