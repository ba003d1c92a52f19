"""Reads the visible content of an HTML page."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, dropwhile, pairwise
from typing import Any

from kg2019.errors import RowError, SourceLocation
from kg2019.io import readers
from kg2019.io.blocks import UNMARKED_LEVEL, Block, BlockKind, format_field, is_attribute
from kg2019.io.readers import Element
from kg2019.text.whitespace import get_wrap_separator, remove_line_wraps

MAX_NESTING = 5000  # parsing time is quadratic in the depth
MAX_REOPENED_ELEMENTS = 500_000  # the parser copies each unclosed formatting element into every later paragraph
HTML_START = re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!doctype\s+html|html)\b", re.IGNORECASE)
_VOID_TAG = re.compile(r"area|base|[bh]r|col|embed|im(?:g|age)|input|link|meta|param|source|track|wbr")
_OPTIONAL_END_TAG = re.compile(r"d[dt]|li|opt\w+|p|r[pt]|t[dhr]|tbody")
UNPAIRED_TAG = re.compile(f"{_VOID_TAG.pattern}|{_OPTIONAL_END_TAG.pattern}")
_TAG = re.compile(
    r"<script\b.*?(?:</script|\Z)|<!--.*?(?:-->|\Z)|<(/?)([a-z][\w:-]*+)[^<>]*+(?<!/)>", re.IGNORECASE | re.DOTALL
)
_FORMATTING_TAGS = {"b", "big", "code", "em", "font", "i", "s", "small", "strike", "strong", "tt", "u"}
_SKIPPED_SELECTOR = (
    "script, style, template, noscript, iframe, svg, rt, rp, dialog:not([open]), [hidden]:not([hidden=until-found]), "
    ":is(nav, footer, [role=navigation], [role=contentinfo]):not(:has(main, h1)), "
    "aside:not([class*=infobox], :has(table, dl, main, h1))"
)
_HIDDEN_STYLE = re.compile(r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
_BLOCK_TAG = re.compile(
    r"address|article|aside|blockquote|caption|center|d[dlt]|details|dialog|div|fieldset|figcaption|figure|form"
    r"|h[1-6r]|header|legend|li|main|[ou]l|option|p|pre|section|summary|t[dhr]|table|textarea|title"
)
_ROLES: dict[str, tuple[BlockKind, int]] = {
    **{f"h{level}": ("heading", level) for level in range(1, 7)},
    **dict.fromkeys(("caption", "dt"), ("heading", UNMARKED_LEVEL)),
    **dict.fromkeys(("li", "dd"), ("item", 0)),
    **dict.fromkeys(("pre", "td", "ul", "ol"), ("paragraph", 0)),
    "title": ("heading", 1),
}
_WHITESPACE = re.compile(r"[ \t\r\n\f]+")
_FIELD_START = re.compile(r"\w{2,8}：")


def read_html(name: str, source: str) -> Iterator[Block]:
    """Yield the blocks of the page's content. The <title> stands in for a missing <h1>."""
    from selectolax.lexbor import LexborHTMLParser

    _check_nesting(name, source)
    tree, lowered = LexborHTMLParser(source), source.lower()
    hidden = [node for node in tree.css("[style]") if _HIDDEN_STYLE.search(node.attributes["style"] or "")]
    # An element whose end tag is missing encloses the content that follows it.
    unclosed_tags = {x for x in ("nav", "footer", "aside") if lowered.count(f"<{x}") > lowered.count(f"</{x}")}
    for node in *hidden, *(x for x in tree.css(_SKIPPED_SELECTOR) if x.tag not in unclosed_tags):
        if node.tag not in ("html", "body"):  # a page that hides itself until its script has run
            node.decompose(recursive=False)
    if has_heading := bool(tree.css_first("h1")):
        tree.strip_tags(["title"])
    return readers.number_elements(name, _apply_context(_walk_tree(tree.root), has_heading))


def _check_nesting(name: str, source: str) -> None:
    """Refuse a page whose unclosed elements would exhaust the parser's time or memory."""
    open_tags: list[str] = []  # innermost first
    unclosed_formatting_counts, formatting_tags, reopened_count = Counter[str](), set[str](), 0
    for match in _TAG.finditer(source):
        tag, is_end_tag = (match[2] or "").lower(), bool(match[1])
        if not tag or _VOID_TAG.fullmatch(tag):
            continue
        _update_open_tags(open_tags, tag, is_end_tag)
        if tag in _FORMATTING_TAGS:
            unclosed_formatting_counts[tag] = max(unclosed_formatting_counts[tag] + (-1 if is_end_tag else 1), 0)
            formatting_tags.add(match[0])
        elif (unclosed_count := unclosed_formatting_counts.total()) > 8 and _BLOCK_TAG.fullmatch(tag):
            reopened_count += min(unclosed_count, 3 * len(formatting_tags))  # at most 3 identical ones are reopened
        if (is_too_deep := len(open_tags) > MAX_NESTING) or reopened_count > MAX_REOPENED_ELEMENTS:
            location = SourceLocation(name, source.count("\n", 0, match.start()) + 1)
            limit = f"{MAX_NESTING:,} levels" if is_too_deep else f"{MAX_REOPENED_ELEMENTS:,} copies"
            raise RowError(location, f"unclosed elements are past the limit of {limit}. Close them.")


