"""Turns the blocks of a document into rows that stand alone: `TOPIC|LABEL：text`."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, chain, pairwise
from typing import NamedTuple

from kg2019.errors import SourceLocation
from kg2019.io.blocks import HEADING_MARKER, PRONOUN, UNMARKED_LEVEL, Block
from kg2019.text.topic_marks import MAX_TOPIC_LENGTH
from kg2019.types import Span

type TopicFinder = Callable[[Sequence[str]], Sequence[Span | None]]  # the span of each text's own subject

_BATCH_BLOCKS = 1024
_START = Block(SourceLocation(""), "", "start")
_MAX_QUERY_LENGTH = 80
# A topic must not end the row's first sentence.
_TOPIC = re.compile(rf"《[^|\n。！？]{{1,{MAX_TOPIC_LENGTH - 2}}}》|[^|\n。！？!?]{{1,{MAX_TOPIC_LENGTH}}}")
_SENTENCE_OR_NUMBER = re.compile(r"。|：[^《]*\d{4}")
_OPENING = re.compile(
    r"[^。！？]{0,16}[^。！？，]{0,40}[。！？]?"
)  # the first 16 characters, to the end of that clause
_LEAD_IN = re.compile(r"(?:^|[。！？；，])([^。！？；]{1,40})[：:]$")
# The levels of topics other than marked headings. An unmarked name belongs to the unmarked heading above it.
_NAME_LINE_LEVEL, _FIELD_LEVEL, _PARAGRAPH_LEVEL = range(UNMARKED_LEVEL + 1, UNMARKED_LEVEL + 4)


class _Section(NamedTuple):
    level: int
    text: str  # the topic, or else the label of its lists and tables
    is_topic: bool


class _Outline:
    """The sections that enclose the current block, outermost first."""

    def __init__(self) -> None:
        self._sections: list[_Section] = []
        self._lead_in, self._is_after_prose = "", False
        self._record_key = self._record_label = ""  # of the name field that gave the outermost topic

    def format_row(self, block: Block, name: str | None, has_title: bool) -> str:
        """Return the row of `block`, and advance past it.

        `name` is the block's own subject. With `has_title`, a paragraph's subject applies only to dependent blocks.
        """
        level = {"field": _FIELD_LEVEL, "paragraph": _PARAGRAPH_LEVEL}.get(block.kind, block.level)
        level = _NAME_LINE_LEVEL if name and level == UNMARKED_LEVEL else level
        if block.kind == "heading" or name or (block.kind == "paragraph" and has_title and not _is_dependent(block)):
            self._close_sections(level, is_topic=bool(name))
        heading = next((x for x in reversed(self._sections) if x.level < _FIELD_LEVEL), _Section(0, "", False))
        self._lead_in = "" if block.kind == "heading" else self._lead_in
        label = self._lead_in or ("" if heading.is_topic else heading.text)
        key = block.text.partition("：")[0] if block.kind == "field" else ""
        if name and key and key == self._record_key and (label == self._record_label or self._is_after_prose):
            self._sections = [x for x in self._sections if not x.is_topic]  # the next record starts
        topics = [section.text for section in self._sections if section.is_topic]

        body = block.text
        if label and block.kind in ("item", "row"):
            body = f"{label}：{body}"
        elif label and name and block.kind == "heading" and heading.level > 1:  # a list item that has its own section
            body = f"{label}：{_strip_marker(body)}"
        if (lead_in := _LEAD_IN.search(block.text[-42:])) or block.kind not in ("item", "row"):
            self._lead_in = lead_in[1] if lead_in and block.kind != "heading" else ""
        self._is_after_prose = block.kind == "paragraph" and not lead_in

        if name and not topics and block.kind != "heading":
            self._sections.insert(0, _Section(1, name, True))
            self._record_key, self._record_label = key, label
        elif name and key and topics[-1] in name:  # the full form of the topic's name
            self._sections = [x._replace(text=name) if x[1:] == (topics[-1], True) else x for x in self._sections]
        elif name and not any(name.strip("《》") in topic for topic in topics):
            self._sections.append(_Section(level, name, True))
        elif block.kind == "heading":
            own_label = "" if name or len(body) > 50 else _strip_marker(body)  # a year keeps the label above it
            self._sections.append(_Section(level, label if own_label[:4].isdigit() else own_label, False))
        return "|".join([*topics[:1], *topics[1:][-1:], body])

    def _close_sections(self, level: int, is_topic: bool) -> None:
        """End the sections at `level` and deeper. The outermost topic outlasts its generic siblings."""
        first = next((section for section in self._sections if section.is_topic), None)
        is_kept = first and (not is_topic if level == first.level else first.level == _NAME_LINE_LEVEL and level > 1)
        self._sections = [x for x in self._sections if x.level < level or (x is first and is_kept)]


def format_rows(blocks: Iterable[Block], find_topics: TopicFinder | None) -> Iterator[Block]:
    """Yield each classified block with the text of its row. Without `find_topics`, that is its own text.

    Short documents share a batch. A block of the kind "start" precedes each, and is not yielded.
    """
    if not find_topics:
        yield from (block for block in blocks if block.kind != "start")
        return
    outline, has_title = _Outline(), False
    for batch in batched(pairwise(chain(blocks, [_START])), _BATCH_BLOCKS, strict=False):
        names = _find_names([_get_name_query(block) for block, _ in batch], find_topics)
        # A paragraph's subject matters until a heading or field names a topic, and then only before a dependent block.
        openings, title_flags = [], []
        for (block, following), name in zip(batch, names, strict=True):
            title_flags.append(has_title := bool(name) or (has_title and block.kind != "start"))
            is_needed = not has_title or _is_dependent(following)
            opening = _OPENING.match(block.text) if block.kind == "paragraph" and is_needed else None
            openings.append(opening[0] if opening else "")
        subjects = _find_names(openings, find_topics)
        for (block, _), name, subject, is_titled in zip(batch, names, subjects, title_flags, strict=True):
            if block.kind == "start":
                outline = _Outline()
            elif block.kind == "error":
                yield block
            else:
                body = block._replace(text=block.text.replace("|", "｜"))
                yield Block(block.location, outline.format_row(body, name or subject, is_titled), block.kind)


def _is_dependent(block: Block) -> bool:
    """Return whether `block` may refer to the paragraph above. Finding every paragraph's subject would be slow."""
    return block.kind in ("item", "field", "row") or (block.kind == "paragraph" and bool(PRONOUN.match(block.text)))


def _get_name_query(block: Block) -> str:
    """Return the text of a heading or field in which to look for a name, or else an empty string."""
    if block.kind == "heading":
        return _strip_marker(block.text)
    return block.text if block.kind == "field" and not _SENTENCE_OR_NUMBER.search(block.text[:100]) else ""


def _find_names(texts: list[str], find_topics: TopicFinder) -> list[str | None]:
    """Return the subject of each text, with one call for the distinct texts that are short enough to be a name."""
    queries = list(dict.fromkeys(text for text in texts if 0 < len(text) <= _MAX_QUERY_LENGTH))
    spans = find_topics(queries) if queries else ()
    names = {text: text[slice(*span)] for text, span in zip(queries, spans, strict=False) if span}
    return [name if _TOPIC.fullmatch(name := names.get(text, "")) else None for text in texts]


def _strip_marker(heading: str) -> str:
    marker = HEADING_MARKER.match(heading)
    return heading[marker.end() if marker else 0 :].strip(" \u3000】：:")
