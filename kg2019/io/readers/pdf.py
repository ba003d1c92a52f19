"""Reads the text layer of a PDF with PDFium, as positioned runs of text. `pdf_layout` turns those into blocks."""

import ctypes
import logging
import math
import os
import re
import threading
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from kg2019.errors import RowError, SourceLocation
from kg2019.io.blocks import Block
from kg2019.io.readers.archive import check_size, report_corruption
from kg2019.io.readers.pdf_layout import TextRun, build_blocks
from kg2019.text.whitespace import ends_sentence

log = logging.getLogger(__name__)
MAX_STREAM_BYTES = 100_000_000
_STREAM_START = re.compile(rb"(?<!end)stream\r?\n")
_SCAN_BYTES = 1 << 20
_PDFIUM_LOCK = threading.RLock()  # PDFium is not thread-safe, even across documents
_PAGES_PER_OPEN = 50  # PDFium caches every parsed object until its document is closed
PLACEHOLDER_FONT_PATH = Path(__file__).with_name("placeholder.ttf")  # see tools/make_placeholder_font.py
_STANDARD_FONTS = (b"Courier", b"Helvetica", b"Times", b"Symbol", b"ZapfDingbats")  # PDFium has its own copies
_MAX_STAMP_LENGTH = 20  # a page with an image and no more text than this is a scan
_MAX_SKEW = 0.1  # of a right angle; text at a greater slant is a watermark
_RUN = re.compile(r"(?=\S)[^\s\x02\ufffe]*[\x02\ufffe]?")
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


def read_pdf(name: str, stream: BinaryIO) -> Iterator[Block]:
    """Yield each block with the page on which it starts. A paragraph continues across columns and pages."""
    return build_blocks(_read_page_batches(name, stream))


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


@contextmanager
def _substitute_placeholder_font() -> Iterator[None]:
    """Replace the system's fonts, which PDFium uses for unembedded ones, so that the text never depends on them.

    PDFium drops text that has no outline. Every character has one in the placeholder font. Widths come from the PDF.
    """
    from pypdfium2 import raw

    font = PLACEHOLDER_FONT_PATH.read_bytes()

    def map_font(_info: Any, _weight: int, _italic: int, _charset: int, _pitch: int, face: Any, _exact: Any) -> int:
        return 0 if ctypes.string_at(face).startswith(_STANDARD_FONTS) else 1  # a font handle

    def copy_font_data(_info: Any, _handle: int, table: int, buffer: Any, size: int) -> int:
        if not table and size >= len(font):
            ctypes.memmove(buffer, font, len(font))
        return 0 if table else len(font)

    info = raw.FPDF_SYSFONTINFO(version=1)
    info.MapFont, info.GetFontData = type(info.MapFont)(map_font), type(info.GetFontData)(copy_font_data)
    raw.FPDF_SetSystemFontInfo(info)
    try:
        yield
    finally:
        raw.FPDF_SetSystemFontInfo(raw.FPDF_GetDefaultSystemFontInfo())


def _read_page_batches(name: str, stream: BinaryIO) -> Iterator[list[list[TextRun]]]:
    import pypdfium2

    _check_stream_sizes(name, stream)
    first_index, page_count, has_text = 0, 1, False
    unreadable_pages: list[int] = []
    while first_index < page_count:
        pages = []
        with (
            _PDFIUM_LOCK,
            _substitute_placeholder_font(),
            report_corruption(name, pypdfium2.PdfiumError),
            pypdfium2.PdfDocument(stream) as document,
        ):
            page_count = len(document)
            for index in range(first_index, min(first_index + _PAGES_PER_OPEN, page_count)):
                with closing(document[index]) as page, closing(page.get_textpage()) as text_page:
                    runs = _extract_runs(SourceLocation(name, index + 1, unit="page"), page, text_page)
                    if runs is None or _is_scanned(page, runs):
                        unreadable_pages.append(index + 1)
                    else:
                        has_text |= bool(runs)
                    pages.append(runs or [])
        if has_text:
            yield pages
        first_index += _PAGES_PER_OPEN
    if not has_text:
        problem = "a scanned PDF, which has no text layer, or one whose fonts have no Unicode map. Run OCR on it first."
        raise RowError(SourceLocation(name), problem)
    if unreadable_pages:
        message = "%s: %d page(s), starting at page %d, are images or have no Unicode map. Run OCR to read them."
        log.warning(message, name, len(unreadable_pages), unreadable_pages[0])


