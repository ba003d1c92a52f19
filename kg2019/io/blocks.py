"""The document model that every document reader yields, and the inference of structure that is not marked up."""

import re
from collections.abc import Iterable, Iterator
from itertools import batched, chain, compress, groupby, pairwise, zip_longest
from typing import Literal, NamedTuple

from kg2019.errors import SourceLocation
from kg2019.text.whitespace import ends_sentence, remove_line_wraps

type BlockKind = Literal["heading", "paragraph", "item", "field", "row", "start", "error"]
type TableRow = tuple[SourceLocation, list[str]]

_NUMERAL = "[一二三四五六七八九十]{1,3}"
# One group per heading level. All rank below the 6 levels that markup can state, and above a heading with no marker.
HEADING_MARKER = re.compile(
    rf"(第(?:{_NUMERAL}|\d+)(?:[章节]|部分))|({_NUMERAL}[、．.]|【(?=[^】]+】$))|([（(]{_NUMERAL}[）)])"
    r"|(\d\d?[.、](?!\d))|(\d\d?(?:\.\d\d?)+\s)"
)
MAX_MARKUP_LEVEL, UNMARKED_LEVEL = 6, 12
PRONOUN = re.compile(r"(?:[^，。]{0,12}，)?(?:[他她其该]|本?公司)")  # at the start of a sentence
_BULLET = re.compile(r"(?:[•●○■□◆◇▪►★·\uf0b7]|[-*–]\s|\d\d?[.、．)）](?!\d)|[（(]\d\d?[）)])\s*(?=\S)")
_KEY = re.compile(r"\w(?:\s{1,4}\w){1,3}|[^\s\d，。！？；：:“”《》|｜][^\s，。！？；：:“”《》|｜]{0,11}")
_FIELD = re.compile(rf"({_KEY.pattern})\s*(?:：|(?<![!-~]):|:\s)\s*(?=\S)")
_FIELD_SEPARATOR = re.compile(
    r"(?<=[^\s：:])(?:\s{0,9}[|｜]\s{0,9}|\s{1,40})(?=[^\W\d]{2,8}：|[^\W!-~]{2,8}:|\w\s{1,4}\w：)"
)
_WIKI_HEADING = re.compile(r"(#{1,6}(?= )|={2,6}+) ?([^=#]{1,50}?) ?=*")
_RULE = re.compile(r"[-=_—─━|+: ]{3,}")
_CELL_SEPARATOR = re.compile(r" *[\t|｜] *|\s{2,}|\u3000")
_TABLE_BATCH_ROWS = 1000
_TRIGRAM = re.compile(r"(?=([^\W!-~]{3}))")
_MIN_COHESION_LINES = 20  # a shorter sample does not distinguish a document from unrelated sentences
_SHORT_LINE = re.compile(r"[^，。！？；]{0,49}[^，。！？；：:,.;!?、]")
_NAME = re.compile(r"[^\s\d]{1,8}|《[^》]+》")
_UNMARKED_HEADING = re.compile(r"[^\s\d]{1,20}|《[^》]+》\S{0,8}")
_HEADER_CELL = re.compile(r"(?!\d)[^，。《》]{0,20}")
_ROLE = re.compile(".{0,5}(?:导演|主演|编剧|作者|歌手|创始人|董事长)")  # an attribute name that can also be a value
# Common attribute names, which show whether a table has its keys in a row or in a column.
_ATTRIBUTE = re.compile(
    r".*：|.{0,5}(?:[姓文本别原片书曲剧]名|[名简全]称|性别|民族|[国祖]籍|籍贯|日期|时间|年[月份龄]|[生产在]地|地[点址区]|职[业务位]"
    rf"|作[词曲品]|类[型别]|电话|资本|[院学]校|学历|专业|单位|关系|面积|人口|总部|身高|角色|备注)|出版社|{_ROLE.pattern}"
)


