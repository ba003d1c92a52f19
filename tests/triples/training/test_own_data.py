"""Fine-tuning, learning from unlabelled text, and cross-sentence relations."""

import numpy as np
import pytest
from support import (
    DISHES,
    DISHES_DEV,
    SAMPLE_TEXT,
    SAMPLE_TRIPLE,
    get_triple_strings,
    make_row,
    parse_rows,
    run_command,
)

import kg2019
from kg2019.training import distillation
from kg2019.training.fine_tuning import PretrainedCheckpoint
from kg2019.triples.data.dataset import prepare_dataset
from kg2019.triples.network import build_network
from kg2019.triples.settings import Settings
from kg2019.triples.training.pseudo_labels import add_pseudo_labels, read_unlabelled_examples


def test_fine_tuning_copies_compatible_weights(dishes_model):
    pretrained = PretrainedCheckpoint.load(dishes_model, "triples")
    old = kg2019.Extractor.load(dishes_model).keras_model()
    characters = pretrained.extend_characters("菜龘")
    assert characters == pretrained.characters + "龘"
    new = build_network(Settings(dilations=(1, 2, 5)), len(characters) + 2, 2, 128, distant_supervision=True)
    initial_kernel = new.get_layer("object_start").get_weights()[0]
    pretrained.copy_into(new, ["新", "主料"])

    def get_kernels(name):
        return (model.get_layer(name).get_weights()[0] for model in (old, new))

    assert np.array_equal(*get_kernels("dgcnn_2"))
    before, after = get_kernels("char_embedding")
    assert np.array_equal(before, after[:-1])
    before, after = get_kernels("object_start")
    assert np.array_equal(after, np.stack([initial_kernel[:, 0], before[:, 1]], axis=1))
    before, after = get_kernels("object_conv")
    assert np.array_equal(before, after[:, :-6]) and not after[:, -6:].any()
    assert b"word_projection" in pretrained.with_vectors(pretrained.vectors).weights
    assert b"word_projection" not in pretrained.with_vectors(None).weights


def test_pseudo_labels_extend_partial_labels_and_exclude_validation_texts():
    dataset = prepare_dataset(
        [make_row(SAMPLE_TEXT, SAMPLE_TRIPLE)],
        [make_row("北风的作者是林晚秋", ("北风", "作者", "林晚秋"))],
        None,
        Settings(),
    )
    partial = make_row("《三体》的作者是刘慈欣，《活着》的作者是余华", ("活着", "作者", "余华"))
    examples = read_unlabelled_examples(
        [{"text": f"天晴。北风的作者是林晚秋！{SAMPLE_TEXT}"}, partial, partial], dataset
    )
    assert [example.text for example in examples] == ["天晴。", partial["text"]]
    negative, (text, triples, _) = add_pseudo_labels([kg2019.info()["path"]], examples)
    scores = {triple.get_strings(text): triple.score for triple in triples}
    assert (negative.triples, scores["活着", "作者", "余华"], 0.5 < scores["三体", "作者", "刘慈欣"] < 1) == (
        [],
        1,
        True,
    )


@pytest.mark.slow
def test_student_trains_on_pseudo_labels_from_new_teachers(tmp_path, monkeypatch):
    student_tasks, train_final_model = [], distillation.train_final_model

    def record_task(run_directory, task, *arguments):
        student_tasks.append(task)
        assert sorted(path.parent.name for path in run_directory.members_directory.glob("*/config.json")) == [
            "teacher-1",
            "teacher-2",
        ]
        train_final_model(run_directory, task, *arguments)

    monkeypatch.setattr(distillation, "train_final_model", record_task)
    texts = [{"text": line["text"]} for line in parse_rows(DISHES_DEV.read_text("utf-8"))]
    student = kg2019.train(DISHES, tmp_path / "model", unlabelled=texts, teachers=2, epochs=8, dilations="1,2")
    (task,) = student_tasks
    pseudo_labels = [make_row(text, *(x.get_strings(text) for x in triples)) for text, triples, _ in task.examples[40:]]
    assert kg2019.evaluate(DISHES_DEV, pseudo_labels).f1 > 0.6
    student.predict_files(DISHES_DEV, tmp_path / "out")
    assert kg2019.evaluate(DISHES_DEV, tmp_path / "out").f1 > 0.6


def test_teachers_need_text_to_label_and_the_same_predicates(tmp_path):
    with pytest.raises(kg2019.UserError, match="needs text to label"):
        kg2019.train(DISHES, tmp_path / "model", teacher="bundled")
    with pytest.raises(kg2019.UserError, match=r"missing-teacher is not a model"):
        kg2019.train(DISHES, tmp_path / "model", teacher=tmp_path / "missing-teacher", unlabelled=DISHES_DEV)
    with pytest.raises(kg2019.UserError, match=r"config\.json is missing"):  # "" is a path, not the bundled model
        kg2019.train(DISHES, tmp_path / "model", teacher="", unlabelled=DISHES_DEV)
    with pytest.raises(kg2019.UserError, match="predicates differ"):
        kg2019.train(DISHES, tmp_path / "model", teacher="bundled", unlabelled=[{"text": SAMPLE_TEXT}])


@pytest.mark.slow
def test_trained_teachers_are_not_retrained(dishes_model, tmp_path):
    text = tmp_path / "text"
    text.write_text("\n".join(line["text"] for line in parse_rows(DISHES_DEV.read_text("utf-8"))), "utf-8")
    teachers = "--teacher", dishes_model, "--teacher", dishes_model
    result = run_command(
        "train",
        DISHES,
        "--unlabelled",
        text,
        *teachers,
        "--init",
        dishes_model,
        "--epochs",
        1,
        "--out",
        tmp_path / "model",
    )
    assert "teacher-1" not in result.stderr
    assert kg2019.info(tmp_path / "model")["training"]["examples"] == 48


@pytest.mark.slow
def test_short_fine_tuning_learns_new_predicates_and_keeps_old_ones(tmp_path):
    extractor = kg2019.train(DISHES, tmp_path / "model", init="bundled", keep_predicates=True, epochs=3)
    extractor.predict_files(DISHES_DEV, tmp_path / "out")
    scores = kg2019.evaluate(DISHES_DEV, tmp_path / "out").by_predicate
    assert min(scores[predicate].f1 for predicate in ("菜系", "主料", "口味")) > 0.6
    assert SAMPLE_TRIPLE in get_triple_strings(extractor.extract(SAMPLE_TEXT))


@pytest.mark.slow
def test_cross_sentence_relation_is_learned(tmp_path):
    pairs = [
        (book, author) for book in ("北风", "青石巷", "长夜将尽", "河") for author in ("林晚秋", "周牧", "欧阳知遥")
    ]
    rows = [make_row(f"《{book}》出版了。{author}写了它。", (book, "写作者", author)) for book, author in pairs]
    extractor = kg2019.train(rows, tmp_path / "model", init="bundled", epochs=3)
    assert get_triple_strings(extractor.extract("《雾港来信》出版了。岑望舒写了它。")) == [
        ("雾港来信", "写作者", "岑望舒")
    ]
