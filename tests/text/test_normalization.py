"""Text normalization and its offset map."""

from itertools import batched

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run_command

from kg2019.errors import SourceLocation
from kg2019.text.normalization import normalize_text
from kg2019.triples.data.normalization import normalize_record
from kg2019.triples.types import Label, Record

FRAGMENTS = [*"林遠舟于1９aＢ，。《》 \n\t\u200b\u3000*_`[]()<>&#\\\ud83d😀", "**", "<b>", "</b>", "<p>", "<br>"]
FRAGMENTS += [
    "&amp;",
    "](/x)",
    "# ",
    "- ",
    "\r\n",
    "林远舟出生于浙江杭州",
    "林 远 舟 出 生 于 ",
    " ，",
    ",234",
    "啊" * 9,
]
MARKED_UP_TEXT = st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("林遠舟畢業於南京大學，著有《乾隆傳》", "林远舟毕业于南京大学，著有《乾隆传》"),
        ("31,696人，1,234,567.5米，1,23，12,345,6", "31696人，1234567.5米，1,23，12,345,6"),
        ("生於北京", "生于北京"),
        ("啊" * 500 + "，10000000000000元，哈哈哈哈", "啊啊啊，10000000000000元，哈哈哈哈"),
        ("１９６８年，ＡＢｃ，３．５％", "1968年，ABc，3.5%"),
        ("成立于 2003 年 7 月 ，由 Anna Berg 创办", "成立于2003年7月，由Anna Berg创办"),
        ("A n n a   B e r g 生 于 1 9 6 8 年 。", "Anna Berg生于1968年。"),
        ("林远舟 ， 1968 年 出生 于 浙江 杭州 。", "林远舟，1968年出生于浙江杭州。"),
        ("《北岸灯火》由 Tom Hanks 周迅 Jay 陈坤 主演。", "《北岸灯火》由Tom Hanks、周迅、Jay、陈坤 主演。"),
        ("**作者：**林远舟，由**“青禾书局”**出版，***ST青禾**", "作者：林远舟，由“青禾书局”出版，*ST青禾"),
        ("[甲](a.md)[乙](#b)[丙](docs/c)<Time>丁</Time>", "甲乙丙丁"),
        ("\ufeff林\u200b远舟", "林远舟"),
        ("林远舟，1968年出生于浙江\r\n杭州。", "林远舟，1968年出生于浙江杭州。"),
        ("《雾港\n来信》的作者是岑望舒。", "《雾港来信》的作者是岑望舒。"),
        ("这部小说的作者是Anna\nBerg。", "这部小说的作者是Anna Berg。"),
        (
            "林远舟是中国当代作\n家，出生于浙江省。\n他毕业于复旦大学。",
            "林远舟是中国当代作家，出生于浙江省。他毕业于复旦大学。",
        ),
        ('<P><b>林</b>&amp;<a href="/x?a=1">舟</a><sup>[1]</sup></P>', "\n\n林&舟\n\n"),
        ("<script>x</script><!-- x -->林<br/>舟", "林\n舟"),
        ("《**北岸**》由[*林远舟*](https://a.example/b_(c))__执导__，`甲`~~乙~~", "《北岸》由林远舟执导，甲乙"),
        ("***林***与**[舟](/x)**", "林与舟"),
        ("# 青岚科技有限公司的历史\n成立于2003年", "青岚科技有限公司的历史\n\n成立于2003年"),
    ],
)
def test_normalization_produces_plain_text(text, expected):
    assert normalize_text(text).text == expected


@pytest.mark.parametrize(
    "text",
    [
        "主演：苏晚晴 陈默然  林远舟",
        "金 木 水 火 土",
        "号码:999  国籍:加拿大",
        "苏晚晴\n陈默然\n林远舟",
        "毕业院校：复旦大学中文系\n出生地：浙江省杭州市",
        "林远舟的生平与创作\n林远舟，1968年3月5日出生于浙江杭州，毕业于复旦大学。",
        "林远舟出生于浙江杭州。\n苏晚晴毕业于复旦大学。",
        "<Love Story>是一首歌，a<b且c>d，AT&T",
        "林远舟毕业于复旦大学\n许知夏出生于江苏南京",
        "林远舟毕业于复旦大学\n许知夏出生于江苏南京\n陈默然出生于浙江杭州。",
        "林远舟，1968年出生于浙江杭州，毕业于复旦大学\n许知夏，女，出生于江苏南京",
        "*ST青禾与*ST远舟的董事长是林远舟。",
        "林远舟[1](1968.3.5-)，许知夏[2](Xu Zhixia)",
        "《<Time>》是林远舟演唱的歌曲，周杰伦演唱了<Mojito>。",
        "林远舟|出生地：杭州；毕业院校：复旦大学",
        "3*4*5，snake_case_name，138****1234，[美](著)",
    ],
)
def test_separators_and_literal_symbols_are_kept(text):
    assert normalize_text(text).text == text


@pytest.mark.parametrize("width", range(12, 50, 3))
def test_hard_wrap_is_removed_at_any_width(width):
    text = "林远舟，1968年3月5日出生于浙江杭州，毕业于复旦大学。他的妻子是许知夏，著有长篇小说《雾港来信》。" * 3
    assert normalize_text("\n".join(map("".join, batched(text, width, strict=False)))).text == text


@given(MARKED_UP_TEXT | st.text(st.characters(exclude_categories=())), st.data())
def test_normalized_span_maps_to_slice_of_original(original, data):
    text = normalize_text(original)
    offsets = [offset for offset, character in enumerate(text.text) if not character.isspace()]
    spans = [text.to_original((offset, offset + 1)) for offset in offsets]
    assert [x for span in spans for x in span] == sorted(x for span in spans for x in span)
    for offset, (start, end) in zip(offsets, spans, strict=True):
        assert 0 <= start < end <= len(original)
        assert original[start:end] == text.text[offset] or normalize_text(original[start:end]).text == text.text[offset]
        assert text.from_original((start, end)) == (offset, offset + 1)
    if offsets:
        first, last = sorted(data.draw(st.integers(0, len(offsets) - 1)) for _ in range(2))
        assert text.to_original((offsets[first], offsets[last] + 1)) == (spans[first][0], spans[last][1])


def test_record_labels_and_offsets_follow_the_text():
    text = "<b>林遠舟</b>說，林遠舟生於 1968 年"
    labels = [
        Label("林遠舟", "出生日期", "1968 年", subject_span=(12, 15)),
        Label("林遠舟", "出生地", "蘇州", subject_span=(0, 3)),
    ]
    record = normalize_record(Record(SourceLocation(""), text, labels))
    assert record.text == "林远舟说，林远舟生于1968年"
    assert record.labels == [
        Label("林远舟", "出生日期", "1968年", subject_span=(5, 8)),
        Label("林远舟", "出生地", "苏州", subject_span=(0, 3)),
    ]


def test_simplified_text_does_not_import_opencc():
    script = "import sys\nfrom kg2019.text.normalization import normalize_text\n"
    script += "for text in '<b>白眉姬鹟</b> １', '遠':\n normalize_text(text)\n print('opencc' in sys.modules)"
    assert run_command(python=["-c", script]).stdout.split() == ["False", "True"]
