"""Reads Markdown through its HTML rendering, and keeps the text that CommonMark would take for markup or drop."""

import re
from collections.abc import Iterator

from kg2019.errors import RowError, SourceLocation
from kg2019.io.blocks import Block
from kg2019.io.readers.html import UNPAIRED_TAG, read_html

MAX_NESTING = 100  # the parser drops deeper text
_GUARD = "\ufdd0"  # a noncharacter, which the parser treats as a letter; it is removed after rendering
_TAG = re.compile(r"<(/?)([a-z][a-z0-9-]*+)((?:\s[^<>]*+)?)>", re.IGNORECASE)
_RAW_TEXT_TAGS = {"script", "style", "textarea", "title"}
_FRONT_MATTER = re.compile(r"\A--- *\n((?:[\w-]+:.*\n(?:[ -] .*\n)*)+)--- *$", re.MULTILINE)
_FOOTNOTE_LABEL = re.compile(r"\[\^[^\[\]\s]+\]")
_ROW_PREFIX = re.compile(r"^(?:[>\s]|(?:[-*+]|\d+[.)]) )*+\|?")  # markers of quotes and list items
_GUARDED_POSITION = re.compile(
    # CommonMark takes the asterisks of **《三体》**是 as literal. Those of 5*（3+2）*4 are.
    r"(?<=\*)(?<!\d\*)(?=[^\w\s!-~])|(?<=[^\w\s!-~])(?=\*(?!\d))"
    r"|^(?=\[[^\[\]]+\]:\s*+[^!-~](?!\S*\.[a-z]{2,5}$))"  # a note, and not a link definition
    r"|^(?=\d{4}[.)] )",  # a year, and not an item number
    re.MULTILINE,
)


def read_markdown(name: str, source: str) -> Iterator[Block]:
    """Yield the blocks of a document. Front matter becomes fields, and footnotes become paragraphs."""
    from markdown_it import MarkdownIt

    footnotes = {match[0] for match in _FOOTNOTE_LABEL.finditer(source) if source.startswith(":", match.end())}
    source = re.sub(f"({_FOOTNOTE_LABEL.pattern}):?", lambda x: "" if x[1] in footnotes else x[0], source)
    source = _GUARDED_POSITION.sub(_GUARD, _guard_literal_tags(_FRONT_MATTER.sub(r"\1", source)))
    parser = MarkdownIt("js-default", {"html": True, "breaks": True, "maxNesting": MAX_NESTING})
    tokens = parser.parse(source)
    if any(token.level >= MAX_NESTING - 1 for token in tokens):
        problem = f"quotes or lists are nested past the limit of {MAX_NESTING}. Flatten them."
        raise RowError(SourceLocation(name), problem)
    lines, surplus_cells = source.split("\n"), list[str]()
    for token in tokens:  # a table row loses the cells past its header's last column
        if token.type == "tr_open" and token.map:
            surplus_cells = re.split(r"(?<!\\)\|", _ROW_PREFIX.sub("", lines[token.map[0]]))
        elif token.type in ("td_open", "th_open"):
            del surplus_cells[:1]
        elif token.type == "tr_close":
            token.type = "html_block"
            token.content = "".join(f"<td>{parser.renderInline(cell)}" for cell in surplus_cells if cell.strip())
    html = parser.renderer.render(tokens, parser.options, {})
    return read_html(name, html.replace(f"<{_GUARD}", "&lt;").replace(_GUARD, ""))


def _guard_literal_tags(source: str) -> str:
    """Mark what only resembles a tag: a title in angle brackets, which is never closed, or <script> in a sentence."""
    closed_tags = {match[2].lower() for match in _TAG.finditer(source) if match[1]}

    def guard_tag(match: re.Match[str]) -> str:
        tag, indent = match[2].lower(), source[max(match.start() - 4, 0) : match.start()].rpartition("\n")[2]
        is_mention = tag in _RAW_TEXT_TAGS and not match[1] and bool(indent.strip())
        is_markup = tag in closed_tags or "=" in match[3] or UNPAIRED_TAG.fullmatch(tag)
        return match[0] if is_markup and not is_mention else f"<{_GUARD}{match[0][1:]}"

    return _TAG.sub(guard_tag, source)