class Block(NamedTuple):
    """A unit of a document. The text of a field is `key：value`, and of a table row `header：cell；header：cell`."""

    location: SourceLocation
    text: str  # of an error: its message
    kind: BlockKind = "paragraph"
    level: int = 0  # of a heading; 1 is the outermost


def classify_blocks(blocks: Iterable[Block]) -> Iterator[Block]:
    """Split paragraphs into their lines, and recognize the headings, list items and fields among those."""
    lines, previous = _convert_aligned_lines(chain.from_iterable(map(_split_lines, blocks))), None
    for block, following in pairwise(chain(chain.from_iterable(map(_split_fields, lines)), [None])):
        assert block is not None
        if block.kind in ("paragraph", "item") and following and (level := _infer_level(block, previous, following)):
            block = block._replace(kind="heading", level=level)
        elif block.kind == "paragraph" and (bullet := _BULLET.match(block.text)):
            block = block._replace(text=block.text[bullet.end() :], kind="item")
        elif _is_short_line(block) and previous and _is_list_context(previous):
            block = block._replace(kind="item")
        yield (previous := block)


def has_structure(lines: Iterable[str]) -> bool:
    """Return whether the lines of a plain text are a document, and not independent sentences.

    Two headings, two adjacent fields or a table suffice if 1 line in 8 is such a marker. Punctuated, cohesive prose
    needs only a numbered heading, or else a title and a heading, a paragraph of two sentences or a pronoun.
    """
    texts = list(filter(None, map(str.strip, lines)))
    is_short = [bool(_SHORT_LINE.fullmatch(text.rstrip("："))) for text in texts]
    prose = [text for index, text in enumerate(texts) if index and not is_short[index]]
    blocks = list(classify_blocks(Block(SourceLocation("", index), text) for index, text in enumerate(texts)))
    headings = [x for x in blocks if x.kind == "heading" and (_NAME.fullmatch(x.text) or HEADING_MARKER.match(x.text))]
    fields = [x for x in blocks if (x.kind in ("field", "row") or x.text.endswith("：")) and is_short[x.location.line]]
    marker_indices = {block.location.line for block in headings + fields}
    has_form = any(x.location.line - 1 in marker_indices for x in fields) or any(x.kind == "row" for x in blocks)
    has_sections = len(headings) > 1 and bool(prose or any(x.level < UNMARKED_LEVEL for x in headings[1:]))
    if (has_form or has_sections) and 8 * len(marker_indices) >= len(texts):
        return True
    if 3 * sum(map(ends_sentence, prose)) <= 2 * len(prose) or not _is_cohesive(prose):
        return False
    has_title = len(texts[0]) <= 50 and not ends_sentence(texts[0])
    is_continuous = headings or has_form or any("。" in text[:-2] or PRONOUN.match(text) for text in prose)
    return bool(has_title and is_continuous) or any(HEADING_MARKER.match(heading.text) for heading in headings)


def _is_cohesive(lines: list[str]) -> bool:
    """Return whether 1 line in 5 opens with a pronoun or shares a trigram with the previous line, if there are many."""
    trigrams = pairwise(set(_TRIGRAM.findall(line)) for line in lines)
    links = [bool(PRONOUN.match(line) or left & right) for line, (left, right) in zip(lines[1:], trigrams, strict=True)]
    return len(lines) < _MIN_COHESION_LINES or 5 * sum(links) >= len(links)


def _split_lines(block: Block) -> Iterator[Block]:
    """Yield each line of a paragraph or list item, without hard wraps and horizontal rules."""
    if block.kind not in ("paragraph", "item"):
        yield block
        return
    lines = remove_line_wraps(block.text).split("\n") if "\n" in block.text else [block.text]
    for line in map(str.strip, lines):
        if heading := _WIKI_HEADING.fullmatch(line):
            yield Block(block.location, heading[2], "heading", len(heading[1]))
        elif line and not _RULE.fullmatch(line):
            yield Block(block.location, line, block.kind)


