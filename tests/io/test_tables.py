"""Delimited tables, Excel workbooks and zip archives."""

import csv
import gzip
import sys
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_files import SAMPLES, build_pdf, build_sheet, build_workbook, build_zip, read_texts
from support import SAMPLE_TEXT, run_command

from kg2019 import UserError
from kg2019.io.readers import archive, docx, excel, pdf
from kg2019.io.sources import read_rows, scan_values
from kg2019.triples.data.formats import read_records


@pytest.mark.parametrize("name", ["sheet.xlsx", "chinese-header.csv", "input-column.csv", "doccano-export.zip"])
def test_text_column_is_found(name):
    assert read_texts(SAMPLES / name) == ["青禾科技的创始人是林远舟。"]


def test_unquoted_tsv_keeps_its_quotes():
    lines = (SAMPLES / "quote.tsv").read_text("utf-8").splitlines()[1:]
    assert read_texts(SAMPLES / "quote.tsv") == [line.split("\t")[1] for line in lines]
    assert len(lines) == 4


@given(
    st.lists(st.text(st.sampled_from('a 三,"\n'), min_size=1).filter(str.strip), min_size=1, max_size=5), st.booleans()
)
def test_quoted_tsv_round_trip(tmp_path_factory, values, is_text_first):
    path = tmp_path_factory.getbasetemp() / "round-trip.tsv"
    rows = [["id", "text"], *enumerate(values)]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t").writerows(row[::-1] if is_text_first else row for row in rows)
    assert read_texts(path) == values


def test_skipped_title_is_reported(tmp_path, caplog):
    (tmp_path / "in.csv").write_text("```csv\n\nid,text\n1,甲\n```", "utf-8")
    assert read_texts(tmp_path / "in.csv") == ["甲"]
    assert "line 3: this is the header; the 1 non-blank line(s) above it are skipped" in caplog.text


def test_url_under_data_is_not_a_text():
    for entry in scan_values(SAMPLES / "data_url.jsonl", ["text"]):
        with pytest.raises(UserError, match='no string under "text"'):
            read_texts([entry[1]])
    with pytest.raises(UserError, match="is a path or URL"):
        read_texts([{"data": {"url": "http://example.com/1"}}])
    assert read_texts([{"id": 1, "data": {"review": SAMPLE_TEXT}}]) == [SAMPLE_TEXT]


def test_workbook_sheets_titles_numbers_and_merged_cells(tmp_path, caplog):
    rows = [[], [None, "导出"], [None, "年份", "文本"], [None, 1968, "甲"], [], [None, 0.5, "乙"], [None, 7, None]]
    sheets = {"说明": build_sheet([["备注"]]), "一": build_sheet(rows, ["B2:C2", "C6:C7"]), "空": build_sheet([])}
    (tmp_path / "in.xlsx").write_bytes(build_workbook(sheets | {"二": build_sheet([["Text"], ["丙"]])}))
    assert [(row.location.file[-6:], row.location.line, row.fields) for row in read_rows(tmp_path / "in.xlsx")] == [
        ("xlsx/一", 4, {"年份": "1968", "文本": "甲"}),
        ("xlsx/一", 6, {"年份": "0.5", "文本": "乙"}),
        ("xlsx/一", 7, {"年份": "7", "文本": "乙"}),
        ("xlsx/二", 2, {"Text": "丙"}),
    ]
    assert "the sheet '说明' has no column 'text'" in caplog.text


def test_headerless_tables(tmp_path):
    (tmp_path / "one.xlsx").write_bytes(build_workbook({"a": build_sheet([["甲"], ["乙"]])}))
    assert read_texts(tmp_path / "one.xlsx") == ["甲", "乙"]
    (tmp_path / "two.xlsx").write_bytes(build_workbook({"a": build_sheet([["甲", "乙"], ["丙", "丁"]])}))
    (tmp_path / "two.csv").write_text("甲,乙\n\n丙,丁", "utf-8")
    (tmp_path / "two.txt").write_text("甲\t乙\n丙\t丁", "utf-8")
    for name in "two.xlsx", "two.csv", "two.txt":
        rows = scan_values(tmp_path / name, ["text"], is_labelled=True)
        assert [cells for _, cells in rows] == [["甲", "乙"], ["丙", "丁"]]
    for name in "two.xlsx", "two.csv":
        with pytest.raises(UserError, match="line 1: a table with no column 'text'"):
            read_texts(tmp_path / name)


