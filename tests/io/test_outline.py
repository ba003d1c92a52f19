"""The rows of whole documents: their blocks, labels and topics. A pattern stands in for the network's topic finder."""

import re
from itertools import count, islice

import docx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_files import SAMPLES
from support import ROOT

from kg2019.errors import SourceLocation
from kg2019.io.blocks import Block, convert_table
from kg2019.io.detection import FileScanner
from kg2019.io.outline import format_rows

NAMES = "岑望舒|林远舟|陆晚晴|许知夏|北岸灯火|雾港来信|青禾书局|青禾科技(?:有限公司)?"
SUBJECT = re.compile(rf"(?:(?:中文名|姓名|企业名称|书名)：|关于)?(《?(?:{NAMES})》?)")
LOCATION = SourceLocation("in")


def find_topics(texts):
    return [(match := SUBJECT.match(text)) and match.span(1) for text in texts]


def scan_texts(path, finder=find_topics, split="lines"):
    return [fields["text"] for _, fields in FileScanner(["text"], split=split, find_topics=finder).scan_path(path)]


@pytest.fixture
def scan_source(tmp_path):
    def write_and_scan(suffix, source, **options):
        (tmp_path / f"in{suffix}").write_text(source, "utf-8")
        return scan_texts(tmp_path / f"in{suffix}", **options)

    return write_and_scan


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("01-topic-heading.md", ["岑望舒|家庭", "岑望舒|1993年，他与演员陆晚晴结婚。"]),
        ("02-key-value.txt", ["青禾科技有限公司|成立时间：1997年11月5日", "青禾科技有限公司|董事长：林远舟"]),
        ("04-table.md", ["片名：《雾港来信》；导演：岑望舒；上映时间：2018年"]),
        ("05-list.md", ["《北岸灯火》|主演：陆晚晴-妈妈", "《北岸灯火》|主演：林远舟-哥哥"]),
    ],
)
def test_last_rows_stand_alone(name, expected):
    assert scan_texts(SAMPLES / name)[-len(expected) :] == expected


def build_docx(path):
    document = docx.Document()
    document.add_heading("岑望舒", 0)
    add_table(document, [["国籍", "中国", "民族", "汉族"]])
    document.add_heading("导演作品", 1)
    add_table(document, [["片名", "年份"], ["《雾港来信》", "2018"]])
    document.add_heading("北岸灯火", 2)
    document.add_paragraph("主演有：")
    document.add_paragraph("陆晚晴", "List Bullet")
    document.add_heading("家庭", 1)
    document.add_paragraph("他已婚。")
    document.save(path)