def _convert_aligned_lines(lines: Iterable[Block]) -> Iterator[Block]:
    """Convert the tables that are typed with tabs, bars or spaces. The first line must name attributes."""
    for cell_count, group in groupby(((line, _split_cells(line)) for line in lines), lambda pair: len(pair[1])):
        first_line, first_cells = next(pairs := iter(group))
        if cell_count < 2 or not (is_attribute(first_cells[0]) or sum(map(is_attribute, first_cells)) > 1):
            yield from chain([first_line], (line for line, _ in pairs))
            continue
        batches = batched(((line.location, cells) for line, cells in pairs), _TABLE_BATCH_ROWS, strict=False)
        for batch in chain([next(batches, ())], batches):
            yield from convert_table([(first_line.location, first_cells), *batch])


def _split_cells(line: Block) -> list[str]:
    if line.kind != "paragraph" or len(line.text) > 200 or "：" in line.text or "。" in line.text:
        return []
    if len(cells := _CELL_SEPARATOR.split(line.text.strip("| "))) > 1:
        return cells
    words = line.text.split()
    is_field = len(words) > 2 and is_attribute(words[0]) and not is_attribute(words[1])
    return line.text.split(maxsplit=1) if is_field else words


def _split_fields(block: Block) -> Iterator[Block]:
    """Yield each field of a line, or else the line."""
    text = block.text[bullet.end() :] if (bullet := _BULLET.match(block.text)) else block.text
    if block.kind not in ("paragraph", "item") or HEADING_MARKER.match(text) or not (first := _FIELD.match(text)):
        yield block
        return
    value, *others = _FIELD_SEPARATOR.split(text[first.end() :])
    for part in first[0] + value, *others:
        field = _FIELD.match(part)
        yield Block(block.location, format_field(field[1], part[field.end() :]) if field else part, "field")


def _infer_level(block: Block, previous: Block | None, following: Block) -> int:
    """Return the heading level of a line, judged by its marker and its neighbours, or 0 if it is no heading."""
    text, marker = block.text, HEADING_MARKER.match(block.text)
    if not _SHORT_LINE.fullmatch(text.removesuffix("：") if marker else text):
        return 0
    level = MAX_MARKUP_LEVEL + (marker.lastindex or 0) if marker else UNMARKED_LEVEL
    is_in_list = previous is not None and _is_list_context(previous) and previous.level != 1
    is_before_short_line = _is_short_line(following)
    if block.kind == "item" or _BULLET.match(text):  # a list of one item is a numbered heading
        is_first_item = previous is None or previous.kind != "item"
        is_last_item = following.kind in ("paragraph", "field") and not _BULLET.match(following.text)
        return (
            level if is_first_item and is_last_item and not is_before_short_line and (marker or not is_in_list) else 0
        )
    if marker:
        return level
    if previous is None:  # the title, unless the document is a list of unpunctuated sentences
        is_sentence = is_before_short_line and not _NAME.fullmatch(text) and not _NAME.fullmatch(following.text)
        return 0 if is_sentence and not HEADING_MARKER.match(following.text) else 1
    if previous.kind != "heading" and previous.text.endswith("：") and not is_attribute(text):
        return 0  # the value of the key above it
    if not is_before_short_line:  # a heading of the prose, fields or list below it
        return level if following.kind != "heading" and _UNMARKED_HEADING.fullmatch(text) else 0
    is_key = is_attribute(text) and not (previous.kind == "heading" and is_attribute(previous.text))
    is_item = is_in_list and (_NAME.fullmatch(following.text) or HEADING_MARKER.match(following.text))
    return level if _NAME.fullmatch(text) and (is_key or not is_item) else 0


def _is_short_line(block: Block) -> bool:
    return block.kind == "paragraph" and bool(_SHORT_LINE.fullmatch(block.text)) and not _BULLET.match(block.text)


def _is_list_context(previous: Block) -> bool:
    return previous.kind in ("heading", "item") or previous.text.endswith(("：", ":"))


