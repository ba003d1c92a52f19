"""Infers lines, columns, tables, headings and paragraphs from the positions of a PDF's text, in its stored order."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice, pairwise

from kg2019.errors import SourceLocation
from kg2019.io.blocks import Block, convert_table
from kg2019.text.whitespace import ends_sentence, get_wrap_separator, is_mid_clause_break

_MAX_PARAGRAPH_LINES = 200  # past it, the next sentence end closes the paragraph
_MAX_COLUMNS = 50
_FIRST_CJK_CHARACTER = "\u2e80"
_PAGE_NUMBER = re.compile(r"[-—–·\s第]*\d{1,3}(?:[\s页頁]*[/共][\s共]*\d+)?[-—–·\s页頁]*")
_LIST_MARKER = re.compile(
    r"[•●■◆▪·\uf0b7]|\d{1,2}[.、](?!\d)|[一二三四五六七八九十]+、|[（(][\d一二三四五六七八九十]{1,2}[）)]"
)
_HEADING = re.compile(r"[^，。；：]{1,50}")


@dataclass(slots=True)
class TextRun:
    """Text on one baseline: a word, a line or a table row. Lengths are in points, and y increases upwards."""

    location: SourceLocation
    text: str
    left: float
    right: float
    baseline: float
    size: float  # of its font
    page_box: tuple[float, float, float, float]  # left, bottom, right, top
    cells: list[str] = field(default_factory=list)  # of a table row
    is_isolated: bool = False  # no line is within the line spacing above or below it
    is_after_gap: bool = False  # the space above it exceeds the line spacing
    is_indented: bool = False
    is_wrapped: bool = False  # it ends because its column does

    def measure_edge_distance(self) -> float:
        """Return the distance to the top or bottom edge, as a fraction of the page's height."""
        _, bottom, _, top = self.page_box
        return min(self.baseline - bottom, top - self.baseline) / (top - bottom or 1)


def build_blocks(batches: Iterable[list[list[TextRun]]]) -> Iterator[Block]:
    """Yield the blocks of a document, given as batches of pages. Text outside tables is held for one batch only."""
    size_counts = Counter[int]()
    for cell_count, lines in groupby(_read_lines(batches, size_counts), lambda line: len(line.cells)):
        if cell_count:
            header, *rows = [(line.location, line.cells) for line in lines]
            yield from convert_table([header, *(row for row in rows if row[1] != header[1])])  # pages repeat a header
        else:
            yield from (_build_block(paragraph, size_counts) for paragraph in _group_paragraphs(lines))


def _read_lines(batches: Iterable[list[list[TextRun]]], size_counts: Counter[int]) -> Iterator[TextRun]:
    """Yield the lines that are content, and count their characters by font size in `size_counts`.

    A running header, footer or watermark is an isolated line, near an edge or very large, that another page repeats
    apart from its page number.
    """
    previous_keys: list[tuple[str, int]] = []
    for batch in batches:
        lines = [line for runs in batch for line in _measure_spacing(list(_resolve_columns(_merge_runs(runs))))]
        for line in lines:
            size_counts[round(line.size)] += len(line.text)
        body_size = max(size_counts, key=size_counts.__getitem__, default=0)
        keys = {
            index: (re.sub(r"(?<!\d)\d{1,3}(?!\d)", "", line.text), round(line.baseline))
            for index, line in enumerate(lines)
            if line.is_isolated and (line.measure_edge_distance() < 0.1 or line.size > 3 * body_size)
            if not ends_sentence(line.text)
        }
        key_counts, previous_keys = Counter(chain(previous_keys, keys.values())), list(keys.values())
        repeated_indices = {index for index, key in keys.items() if key_counts[key] > 1}
        yield from _mark_wraps([x for i, x in enumerate(lines) if i not in repeated_indices and not _is_page_number(x)])


def _is_page_number(line: TextRun) -> bool:
    max_edge_distance = 0.15 if line.is_isolated else 0.06
    return bool(_PAGE_NUMBER.fullmatch(line.text)) and line.measure_edge_distance() < max_edge_distance


