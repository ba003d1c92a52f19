"""Reads HTML and Markdown as paragraphs of visible text."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from kg2019.errors import RowError, SourceLocation
from kg2019.text.whitespace import get_wrap_separator, remove_line_wraps

MAX_NESTING = 5000  # parsing time is quadratic in the depth
_CONTAINER_TAG = re.compile(r"<(/?)(?:article|blockquote|center|div|[dou]l|section|table)[\s>]", re.IGNORECASE)
HTML_START = re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!doctype\s+html|html)\b", re.IGNORECASE)
_INVISIBLE_TAGS = {"script", "style", "template", "noscript", "iframe", "svg", "rt", "rp"}
_BLOCK_TAG = re.compile(
    r"address|article|aside|blockquote|caption|center|d[dlt]|details|dialog|div|fieldset|figcaption|figure|footer|form"
    r"|h[1-6r]|header|legend|li|main|nav|[ou]l|option|p|pre|section|summary|t[dhr]|table|textarea|title"
)
_WHITESPACE = re.compile(r"[ \t\r\n\f]+")


def read_html(name: str, source: str) -> Iterator[str]:
    """Yield the text of each block element. One <br> is a line break, and two end a paragraph."""
    from selectolax.lexbor import LexborHTMLParser

    depths = accumulate(-1 if match[1] else 1 for match in _CONTAINER_TAG.finditer(source))
    if max(depths, default=0) > MAX_NESTING:
        raise RowError(SourceLocation(name), f"elements are nested past the limit of {MAX_NESTING:,}. Close them.")
    parts: list[str] = []
    # An explicit stack, because the depth can exceed the recursion limit. None marks the end of a block.
    stack: list[tuple[Any, bool]] = [(None, False), (LexborHTMLParser(source).root, False)]
    while stack:
        node, is_preformatted = stack.pop()
        is_block = node is not None and bool(_BLOCK_TAG.fullmatch(node.tag or ""))
        if node is None or is_block:
            yield from _split_block("".join(parts))
            parts.clear()
        if node is None or node.tag in _INVISIBLE_TAGS:
            continue
        if node.is_text_node or node.tag == "br":
            text = node.text_content if node.is_text_node else "\0"  # the parser removes NUL from text
            parts.append(text.replace("\n", "\0") if is_preformatted else text)
        else:
            children = [(child, is_preformatted or node.tag == "pre") for child in node.iter(include_text=True)]
            stack += [(None, False)] * is_block + children[::-1]


def read_markdown(name: str, source: str) -> Iterator[str]:
    """Yield each paragraph, heading, list item, table cell and code block, with hard wraps removed."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("js-default", {"html": True, "breaks": True})
    return map(remove_line_wraps, read_html(name, parser.render(source)))


def _split_block(text: str) -> list[str]:
    """Collapse whitespace as CSS does, and split at blank lines. NUL stands for a forced line break."""

    def collapse_whitespace(match: re.Match[str]) -> str:
        left, right = text[max(match.start() - 1, 0) : match.start()], text[match.end() : match.end() + 1]
        return " " if "\n" not in match[0] or (left + right).isascii() else get_wrap_separator(left, right)

    lines = (line.strip() for line in _WHITESPACE.sub(collapse_whitespace, text).split("\0"))
    return [paragraph.strip() for paragraph in "\n".join(lines).split("\n\n") if paragraph.strip()]
