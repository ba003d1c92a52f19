"""Word, PDF, HTML and Markdown documents, and binary files that cannot be read."""

import gzip
import io
from random import Random

import docx
import pytest
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from sample_files import SAMPLES, build_pdf, build_zip, read_texts
from support import SAMPLE_TEXT

from kg2019.io.sources import read_rows, scan_values

BIOGRAPHY = "林远舟，1968年3月5日出生于浙江杭州，毕业于复旦大学。"
DEGREE, NOVEL = "林远舟毕业于复旦大学。", "《云海》是林远舟创作的长篇小说。"
IMAGE_PAGE = b"q 595 0 0 842 0 0 cm BI/W 1/H 1/BPC 8/CS/G ID a EI Q"


@pytest.mark.parametrize("name", ["bio.docx", "bio.pdf", "bio.xlsx"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_format_is_detected_by_signature(tmp_path, name, compress):
    (tmp_path / "in").write_bytes(compress((SAMPLES / name).read_bytes()))
    assert read_texts(tmp_path / "in") == [BIOGRAPHY]


def test_docx_tables_tracked_changes_and_text_boxes(tmp_path):
    document = docx.Document()
    document.add_heading("简介")
    document.add_paragraph("")
    document.add_picture(io.BytesIO(b"GIF89a\x01\0\x01\0" + bytes(30)))
    namespace = document.element.nsmap["w"]
    notes = f'<footnotes xmlns="{namespace}"><footnote><p><r><t>脚注</t></r></p></footnote></footnotes>'.encode()
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes, document.part.package)
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    table = document.add_table(2, 2)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "合并"
    table.cell(1, 1).add_table(1, 1).cell(0, 0).text = "嵌套"
    text_box = "<w:txbxContent><w:p><w:r><w:t>文本框</w:t></w:r></w:p></w:txbxContent>"
    paragraph = f"""<w:p xmlns:w="{namespace}" xmlns:mc="urn:compatibility">
        <w:r><w:t>作者是</w:t></w:r><w:del><w:r><w:delText>别人</w:delText><w:tab/></w:r></w:del>
        <w:ins><w:r><w:t>岑望舒</w:t></w:r></w:ins><w:hyperlink><w:r><w:t>。</w:t></w:r></w:hyperlink>
        <w:r><mc:Choice>{text_box}</mc:Choice><mc:Fallback>{text_box}</mc:Fallback></w:r></w:p>"""
    document.element.body.append(parse_xml(paragraph))
    document.save(tmp_path / "in.docx")
    rows = list(read_rows(tmp_path / "in.docx"))
    assert [row.text.rpartition("：")[2] for row in rows] == [
        "简介",
        "合并",
        "嵌套",
        "作者是岑望舒。",
        "文本框",
        "脚注",
    ]
    assert str(rows[3].location).endswith("in.docx, paragraph 4")


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
@pytest.mark.parametrize("name", ["in.HTML", "in"])
def test_html_yields_visible_blocks(tmp_path, encoding, name):
    source = """<!DOCTYPE html><title>标题</title><style>p{}</style><script>var a</script>
        <div>前言<p>《<a href="x">雾港来信</a>》的<!-- 注 -->作者是
          <b><ruby>岑<rt>cén</rt></ruby>望舒</b>。</p>Anna
        Berg &amp; 3&lt;4<br>次行。<br> <br>次段。</div><table><tr><td>甲<td>乙</table><pre>一。\n二。</pre>"""
    (tmp_path / name).write_text(source, encoding)
    expected = ["标题", "前言", SAMPLE_TEXT, "Anna Berg & 3<4", "次行。", "次段。", "甲：乙", "一。", "二。"]
    assert read_texts(tmp_path / name) == expected


def test_markdown_yields_blocks_without_markup(tmp_path):
    source = (
        "# 简介\n\n**林远舟**，1968年3月5日出生于[浙江](http://example.com)\n杭州，毕业于复旦大学。\n\n- 甲\n- `乙`\n"
    )
    (tmp_path / "in.md").write_text(source, "utf-8")
    assert read_texts(tmp_path / "in.md") == ["简介", BIOGRAPHY, "甲", "乙"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("10-boilerplate.html", ["今天天气晴朗。"]),
        ("hidden.html", [NOVEL]),
        ("angle.md", ["周杰伦演唱了<Mojito>。林远舟著有<Love Story>。"]),
        ("script.md", ["脚本放在 <script> 标签里。", DEGREE]),
        ("footnote.md", ["鲁迅是作家。", "鲁迅出生于浙江绍兴。"]),
        ("lines.md", [DEGREE[:-1], "许知夏出生于江苏南京"]),
        ("cjk-bold.md", [f"{NOVEL[:-1]}，由“青禾书局”出版。", "作者：林远舟出生于苏州。"]),
        ("hidden.docx", [DEGREE]),
        ("deleted-mark.docx", [DEGREE]),
        ("sup.docx", ["青禾县面积1604km²。青禾县人口35000¹人。"]),
        ("null-image.docx", [NOVEL]),
        ("bookmark-link.docx", [NOVEL]),
        ("strict.docx", [DEGREE]),
        ("macro.docm", [DEGREE]),
    ],
)
def test_document_yields_the_text_that_a_reader_sees(name, expected):
    assert read_texts(SAMPLES / name) == expected


def test_markdown_keeps_surplus_cells_notes_and_years():
    texts = read_texts(SAMPLES / "table.md")
    assert texts[:2] == [f"姓名：林远舟；简介：青禾科技创始人；{DEGREE}", "[注1]：《三体》的作者是刘慈欣。"]
    assert "1968. 林远舟出生。" in texts


