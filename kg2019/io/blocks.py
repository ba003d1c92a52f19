"""The document model that every document reader yields, and the inference of structure from unmarked text."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Literal, NamedTuple

from kg2019.errors import SourceLocation

type BlockKind = Literal["heading", "paragraph", "item", "field", "row"]
type TableRow = tuple[SourceLocation, list[str]]

_NUMERAL = "[一二三四五六七八九十]{1,3}"
# In order of heading level. All rank below the 6 levels that markup can state.
_HEADING_MARKER = re.compile(
    rf"(第(?:{_NUMERAL}|\d+)(?:[章节]|部分))|({_NUMERAL}[、．.]|【(?=[^】]+】$))|([（(]{_NUMERAL}[）)])|(\d\d?[.、])"
)
_MARKED_LEVEL, _UNMARKED_LEVEL = 6, 11
_BULLET = re.compile(r"(?:[•●○■□◆◇▪►★·\uf0b7]|[-*–]\s|\d\d?[.、．)）](?!\d)|[（(]\d\d?[）)])\s*(?=\S)")
_KEY = r"(?:\w(?:\s{1,4}\w){1,3}|[^\s，。！？；：:“”《》|｜]{1,12})"  # letter-spaced keys are common in forms
_FIELD = re.compile(rf"({_KEY})\s*(?:：|(?<!\d):(?!//))\s*(?=\S)")
_FIELD_SEPARATOR = re.compile(r"(?<=[^\s：:])(?:\s{0,9}[|｜]\s{0,9}|\s{1,40})(?=[^\W\d]{2,8}：|\w\s{1,4}\w：)")
_SHORT_LINE = re.compile(r"[^，。！？；\n]{0,49}[^，。！？；：:,.;!?、\n]")
_NAME_LINE = re.compile(r"[^\s\d]{1,15}|《[^》]+》\S{0,8}")


class Block(NamedTuple):
    """A unit of a document. The text of a field is `key：value`, and of a table row `header：cell；header：cell`."""

    location: SourceLocation
    text: str
    kind: BlockKind = "paragraph"
    level: int = 0  # of a heading; 1 is the outermost


def classify_blocks(blocks: Iterable[Block]) -> Iterator[Block]:
    """Recognize the headings, list items and fields among the paragraphs, for text whose format does not mark them."""
    previous = None
    for block, following in pairwise(chain(chain.from_iterable(map(_split_block, blocks)), [None])):
        assert block is not None
        if block.kind == "paragraph" and _SHORT_LINE.fullmatch(block.text):
            block = _classify_short_line(block, previous, following)
        if block.kind == "paragraph" and (bullet := _BULLET.match(block.text)):
            block = block._replace(text=block.text[bullet.end() :], kind="item")
        yield (previous := block)


def _split_block(block: Block) -> Iterator[Block]:
    """Yield the fields of `block`, or else `block`."""
    text = block.text[bullet.end() :] if (bullet := _BULLET.match(block.text)) else block.text
    if block.kind not in ("paragraph", "item") or not _FIELD.match(text) or _HEADING_MARKER.match(text):
        yield block
        return
    for part in _FIELD_SEPARATOR.split(text):
        field = _FIELD.match(part)
        yield Block(block.location, format_field(field[1], part[field.end() :]) if field else part, "field")


def _classify_short_line(block: Block, previous: Block | None, following: Block | None) -> Block:
    marker = _HEADING_MARKER.match(block.text)
    is_before_prose = following and following.kind == "paragraph" and not _SHORT_LINE.fullmatch(following.text)
    if _BULLET.match(block.text):
        if not (marker and following and (is_before_prose or following.kind == "field")):
            return block
    elif not marker and previous is None and following:
        return block._replace(kind="heading", level=1)
    if marker:
        return block._replace(kind="heading", level=_MARKED_LEVEL + (marker.lastindex or 0))
    is_in_list = previous and previous.kind in ("heading", "item")
    is_before_name = following and following.kind == "paragraph" and _NAME_LINE.fullmatch(following.text)
    if following and following.kind != "heading" and _NAME_LINE.fullmatch(block.text):
        if not (is_in_list and is_before_name):
            return block._replace(kind="heading", level=_UNMARKED_LEVEL)
    return block._replace(kind="item") if is_in_list else block


def format_field(key: str, value: str) -> str:
    """Return `key：value`, without the padding that aligns the keys of a form, or `value` if `key` is empty."""
    key = re.sub(r"(?<![ -~])\s+(?![ -~])", "", key).strip().rstrip("：:")
    return f"{key}：{value}" if key else value


def convert_table(rows: Iterable[TableRow]) -> Iterator[Block]:
    """Yield the blocks of a table whose first row is its header. A merged cell is repeated in `rows`."""
    header = None
    for location, cells in rows:
        if header is None:
            header = cells
        else:
            yield Block(location, "；".join(format_field(*x) for x in zip(header, cells, strict=False) if x[1]), "row")
