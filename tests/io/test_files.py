"""Format and encoding detection, row errors, and atomic writes."""

import csv
import gzip
import json
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_files import read_texts
from support import SAMPLE_TEXT, SAMPLE_TRIPLE, make_row, write_rows

from kg2019 import UserError
from kg2019.io import files
from kg2019.io.atomic import open_atomic
from kg2019.io.readers import json as json_files
from kg2019.io.serialization import encode_json_line
from kg2019.io.sources import read_rows
from kg2019.triples.data.formats import read_records
from kg2019.triples.data.schema import infer_schema, read_schema


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("format_line", [str, lambda text: json.dumps({"Text": text}, ensure_ascii=False)])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_encoding_line_terminator_and_gzip_do_not_change_rows(tmp_path, encoding, line_end, format_line, compress):
    (tmp_path / "in").write_bytes(
        compress(line_end.join(["", format_line(SAMPLE_TEXT), " ", format_line("天晴。")]).encode(encoding))
    )
    assert read_texts(tmp_path / "in") == [SAMPLE_TEXT, "天晴。"]


@given(st.lists(st.text(st.characters(exclude_categories=("Cs",)) | st.just("\ud83d")), max_size=5))
def test_json_lines_round_trip(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "round-trip"
    path.write_bytes(b"".join(encode_json_line({"text": value}) for value in values))
    assert read_texts(path) == values


@pytest.mark.parametrize("text", ["[大中华](1947)是一个词条", "{序}这是一行", "[1]第一条", "[[链接]]", "甲\u2028乙"])
def test_plain_text_may_start_with_a_bracket(tmp_path, text):
    (tmp_path / "in").write_text(text, "utf-8")
    assert read_texts(tmp_path / "in") == [text]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"text": "a"}\n\n{"text": "b"', "line 3: not valid JSON"),
        (b'{"text": "a"}\n{"text": null}', 'line 2: no string under "text"'),
        (b'{"text": "a"}\n7', "line 2: not a JSON object"),
        (b'[{"text": "a"},\n{"text": "b"}', "line 2: the JSON array is not closed"),
        (b'[{"text": "a"},\n{"text":\n"b" "c"}]', "line 3, item 2: not valid JSON"),
        (b'[{"text": "a"}, 7]', "line 1, item 2: not a JSON object"),
        (b"[" * 10**6, "nested more than 100"),
        (b'My export\n{"text": "a"}', "line 1: not valid JSON"),
        (b'// My export\n[\n {\n  "text": "a"\n }\n]', "line 1: not valid JSON"),
        (b"id,text\n1,a\n2,b\n3,c\0", "line 4: the text contains a NUL"),
        (b"id,text\n1,a\n2,b,c", "line 3: 3 cells under 2 columns"),
        (b'id,text\n1,"a\n2,b', "line 2: malformed row"),
        (b"id,text\n1,a\n2,b\n3", 'line 4: no string under "text"'),
        (b"id,body\n1,a\n2,b", "line 1: a table with no column 'text'"),
        (b"text,Text\n1,a", "line 1: two columns have the same name"),
        (b'{"text": "a", "x": ' + b"[" * 100 + b"]" * 100 + b"}", "line 1: nested more than 100"),
        (b'{"text": "a", "x": ' + b"[" * 10**6, "line 1: nested more than 100"),
        ((SAMPLE_TEXT + "\n").encode() * 5000 + SAMPLE_TEXT.encode("gbk"), "line 5001: this is not utf-8 text"),
        ((("a" * 99 + "\n") * 900 + "\ud83d\n").encode("utf-16", "surrogatepass"), "cannot read the file"),
        (b"PK\x03\x04\x14\x00\x00\x00\x08\x00\xff\xfe", "the file is corrupt"),
        (gzip.compress(SAMPLE_TEXT.encode())[:-9], "cannot read the file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_error_names_file_and_line(tmp_path, content, message):
    (tmp_path / "in.jsonl").write_bytes(content)
    with pytest.raises(UserError, match=f"in.jsonl.*{message}"):
        read_texts(tmp_path / "in.jsonl")


def test_line_length_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_CHARACTERS", 10)
    (tmp_path / "in").write_text("a" * 10 + "\n" + "a" * 11)
    with pytest.raises(UserError, match="line 2: longer than 10"):
        read_texts(tmp_path / "in")


@pytest.mark.parametrize("name", ["in.CSV", "in"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("title", ["", "导出 2027\r\n\r\n", "sep=;\n"])
@pytest.mark.parametrize("header", [["id", "text"], ["ID ", " Sentence"], ["序号", "文本"]])
def test_delimiter_title_and_header_spelling_do_not_change_rows(tmp_path, name, delimiter, title, header):
    values = [SAMPLE_TEXT, 'a,"b";\tc\nd']
    with (tmp_path / name).open("w", encoding="gbk", newline="") as file:
        file.write(title)
        csv.writer(file, delimiter=delimiter).writerows([header, [1, values[0]], ["", ""], [], [2, values[1]]])
    assert read_texts(tmp_path / name) == values


@given(st.lists(st.text(st.sampled_from('a 三,;"\n[{'), min_size=1).filter(str.strip), min_size=1, max_size=5))
def test_csv_round_trip(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["id", "text"], *enumerate(values)])
    assert read_texts(path) == values


@given(st.lists(st.text(st.sampled_from('a三,]}"\n')), max_size=5), st.sampled_from([None, 1]), st.integers(1, 9))
def test_json_array_is_independent_of_block_size(tmp_path_factory, values, indent, block_size):
    path = tmp_path_factory.getbasetemp() / "array"
    path.write_text(json.dumps([{"text": value} for value in values], indent=indent))
    with mock.patch.object(json_files, "_BLOCK_CHARACTERS", block_size):
        rows = list(read_rows(path))
    assert [row.text for row in rows] == values
    assert [row.location.line for row in rows] == [2 + 3 * index if indent else 1 for index in range(len(values))]


@pytest.mark.parametrize(
    "lines", [["你好,世界", "再见,朋友"], ["第一章", "内容", "天晴。"], ["a|b"], ['他说"好', "是的"]]
)
def test_plain_text_is_not_detected_as_table(tmp_path, lines):
    (tmp_path / "in.txt").write_text("\n".join(lines), "utf-8")
    assert read_texts(tmp_path / "in.txt") == lines


def test_failed_atomic_write_preserves_target(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(OSError, match="full"), open_atomic(tmp_path / "out") as stream:
        stream.write(b"new")
        raise OSError("full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"text": SAMPLE_TEXT}, "spo_list"),
        ({"text": SAMPLE_TEXT, "spo_list": ["雾港来信"]}, "not a JSON object"),
        ({"text": SAMPLE_TEXT, "spo_list": [{"subject": "a", "predicate": "b"}]}, '"object"'),
        (make_row(SAMPLE_TEXT, SAMPLE_TRIPLE, subject_span="1-5"), "subject_span"),
    ],
)
def test_invalid_label_error_names_line(tmp_path, bad, message):
    with pytest.raises(UserError, match=f"line 2: .*{message}"):
        list(read_records(write_rows(tmp_path / "in", [make_row(SAMPLE_TEXT, SAMPLE_TRIPLE), bad])))


def test_schema_keeps_first_type_pair_and_defaults_to_empty_types(tmp_path):
    lines = [{"predicate": "成立日期", "subject_type": kind, "object_type": "Date"} for kind in ("机构", "企业")]
    schema = read_schema(write_rows(tmp_path / "schema", [*lines, {"predicate": "作者"}]))
    assert schema == {"成立日期": ("机构", "Date"), "作者": ("", "")}
    assert infer_schema(read_records([make_row(SAMPLE_TEXT, SAMPLE_TRIPLE)])) == {"作者": ("", "")}
    assert infer_schema(
        read_records(
            [
                make_row(SAMPLE_TEXT, SAMPLE_TRIPLE),
                make_row(SAMPLE_TEXT, SAMPLE_TRIPLE),
                make_row(SAMPLE_TEXT, SAMPLE_TRIPLE, subject_type="书"),
            ]
        )
    ) == {"作者": ("书", "")}