def _merge_runs(runs: list[TextRun]) -> list[TextRun]:
    """Join the runs of a baseline up to a gap as wide as a character, which separates cells or columns."""
    merged = runs[:1]
    for run, lengths in zip(runs[1:], list(pairwise(len(run.text) for run in runs)), strict=True):
        last, is_letter_spaced = merged[-1], lengths == (1, 1)
        max_gap = 4 if _LIST_MARKER.fullmatch(last.text.strip()) else 1.5 if is_letter_spaced else 0.8
        is_same_baseline = abs(run.baseline - last.baseline) < max(run.size, last.size) / 2
        if is_same_baseline and last.left <= run.left < last.right + max_gap * run.size:
            last.size = run.size if len(run.text) > len(last.text) else last.size
            last.text += " " * _is_word_gap(last, run, min(lengths) > 1, is_letter_spaced) + run.text
            last.right = run.right
        else:
            merged.append(run)
    for run in merged:
        run.text = run.text.strip()
    return merged


def _is_word_gap(left: TextRun, right: TextRun, are_words: bool, is_letter_spaced: bool) -> bool:
    """Return whether a gap with no space character separates Latin words, or Chinese words such as two names."""
    boundary = left.text[-1] + right.text[0]
    if max(boundary) < _FIRST_CJK_CHARACTER:
        return boundary[0] != " " and not (is_letter_spaced and max(left.text) >= _FIRST_CJK_CHARACTER)
    return are_words and boundary.isalpha() and right.left - left.right > 0.2 * right.size


def _resolve_columns(runs: list[TextRun]) -> Iterator[TextRun]:
    """Yield lines in reading order. Runs that stand side by side are columns of prose, table rows or one line."""
    start = 0
    while start < len(runs):
        rows = _find_grid(runs, start)
        positions = sorted({position for row in rows for position, _ in row})
        columns = [[run for row in rows for x, run in row if x == position] for position in positions]
        if len(columns) < 2:
            yield runs[start]
            start += 1
        elif all(map(_is_prose, columns)):
            yield from chain.from_iterable(columns)
            start += sum(map(len, columns))
        else:
            while len(dict(rows[-1])) == 1 and len(rows) > 1:  # lines below the table
                rows.pop()
            # A cell's line is wrapped if no character fits between it and the next column, with the cells' padding.
            last_edge = max(max(run.right, run.left + 7 * run.size) for run in columns[-1])
            edges = [*(min(run.left for run in column) for column in columns[1:]), last_edge]
            for column, edge in zip(columns, edges, strict=True):
                for run in column:
                    run.is_wrapped = run.right + 2.5 * run.size > edge
            for row in rows:
                cells = [_join_lines([run for x, run in row if x == position]) for position in positions]
                is_table = len(rows) > 1 and not all("：" in cell[:-1] for cell in cells if cell)  # else fields
                text = "  ".join(filter(None, cells))
                yield replace(row[0][1], text=text, right=row[-1][1].right, cells=cells if is_table else [])
                start += len(row)


def _find_grid(runs: list[TextRun], start: int) -> list[list[tuple[float, TextRun]]]:
    """Return the rows of side-by-side runs that begin at `runs[start]`. Each run is paired with its column's x.

    The grid ends at a run that spans two columns, is far from the last row, or has a larger font.
    """
    first, second = runs[start], runs[min(start + 1, len(runs) - 1)]
    if second.left <= first.right or not -0.5 < (second.baseline - first.baseline) / first.size < 2.5:
        return []
    rows, extents = [[(first.left, first)]], {first.left: (first.left, first.right)}
    for run in islice(runs, start + 1, None):
        (_, row_start), (previous_x, previous) = rows[-1][0], rows[-1][-1]
        x, *others = [x for x, (left, right) in extents.items() if left < run.right and run.left < right] or [run.left]
        is_near = min(y.baseline for _, y in rows[-1]) - 5 * run.size < run.baseline < row_start.baseline + 5 * run.size
        if others or not is_near or run.size > 1.2 * first.size or len(extents) > _MAX_COLUMNS:
            break
        left, right = extents.get(x, (run.left, run.right))
        extents[x] = min(left, run.left), max(right, run.right)
        if x < previous_x or (x == previous_x and previous.baseline - run.baseline > 1.7 * run.size):
            rows.append([])
        rows[-1].append((x, run))
    return rows


def _is_prose(column: list[TextRun]) -> bool:
    is_wide = max(x.right - x.left for x in column) >= 10 * column[0].size
    return is_wide and len(column) > 1 and any(re.search("[，。]|, ", x.text) for x in column)


