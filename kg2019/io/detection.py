"""Chooses the reader for a file from its signature, its suffix and its first lines."""

import logging
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import PurePath
from typing import Any, BinaryIO, cast

from kg2019.errors import RowError, SourceLocation
from kg2019.io.blocks import Block, classify_blocks, has_structure
from kg2019.io.files import BinaryFile, TextFile, build_format_error, decode_file, open_binary
from kg2019.io.outline import TopicFinder, format_rows
from kg2019.io.readers import Entry, archive, csv, html, json, markdown, plain_text, table
from kg2019.text.whitespace import remove_line_wraps
from kg2019.types import PathLike, SplitMode

type _Entries = Iterator[Entry | Block]
log = logging.getLogger(__name__)
_ZIP_SIGNATURES, _OLE_SIGNATURE = (b"PK\x03\x04", b"PK\x05\x06"), b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_PACKAGE_MANIFESTS = {"[Content_Types].xml", "mimetype", "OFD.xml"}  # of zip-based formats such as .pptx and .epub
_MARKUP_READERS = dict.fromkeys((".html", ".htm", ".xhtml", ".shtml"), html.read_html) | dict.fromkeys(
    (".md", ".markdown"), markdown.read_markdown
)
_WORD_TEXT_FORMAT = re.compile(  # Word saves these under the name .doc too
    rb"(?P<RTF>\{\\rtf)|(?P<MHTML>(?:[\w-]+: .*\n|[ \t].*\n)*MIME-Version: )"
    rb"|(?P<WordprocessingML>.{0,3}<\?xml.*\s*<\?mso-application)"
)


