"""Predictions merged into a graph, in its three formats."""

import csv
from pathlib import Path

import networkx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE_TEXT, SAMPLE_TRIPLE, make_row, run_command, write_rows

from kg2019 import UserError, write_graph

SPECIAL_NAMES = ["-7℃", "=1+1", "a;b\r\nc", "<b>x</b>", '雾,"港"']  # in the order of their node keys


def read_table(path, encoding="utf-8"):
    with path.open(encoding=encoding, newline="") as file:
        return list(csv.DictReader(file))


def test_nodes_merge_by_case_and_edges_aggregate(tmp_path):
    rows = [
        make_row(f"天晴。Anna写了书{n // 2}。下雨。", ("书", "作者", "Anna"), object_type="人", score=n / 20)
        for n in range(14)
    ]
    rows += [make_row("ANNA译了书", ("书", "译者", "ANNA"), object_type="译者", score=0.9), make_row("天晴。")]
    result = run_command(
        "graph", write_rows(tmp_path / "in", rows), "--format", "graphml", "--out", tmp_path / "g.graphml"
    )
    assert "2 nodes and 2 edges" in result.stderr
    graph = networkx.read_graphml(tmp_path / "g.graphml")
    assert [data for _, data in graph.nodes(data=True)] == [{"name": "Anna", "types": "人;译者"}, {"name": "书"}]
    expected = {"predicate": "作者", "count": 14, "score": 0.65, "conflict": False}
    expected |= {f"sentence_{n + 1}": f"Anna写了书{6 - n}。" for n in range(5)}
    expected["sources"] = ";".join(f"{tmp_path / 'in'}:{line}" for line in range(14, 0, -1))
    assert graph.edges["n1", "n0", "e0"] == expected

    assert write_graph(rows, tmp_path / "g.csv", "csv", min_score=0.5, min_count=2) == (2, 1)
    assert [(edge["predicate"], edge["count"]) for edge in read_table(tmp_path / "g.csv", "utf-8-sig")] == [
        ("作者", "4")
    ]
    assert write_graph(rows, tmp_path / "g.csv", "csv", min_count=99) == (0, 0)


def test_special_characters_are_escaped(tmp_path):
    rows = [
        make_row(f"{name}是岑望舒\x01\ud83d", (name, "作者", "岑望舒"), subject_type="书") for name in SPECIAL_NAMES
    ]
    for format in "graphml", "neo4j", "csv":
        write_graph(rows, tmp_path / format, format)
    graph = networkx.read_graphml(tmp_path / "graphml")
    assert [graph.nodes[subject]["name"] for subject, _ in graph.edges] == SPECIAL_NAMES

    nodes, edges = (read_table(tmp_path / "neo4j" / name) for name in ("nodes.csv", "relationships.csv"))
    assert nodes[0] == {
        "id:ID": "n0",
        "name": SPECIAL_NAMES[0],
        "types:string[]": "书",
        ":LABEL": "Entity;书",
        "aliases:string[]": "",
    }
    assert list(edges[0])[:6] == [":START_ID", ":END_ID", ":TYPE", "count:long", "score:double", "sentence_1"]
    by_id = {node["id:ID"]: node["name"] for node in nodes}
    assert [by_id[edge[":START_ID"]] for edge in edges] == SPECIAL_NAMES

    sheet = read_table(tmp_path / "csv", "utf-8-sig")
    assert [edge["subject"] for edge in sheet] == ["'-7℃", "'=1+1", *SPECIAL_NAMES[2:]]
    assert sheet[1]["sentence_1"].startswith("'=1+1")


def test_long_sentence_is_truncated_around_triple(tmp_path):
    write_graph([make_row("啊" * 9000 + SAMPLE_TEXT[:-1] + "啊" * 9000, SAMPLE_TRIPLE)], tmp_path / "g.csv", "csv")
    (edge,) = read_table(tmp_path / "g.csv", "utf-8-sig")
    assert (SAMPLE_TEXT[:-1] in edge["sentence_1"], len(edge["sentence_1"])) == (True, 600)


def test_evidence_has_both_entities_when_they_are_far_apart(tmp_path):
    write_graph([make_row("雾港来信|" + "天晴。" * 900 + "作者是岑望舒。", SAMPLE_TRIPLE)], tmp_path / "g.csv", "csv")
    assert read_table(tmp_path / "g.csv", "utf-8-sig")[0]["sentence_1"] == "雾港来信|天晴。…作者是岑望舒。"


