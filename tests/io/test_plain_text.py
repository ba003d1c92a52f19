"""Plain text: encodings, lines that resemble other formats, and the --split modes."""

import gzip
import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sample_files import SAMPLES, build_zip, read_texts
from support import SAMPLE_TEXT

from kg2019 import UserError
from kg2019.io import files
from kg2019.io.detection import FileScanner
from kg2019.io.sources import read_rows

FRAGMENTS = ["text", "正文", "内容", "id", " | ", "\t", ",", ";", '"', "[", "]", "{", "}", '{"a": 1}', '{"text": "a"}']
FRAGMENTS += [
    '[{"text": "a"}]',
    "<html>",
    " %PDF-",
    "{\\rtf",
    "PK",
    "GIF89a是一种格式。",
    "# ",
    "\x1b",
    " ",
    "1",
    SAMPLE_TEXT,
]
LINES = st.lists(
    st.sampled_from(FRAGMENTS) | st.text(st.characters(exclude_categories=("Cs", "Cc"), exclude_characters="\ufeff")),
    max_size=4,
).map("".join)
WRAPPED = "　　林远舟，1968年3月5日出生于浙江\n杭州，毕业于复旦大学。\n　　他的妻子是许知夏。\n\n\n简介\n天晴。\n"


def scan_texts(path, split):
    return [(location.line, fields["text"]) for location, fields in FileScanner(["text"], split=split).scan_path(path)]


@given(st.lists(LINES, max_size=8), st.data())
def test_every_non_blank_line_is_a_row(tmp_path_factory, lines, data):
    """One sentence per generated line keeps the file from being a valid table or JSON Lines throughout."""
    lines = data.draw(st.permutations(lines + [SAMPLE_TEXT] * (len(lines) + 1)))
    path = tmp_path_factory.getbasetemp() / "prose.txt"
    path.write_text("\n".join(lines), "utf-8")
    assert read_texts(path) == [line for line in lines if line.strip()]


@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=3).map("".join), max_size=4))
@example(["text\tid", "a\t1"])
@example(['{"text": "a"}', '{"text": "a"}', "正文"])
def test_txt_file_never_loses_a_line(tmp_path_factory, lines):
    """If the file does parse as a table, only its header is not a row."""
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_text("\n".join(lines), "utf-8")
    rows = list(read_rows(path))
    expected = [number for number, line in enumerate(lines, 1) if line.strip()]
    has_header = any(len(row.fields) > 1 for row in rows)
    assert sorted({row.location.line for row in rows}) == expected[has_header:]


@pytest.mark.parametrize("name", ["header_drop.txt", "breadcrumb.txt", "indent.txt", "json_amid.txt"])
@pytest.mark.parametrize("copy_name", ["in.txt", "IN.TXT", "in"])
def test_prose_that_resembles_a_table_or_json(tmp_path, name, copy_name):
    (tmp_path / copy_name).write_bytes((SAMPLES / name).read_bytes())
    assert read_texts(tmp_path / copy_name) == (SAMPLES / name).read_text("utf-8").splitlines()


@pytest.mark.parametrize(
    "content",
    [
        '{"id": 1, "text": "甲"}\n{"id": 2, "text": "乙"}',
        json.dumps([{"id": 1, "text": "甲"}, {"id": 2, "text": "乙"}], indent=1),
        "id\ttext\n1\t甲\n2\t乙",
        "序号,内容\n1,甲\n2,乙",
    ],
)
def test_txt_file_that_is_structured_throughout(tmp_path, content):
    (tmp_path / "in.txt").write_text(content, "utf-8")
    assert read_texts(tmp_path / "in.txt") == ["甲", "乙"]


@pytest.mark.parametrize(("name", "encoding"), [("big5.txt", "big5"), ("bio-big5.txt", "big5")])
def test_legacy_encodings(name, encoding):
    assert read_texts(SAMPLES / name) == (SAMPLES / name).read_text(encoding).splitlines()


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8-sig"])
def test_short_text_in_another_encoding(tmp_path, encoding):
    (tmp_path / "in.txt").write_text("周杰伦", encoding)
    assert read_texts(tmp_path / "in.txt") == ["周杰伦"]


@pytest.mark.parametrize("compress", [bytes, gzip.compress, lambda content: build_zip({"a.txt": content})])
@pytest.mark.parametrize("ascii_size", [65_534, 70_000])
def test_gbk_after_a_long_ascii_prefix(tmp_path, compress, ascii_size):
    (tmp_path / "in.txt").write_bytes(compress(f"{'a' * ascii_size}\n{SAMPLE_TEXT}".encode("gbk")))
    assert read_texts(tmp_path / "in.txt")[1:] == [SAMPLE_TEXT]


@pytest.mark.parametrize("text", ["café", "3·15", "鲁迅", "·", "αβγ", "Привет", "é ü\u00b3"])
def test_short_utf8_is_not_decoded_as_gbk(tmp_path, text):
    (tmp_path / "in.txt").write_text(text, "utf-8")
    assert read_texts(tmp_path / "in.txt") == [text]


def test_split_modes(tmp_path):
    (path := tmp_path / "in.txt").write_text(WRAPPED, "utf-8")
    assert scan_texts(path, "paragraphs") == [
        (1, "林远舟，1968年3月5日出生于浙江杭州，毕业于复旦大学。"),
        (3, "他的妻子是许知夏。"),
        (6, "简介\n天晴。"),
    ]
    assert scan_texts(path, "files") == [(1, WRAPPED.strip("\n"))]
    assert [line for line, _ in scan_texts(path, "lines")] == [1, 2, 3, 6, 7]


@given(st.lists(LINES, max_size=8), st.sampled_from(["paragraphs", "files"]))
def test_split_modes_change_only_whitespace(tmp_path_factory, lines, split):
    path = tmp_path_factory.getbasetemp() / "split.txt"
    path.write_text(content := "\n".join([*lines, SAMPLE_TEXT]), "utf-8")
    assert "".join("".join(text for _, text in scan_texts(path, split)).split()) == "".join(content.split())


def test_paragraph_length_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_CHARACTERS", 10)
    (tmp_path / "in.txt").write_text("abcdef\n" * 5 + "\nok")
    error, (_, fields) = FileScanner(["text"], split="paragraphs").scan_path(tmp_path / "in.txt")
    assert isinstance(error, UserError) and "line 1: longer than 10" in str(error)
    assert fields == {"text": "ok"}


def test_hard_wrap_warning_names_the_option_once(caplog):
    scanner = FileScanner(["text"], split="lines")
    for name in "header_drop.txt", "breadcrumb.txt", "indent.txt":
        list(scanner.scan_path(SAMPLES / name))
    assert not caplog.text
    for _ in range(2):
        list(scanner.scan_path(SAMPLES / "bio-wrapped.txt"))
    assert caplog.text.count("--split paragraphs") == 1