def test_markdown_links_tags_and_front_matter_are_markup(tmp_path):
    source = "---\ntitle: 简介\n---\n[林远舟][1]毕业<br>\n\n<script>a()</script>\n\n<b>甲</b>。\n\n[1]: /wiki/a"
    (tmp_path / "in.md").write_text(source, "utf-8")
    assert read_texts(tmp_path / "in.md") == ["title：简介", "林远舟毕业", "甲。"]


def test_html_with_many_unclosed_tags_is_read_if_parsing_is_cheap(tmp_path):
    (tmp_path / "in.html").write_text('<p><font size="2">甲。<img src="a"><br>' * 2000, "utf-8")
    assert read_texts(tmp_path / "in.html") == ["甲。"] * 2000


@pytest.mark.parametrize(
    "template",
    ["<p><span>{}</p>", '<p><a name="a">{}', "<li><span>{}", "<div><b>{}</div>", "<!-- <div> --><p>{}",
     "<table><tr><td><font><b>{}</table>"],
)  # fmt: skip
def test_html_elements_that_their_block_closes_are_not_nested(tmp_path, monkeypatch, template):
    monkeypatch.setattr("kg2019.io.readers.html.MAX_NESTING", 10)
    (tmp_path / "in.html").write_text(template.format(DEGREE) * 20, "utf-8")
    assert read_texts(tmp_path / "in.html") == [DEGREE] * 20


@pytest.mark.parametrize("source", ["<ul><li>", "<div><p>", "<span><p></p>", "<span><div></span>", "<table><tr><td>"])
def test_html_nesting_limit_counts_unclosed_ancestors(tmp_path, monkeypatch, source):
    monkeypatch.setattr("kg2019.io.readers.html.MAX_NESTING", 10)
    (tmp_path / "in.html").write_text(source * 20, "utf-8")
    (error,) = scan_values(tmp_path / "in.html", ["text"])
    assert "the limit of 10 levels" in error.problem


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("in.html", f"<nav><main>{DEGREE}", [DEGREE]),
        *(("in.html", f"<{tag}><p>{DEGREE}</p>", [DEGREE]) for tag in ("nav", "FOOTER", "aside")),
        ("in.html", f"<div hidden=until-found>{DEGREE}</div>", [DEGREE]),
        ("in.html", "<p><span>林远舟的籍贯</span><span>是杭州</span>。", ["林远舟的籍贯是杭州。"]),
        ("in.html", f"<table><td>首页<br>新闻<td><p>{DEGREE}<p>{NOVEL}", ["首页", "新闻", DEGREE, NOVEL]),
        ("in.md", "5*（3+2）*4", ["5*（3+2）*4"]),
        ("in.md", "见[百科]。\n\n[百科]: 百科.md", ["见百科。"]),
        ("in.md", "- | 姓名 | 职务 |\n  |-|-|\n  | 林远舟 | 董事长 |", ["姓名：林远舟；职务：董事长"]),
    ],
)
def test_markup_does_not_drop_or_alter_prose(tmp_path, name, source, expected):
    (tmp_path / name).write_text(source, "utf-8")
    assert read_texts(tmp_path / name) == expected


def test_embedded_file_in_docx_is_one_error_after_the_rows_before_it():
    (_, fields), error = scan_values(SAMPLES / "altchunk.docx", ["text"])
    assert fields == {"text": "人物简介"}
    assert "paragraph 2: an embedded file" in str(error)


def test_markdown_table_does_not_drop_other_lines():
    lines = (SAMPLES / "header_md.md").read_text("utf-8").splitlines()
    expected = ["报告", *lines[1:3], "序号：1；内容：绪论", *lines[-2:]]
    assert "\n".join(read_texts(SAMPLES / "header_md.md")).split("\n") == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pdf", build_pdf([IMAGE_PAGE] * 2), "a scanned PDF"),
        ("a.pdf", b"%PDF-1.4\nbroken", "corrupt"),
        ("a.pdf", b"", "not a valid .pdf"),
        ("a.png", b"\x89PNG\r\n\x1a\n" + Random(0).randbytes(5000), "a PNG image"),
        ("a", b"\xff\xd8\xff\xe0" + Random(0).randbytes(5000), "a JPEG image"),
        ("a.dat", Random(0).randbytes(5000), "unsupported binary file (.dat)"),
        ("a.doc", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "Save it as .docx"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "corrupt"),
        ("a.rtf", b"{\\rtf1 a}", "(RTF)"),
        ("a.doc", (SAMPLES / "mhtml.doc").read_bytes(), "(MHTML)"),
        ("a.doc", (SAMPLES / "word2003.doc").read_bytes(), "(WordprocessingML)"),
        ("a.md", b">" * 200 + b"a", "nested past the limit of 100"),
        ("a.pptx", build_zip({"[Content_Types].xml": "", "ppt/presentation.xml": ""}), "(.pptx)"),
        ("a.docx", build_zip({"[Content_Types].xml": "<", "word/document.xml": ""}), "corrupt"),
        ("a.docx", (SAMPLES / "bio.docx").read_bytes()[:-100], "corrupt"),
        ("a.xlsx", build_zip({"xl/workbook.xml": "<"}), "corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_is_one_error_that_names_its_format(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    (error,) = scan_values(tmp_path / name, ["text"])
    assert message in error.problem
