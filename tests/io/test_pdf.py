"""The PDF reader. Every test runs with the system's font directories, and with them hidden."""

import ctypes
import io
import textwrap
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypdfium2 import PdfDocument, raw
from sample_files import SAMPLES, build_pdf, read_texts
from support import SAMPLE_TEXT

from kg2019 import UserError
from kg2019.io.readers.pdf import read_pdf

IMAGE_PAGE = b"q 595 0 0 842 0 0 cm BI/W 1/H 1/BPC 8/CS/G ID a EI Q "
BOOKSHOP = "这家书店开在河边，每到周末总有不少读者前来，店里卖得最好的《云海》是作家林远舟创作的长篇小说。"
FOUNDER = (
    "林远舟是中国当代著名的企业家和作家，1968年3月5日出生于浙江杭州，毕业于复旦大学。"
    "青禾科技有限公司是一家软件企业，成立于2001年，总部位于上海。"
)
NOVEL = (
    "《三体》是刘慈欣创作的长篇科幻小说，由重庆出版社出版。"
    "钱学森，1911年12月11日出生于上海，毕业于交通大学，是著名的空气动力学家。"
)


@pytest.fixture(scope="module", autouse=True, params=["system fonts", "no fonts"])
def font_directories(request, tmp_path_factory):
    """Restart PDFium, which scans fixed font directories unless its configuration lists others."""
    config = raw.FPDF_LIBRARY_CONFIG(version=2)
    paths = (ctypes.c_char_p * 2)(bytes(tmp_path_factory.mktemp("fonts")))
    if request.param == "no fonts":
        config.m_pUserFontPaths = ctypes.cast(paths, type(config.m_pUserFontPaths))
    raw.FPDF_DestroyLibrary()
    raw.FPDF_InitLibraryWithConfig(config)
    yield
    raw.FPDF_DestroyLibrary()
    raw.FPDF_InitLibrary()


def read_blocks(pages):
    return list(read_pdf("in.pdf", io.BytesIO(build_pdf(pages))))


def typeset_pages(paragraphs, column_count=1, lines_per_column=6, has_margin_text=False):
    """Lay out paragraphs with a first-line indent, 20 characters to a line."""
    lines = [
        (0 if index else 20, line.strip("_"))
        for text in paragraphs
        for index, line in enumerate(textwrap.wrap(text, 20, initial_indent="__"))
    ]
    pages = []
    for index, (indent, line) in enumerate(lines):
        column_index, line_index = divmod(index, lines_per_column)
        if not line_index and not column_index % column_count:
            pages.append([(250, 810, 9, "年度报告"), (290, 40, 9, str(len(pages) + 1))] * has_margin_text)
        pages[-1].append((60 + indent + 250 * (column_index % column_count), 740 - 16 * line_index, 10, line))
    return pages


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, [BOOKSHOP]) for name in ("control", "control-two-pages", "rotated-page", "watermark")),
        ("letter-spacing", ["《云海》是林远舟创作的长篇小说。"]),
        ("pagebreak-header", [FOUNDER]),
        ("pagebreak-footnote", [FOUNDER, "1 见年鉴。"]),
        ("cols-rowwise", [FOUNDER, NOVEL]),
    ],
)
def test_sentences_are_whole(name, expected):
    texts = (text.replace("前言", "") for text in read_texts(SAMPLES / f"{name}.pdf"))  # filler lines
    assert list(filter(None, texts)) == expected


def test_table_rows_stay_apart():
    assert read_texts(SAMPLES / "table-grid.pdf") == [
        "林远舟 1968年3月5日出生 毕业于复旦大学",
        "许知夏 1972年8月9日出生 毕业于北京大学",
        "岑望舒 1980年1月2日出生 毕业于清华大学",
    ]


@pytest.mark.parametrize(("name", "message"), [("no-unicode-map", "no Unicode map"), ("scan-watermark", "scanned")])
def test_unreadable_text_layer_is_refused(name, message):
    with pytest.raises(UserError, match=message):
        read_texts(SAMPLES / f"{name}.pdf")


def test_scanned_page_in_a_text_pdf_is_reported(caplog):
    assert [block.text for block in read_blocks([[(60, 700, 10, SAMPLE_TEXT)], IMAGE_PAGE, []])] == [SAMPLE_TEXT]
    assert "1 page(s), starting at page 2, are images" in caplog.text


@pytest.mark.parametrize("column_count", [1, 2])
@pytest.mark.parametrize("has_margin_text", [False, True])
def test_paragraphs_continue_across_lines_columns_pages_and_batches(column_count, has_margin_text, monkeypatch):
    monkeypatch.setattr("kg2019.io.readers.pdf._PAGES_PER_OPEN", 3)
    random = Random(0)
    paragraphs = [(SAMPLE_TEXT * 9)[: random.randrange(25, 100)].rstrip("。") + "。" for _ in range(30)]
    blocks = read_blocks(typeset_pages(paragraphs, column_count, 9, has_margin_text))
    assert [block.text for block in blocks] == paragraphs
    assert str(blocks[0].location) == "in.pdf, page 1"


