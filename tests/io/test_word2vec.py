"""Reading and training word vectors."""

import gzip
import sys

import numpy as np
import pytest
from support import DISHES, needs_gensim, run_command

from kg2019 import UserError, train_vectors
from kg2019.io.word2vec import read_word2vec
from kg2019.text.vectors import WordVectors

WORDS = ["作者", "Anna", "anna", "\u3000", "1.5"]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 8)).astype("<f4")
LINES = [f"{word} {' '.join(map(str, vector))} \n" for word, vector in zip(WORDS, TABLE, strict=True)]
TEXT = "5 8\n" + "".join(LINES)


def encode_binary(separator=b"\n"):
    return b"5 8\n" + b"".join(w.encode() + b" " + v.tobytes() + separator for w, v in zip(WORDS, TABLE, strict=True))


@pytest.mark.parametrize(
    "content",
    [
        *(TEXT.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "gbk", "utf-16")),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace(" ", "\t").encode(),
        "".join(LINES).encode(),
        encode_binary(),
        encode_binary(b""),
        gzip.compress(encode_binary(), mtime=0),
    ],
    ids=lambda _: "",
)
def test_both_formats_give_the_same_folded_words_and_vectors(tmp_path, content):
    (tmp_path / "words").write_bytes(content)
    vectors = WordVectors.from_bytes(read_word2vec(tmp_path / "words").stored)
    assert vectors.words == ["作者", "anna", "\u3000", "1.5"]
    np.testing.assert_allclose(vectors.lookup(np.arange(5)), [np.zeros(8), *TABLE[[0, 1, 3, 4]]], atol=0.01)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (encode_binary()[:-10], "word 5: the file is truncated"),
        (TEXT.encode()[:-40], "line 6: not a word and 8 numbers"),
        (TEXT.removesuffix(LINES[-1]).encode(), "lacks 1 of the words"),
        (b"1 2\nword nan 1\n", "line 2: .* not finite"),
        (b"1 999999999\n\x00", "from 1 to 4096"),
        (b"", "no vectors"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_vector_file_raises_user_error(tmp_path, content, message):
    (tmp_path / "words").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_word2vec(tmp_path / "words")


@needs_gensim
@pytest.mark.parametrize("name", ["words.bin", "words.txt"])
def test_trained_vectors_match_gensim_reader(tmp_path, name):
    from gensim.models import KeyedVectors

    result = run_command("vectors", DISHES, "--out", tmp_path / name, "--min-count", 2, "--width", 16)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    actual = read_word2vec(tmp_path / name)
    expected = KeyedVectors.load_word2vec_format(tmp_path / name, binary=name.endswith(".bin"))
    assert "川菜" in actual.words
    assert actual.words == expected.index_to_key
    np.testing.assert_allclose(actual.lookup(np.arange(len(actual.words)) + 1), expected.vectors, atol=0.01)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@needs_gensim
def test_empty_vocabulary_raises_user_error(tmp_path):
    with pytest.raises(UserError, match="No word occurs 500 times"):
        train_vectors(DISHES, tmp_path / "words", min_count=500)


def test_missing_gensim_error_gives_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim.models", None)
    with pytest.raises(UserError, match=r"pip install git\+"):
        train_vectors(DISHES, tmp_path / "words")


def test_text_file_with_a_control_character_in_a_word(tmp_path):
    (tmp_path / "words").write_text(TEXT.replace("Anna", "\x01"), "utf-8")
    vectors = read_word2vec(tmp_path / "words")
    assert vectors.words == ["作者", "\x01", "anna", "\u3000", "1.5"]
    np.testing.assert_allclose(vectors.lookup(np.arange(5) + 1), TABLE, atol=0.01)
