"""Edits that remove HTML and Markdown from running text.

Parsers report no source offsets for inline markup, so these are patterns. Every repetition that can fail is bounded.
"""

from collections.abc import Iterator
from html import unescape

from kg2019.text.offsets import Edit
from kg2019.text.patterns import compile_lazily

# Only known tag names match, because Chinese text also uses angle brackets for titles: <Love Story>.
_INLINE_TAGS = (
    "a abbr b bdi big cite code del dfn em font i img ins kbd mark nobr q ruby s small span strong sub sup time u wbr"
)
_BLOCK_TAGS = (
    "article blockquote body dd div dl dt h[1-6] head hr html li ol p pre section table tbody thead title tr ul"
)
_ATTRIBUTES = r"(?:\s+[\w:-]{1,50}\s*=[^<>]{0,2000})?\s{0,9}/?>"
_HTML_PATTERN = compile_lazily(
    r"(?i)<!--[^<>]{0,2000}-->|<(script|style|rt|rp)\b[^<>]{0,2000}>[^<]*+</\1>"
    r"|<sup\b[^<>]{0,2000}>(?:<[^<>]{1,2000}>){0,3}\[\d{1,3}\]"  # a citation
    rf"|</?(?:(?P<block>{_BLOCK_TAGS.replace(' ', '|')})|(?P<line>br)|(?P<cell>t[dh])|{_INLINE_TAGS.replace(' ', '|')})"
    rf"{_ATTRIBUTES}|(?P<entity>&(?:#[0-9]{{1,7}}|#x[0-9a-f]{{1,6}}|[a-z]{{2,8}});)"
)
_HTML_REPLACEMENTS = {"block": "\n\n", "line": "\n", "cell": "  "}
_CLOSING_TAG_PATTERN = compile_lazily(r"</(\w{1,10})>")
# A URL, a path or a file name. Other parentheses after a citation are text: [1](1968.3.5-).
_LINK_TARGET = r"<?(?:[a-z]{2,9}:\S|\.{0,2}/|#|[a-z][\w.-]{0,99}/|[^()\s]{1,200}\.[a-z]{2,5}\b)"
_MARKDOWN_PATTERN = compile_lazily(
    r"(?m:^(?=[-#>*+])(?:(?P<hashes>#{1,6}) (?P<heading>[^\n]*)|> |(?P<bullet>[-*+] )))"
    r"|\\(?P<escaped>[*_`\[\]#])"
    rf"|!?\[(?P<link>[^\[\]]{{0,300}})\]\((?={_LINK_TARGET})"
    r"(?:[^()\n]|\([^()\n]{0,99}\)){1,2000}+\)"
    # A single * or any _ next to an ASCII letter or digit is arithmetic or an identifier. *ST marks a stock.
    r"|(?P<marker>\*{2,3}|~~|`{1,3}|(?<![a-zA-Z0-9])(?:\*(?!ST)|_{1,3}))"
    r"(?P<emphasis>(?!(?P=marker))[^\s*](?:.{0,300}?\S)??)(?P=marker)(?!(?<=[^*]\*)[a-zA-Z0-9])"
)


def find_html_edits(text: str) -> Iterator[Edit]:
    closed_tags = {name.lower() for name in _CLOSING_TAG_PATTERN.findall(text)}
    for match in _HTML_PATTERN.finditer(text):
        name = match[0][1:-1]
        if name.isalpha() and len(name) > 2 and not name.islower() and name.lower() not in closed_tags:
            continue  # a title that is also a tag name: <Time>
        if match["entity"] is None:
            yield *match.span(), _HTML_REPLACEMENTS.get(match.lastgroup or "", "")
        elif len(character := unescape(match[0])) == 1:
            yield *match.span(), character


def find_markdown_edits(text: str) -> Iterator[Edit]:
    """Yield the edits for the outermost constructs. Nested ones need another pass."""
    for match in _MARKDOWN_PATTERN.finditer(text):
        if match.lastgroup in (None, "bullet"):
            yield *match.span(), "\n" if match["bullet"] else ""
        else:
            start, end = match.span(match.lastgroup)
            yield match.start(), start, ""
            yield end, match.end(), "\n" if match["hashes"] else ""
