"""Predictions merged into a graph, in its three formats."""

import csv

import networkx
import pytest
from support import SAMPLE_TEXT, SAMPLE_TRIPLE, make_row, run_command, write_rows

from kg2019 import UserError, write_graph

SPECIAL_NAMES = ['雾,"港"', "=1+1", "<b>x</b>", "a;b\r\nc", "-7℃"]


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
    assert [data for _, data in graph.nodes(data=True)] == [{"name": "书"}, {"name": "Anna", "types": "人;译者"}]
    sentences = {f"sentence_{n + 1}": f"Anna写了书{n}。" for n in range(5)}
    assert graph.edges["n0", "n1", "e0"] == {"predicate": "作者", "count": 14, "score": 0.65} | sentences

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
    assert [edge["subject"] for edge in sheet] == [SPECIAL_NAMES[0], "'=1+1", *SPECIAL_NAMES[2:4], "'-7℃"]
    assert sheet[1]["sentence_1"].startswith("'=1+1")


def test_long_sentence_is_truncated_around_triple(tmp_path):
    write_graph([make_row("啊" * 9000 + SAMPLE_TEXT[:-1] + "啊" * 9000, SAMPLE_TRIPLE)], tmp_path / "g.csv", "csv")
    (edge,) = read_table(tmp_path / "g.csv", "utf-8-sig")
    assert (SAMPLE_TEXT[:-1] in edge["sentence_1"], len(edge["sentence_1"])) == (True, 600)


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
