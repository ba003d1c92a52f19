"""`train --keep-predicates`: one directory with two networks."""

import pickle

import pytest
from support import DISHES, SAMPLE_TEXT, SAMPLE_TRIPLE, SENTENCES

import kg2019
from kg2019 import Extractor, UserError
from kg2019.io.atomic import write_file
from kg2019.storage.model_directory import read_directory_files
from kg2019.triples.inference.union import build_union_files

TEXTS = [*SENTENCES, "", f"麻婆豆腐是一道有名的川菜。{SAMPLE_TEXT}"]


def write_union(fine_tuned_files, path):
    for name, content in build_union_files(Extractor.open_directory("bundled"), fine_tuned_files).items():
        write_file(path / name, content)
    return path


def test_union_predictions_equal_those_of_its_members(dishes_model, bundled, tmp_path):
    union = Extractor.load(write_union(read_directory_files(dishes_model), tmp_path / "union"))
    fine_tuned = Extractor.load(dishes_model)
    expected = [set(a + b) for a, b in zip(bundled.extract_many(TEXTS), fine_tuned.extract_many(TEXTS), strict=True)]
    assert {"菜系", SAMPLE_TRIPLE[1]} <= {triple.predicate for triple in expected[-1]}
    for model in union, pickle.loads(pickle.dumps(union)):
        assert list(map(set, model.extract_many(TEXTS))) == expected
    assert kg2019.info(tmp_path / "union")["predicates"] == list(union.schema) == [*bundled.schema, *fine_tuned.schema]
    (worker_row,) = union.create_worker_factory()(str(tmp_path / "worker"))(TEXTS[-1:])
    assert len(worker_row["spo_list"]) == len(expected[-1])


def test_triple_found_by_both_members_appears_once(bundled, tmp_path):
    union = Extractor.load(write_union(Extractor.open_directory("bundled").read_all_files(), tmp_path))
    assert list(union.extract_many(TEXTS)) == list(bundled.extract_many(TEXTS))
    assert len(list(tmp_path.rglob("vectors.safetensors"))) == 1
    with pytest.raises(UserError, match="cannot be averaged"):
        Extractor.load([tmp_path, "bundled"])


@pytest.mark.parametrize(
    ("options", "message"), [({}, "Give one as --init"), ({"init": "bundled", "folds": 2}, "--folds")]
)
def test_invalid_options_are_rejected(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        kg2019.train(DISHES, tmp_path / "model", keep_predicates=True, **options)