def _update_open_tags(open_tags: list[str], tag: str, is_end_tag: bool) -> None:
    """Approximate the parser's stack: the end of a block, explicit or implied by a sibling, closes its descendants."""
    if (is_end_tag or _OPTIONAL_END_TAG.fullmatch(tag)) and tag in open_tags:
        index = open_tags.index(tag)
        if is_end_tag:
            del open_tags[0 if _BLOCK_TAG.fullmatch(tag) else index : index + 1]
        elif not any(_BLOCK_TAG.fullmatch(x) and not _OPTIONAL_END_TAG.fullmatch(x) for x in open_tags[:index]):
            del open_tags[: index + 1]
    if not is_end_tag:
        open_tags.insert(0, tag)


def _walk_tree(root: Any) -> Iterator[tuple[str, Element]]:
    """Yield each paragraph with its nearest enclosing tag of `_ROLES`, and each table row."""
    parts: list[str] = []
    row_spans: dict[int, tuple[int, str]] = {}
    # An explicit stack, because the depth can exceed the recursion limit. None marks the end of a block.
    stack: list[tuple[Any, str]] = [(None, "td"), (root, "td")]
    while stack:
        node, role = stack.pop()
        tag = "p" if node is None else node.tag or ""
        if is_block := bool(_BLOCK_TAG.fullmatch(tag)):
            # The text of an item before its nested list is that list's heading or lead-in.
            kind, level = _ROLES["ul" if tag in ("ul", "ol") else role]
            yield from ((role, (text, kind, level)) for text in _split_paragraphs("".join(parts)))
            parts.clear()
        if tag == "table":
            row_spans.clear()
            yield tag, ("", "paragraph", 0)  # separates adjacent tables
        if tag == "br":
            parts.append("\0")  # the parser removes NUL from text
        elif tag == "-text":
            _append_text(parts, node, role)
        elif tag == "tr" and not node.css_first("table, h1, h2, h3, h4, h5, h6"):  # any other row is page layout
            yield tag, _read_row(node, row_spans)
        elif node is not None:
            role = tag if tag in _ROLES else role
            stack += [(None, role)] * is_block + [(child, role) for child in node.iter(include_text=True)][::-1]


def _append_text(parts: list[str], node: Any, role: str) -> None:
    """Append a text node to its paragraph. A form is often <span> elements that only a style sheet separates."""
    text, parent = node.text_content.replace("\n", "\0" if role == "pre" else "\n"), node.parent
    if _FIELD_START.match(text) and any(map(_FIELD_START.match, parts[-2:])):
        parts.append("\0")
    elif parent.tag == "span" and text[:1].isalnum() and len(parts) < 4 and is_attribute(key := "".join(parts)):
        is_prose = "。" in parent.parent.text()  # editors split sentences into <span> elements too
        parts[:] = [key] if is_prose else [key.strip().removesuffix("："), "："]
    parts.append(readers.format_superscript(text) if parent.tag == "sup" else text)


def _read_row(row: Any, row_spans: dict[int, tuple[int, str]]) -> list[str]:
    """Return the cells of a <tr>. `row_spans` has the remaining row count and the text of each merged cell above."""
    cells: list[str] = []
    nodes = [child for child in row.iter() if child.tag in ("td", "th")]
    has_values = any(x.tag == "td" and x.child for x in dropwhile(lambda x: x.tag == "td", nodes))
    for node in *nodes, None:
        while (span := row_spans.get(len(cells))) and span[0] > 0:
            row_spans[len(cells)] = span[0] - 1, span[1]
            cells.append(span[1])
        if node is not None:
            text = "\n".join(element[0] for _, element in _walk_tree(node))
            if node.tag == "th" and text and has_values:
                text = text.rstrip("：:") + "："  # marks a key
            sizes = [(node.attributes.get(attribute) or "").strip() for attribute in ("rowspan", "colspan")]
            row_count, column_count = (int(size[:6]) if size.isdecimal() else 1 for size in sizes)
            for cell in readers.repeat_cell(text, column_count):
                if len(cells) < readers.MAX_MERGED_COLUMNS:
                    row_spans[len(cells)] = row_count - 1, cell if len(cell) <= readers.MAX_MERGED_LENGTH else ""
                cells.append(cell)
    return cells


def _apply_context(elements: Iterator[tuple[str, Element]], is_before_title: bool) -> Iterator[Element]:
    """Turn each <dd> into a field of its <dt>, and a site's name above the <h1> into an item, which is no title."""
    key = ""
    for (role, element), (next_role, _) in pairwise(chain(elements, [("", [])])):
        is_before_title &= role != "h1"
        if is_before_title and role == "td" and len(element[0]) <= 20:
            yield element[0], "item", 0
        elif role == "dt" and next_role == "dd" and len(element[0]) <= readers.MAX_MERGED_LENGTH:
            key = element[0]
        elif role == "dd" and key:
            yield from ((format_field(key, line), "field", 0) for line in remove_line_wraps(element[0]).split("\n"))
        else:
            key = ""
            yield element


def _split_paragraphs(text: str) -> list[str]:
    """Collapse whitespace as CSS does, and split at blank lines. NUL stands for a forced line break."""

    def collapse_whitespace(match: re.Match[str]) -> str:
        left, right = text[max(match.start() - 1, 0) : match.start()], text[match.end() : match.end() + 1]
        return " " if "\n" not in match[0] or (left + right).isascii() else get_wrap_separator(left, right)

    if not text.strip():
        return []
    lines = (line.strip() for line in _WHITESPACE.sub(collapse_whitespace, text).split("\0"))
    return [paragraph.strip() for paragraph in "\n".join(lines).split("\n\n") if paragraph.strip()]
