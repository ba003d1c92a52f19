import json
import os
import re
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from tools.contrastive import generate_rows, load_cues
from tools.contrastive.edits import Edit, apply_edit, generate_edited_sentences, load_edits
from tools.contrastive.entities import SlotFiller
from tools.contrastive.grammar import parse_pattern
from tools.contrastive.templates import fill_template, load_templates

PREDICATES = set(
    re.findall(
        r"\w+",
        "祖籍 父亲 总部地点 出生地 目 面积 简称 上映时间 妻子 所属专辑 注册资本 首都 导演 字 身高 出品公司 修业年限 "
        "出生日期 制片人 母亲 编剧 国籍 海拔 连载网站 丈夫 朝代 民族 号 出版社 主持人 专业代码 歌手 作词 主角 董事长 "
        "成立日期 毕业院校 占地面积 官方语言 邮政编码 人口数量 所在城市 作者 作曲 气候 嘉宾 主演 改编自 创始人",
    )
)


def make_row(text, *triples):
    fields = ("subject", "predicate", "object")
    return {"text": text, "spo_list": [dict(zip(fields, triple.split(), strict=True)) for triple in triples]}


SKE_ROWS = [
    make_row("周甲，汉族，毕业于东岭大学", "周甲 民族 汉族", "周甲 毕业院校 东岭大学"),
    make_row("《归途》由吴乙执导，郑丙、冯丁主演", "归途 导演 吴乙", "归途 主演 郑丙", "归途 主演 冯丁"),
]
GRADUATION_EDIT = Edit(["毕业院校"], re.compile("毕业于"), ["任教于"], [])


@pytest.fixture(scope="module")
def rows():
    return list(generate_rows(SKE_ROWS, 5000, seed=0))


def test_rows_have_the_requested_count_and_no_template_syntax(rows):
    assert len(rows) == 5000
    assert {row["source"] for row in rows} == {"generated"}
    assert [row["text"] for row in rows if re.search(r"[{}<>()\[\]/|?]", row["text"])] == []


def test_entities_occur_in_the_text(rows):
    for row in rows:
        for triple in row["spo_list"]:
            assert triple["subject"] and triple["subject"] in row["text"]
            assert triple["object"] and triple["object"] in row["text"]


def test_all_49_predicates_occur(rows):
    assert len(PREDICATES) == 49
    assert {triple["predicate"] for row in rows for triple in row["spo_list"]} == PREDICATES


def test_edits_and_cues_name_known_predicates():
    assert {predicate for edit in load_edits() for predicate in edit.predicates} | set(load_cues()) <= PREDICATES


def test_spouses_are_labelled_in_both_directions(rows):
    for row in rows:
        wives = {(triple["subject"], triple["object"]) for triple in row["spo_list"] if triple["predicate"] == "妻子"}
        husbands = {
            (triple["object"], triple["subject"]) for triple in row["spo_list"] if triple["predicate"] == "丈夫"
        }
        assert wives == husbands


def test_every_template_label_is_reachable():
    rng = Random(0)
    for template in load_templates():
        missing = {(subject, obj) for subject, _, obj in template.labels}
        for _ in range(200):
            filler = SlotFiller({}, rng, [])
            fill_template(template, filler)
            missing = {slots for slots in missing if not set(slots) <= set(filler.values)}
            if not missing:
                break
        assert not missing, template


def test_same_seed_gives_same_rows_in_another_process(rows):
    code = (
        "import json; from tools.contrastive import generate_rows; "
        f"print(json.dumps(list(generate_rows({SKE_ROWS!a}, 500, 0))))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2], env=environment)
    assert json.loads(output) == rows[:500]


def test_another_seed_gives_other_rows(rows):
    assert list(generate_rows(SKE_ROWS, 50, seed=1)) != rows[:50]


def test_edit_removes_only_the_triple_of_its_cue():
    expected = make_row("周甲，汉族，任教于东岭大学", "周甲 民族 汉族")
    assert apply_edit(GRADUATION_EDIT, SKE_ROWS[0], Random(0)) == (expected["text"], expected["spo_list"])


@pytest.mark.parametrize(
    "text",
    [
        "周甲毕业于东岭大学，其弟毕业于西岭大学",
        "周甲毕业于物理系，在东岭大学四年",
        "周甲毕业于东岭大学，获学士学位",
    ],
    ids=["repeated cue", "object in another clause", "second cue"],
)
def test_edit_skips_rows_whose_labels_would_be_uncertain(text):
    assert apply_edit(GRADUATION_EDIT, make_row(text, "周甲 毕业院校 东岭大学"), Random(0)) is None


@pytest.mark.parametrize("source", ["(a/b", "a)b", "{P", "[ab"])
def test_unbalanced_pattern_is_rejected(source):
    with pytest.raises(ValueError, match="unbalanced brackets"):
        parse_pattern(source)


def test_rows_with_a_missing_label_are_not_edited():
    incomplete_row = make_row("周甲，身高180厘米，毕业于东岭大学", "周甲 毕业院校 东岭大学")
    assert list(generate_edited_sentences([incomplete_row], Random(0))) == []
    assert len(list(generate_edited_sentences(SKE_ROWS[:1], Random(0)))) == 1
