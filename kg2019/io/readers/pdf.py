"""Reads the text layer of a PDF one page at a time, and joins its lines into paragraphs by their geometry."""

import logging
import os
import re
import threading
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple

from kg2019.errors import RowError, SourceLocation
from kg2019.io.readers import Paragraph
from kg2019.io.readers.archive import check_size, report_corruption
from kg2019.text.whitespace import ends_sentence, get_wrap_separator

log = logging.getLogger(__name__)
MAX_STREAM_BYTES = 100_000_000
_STREAM_START = re.compile(rb"(?<!end)stream\r?\n")
_SCAN_BYTES = 1 << 20
_PDFIUM_LOCK = threading.RLock()  # PDFium is not thread-safe, even across documents
_PAGES_PER_OPEN = 50  # PDFium caches every parsed object until its document is closed
_MAX_PARAGRAPH_LINES = 200  # past it, the next sentence end closes the paragraph
_PAGE_NUMBER = re.compile(r"[-—–·\s第]*\d+[-—–·\s页頁/共\d]*")
_LIST_MARKER = re.compile(
    r"[•●■◆▪·]|\d{1,2}[.、](?!\d)|[一二三四五六七八九十]+、|[（(][\d一二三四五六七八九十]{1,2}[）)]"
)
# Many PDF writers map a glyph to the radical that shares it. PDFium marks a hyphen at a line end as U+0002.
_CHARACTER_MAP = (
    {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0x2F00, 0x2FD6)}
    | dict(
        zip(
            map(ord, "⺠⻁⻄⻅⻆⻉⻋⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻬⻮⻰⻳"),
            "民虎西见角贝车长门青韦页风飞食马骨鬼鱼鸟卤麦黄齐齿龙龟",
            strict=True,
        )
    )
    | {0: "", 2: "-", 0xFFFE: "-"}
)


class _Line(NamedTuple):
    text: str
    left: float
    right: float
    baseline: float
    size: float  # the height of its font
    is_margin: bool = False  # a running header, a footer or a page number
    is_full: bool = False  # it reaches the right edge of its column
    is_after_gap: bool = False  # the space above it exceeds the line spacing
    is_indented: bool = False


def read_pdf(name: str, stream: BinaryIO) -> Iterator[Paragraph]:
    """Yield each paragraph with the page on which it starts. A paragraph continues across columns and pages."""
    location = SourceLocation(name, unit="page")
    lines: list[_Line] = []
    margin_rows: list[Paragraph] = []  # deferred until the open paragraph ends

    def finish_paragraph() -> list[Paragraph]:
        parts = [get_wrap_separator(previous.text, line.text) + line.text for previous, line in pairwise(lines)]
        paragraphs = [(location, lines[0].text + "".join(parts))] if lines else []
        paragraphs += margin_rows
        lines.clear()
        margin_rows.clear()
        return paragraphs

    for page_location, page_lines in _read_pages(name, stream):
        for line in page_lines:
            if line.is_margin:
                margin_rows.append((page_location, line.text))
                continue
            if not lines or not _continues_paragraph(lines, line):
                yield from finish_paragraph()
                location = page_location
            lines.append(line)
    yield from finish_paragraph()


def _continues_paragraph(lines: Sequence[_Line], line: _Line) -> bool:
    previous = lines[-1]
    if not previous.is_full or line.is_after_gap or not 0.8 * previous.size <= line.size <= 1.25 * previous.size:
        return False
    if ends_sentence(previous.text):
        return not line.is_indented and not _LIST_MARKER.match(line.text) and len(lines) < _MAX_PARAGRAPH_LINES
    return not (_LIST_MARKER.match(line.text) and _LIST_MARKER.match(previous.text))


def _check_stream_sizes(name: str, stream: BinaryIO) -> None:
    """Measure each Flate stream except images, because PDFium decompresses a stream whole."""
    for offset in range(0, stream.seek(0, os.SEEK_END), _SCAN_BYTES):
        stream.seek(offset)
        block = stream.read(_SCAN_BYTES + len(b"stream\r\n"))
        for match in _STREAM_START.finditer(block):
            dictionary = block[max(match.start() - 1000, 0) : match.start()].rpartition(b" obj")[2]
            if re.search(rb"/Subtype\s*/Image", dictionary):
                continue
            stream.seek(offset + match.end())
            decompressor, byte_count = zlib.decompressobj(), 0
            with suppress(zlib.error):
                while not decompressor.eof and (compressed := stream.read(4096)):
                    byte_count += len(decompressor.decompress(compressed))
                    check_size(name, byte_count, MAX_STREAM_BYTES, "one of its streams")


