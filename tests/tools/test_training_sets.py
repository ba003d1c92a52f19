import gzip
import json

import pytest

from tools import check_leakage
from tools.make_training_sets import remove_held_out_rows
from tools.training_sets.corpus import is_cue_free, read_wikipedia_sentences
from tools.training_sets.held_out import collect_keys, read_held_out_keys
from tools.training_sets.label_repairs import Triple, repair_triples
from tools.training_sets.labelled_rows import read_duie2_rows, read_ske_rows, repeat_rare_rows

DEV_TEXT = "《Blue Sky》是林远舟演唱的一首歌曲。这首歌收录在专辑《远方》之中。很好听。"


def make_row(text, *triples):
    return {"text": text, "spo_list": [Triple(*triple)._asdict() for triple in triples]}


def write_rows(path, rows):
    path.parent.mkdir(exist_ok=True)
    content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def get_triples(row):
    return {(spo["subject"], spo["predicate"], spo["object"]) for spo in row["spo_list"]}


@pytest.fixture
def data_directory(tmp_path):
    predicates = "主演", "导演", "歌手", "出生日期"
    schema = [{"predicate": predicate, "subject_type": "作品", "object_type": "人物"} for predicate in predicates]
    write_rows(tmp_path / "ske/all_50_schemas", schema)
    write_rows(tmp_path / "ske/dev_data.json.gz", [make_row(DEV_TEXT)])
    train_rows = [
        make_row("《Red Sun》由甲一、乙二主演", ("red sun", "主演", "甲一")),
        make_row("《江湖》由丙三执导，丁四主演", ("江湖", "主演", "丁四")),
        make_row("《blue sky》是林远舟演唱的一首歌曲", ("blue sky", "歌手", "林远舟")),
    ]
    write_rows(tmp_path / "ske/train_data.json", train_rows)
    return tmp_path


def build_ske_rows(data_directory):
    return remove_held_out_rows(read_ske_rows(data_directory), read_held_out_keys(data_directory))


def test_official_download_suffices_and_dev_sentences_are_removed(data_directory):
    rows = build_ske_rows(data_directory)
    assert list(map(get_triples, rows)) == [{("Red Sun", "主演", "甲一")}, {("江湖", "主演", "丁四")}]


def test_revised_labels_replace_and_partly_revised_labels_add(data_directory):
    write_rows(
        data_directory / "ske/train_revised.json.gz",
        [make_row("《redsun》由甲一、乙二主演", ("redsun", "主演", "乙二"))],
    )
    partly_revised = make_row("《江湖》由丙三执导，丁四主演", ("江湖", "导演", "丙三"), ("江湖", "主演", "丙三"))
    write_rows(data_directory / "ske/train_revised_17.json.gz", [partly_revised])
    revised_row, merged_row = build_ske_rows(data_directory)
    assert (revised_row["text"], revised_row["source"]) == ("《Red Sun》由甲一、乙二主演", "ske_revised")
    assert get_triples(revised_row) == {("Red Sun", "主演", "乙二")}
    assert get_triples(merged_row) == get_triples(partly_revised) | {("江湖", "主演", "丁四")}


@pytest.mark.parametrize(
    ("text", "triples", "expected"),
    [
        ("张三，1907年3月生", [("张三", "出生日期", "1907")], [("张三", "出生日期", "1907年3月")]),
        (
            "张三，汉族，主持人，浙江诸暨人，1963年6月生",
            [("张三", "民族", "汉族")],
            [("张三", "民族", "汉族"), ("张三", "出生日期", "1963年6月"), ("张三", "出生地", "浙江诸暨")],
        ),
        ("张三娶李四", [("张三", "妻子", "李四")], [("张三", "妻子", "李四"), ("李四", "丈夫", "张三")]),
        (
            "汉族的张三和李四，1963年生",
            [("张三", "民族", "汉族"), ("李四", "民族", "汉族")],
            [("张三", "民族", "汉族"), ("李四", "民族", "汉族")],
        ),
    ],
)
def test_label_repairs(text, triples, expected):
    assert repair_triples(text, [Triple(*triple) for triple in triples]) == expected


def test_duie2_rows_are_new_and_state_only_its_predicates(data_directory):
    triples = ("江湖", "导演", {"@value": "丙三"}), ("江湖", "票房", {"@value": "一亿"})
    rows = [make_row("丙三的江湖卖了一亿", *triples), make_row("旧句。"), make_row("丙三出生于杭州")]
    write_rows(data_directory / "duie2/train_full.json", rows)
    (row,) = read_duie2_rows(data_directory, {"旧句"})
    assert get_triples(row) == {("江湖", "导演", "丙三")}


def test_only_rare_rows_are_repeated():
    common_row, rare_row = make_row("a", ("a", "主演", "a")), make_row("b", ("b", "首都", "b"), ("b", "主演", "b"))
    rows = list(repeat_rare_rows([common_row] * 3_000 + [rare_row, make_row("c")]))
    assert (len(rows), rows.count(rare_row)) == (3_006, 5)


@pytest.mark.parametrize(
    ("text", "expected_status"),
    [
        (DEV_TEXT, 1),
        ("林远舟|这首歌收录在专辑《远方》之中", 1),
        ("《BLUESKY》 是林远舟演唱的一首歌曲", 1),
        ("他很喜欢唱歌。这首歌收录在专辑远方之中！", 1),
        ("《Blue Sky》是褚小禾演唱的一首歌曲。很好听。", 0),
    ],
)
def test_leakage_check(data_directory, text, expected_status):
    (data_directory / "corpus.txt").write_text(f"第一行\n{text}\n", "utf-8")
    write_rows(data_directory / "core.jsonl", [{"content": text}])
    for name in "corpus.txt", "core.jsonl":
        assert check_leakage.main([str(data_directory), str(data_directory / name)]) == expected_status


def test_leakage_check_rejects_a_directory_without_held_out_files(tmp_path):
    with pytest.raises(SystemExit, match="no dev or test file"):
        check_leakage.main([str(tmp_path), "corpus.txt"])


def test_wikipedia_sentences_follow_their_headword_unless_their_paragraph_is_held_out():
    lead, later, other = "《江湖》是一部武侠动作电影。", "该片由丙三先生执导。", "1990年，他是一名学生。"
    paragraphs = [lead + later, other]
    assert list(read_wikipedia_sentences(paragraphs, set())) == [("", lead), ("《江湖》", later), ("《江湖》", other)]
    assert list(read_wikipedia_sentences(paragraphs, collect_keys([lead]))) == [("", other)]


def test_cue_selection():
    cue_free = "今天早上的风很大，街道上几乎看不到车辆。"
    assert list(filter(is_cue_free, ["林远舟在很多年以前就毕业于复旦大学。", cue_free])) == [cue_free]