def test_edge_lists_its_sources_and_counts_each_document_once(tmp_path):
    sources = ["a.pdf:page 1", "a.pdf:page 1", "a.pdf:page 7", "b.docm:paragraph 2", "c.csv:2", "c.csv:3"]
    write_graph([make_row(SAMPLE_TEXT, SAMPLE_TRIPLE) | {"source": x} for x in sources], tmp_path, "neo4j")
    (edge,) = read_table(tmp_path / "relationships.csv")
    assert (edge["count:long"], edge["sources:string[]"].split(";")) == ("4", sources[1:])


def test_two_birth_years_are_reported_with_their_files(bundled, tmp_path, caplog):
    paths = sorted(Path(__file__).parent.glob("inputs/12-graph-*.txt"))
    bundled.predict_files(paths, tmp_path / "triples.jsonl")
    write_graph(tmp_path / "triples.jsonl", tmp_path / "g.csv", "csv")
    conflicts = [edge for edge in read_table(tmp_path / "g.csv", "utf-8-sig") if edge["conflict"] == "true"]
    assert [edge["object"] for edge in conflicts] == ["1965年", "1990年"]
    for edge, path in zip(conflicts, paths, strict=True):
        assert edge["sources"].startswith(f"{path}:")
        assert f"'{edge['object']}' ({edge['sources']})" in caplog.text


@pytest.mark.parametrize(
    ("predicate", "values", "expected"),
    [
        ("出生日期", ["1965年", "1965年3月", "1965-03-05"], "false"),
        ("出生日期", ["1965年5月", "1965年3月5日"], "true"),
        ("出生地", ["杭州", "浙江杭州", "浙江省杭州市"], "false"),
        ("出生地", ["浙江杭州", "浙江宁波"], "true"),
        ("注册资本", ["5万元", "5亿元"], "true"),
        ("主演", ["乙", "丙"], "false"),
        ("菜系", ["川菜", "粤菜"], "true"),
    ],
)
def test_only_contradictory_values_of_single_valued_predicates_conflict(tmp_path, predicate, values, expected):
    rows = [make_row(f"甲{value}", ("甲", predicate, value)) for value in values]
    write_graph(rows, tmp_path / "g.csv", "csv", single_valued=["菜系"])
    assert [edge["conflict"] for edge in read_table(tmp_path / "g.csv", "utf-8-sig")] == [expected] * len(values)


@st.composite
def generate_row(draw):
    names = st.sampled_from(
        ["基诺·法诺", "乌戈·法诺", "法诺", "法諾", "青禾科技有限公司", "青禾科技", "青禾", "QH", "qh"]
    )
    triples = draw(st.lists(st.tuples(names, st.sampled_from(["简称", "父亲"]), names), max_size=3))
    types = st.sampled_from(["", "人物", "企业", "机构"])
    fields = {"subject_type": draw(types), "object_type": draw(types), "score": draw(st.sampled_from([0.6, 0.9]))}
    source = draw(st.sampled_from(["", "a.pdf:page 1", "a.pdf:page 2", "b.txt:1"]))
    return make_row("，".join([*map("".join, triples), draw(names)]), *triples, **fields) | {"source": source}


@given(st.lists(generate_row(), min_size=2, max_size=8), st.integers(1, 2), st.data())
def test_graph_is_identical_for_any_row_order(tmp_path_factory, rows, min_count, data):
    outputs = []
    for ordered in rows, rows[::-1], data.draw(st.permutations(rows)):
        write_graph(ordered, path := tmp_path_factory.getbasetemp() / "ordered.graphml", "graphml", min_count=min_count)
        outputs.append(path.read_text("utf-8"))
    assert outputs[0] == outputs[1] == outputs[2]


def test_errors_preserve_existing_files(tmp_path):
    source = write_rows(tmp_path / "nodes.csv", [make_row(SAMPLE_TEXT, SAMPLE_TRIPLE), {"text": SAMPLE_TEXT}])
    (tmp_path / "out").write_text("earlier")
    for out, format, message in (
        (tmp_path / "out", "csv", "line 2"),
        (source, "csv", "input"),
        (tmp_path, "neo4j", "input"),
    ):
        with pytest.raises(UserError, match=message):
            write_graph(source, out, format)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["nodes.csv", "out"]
    assert (tmp_path / "out").read_text() == "earlier"