def test_blank_text_column_yields_to_a_filled_one(tmp_path):
    (tmp_path / "in.csv").write_text("text,content\n,甲\n乙,丙", "utf-8")
    assert read_texts(tmp_path / "in.csv") == ["甲", "乙"]
    assert read_texts([{"text": "", "content": " "}]) == [""]


def test_column_name_below_sentences_is_a_text(tmp_path):
    assert read_texts(SAMPLES / "onecol.xlsx")[1:3] == ["《三体》的作者是刘慈欣。", "正文"]
    (tmp_path / "in.csv").write_text(f"{SAMPLE_TEXT}\n正文\n{SAMPLE_TEXT}", "utf-8")
    with pytest.raises(UserError, match="a table with no column 'text'"):
        read_texts(tmp_path / "in.csv")


def test_title_sentence_above_a_single_english_column_is_skipped(tmp_path):
    (tmp_path / "in.csv").write_text(f"说明：本表收录人物简介，请勿外传。\ntext\n{SAMPLE_TEXT}", "utf-8")
    assert read_texts(tmp_path / "in.csv") == [SAMPLE_TEXT]


def test_uncalculated_formula_in_labelled_data_is_an_error_only_in_a_label(tmp_path):
    header = ["text", "subject", "predicate", "object", "count"]
    rows = [header, [SAMPLE_TEXT, "雾港来信", "作者", "岑望舒", 0], [SAMPLE_TEXT, "雾港来信", 0, "岑望舒", 1]]
    sheet = build_sheet(rows).replace("<v>0</v>", "<f>LEN(A2)</f>")
    (tmp_path / "in.xlsx").write_bytes(build_workbook({"a": sheet}))
    records = read_records(tmp_path / "in.xlsx")
    assert next(records).labels[0][:3] == ("雾港来信", "作者", "岑望舒")
    with pytest.raises(UserError, match="line 3: a formula has no saved value"):
        next(records)


def test_uncalculated_formula_is_an_error_only_in_the_text_column(tmp_path):
    first, error, last = scan_values(SAMPLES / "formula.xlsx", ["text"])
    assert (first[0].line, last[0].line) == (2, 4)
    assert "line 3: a formula has no saved value" in str(error)
    sheet = build_sheet([["text", "count"], ["甲", 0]]).replace("<v>0</v>", "<f>LEN(A2)</f>")
    (tmp_path / "in.xlsx").write_bytes(build_workbook({"a": sheet}))
    assert [row.fields for row in read_rows(tmp_path / "in.xlsx")] == [{"text": "甲", "count": ""}]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("date-cell.xlsx", "1968年3月5日"), ("lab-date.xlsx", "1968年3月5日"), ("renamed-workbook.xlsx", "苏州")],
)
def test_labelled_cell_matches_its_text(name, expected):
    ((_, fields),) = scan_values(SAMPLES / name, ["text", "文本"], is_labelled=True)
    assert list(fields.values())[-1] == expected


def test_date_cell_of_an_unlabelled_row_is_iso_formatted():
    assert next(read_rows(SAMPLES / "lab-date.xlsx")).fields["object"] == "1968-03-05"


def test_zip_members_are_read_in_order_and_never_extracted(tmp_path):
    members = {
        "b/1.docx": (SAMPLES / "bio.docx").read_bytes(),
        "a.txt.gz": gzip.compress("甲".encode()),
        "../escaped.txt": "乙",
        "__MACOSX/a.txt": b"\0\1",
        "b/.DS_Store": b"\0\1",
    }
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.zip").write_bytes(build_zip(members))
    names = [row.location.file.partition("a.zip/")[2] for row in read_rows(tmp_path / "in")]
    assert names == ["../escaped.txt", "a.txt.gz", "b/1.docx"]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.zip", "in"]