def add_table(document, rows):
    table = document.add_table(len(rows), len(rows[0]))
    for row, texts in zip(table.rows, rows, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    return table


PAGES = {
    ".md": "# 岑望舒\n\n国籍：中国\n**民族**：汉族\n## 导演作品\n|片名|年份|\n|-|-|\n|《雾港来信》|2018|\n\n"
    "### 北岸灯火\n主演有：\n- 陆晚晴\n## 家庭\n他已婚。",
    ".html": "<title>百科</title><h1>岑望舒</h1><dl><dt>国&nbsp;籍<dd>中国<dt>民族：<dd>汉族</dl>"
    "<h2>导演作品</h2><table><tr><th>片名<th>年份<tr><th>《雾港来信》<td>2018</table>"
    "<h3>北岸灯火</h3>主演有：<ul><li>陆晚晴</ul><h2>家庭</h2>他已婚。",
}


@pytest.mark.parametrize("suffix", [".md", ".html", ".docx"])
def test_formats_yield_the_same_rows(tmp_path, suffix):
    path = tmp_path / f"in{suffix}"
    path.write_text(PAGES[suffix], "utf-8") if suffix in PAGES else build_docx(path)
    assert scan_texts(path) == [
        "岑望舒",
        "岑望舒|国籍：中国",
        "岑望舒|民族：汉族",
        "岑望舒|导演作品",
        "岑望舒|导演作品：片名：《雾港来信》；年份：2018",
        "岑望舒|导演作品：北岸灯火",
        "岑望舒|北岸灯火|主演有：",
        "岑望舒|北岸灯火|主演有：陆晚晴",
        "岑望舒|家庭",
        "岑望舒|他已婚。",
    ]
    assert not any("|" in text for text in scan_texts(path, finder=None))


@pytest.mark.parametrize(
    ("suffix", "source", "expected"),
    [
        (".txt", "岑望舒\n\n生平\n生于西安。", "岑望舒|生于西安。"),
        (".txt", "岑望舒\n【代表作品】\n北岸灯火\n雾港来信\n家庭\n他已婚。", "岑望舒|代表作品：雾港来信"),
        (".txt", "岑望舒\n一、作品\n（一）北岸灯火\n该片很长。\n二、家庭\n他已婚。", "岑望舒|北岸灯火|该片很长。"),
        (".txt", "岑望舒\n一、作品\n（一）北岸灯火\n该片很长。\n二、家庭\n他已婚。", "岑望舒|他已婚。"),
        (".txt", "个人简历\n姓　名：林远舟　性　别：男 | 籍贯: 杭州\n教育经历\n2008-2012 云杉大学", "林远舟|性别：男"),
        (".txt", "个人简历\n姓名：林远舟\n教育经历\n2008-2012 云杉大学", "林远舟|教育经历：2008-2012 云杉大学"),
        (".txt", "个人简历\n林远舟\n性别：男\n一、教育经历\n1. 云杉大学\n2. 北岭大学", "林远舟|教育经历：北岭大学"),
        (".txt", "书名：北岸灯火\n简介\n很长。\n书名：雾港来信\n简介\n很短。", "雾港来信|很短。"),
        (".txt", "姓名：林远舟\n民族：汉族\n\n姓名：陆晚晴\n民族：回族", "陆晚晴|民族：回族"),
        (".md", "姓名：林远舟\n# 配偶\n姓名：陆晚晴\n民族：回族\n# 爱好\n- 下棋", "林远舟|陆晚晴|民族：回族"),
        (".md", "姓名：林远舟\n# 配偶\n姓名：陆晚晴\n民族：回族\n# 爱好\n- 下棋", "林远舟|爱好：下棋"),
        (".md", "# 关于青禾科技\n企业名称：青禾科技有限公司\n## 沿革\n1997年成立。", "青禾科技有限公司|1997年成立。"),
        (".md", "# 岑望舒\n# 生平\n生于西安。\n# 林远舟\n生于杭州。", "岑望舒|生于西安。"),
        (".md", "# 岑望舒\n# 生平\n生于西安。\n# 林远舟\n生于杭州。", "林远舟|生于杭州。"),
        (".md", "# 书目\n## 小说\n### 《北岸灯火》\n很长。\n## 散文\n暂无。", "暂无。"),
        (".md", "# 青禾书局\n## 岑望舒\n### 《北岸灯火》\n很长。", "青禾书局|《北岸灯火》|很长。"),
        (".md", "# 片单\n- 北岸灯火\n  - 片长：90分钟\n- 雾港来信\n  - 片长：95分钟", "雾港来信|片长：95分钟"),
        (".md", "# 快讯\n青禾科技上市。\n\n林远舟是董事长。\n\n他生于杭州。", "青禾科技|林远舟|他生于杭州。"),
        (".md", "# 岑望舒\n《北岸灯火》很长。\n- 片长：90分钟\n\n他已婚。", "岑望舒|《北岸灯火》|片长：90分钟"),
        (".md", "# 岑望舒\n《北岸灯火》很长。\n- 片长：90分钟\n\n已婚。", "岑望舒|已婚。"),
        (".md", "# 青禾科技\n林远舟是董事长。\n\n1990年，他毕业。\n\n总部在杭州。", "青禾科技|林远舟|1990年，他毕业。"),
        (".md", "# 青禾科技\n林远舟是董事长。\n\n1990年，他毕业。\n\n总部在杭州。", "青禾科技|总部在杭州。"),
        (".md", "# 岑望舒\n男|已婚", "岑望舒|男｜已婚"),
        (".txt", "岑望舒\n======\n中文名 岑望舒\n出生地\t西安\n国籍　　中国", "岑望舒|出生地：西安"),
        (".txt", "岑望舒\n== 作品 ==\n片名 | 年份\n--- | ---\n云海 | 2014", "岑望舒|作品：片名：云海；年份：2014"),
        (".txt", "片名\t导演\t年份\n云海\t\t2014\n雾港\t岑望舒\t2018", "片名：云海；年份：2014"),
        (".md", "# 岑望舒\n## 导演作品\n### 2014年\n- 云海", "岑望舒|导演作品：云海"),
        (".html", "<h1>岑望舒</h1><p><span>出生地</span><span>西安</span>", "岑望舒|出生地：西安"),
        (".txt", "岑望舒\n作品\n片名 年份 角色\n云海 2014 哥哥", "岑望舒|作品：片名：云海；年份：2014；角色：哥哥"),
        (".md", "# 青禾科技\n## 高管\n林远舟\t董事长\n\n许知夏\t总经理", "青禾科技|高管：许知夏 总经理"),
        (".txt", "北岸灯火\n主演：\n陆晚晴\n该片很长。", "北岸灯火|主演：陆晚晴"),
        (".md", "# 片单\n## 电影\n### 北岸灯火\n主演：\n- 陆晚晴\n### 雾港来信", "电影：雾港来信"),
        (".html", "<title>岑望舒_百科</title><p>生于西安。", "岑望舒|生于西安。"),
        (".html", "<div>青禾书局</div><h1>快讯</h1><p>今天下雨。", "今天下雨。"),
        (".html", "<h1>岑望舒</h1><aside><table><tr><th>爱好<td>读书<br>下棋</table></aside>", "岑望舒|爱好：下棋"),
        (".html", "<h1>岑望舒</h1><p><span>民族：汉族</span><span>身高：170cm</span>", "岑望舒|身高：170cm"),
        (".html", "<table><tr><td>菜单<td><h1>岑望舒</h1><p>生于西安。</table>", "岑望舒|生于西安。"),
        (".html", "<table><caption>获奖</caption><tr><th>年份<th>奖项<tr><td rowspan=2>2015<td>甲<tr><td>乙</table>",
         "获奖：年份：2015；奖项：乙"),
    ],
)  # fmt: skip
def test_scope_of_topics_and_labels(scan_source, suffix, source, expected):
    assert expected in scan_source(suffix, source)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("姓名,林远舟/性别,男", "姓名：林远舟/性别：男"),
        ("姓名,职务/林远舟,董事长", "姓名：林远舟；职务：董事长"),
        ("项目,内容/成立时间,1997年", "项目：内容/成立时间：1997年"),
        ("片名,简介,导演/云海,很长。,林远舟", "片名：云海；导演：林远舟；简介：很长。"),
        ("职业,导演,国籍,中国/民族,汉,身高,170", "职业：导演/国籍：中国/民族：汉/身高：170"),
        ("片名,职务,备注/云海,导演,编剧/雾港,主演,", "片名：云海；职务：导演；备注：编剧/片名：雾港；职务：主演"),
        ("民族,汉,汉/时间,学校,专业/,,", "民族：汉/时间/学校/专业"),
        ("职业,导演/国籍,中国", "职业：导演/国籍：中国"),
        (
            "姓名,林远舟,政治面貌,党员,照片/民族,汉,爱好,棋,照片",
            "姓名：林远舟/政治面貌：党员/照片/民族：汉/爱好：棋/照片",
        ),
        ("片名,导演,编剧,备注/云海,林远舟,林远舟,", "片名：云海；导演：林远舟；编剧：林远舟/备注"),
        ("年份,影片,影片/年份,片名,角色/2014,云海,哥哥", "年份：2014；片名：云海；角色：哥哥/影片"),
        ("年份,片名,角色/电影,电影,电影/2014,云海,哥哥", "电影/年份：2014；片名：云海；角色：哥哥"),
        ("民族,汉,汉/时间,学校,专业/2008,云杉,法学/电话,12,12", "民族：汉/时间：2008；学校：云杉；专业：法学/电话：12"),
        ("2008-2012,云杉大学,本科/2012-2015,北岭大学,硕士", "2008-2012 云杉大学 本科/2012-2015 北岭大学 硕士"),
    ],
)
def test_table_layouts(table, expected):
    blocks = convert_table((LOCATION, row.split(",")) for row in table.split("/"))
    assert "/".join(block.text for block in blocks) == expected