def _read_pages(name: str, stream: BinaryIO) -> Iterator[tuple[SourceLocation, list[_Line]]]:
    import pypdfium2

    _check_stream_sizes(name, stream)
    first_index, page_count, has_text = 0, 1, False
    scanned_pages: list[int] = []
    while first_index < page_count:
        pages = []
        with _PDFIUM_LOCK, report_corruption(name, pypdfium2.PdfiumError), pypdfium2.PdfDocument(stream) as document:
            page_count = len(document)
            for index in range(first_index, min(first_index + _PAGES_PER_OPEN, page_count)):
                with closing(document[index]) as page, closing(page.get_textpage()) as text_page:
                    lines = _classify_lines(list(_extract_lines(text_page)), page.get_bbox())
                    has_body = not all(line.is_margin for line in lines)
                    if not has_body and any(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])):
                        scanned_pages.append(index + 1)
                has_text |= bool(lines)
                pages.append((SourceLocation(name, index + 1, unit="page"), lines))
        yield from pages
        first_index += _PAGES_PER_OPEN
    if not has_text:
        raise RowError(SourceLocation(name), "a scanned PDF, which has no text layer. Run OCR on it first.")
    if scanned_pages:
        message = "%s: %d page(s), starting at page %d, are images with no text layer. Run OCR to read them."
        log.warning(message, name, len(scanned_pages), scanned_pages[0])


def _extract_lines(text_page: Any) -> Iterator[_Line]:
    from pypdfium2.raw import FPDFText_GetUnicode

    # Reading by character keeps string indices equal to PDFium's character indices.
    codes = (FPDFText_GetUnicode(text_page.raw, index) for index in range(text_page.count_chars()))
    characters = "".join(chr(code) if code <= 0x10FFFF else "\ufffd" for code in codes)
    for match in re.finditer(r"\S[^\r\n\x02\ufffe]*[\x02\ufffe]?", characters):
        raw_text = match[0].rstrip()
        first, last = (text_page.get_charbox(match.start() + i, loose=True) for i in (0, len(raw_text) - 1))
        text = raw_text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").translate(_CHARACTER_MAP)
        heights = sorted(
            (box := text_page.get_charbox(match.start() + index, loose=True))[3] - box[1]
            for index in range(0, len(raw_text), len(raw_text) // 5 + 1)
        )
        if text.strip():
            yield _Line(text, first[0], last[2], first[1], heights[len(heights) // 2])


def _classify_lines(lines: list[_Line], page_box: tuple[float, float, float, float]) -> list[_Line]:
    """Set the flags of each line of a page, relative to its neighbours in the same column."""
    _, bottom, _, top = page_box
    classified: list[_Line] = []
    for index, line in enumerate(lines):
        nearby = lines[max(index - 3, 0) : index + 4]
        column = [x for x in nearby if abs(x.left - line.left) <= 3 * line.size]
        left, right = min(x.left for x in column), max(x.right for x in column)
        gaps = [gap for upper, lower in pairwise(nearby) if (gap := upper.baseline - lower.baseline) > line.size / 2]
        max_gap = min(1.3 * min(gaps, default=line.size), 3.5 * line.size)
        # A sentence that ends short of the edge ends its paragraph. Otherwise, allow for a ragged right edge.
        tolerance = line.size if ends_sentence(line.text) else max(2 * line.size, 0.3 * (right - left))
        edge_distance = min(line.baseline - bottom, top - line.baseline) / (top - bottom or 1)
        is_margin = (
            edge_distance < (0.15 if _PAGE_NUMBER.fullmatch(line.text) else 0.08)
            and not ends_sentence(line.text)
            and not any(x is not line and line.size / 2 < abs(x.baseline - line.baseline) <= max_gap for x in nearby)
        )
        classified.append(
            line._replace(
                is_margin=is_margin,
                is_full=line.right >= right - tolerance and line.right - line.left >= 8 * line.size,
                is_after_gap=bool(classified)
                and not classified[-1].is_margin
                and lines[index - 1].baseline - line.baseline > max_gap,
                is_indented=line.left > left + line.size,
            )
        )
    return classified