def _measure_spacing(lines: list[TextRun]) -> list[TextRun]:
    """Set the flags that compare each line of a page with the line spacing around it."""
    drops = [0.0, *(upper.baseline - lower.baseline for upper, lower in pairwise(lines)), 0.0]
    for index, line in enumerate(lines):
        spacing = min((x for x in drops[max(index - 2, 0) : index + 4] if x > line.size / 2), default=line.size)
        max_drop = min(1.3 * spacing, 3.5 * line.size)
        line.is_after_gap = drops[index] > max_drop
        line.is_isolated = not any(line.size / 2 < abs(x) <= max_drop for x in drops[index : index + 2])
    return lines


def _mark_wraps(lines: list[TextRun]) -> list[TextRun]:
    """Mark the lines that fill their column, if a third of those nearby reach the page's margin or break mid-clause."""
    full_indices, evidence = [], dict[int, bool]()
    for index, line in enumerate(lines):
        column = [x for x in lines[max(index - 3, 0) : index + 4] if abs(x.left - line.left) <= 3 * line.size]
        left, right = min(x.left for x in column), max(x.right for x in column)
        line.is_indented, line.is_wrapped = line.left > left + line.size, False
        # A sentence that ends short of the edge ends its paragraph. Otherwise, allow for a ragged right edge.
        is_terminated = ends_sentence(line.text)
        tolerance = 0.9 * line.size if is_terminated else max(2 * line.size, 0.3 * (right - left))
        if line.right >= right - tolerance and line.right - line.left >= 8 * line.size:
            full_indices.append(index)
            page_left, _, page_right, _ = line.page_box
            if page_right - line.right < 0.2 * (page_right - page_left):
                evidence[index] = True
            elif not is_terminated and index + 1 < len(lines):
                evidence[index] = is_mid_clause_break(line.text, lines[index + 1].text)
    for index in full_indices:
        votes = [evidence[i] for i in range(index - 3, index + 4) if i in evidence]
        lines[index].is_wrapped = evidence.get(index) or (any(votes) and 3 * sum(votes) >= len(votes))
    return lines


def _group_paragraphs(lines: Iterable[TextRun]) -> Iterator[list[TextRun]]:
    """Group lines into paragraphs. A footnote that interrupts a sentence follows the sentence's paragraph."""
    paragraph: list[TextRun] = []
    footnotes: list[TextRun] = []
    for line in lines:
        if paragraph and paragraph[-1].is_wrapped and not ends_sentence(paragraph[-1].text):
            if line.is_isolated and line.measure_edge_distance() < 0.09 and line.location != paragraph[-1].location:
                if not line.is_wrapped and not ends_sentence(line.text) and line.size <= paragraph[-1].size:
                    continue  # a running header that appears only once
            elif line.size < 0.95 * paragraph[-1].size and (line.is_after_gap or footnotes):
                footnotes.append(line)
                continue
        if paragraph and not _continues_paragraph(paragraph, line):
            yield paragraph
            yield from _group_paragraphs(footnotes)
            paragraph, footnotes = [], []
        paragraph.append(line)
    if paragraph:
        yield paragraph
        yield from _group_paragraphs(footnotes)


def _continues_paragraph(lines: list[TextRun], line: TextRun) -> bool:
    previous = lines[-1]
    # The gap below a running header does not separate paragraphs.
    is_after_gap = line.is_after_gap and line.location == previous.location
    if not previous.is_wrapped or is_after_gap or not 0.8 * previous.size <= line.size <= 1.25 * previous.size:
        return False
    if ends_sentence(previous.text):
        return not line.is_indented and not _LIST_MARKER.match(line.text) and len(lines) < _MAX_PARAGRAPH_LINES
    return not (_LIST_MARKER.match(line.text) and _LIST_MARKER.match(previous.text))


def _build_block(lines: list[TextRun], size_counts: Counter[int]) -> Block:
    """Return a paragraph, or a heading if its font is larger than the body's. A larger font ranks higher."""
    text, size = _join_lines(lines), round(lines[0].size)
    if size > 1.1 * max(size_counts, key=size_counts.__getitem__) and _HEADING.fullmatch(text):
        return Block(lines[0].location, text, "heading", min(6, sum(x >= size for x in size_counts)))
    return Block(lines[0].location, text)


def _join_lines(lines: list[TextRun]) -> str:
    parts = ((get_wrap_separator(x.text, y.text) if x.is_wrapped else "\n") + y.text for x, y in pairwise(lines))
    return lines[0].text + "".join(parts) if lines else ""