def test_docx_merged_cells_are_repeated(tmp_path):
    table = add_table(document := docx.Document(), [["年份", "片名", ""], ["2014", "甲", ""], ["", "乙", ""]])
    for first, last in ((1, 0), (2, 0)), *(((row, 1), (row, 2)) for row in range(3)):
        table.cell(*first).merge(table.cell(*last))
    document.save(tmp_path / "in.docx")
    assert scan_texts(tmp_path / "in.docx") == ["年份：2014；片名：甲", "年份：2014；片名：乙"]


@pytest.mark.parametrize("has_full_stops", [True, False])
@pytest.mark.parametrize("first_line", ["林远舟毕业于复旦大学。", "林远舟说：这是一部电影，很好看。"])
def test_independent_sentences_are_unchanged(scan_source, first_line, has_full_stops):
    lines = [first_line, "许知夏出生于江苏南京。", *(ROOT / "examples/sentences.txt").read_text("utf-8").splitlines()]
    lines = [line if has_full_stops else line.rstrip("。") for line in lines]
    for line_count in 2, len(lines):
        assert scan_source(".txt", "\n".join(lines[:line_count])) == lines[:line_count]


@pytest.mark.parametrize(
    "source",
    [
        "青禾科技：让绿电走进万家\n青禾科技成立于1997年。总部在杭州。",
        "深耕二十年，再出发\n青禾科技成立于1997年。\n公司总部在杭州。",
        "青禾科技纪要\n问：何时成立？\n答：1997年。总部在杭州。",
        "青禾科技成立于1997年。\n" * 20 + "二、地址\n总部在杭州。",
    ],
)
def test_punctuated_prose_with_little_structure_is_a_document(scan_source, source):
    assert scan_source(".txt", source)[-1].startswith("青禾科技|")