def test_page_number_next_to_the_body_does_not_split_a_sentence():
    first_page = [(60, 56, 10, BOOKSHOP[:19]), (60, 40, 10, BOOKSHOP[19:38]), (500, 24, 8, "1/2")]
    assert [block.text for block in read_blocks([first_page, [(60, 740, 10, BOOKSHOP[38:])]])] == [BOOKSHOP]


def test_gap_separates_names_and_letter_spacing_does_not_split_a_number():
    names = [(60, 700, 10, "主演：陆晚晴"), (124, 700, 10, "许知夏。")]
    offsets = [0, 14, 28, 37, 46, 55, 64]
    spaced = [(60 + x, 600, 10, character) for x, character in zip(offsets, "生于1968年", strict=True)]
    assert [block.text for block in read_blocks([names + spaced])] == ["主演：陆晚晴 许知夏。", "生于1968年"]


def test_first_lines_that_differ_in_a_year_are_no_running_header():
    texts = ["林远舟生于1968年", "林远舟生于1972年"]
    pages = [[(60, 800, 10, x), (60, 600, 10, "正文。"), (60, 30, 10, f"年报{i}")] for i, x in enumerate(texts, 9)]
    assert [block.text for block in read_blocks(pages)] == [texts[0], "正文。", texts[1], "正文。"]


def test_lines_of_equal_length_stay_apart():
    texts = ["林远舟毕业于复旦大学", "许知夏出生于江苏南京", "陈默然出生于浙江杭州"]
    blocks = read_blocks([[(60, 700 - 16 * index, 10, text) for index, text in enumerate(texts)]])
    assert [block.text for block in blocks] == texts


def test_headings_rank_by_font_size_and_a_table_continues_on_the_next_page():
    def build_row(y, *cells):
        return [(60 + 100 * index, y, 10, text) for index, text in enumerate(cells) if text]

    header = "片名", "导演", "简介"
    first_page = [(200, 740, 20, "青禾影业"), (60, 700, 15, "作品"), *build_row(670, *header)]
    first_page += [*build_row(650, "北岸灯火", "林远舟", "一个江南小"), (260, 637, 10, "镇的故事")]
    second_page = [*build_row(740, *header), *build_row(720, "云海", "", "剧情"), (260, 707, 10, "爱情")]
    second_page += [(60, 680, 10, "以上均已上映。")]
    assert [block[1:4] for block in read_blocks([first_page, second_page])] == [
        ("青禾影业", "heading", 1),
        ("作品", "heading", 2),
        ("片名：北岸灯火；导演：林远舟；简介：一个江南小镇的故事", "row", 0),
        ("片名：云海；简介：剧情、爱情", "row", 0),
        ("以上均已上映。", "paragraph", 0),
    ]


def test_fields_side_by_side_are_separate_rows(tmp_path):
    texts = ["姓名：林远舟", "民族：汉族", "籍贯：浙江省", "学历：本科"]
    page = [(60 + 200 * (index % 2), 700 - 20 * (index // 2), 10, text) for index, text in enumerate(texts)]
    (tmp_path / "in.pdf").write_bytes(build_pdf([page]))
    assert read_texts(tmp_path / "in.pdf") == texts


def test_text_tagged_as_pagination_is_skipped():
    header, body = (
        f"BT/F 10 Tf 60 {y} Td<{x.encode('utf-16-be').hex()}>Tj ET" for y, x in ((500, "草稿"), (400, "正文"))
    )
    page = f"/Artifact<</Type/Pagination/Subtype/Watermark>>BDC {header} EMC /P<</MCID 0>>BDC {body} EMC"
    assert [block.text for block in read_blocks([page.encode()])] == ["正文"]


@given(st.data())
def test_layout_never_loses_text(data):
    """The runs are outside the margins, and never overlap: PDFium drops the copy that simulates bold."""
    cells = data.draw(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5)), min_size=1, max_size=12, unique=True))
    texts = [data.draw(st.text("甲乙。，一、1", min_size=1, max_size=11)) + chr(0x4E50 + i) for i in range(len(cells))]
    page = [
        (20 + 140 * column, 600 - 15 * row, data.draw(st.integers(6, 11)), text)
        for (column, row), text in zip(cells, texts, strict=True)
    ]
    result = "".join(block.text for block in read_blocks([page]))
    assert all(text in result for text in texts)


def test_pdfium_uses_the_system_fonts_again_after_reading():
    read_texts(SAMPLES / "control.pdf")
    with PdfDocument(SAMPLES / "control.pdf") as document:
        assert next(document[0].get_objects()).get_font().get_family_name() != "Placeholder"