def _is_scanned(page: Any, runs: list[TextRun]) -> bool:
    """Return whether an image covers half of `page`, whose text is at most a page number or a stamp."""
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    if len(text := "".join(run.text for run in runs)) > _MAX_STAMP_LENGTH or ends_sentence(text):
        return False
    boxes = (image.get_bounds() for image in page.get_objects([FPDF_PAGEOBJ_IMAGE]))
    image_area = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(image_area > (math.prod(page.get_size()) / 2 if text else 0))


def _extract_runs(location: SourceLocation, page: Any, text_page: Any) -> list[TextRun] | None:
    """Return the runs of text between whitespace, or None if the fonts of most of the text have no Unicode map."""
    from pypdfium2 import raw

    handle, characters = text_page.raw, text_page.get_text_range(errors="surrogatepass")
    if len(characters) != text_page.count_chars():  # string indices must equal PDFium's character indices
        codes = (raw.FPDFText_GetUnicode(handle, index) for index in range(text_page.count_chars()))
        characters = "".join(chr(code) if code <= 0x10FFFF else "\ufffd" for code in codes)
    matrix, box, x, y = raw.FS_MATRIX(), raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
    page_box, runs, unmapped = page.get_bbox(), [], ""
    for match in _RUN.finditer(characters):
        start, end = match.span()
        raw.FPDFText_GetMatrix(handle, start, matrix)
        angle = math.atan2(matrix.b, matrix.a) / (math.pi / 2)
        if abs(angle - round(angle)) > _MAX_SKEW or _is_pagination(raw, raw.FPDFText_GetTextObject(handle, start)):
            continue
        if raw.FPDFText_HasUnicodeMapError(handle, start):
            unmapped += match[0]
        text = match[0].encode("utf-16", "surrogatepass").decode("utf-16", "replace").translate(_CHARACTER_MAP)
        if characters[end : end + 1].isspace() and not raw.FPDFText_IsGenerated(handle, end):
            text, end = text + " ", end + 1
        raw.FPDFText_GetCharOrigin(handle, start, x, y)
        raw.FPDFText_GetLooseCharBox(handle, end - 1, box)
        direction = round(angle) % 4
        left, baseline, _, _ = _rotate_box((x.value, y.value, x.value, y.value), direction)
        right = _rotate_box((box.left, box.bottom, box.right, box.top), direction)[2]
        size = abs(raw.FPDFText_GetFontSize(handle, (start + end - 1) // 2)) * math.hypot(matrix.c, matrix.d) or 1
        runs.append(TextRun(location, text, left, right, baseline, size, _rotate_box(page_box, direction)))
    # Without a map, PDFium returns the font's codes. Those are right for a font in ASCII order.
    if (
        2 * len(unmapped) > len("".join(characters.split()))
        and len(re.findall(r"(?a)\W", unmapped)) > len(unmapped) / 4
    ):
        return None
    return [run for run in runs if run.text.strip()]


def _rotate_box(box: tuple[float, float, float, float], direction: int) -> tuple[float, float, float, float]:
    """Return (left, bottom, right, top) in the frame of text that runs `direction` right angles anticlockwise."""
    for _ in range(direction):
        box = box[1], -box[2], box[3], -box[0]
    return box


def _is_pagination(raw: Any, text_object: Any) -> bool:
    """Return whether a tagged PDF marks `text_object` as a header, footer or watermark, which alone have a Subtype."""
    marks = (raw.FPDFPageObj_GetMark(text_object, index) for index in range(raw.FPDFPageObj_CountMarks(text_object)))
    return any(raw.FPDFPageObjMark_GetParamValueType(mark, b"Subtype") == raw.FPDF_OBJECT_NAME for mark in marks)