def convert_table(rows: Iterable[TableRow]) -> Iterator[Block]:
    """Yield the blocks of a table: records under a header, keys and values, or a form that has sections of both.

    A merged cell is repeated in `rows`. A cell that ends in a colon is a key.
    """
    rows = [row for row in rows if any(row[1])]
    collapsed_rows = [[cell for cell, _ in groupby(row)] for _, row in rows]
    header, header_index, is_first_row = list[str](), 0, True
    unused_headers: dict[str, SourceLocation] = {}  # a header above empty cells only is in no record
    for index, ((location, row), cells) in enumerate(zip(rows, collapsed_rows, strict=True)):
        if len(cells) == 1:  # a caption or a section title
            yield Block(location, cells[0])
            continue
        keys, extra_cell_count = cells[:-1:2], len(cells) - len(collapsed_rows[header_index])
        is_subheader = bool(header) and header_index == index - 1 and extra_cell_count > 0
        if _is_header(cells, collapsed_rows[index + 1 : index + 6], is_first_row or is_subheader):
            header, header_index = row, index
            unused_headers |= dict.fromkeys(filter(None, row), location)
        elif header and not (extra_cell_count and all(map(is_attribute, keys))):  # a record, until a form resumes
            for key in compress(header, row):
                unused_headers.pop(key, None)
            yield Block(location, _format_record(header, row), "row")
        elif all(_KEY.fullmatch(x.rstrip("：:")) for x in keys) and (len(cells) % 2 == 0 or is_attribute(keys[0])):
            header = []  # keys alternate with values
            for key, value in zip_longest(cells[::2], cells[1::2], fillvalue=""):
                lines = remove_line_wraps(value).split("\n")
                yield from (Block(location, format_field(key, x) if x else key, "field") for x in lines if key or x)
        elif "\n".join([*cells, ""]).count("。\n") > 1:  # a layout table, which holds several paragraphs
            yield from (Block(location, cell) for cell in cells)
        else:
            yield Block(location, " ".join(filter(None, cells)), "item")
        is_first_row = False
    yield from (Block(location, text, "field") for text, location in unused_headers.items())


def _format_record(header: list[str], row: list[str]) -> str:
    """Return `header：cell；…`. Cells of prose come last, so that the others share a sentence with the name cell."""
    pairs = dict.fromkeys((key, cell) for key, cell in zip_longest(header[: len(row)], row, fillvalue="") if cell)
    texts = (format_field("" if key == cell else key, cell.rstrip("：") or cell) for key, cell in pairs)
    return re.sub(r"(?<=[，。；、：])\n", "", "；".join(sorted(texts, key=lambda x: "。" in x))).replace("\n", "、")


def _is_header(cells: list[str], following_rows: list[list[str]], is_expected: bool) -> bool:
    """Return whether `cells` name the columns below. Past the first row (`is_expected`), most must be attributes."""
    if not all(map(_HEADER_CELL.fullmatch, cells)):
        return False
    is_key = [is_attribute(cell) and not _ROLE.fullmatch(cell) for cell in cells]
    if len(cells) > 2 and any(is_key[1::2]) and any(is_key[::2]):
        return is_expected or 2 * sum(is_key) > len(cells)
    has_key_column = any(is_attribute(x[0].rstrip("：")) for x in following_rows if len(x) > 1 and x[0] != cells[0])
    is_field = cells[0].endswith("：") or not following_rows or (has_key_column and len(cells) != 3)
    return is_expected and not is_field


def is_attribute(text: str) -> bool:
    """Return whether `text` is a common attribute name, or ends in a colon."""
    return bool(_ATTRIBUTE.fullmatch("".join(text[:30].split())))


def format_field(key: str, value: str) -> str:
    """Return `key：value`, without the padding that aligns the keys of a form, or `value` if `key` is empty."""
    key = re.sub(r"(?<![!-~\s])\s++(?![!-~])", "", key).rstrip("：:")
    return f"{key}：{value}" if key else value
