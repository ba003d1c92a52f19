"""The HanLP adapter, against a stub with pyhanlp's import side effects."""

import io
import os
import ssl
import sys

import pytest
from support import DISHES, MINIMAL_SETTINGS, SAMPLE_TEXT

import kg2019
from kg2019.text.segmenters import load_segmenter

PYHANLP_STUB = """
import ssl, types
ssl._create_default_https_context = ssl._create_unverified_context
print("downloading")
from jpype import startJVM
jvm_options = startJVM("libjvm.so", convertStrings=True)

class HanLP:
    texts = []

    @classmethod
    def segment(cls, text):
        cls.texts.append(text)
        return [types.SimpleNamespace(word=text[start : start + 2]) for start in range(0, len(text), 2)]
"""


@pytest.fixture
def install_pyhanlp(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "jpype.py").write_text("def startJVM(*arguments, **options): return options")
    yield lambda source: (tmp_path / "pyhanlp.py").write_text(source, "utf-8")
    for module in "pyhanlp", "jpype":
        sys.modules.pop(module, None)
    load_segmenter.cache_clear()


def test_hanlp_segments_and_preserves_tls_verification(install_pyhanlp):
    install_pyhanlp(PYHANLP_STUB)
    context = ssl._create_default_https_context
    assert load_segmenter("hanlp")("雾港来信啊") == ["雾港", "来信", "啊"]
    assert ssl._create_default_https_context is context


def test_hanlp_download_progress_goes_to_stderr(install_pyhanlp, capsys):
    install_pyhanlp(PYHANLP_STUB)
    load_segmenter("hanlp")
    assert capsys.readouterr() == ("", "downloading\n")


def test_jvm_leaves_sigint_to_python(install_pyhanlp):
    install_pyhanlp(PYHANLP_STUB)
    load_segmenter("hanlp")
    assert sys.modules["pyhanlp"].jvm_options == {"convertStrings": True, "interrupt": False}


def test_hanlp_startup_failure_raises_user_error_without_touching_stdin(install_pyhanlp, monkeypatch, capsys):
    install_pyhanlp(PYHANLP_STUB + "print('no Java')\nassert input('open a browser?').lower() != 'y'\nexit(1)")
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    context = ssl._create_default_https_context
    with pytest.raises(kg2019.UserError, match=r"message is above.*HANLP_STATIC_ROOT.*--segmenter jieba"):
        load_segmenter("hanlp")
    assert capsys.readouterr() == ("", "downloading\nno Java\n")
    assert sys.stdin.read() == "y\n"
    assert ssl._create_default_https_context is context


def test_competition_preset_stores_hanlp_segmenter_and_custom_vectors(install_pyhanlp, tmp_path):
    install_pyhanlp(PYHANLP_STUB)
    (tmp_path / "words.txt").write_text("2 3\n豆腐 1 2 3\n川菜 3 2 1\n", "utf-8")
    settings = MINIMAL_SETTINGS | {"word_vectors": True, "epochs": 1}
    kg2019.train(DISHES, tmp_path / "model", preset="competition", vectors=tmp_path / "words.txt", **settings)
    (tmp_path / "words.txt").unlink()

    extractor = kg2019.Extractor.load(tmp_path / "model")
    extractor.extract(SAMPLE_TEXT)
    assert sys.modules["pyhanlp"].HanLP.texts[-1] == SAMPLE_TEXT
    assert extractor.keras_model().input["word_vectors"].shape[-1] == 3


@pytest.mark.skipif(
    not {"HANLP_JAR_PATH", "HANLP_STATIC_ROOT"} <= os.environ.keys(),
    reason="HANLP_JAR_PATH or HANLP_STATIC_ROOT is not set",
)
def test_real_hanlp():
    words = load_segmenter("hanlp")(SAMPLE_TEXT + " anna\t😀")
    assert "作者" in words
    assert "".join(words) == SAMPLE_TEXT + " anna\t😀"