def test_zip_member_name_in_gbk(tmp_path):
    name = "公司年度报告".encode("gbk")
    (tmp_path / "in.zip").write_bytes(build_zip({"x" * len(name): "甲"}).replace(b"x" * len(name), name))
    assert next(read_rows(tmp_path / "in.zip")).location.file.endswith("in.zip/公司年度报告")


def test_invalid_zip_member_is_one_error(tmp_path):
    (tmp_path / "in.zip").write_bytes(build_zip({"a.zip": build_zip({"a.txt": "甲"}), "b.txt": "乙"}))
    error, (_, fields) = scan_values(tmp_path / "in.zip", ["text"])
    assert "in.zip/a.zip: a zip archive inside another" in str(error)
    assert fields == {"text": "乙"}


def declare_size(path, members, oversized_name, byte_count):
    """Write a zip whose directory declares `byte_count` bytes for one member, without storing them."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as container:
        for name in members:
            container.writestr(name, "a")
        container.getinfo(oversized_name).file_size = byte_count


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced only on Linux")
def test_oversized_containers_are_refused_under_a_memory_limit(tmp_path):
    declare_size(tmp_path / "1.zip", ["a.txt", "b.txt"], "b.txt", archive.MAX_ARCHIVE_BYTES)
    declare_size(
        tmp_path / "2.docx", ["[Content_Types].xml", "word/document.xml"], "word/document.xml", docx.MAX_XML_BYTES + 1
    )
    declare_size(tmp_path / "3.xlsx", ["xl/workbook.xml", "xl/a.xml"], "xl/a.xml", excel.MAX_XML_BYTES)
    sparse = '<sheetData><row><c r="A1"><v>1</v></c></row><row><c r="XFD1048576"><v>1</v></c></row></sheetData>'
    (tmp_path / "4.xlsx").write_bytes(build_workbook({"a": sparse}))
    cells = "".join(f'<row><c r="A{number}" t="s"><v>0</v></c></row>' for number in range(1, 5000))
    strings = {"xl/sharedStrings.xml": f"<sst><si><t>{'a' * 10**6}</t></si></sst>"}
    (tmp_path / "5.xlsx").write_bytes(build_workbook({"a": f"<sheetData>{cells}</sheetData>"}, strings))
    (tmp_path / "6.pdf").write_bytes(build_pdf([b" " * (pdf.MAX_STREAM_BYTES + 1)]))
    (tmp_path / "7.html").write_text("<div>" * 100_000)
    (tmp_path / "8.html").write_text("<span>" * 50_000)
    (tmp_path / "9.html").write_text("".join(f'<p><font color="#{index:06}">a</p>' for index in range(5000)))
    script = """
import os, resource
from kg2019.io.sources import scan_values
limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 200_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for name in sorted(os.listdir()):
    print(*scan_values(name, ["text"]))
"""
    result = run_command(python=["-c", script], cwd=tmp_path)
    limits = ["1,000 MB", "50 MB", "300 MB", "20,000,000 cells", "300 MB", "100 MB", "5,000", "5,000", "500,000"]
    assert result.returncode == 0, result.stderr
    for line, limit in zip(result.stdout.splitlines(), limits, strict=True):
        assert f"the limit of {limit}" in line


def test_package_copy_stops_at_the_declared_size(tmp_path):
    with zipfile.ZipFile(tmp_path / "in.xlsx", "w", zipfile.ZIP_DEFLATED) as container:
        container.writestr("xl/media/a.png", "image")
        container.writestr("xl/workbook.xml", "a" * 1_000_000)
        member = container.getinfo("xl/workbook.xml")
        member.file_size, member.CRC = 3, zipfile.crc32(b"aaa")
    with zipfile.ZipFile(tmp_path / "in.xlsx") as container, excel.copy_package("in", container) as package:
        copy = zipfile.ZipFile(package)
        assert list(map(copy.read, copy.namelist())) == [b"aaa"]