@dataclass
class FileScanner:
    """Reads files of any supported format. A line or paragraph of prose becomes `{columns[0]: text}`."""

    columns: Sequence[str]  # a table's header must name one of them
    is_column_required: bool = False  # the user named the column, so the file is not plain text
    is_labelled: bool = False  # a .txt name does not imply prose, and a headerless table yields lists of cells
    split: SplitMode | None = None  # None is "lines", for commands that have no --split option
    find_topics: TopicFinder | None = None  # with it, plain text can be a document, and a document's rows get topics
    has_text_document: bool = field(default=False, init=False)
    _has_logged_hard_wrap: bool = field(default=False, init=False)

    def scan_path(self, *paths: PathLike) -> Iterator[Entry]:
        """Yield each parsed value with its location, or a RowError. An unreadable file yields one RowError."""
        entries = chain.from_iterable(map(self._scan_path, paths))
        for is_document, group in groupby(entries, lambda entry: isinstance(entry, Block)):
            values = cast(Iterator[Any], group)
            yield from map(self._convert_row, format_rows(values, self.find_topics)) if is_document else values

    def _scan_path(self, path: PathLike) -> _Entries:
        try:
            with open_binary(path) as file:
                yield from self._scan_file(file, is_member=False)
        except RowError as error:
            yield error

    def _scan_file(self, file: BinaryFile, is_member: bool) -> _Entries:
        head, suffix = file.stream.peek(), PurePath(file.name.lower().removesuffix(".gz")).suffix
        if head.startswith(_ZIP_SIGNATURES):
            with archive.open_seekable(file) as stream, archive.report_corruption(file.name):
                yield from self._scan_zip(file.name, stream, is_member)
        elif (head.startswith(b"%PDF-") and suffix != ".txt") or (suffix == ".pdf" and b"%PDF-" in head):
            from kg2019.io.readers import pdf  # like docx and excel, imported on first use to shorten start-up

            with archive.open_seekable(file) as stream:
                yield from self._scan_document(file.name, pdf.read_pdf(file.name, stream))
        elif head.startswith(_OLE_SIGNATURE) and suffix in (".xls", ".xlsx", ".et"):
            with archive.open_seekable(file) as stream:
                yield from self._scan_workbook(file.name, stream)
        elif head.startswith(_OLE_SIGNATURE):
            problem = "a legacy (.doc, .ppt, .wps) or password-protected Office file. Save it as .docx, unprotected."
            raise RowError(SourceLocation(file.name), problem)
        elif suffix in (".pdf", ".docx", ".xlsx", ".zip"):
            raise RowError(SourceLocation(file.name), f"not a valid {suffix} file. Save it again, or correct its name.")
        elif suffix != ".txt" and (word_format := _WORD_TEXT_FORMAT.match(head[:2000])):
            raise build_format_error(file.name, word_format.lastgroup)
        else:
            yield from self._scan_text(decode_file(file), suffix)

    def _scan_zip(self, name: str, stream: BinaryIO, is_member: bool) -> _Entries:
        from kg2019.io.readers import docx, excel

        with zipfile.ZipFile(stream) as container:
            archive.check_size(name, sum(x.file_size for x in container.infolist()), archive.MAX_ARCHIVE_BYTES)
            member_names = set(container.namelist())
            if "[Content_Types].xml" in member_names and any(x.startswith("word/document") for x in member_names):
                yield from self._scan_document(name, docx.read_docx(name, container))
            elif any(re.fullmatch(r"xl/workbook\d*\.xml", x) for x in member_names):
                with excel.copy_package(name, container) as package:
                    yield from self._scan_workbook(name, package)
            elif member_names & _PACKAGE_MANIFESTS:
                raise build_format_error(name, None)
            elif is_member:
                raise RowError(SourceLocation(name), "a zip archive inside another. Extract the outer archive first.")
            elif not (members := archive.list_members(container)):
                raise RowError(SourceLocation(name), "a zip archive with no files. Create it again.")
            else:
                for member_name, member in members:
                    try:
                        with archive.open_member(container, member, f"{name}/{member_name}") as file:
                            yield from self._scan_file(file, is_member=True)
                    except RowError as error:
                        yield error

    def _scan_workbook(self, name: str, stream: BinaryIO) -> Iterator[Entry]:
        from kg2019.io.readers import excel

        return excel.read_workbook(name, stream, self._lower_columns, self.is_column_required, self.is_labelled)

    def _scan_text(self, file: TextFile, suffix: str) -> _Entries:
        is_prose_name = suffix in (".txt", ".text") and not self.is_labelled
        is_html = suffix not in (".txt", ".text") and html.HTML_START.match(file.head)
        if read_markup := _MARKUP_READERS.get(suffix, html.read_html if is_html else None):
            return self._scan_document(file.name, read_markup(file.name, file.read_all()))
        if not is_prose_name or self.is_column_required:
            if json.is_document(file.head):
                return json.read_document_items(file)
            if json.is_json_lines(file.head, has_json_suffix=suffix in (".json", ".jsonl", ".ndjson")):
                return _parse_lines(file, json.parse_line)
        elif self.split in ("paragraphs", "files"):
            return self._scan_prose(file)
        elif json.has_text_rows(file.head, columns := self._lower_columns):
            if json.is_document(file.head):
                return json.read_document_items(file)
            return _parse_lines(file, lambda _, line: json.parse_text_row(line, columns) or {self.columns[0]: line})
        is_table = self.is_column_required or suffix in (".csv", ".tsv")
        return self._scan_table(file, "table" if is_table else "prose" if is_prose_name else "unknown", suffix)

    def _scan_table(self, file: TextFile, expected: csv.ExpectedFormat, suffix: str) -> _Entries:
        if layout := csv.find_header(file, self._lower_columns, expected):
            return csv.read_table(file, layout)
        if expected == "prose" or not file.head.strip():
            return self._scan_prose(file)
        # Lines of prose can have equal comma counts, so in a .txt file only tabs are delimiters.
        layout = csv.find_headerless_layout(file, "\t") if suffix == ".txt" else csv.find_headerless_layout(file)
        if self.is_labelled and not self.is_column_required:
            return csv.read_table(file, layout) if layout else self._scan_prose(file)
        has_names = layout and all(len(x) <= 20 and table.COLUMN_NAME.fullmatch(x) for x in layout.cells)
        if expected == "table" or (has_names and "\n" in file.head.strip()):
            first_line = file.head.strip().partition("\n")[0]
            location = SourceLocation(file.name, file.head.count("\n", 0, file.head.index(first_line)) + 1)
            raise table.build_missing_column_error(location, self.columns[0], first_line)
        return self._scan_prose(file)

    def _scan_prose(self, file: TextFile) -> _Entries:
        column = self.columns[0]
        if self.split == "files":
            return iter([(SourceLocation(file.name, 1), {column: file.read_all().strip("\n")})])
        head = "\n".join(file.head.split("\n", 200)[:200])
        if self.find_topics and has_structure(remove_line_wraps(head).split("\n")):
            self.has_text_document = True
            entries = _parse_lines(file, lambda _, line: line, plain_text.read_unwrapped_lines(file))
            return self._scan_document(file.name, map(_build_block, entries))
        if self.split == "lines" and not self._has_logged_hard_wrap and plain_text.is_hard_wrapped(head):
            self._has_logged_hard_wrap = True
            message = "%s looks hard-wrapped, and each line is a row. Add --split paragraphs to join them."
            log.warning(message, file.name)
        lines = plain_text.read_paragraphs(file) if self.split == "paragraphs" else None
        return _parse_lines(file, lambda _, line: {column: line}, lines)

    def _scan_document(self, name: str, blocks: Iterable[Block]) -> _Entries:
        blocks = classify_blocks(_catch_error(blocks))
        if (first_block := next(blocks, None)) is None:
            log.warning("%s contains no text. If its pages are images, run OCR on it first.", name)
        elif self.split == "files":
            rows = list(format_rows(chain([first_block], blocks), None))
            if text := "\n\n".join(row.text for row in rows if row.kind != "error"):
                yield SourceLocation(name, 1, unit="paragraph"), {self.columns[0]: text}
            yield from (self._convert_row(row) for row in rows if row.kind == "error")
        else:
            yield from chain([Block(first_block.location, "", "start"), first_block], blocks)

    def _convert_row(self, row: Block) -> Entry:
        return RowError(row.location, row.text) if row.kind == "error" else (row.location, {self.columns[0]: row.text})

    @property
    def _lower_columns(self) -> list[str]:
        return [column.strip().lower() for column in self.columns]


def _build_block(entry: Entry) -> Block:
    return Block(entry.location, entry.problem, "error") if isinstance(entry, RowError) else Block(*entry)


def _catch_error(blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield a reader's error as its last block, so that the block in `classify_blocks`' lookahead is not lost."""
    try:
        yield from blocks
    except RowError as error:
        yield _build_block(error)


def _parse_lines(
    file: TextFile, parse: Callable[[SourceLocation, str], Any], lines: Iterator[plain_text.Line] | None = None
) -> Iterator[Entry]:
    """Validate and parse each non-blank item of `lines`, which default to the physical lines of `file`."""
    for location, line in lines or file.iter_lines():
        if line.strip():
            try:
                yield location, parse(location, file.validate_text(location, line))
            except RowError as error:
                yield error