def test_many_unrelated_lines_are_no_document_although_the_first_resembles_a_title(scan_source):
    names = ["".join(map(chr, range(code, code + 3))) for code in range(0x8000, 0x8000 + 90, 3)]
    unrelated = ["林远舟获奖", "他生于杭州。", *(f"{name}。{name}。" for name in names)]
    assert scan_source(".txt", "\n".join(unrelated)) == unrelated
    related = [line.replace("。", "，青禾书局。") for line in unrelated]
    assert scan_source(".txt", "\n".join(related))[1] == f"林远舟|{related[1]}"


def test_unwrapped_text_document_keeps_line_numbers_and_has_no_paragraph_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("kg2019.io.files.MAX_LINE_CHARACTERS", 20)
    (path := tmp_path / "in.txt").write_text("岑望舒\n性别：男\n生于西安，\n长于杭州。\n已婚。\n　　有一子。", "utf-8")
    rows = FileScanner(["text"], split="lines", find_topics=find_topics).scan_path(path)
    assert [(location.line, fields["text"]) for location, fields in rows][2:] == [
        (3, "岑望舒|生于西安，长于杭州。"),
        (5, "岑望舒|已婚。"),
        (6, "岑望舒|有一子。"),
    ]


def test_sentences_that_resemble_fields_are_unchanged(scan_source):
    lines = ["片名：《北岸灯火》 类型：剧情 片长：90分钟，彩色", "林远舟毕业于复旦大学", "记者：许知夏出生于江苏南京"]
    assert scan_source(".txt", "\n".join(lines)) == lines


def test_rows_of_json_and_of_a_text_column_are_independent(scan_source):
    assert scan_source(".jsonl", '{"text": "岑望舒"}\n{"text": "生于西安。"}') == ["岑望舒", "生于西安。"]
    assert scan_source(".csv", "text\n岑望舒\n生于西安。") == ["岑望舒", "生于西安。"]


@pytest.mark.parametrize("split", ["lines", "paragraphs"])
def test_hard_wrapped_text_document_is_joined(scan_source, split):
    source = "林远舟\n\n1968年3月5日出生于浙江省杭州市，毕\n业于复旦大学，后来在北京电影学院任\n教。\n"
    assert scan_source(".txt", source, split=split) == ["林远舟", "林远舟|" + "".join(source.split()[1:])]


def test_one_wrapped_paragraph_among_fields_is_joined(scan_source):
    source = "姓名：林远舟\n" + "性别：男\n" * 9 + "\n1968年3月5日出生于浙江省杭州市，毕\n业于复旦大学。"
    assert scan_source(".txt", source)[-1] == "林远舟|1968年3月5日出生于浙江省杭州市，毕业于复旦大学。"


def test_invalid_line_of_a_text_document_is_one_error(tmp_path):
    (tmp_path / "in.txt").write_text("岑望舒\n性别：男\n生平\n生于西安。\n坏\0行。\n已婚。", "utf-8")
    *_, error, (location, fields) = FileScanner(["text"], split="lines", find_topics=find_topics).scan_path(
        tmp_path / "in.txt"
    )
    assert "line 5: the text contains a NUL" in str(error)
    assert (location.line, fields) == (6, {"text": "岑望舒|已婚。"})


