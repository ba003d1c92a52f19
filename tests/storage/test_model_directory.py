"""Model names, and directories of earlier formats. The expected scores are those of releases 0.2.0 and 0.3.0."""

import shutil

import pytest
from support import ROOT, run_command

import kg2019
from kg2019.storage.model_directory import PRETRAINED


@pytest.mark.parametrize(
    ("version", "exact", "expected_scores"),
    [
        (1, False, (0.974051, 0.973886)),
        (2, False, (0.992196, 0.993736)),
        (2, True, (0.992438, 0.993887)),
        (3, False, (0.999617, 0.999691)),
        (3, True, (0.999635, 0.999713)),
    ],
)
def test_earlier_formats_open_and_predict_the_recorded_triples(tmp_path, version, exact, expected_scores):
    shutil.unpack_archive(ROOT / f"tests/format-{version}.tar.xz", tmp_path, filter="data")
    extractor = kg2019.Extractor.load(tmp_path, exact=exact)
    triples = extractor.extract("水煮牛肉是一道川菜，味道麻辣。")
    assert [(triple.subject, triple.predicate, triple.object) for triple in triples] == [
        ("水煮牛肉", "菜系", "川菜"),
        ("水煮牛肉", "口味", "麻辣"),
    ]
    assert [triple.score for triple in triples] == pytest.approx(expected_scores, abs=5e-5)
    assert kg2019.info(tmp_path)["format_version"] == version
    assert extractor.keras_model().name == "triple_extractor"
    files = extractor.open_directory(tmp_path).read_all_files()  # verifies every digest
    assert set(files) == {path.name for path in tmp_path.iterdir()} - {"training.svg"}


def test_model_names_resolve_to_the_package_unless_a_model_has_that_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bundled").mkdir()
    assert kg2019.Extractor.open_directory("bundled").path == PRETRAINED / "triples"
    assert kg2019.CoreEntityRecognizer.open_directory("bundled").path == PRETRAINED / "core_entity"
    shutil.unpack_archive(ROOT / "tests/format-1.tar.xz", tmp_path / "bundled", filter="data")
    assert kg2019.Extractor.open_directory("bundled").path == tmp_path / "bundled"
    assert kg2019.info("tiny")["path"] == str(PRETRAINED / "tiny")


def test_info_describes_a_core_entity_model():
    description = kg2019.info(PRETRAINED / "core_entity")
    assert (description["kind"], description["predicates"]) == ("core_entity", [])
    assert "a core-entity network, in" in run_command("info", "--model", PRETRAINED / "core_entity").stdout