def test_topics_are_found_lazily_in_batches_and_not_in_plain_paragraphs():
    batches = []
    blocks = (
        Block(LOCATION, f"林远舟{x}。") if x % 10 else Block(LOCATION, f"岑望舒{x}", "heading", 1) for x in count()
    )
    rows = format_rows(blocks, lambda texts: batches.append(texts) or find_topics(texts))
    assert [row.text for row in islice(rows, 3000)][-1] == "岑望舒|林远舟2999。"
    assert 1 < len(batches) < 10
    assert all(text.startswith("岑望舒") for batch in batches for text in batch)


def test_short_documents_share_a_batch_and_no_topic(tmp_path):
    batches, paths = [], [SAMPLES / "01-topic-heading.md", SAMPLES / "04-table.md", SAMPLES / "02-key-value.txt"]
    scanner = FileScanner(["text"], split="lines", find_topics=lambda x: batches.append(x) or find_topics(x))
    texts = [fields["text"] for _, fields in scanner.scan_path(*paths)]
    assert texts == [text for path in paths for text in scan_texts(path)]
    assert len(batches) == 1


# Each "@" becomes a character that occurs nowhere else in the document.
TEXTS = st.sampled_from(
    [
        "@",
        "@@",
        "@。",
        "@：",
        "@：@",
        "@: @ @@：@",
        "一、@",
        "1. @",
        "【@】",
        "《@》",
        "林远舟",
        "姓名",
        "导演",
        "2014@",
        "",
    ]
)
TABLES = st.integers(1, 5).flatmap(lambda x: st.lists(st.lists(TEXTS, min_size=x, max_size=x), min_size=1, max_size=4))
ELEMENTS = st.tuples(st.sampled_from(["h1", "h2", "p", "li", "dt", "dd"]), TEXTS) | st.tuples(st.just("table"), TABLES)


@given(st.lists(st.lists(st.sampled_from(["", "甲", "乙：", "姓名", "年份", "1", "丙\n丁"]), max_size=5), max_size=6))
def test_ragged_table_with_repeated_cells_loses_no_text(rows):
    blocks = convert_table((LOCATION, row) for row in rows)
    assert set(re.findall(r"\w", "".join(map("".join, rows)))) <= set("".join(block.text for block in blocks))


def write_document(path, elements):
    if path.suffix == ".docx":
        document = docx.Document()
        styles = {"h1": "Heading 1", "h2": "Heading 2", "li": "List Bullet"}
        for tag, value in elements:
            add_table(document, value) if tag == "table" else document.add_paragraph(value, styles.get(tag))
        document.save(path)
        return
    parts = []
    for tag, value in elements:
        if path.suffix == ".html":
            content = "".join("<tr><td>" + "<td>".join(row) for row in value) if tag == "table" else value
            parts.append(f"<{tag}>{content}</{tag}>")
        elif tag == "table":
            parts.append("\n".join(f"|{'|'.join(row)}|" for row in [value[0], "-" * len(value[0]), *value[1:]]))
        else:
            parts.append({"h1": "# ", "h2": "## ", "li": "- "}.get(tag, "") + value)
    path.write_text("\n\n".join(parts), "utf-8")


@pytest.mark.parametrize(("suffix", "example_count"), [(".html", 100), (".md", 60), (".txt", 60), (".docx", 15)])
def test_every_visible_character_is_in_some_row(tmp_path, suffix, example_count):
    @settings(max_examples=example_count)
    @given(st.lists(ELEMENTS, max_size=8))
    def check_document(templates):
        characters, expected = map(chr, count(0x8000)), set()

        def fill_template(value):
            if isinstance(value, list):
                return list(map(fill_template, value))
            text = re.sub("@", lambda _: next(characters), value)
            expected.update(re.sub(r"一、|1\. |\W", "", text))  # list markers and separators are markup
            return text

        write_document(tmp_path / f"in{suffix}", [(tag, fill_template(value)) for tag, value in templates])
        assert expected <= set("".join(scan_texts(tmp_path / f"in{suffix}")))

    check_document()


@pytest.mark.parametrize(("length", "is_topic"), [(50, True), (51, False)])
def test_subject_past_the_length_limit_is_no_topic(length, is_topic):
    name, location = "名" * length, SourceLocation("")
    blocks = [Block(location, name, "heading", 1), Block(location, "正文。")]
    *_, row = format_rows(blocks, lambda texts: [(0, length) if text == name else None for text in texts])
    assert row.text == f"{name}|" * is_topic + "正文。"
