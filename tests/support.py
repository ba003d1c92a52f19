"""Shared test data, a stub scorer and a CLI runner."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from kg2019.inference.streaming import make_text_chunks
from kg2019.triples.inference.pipeline import predict_triples
from kg2019.triples.settings import Settings
from kg2019.triples.types import EntityTypes

ROOT = Path(__file__).parent.parent
DISHES = ROOT / "examples/dishes/train.jsonl"
DISHES_DEV = ROOT / "examples/dishes/dev.jsonl"
SENTENCES = (ROOT / "examples/sentences.txt").read_text("utf-8").splitlines()
SAMPLE_TEXT = "《雾港来信》的作者是岑望舒。"
SAMPLE_TRIPLE = ("雾港来信", "作者", "岑望舒")
SCHEMA = {"作者": EntityTypes("书", "人"), "译者": EntityTypes("", "")}
# The smallest network that trains: for tests of control flow, not of accuracy.
MINIMAL_SETTINGS = {
    "dilations": "1",
    "subject_encoder": "ends",
    "gates": False,
    "word_vectors": False,
    "min_epoch_steps": 5,
}


def skip_unless(is_available, reason):
    """Skip the test if a dependency is unavailable, except in CI, which installs it."""
    return pytest.mark.skipif(not is_available and not os.environ.get("CI"), reason=reason)


needs_gensim = skip_unless(find_spec("gensim"), "gensim is missing: building it needs a C compiler")

needs_chromium = skip_unless(shutil.which("chromium"), "chromium is not installed")


def make_row(text, *triples, **fields):
    return {"text": text, "spo_list": [dict(subject=s, predicate=p, object=o, **fields) for s, p, o in triples]}


def split_restated_dishes():
    """Return training and test rows, which restate each fact of DISHES with three templates."""
    templates = "{0}的{1}是{2}。", "说到{0}，{1}应该是{2}。", "{2}就是{0}的{1}。"
    facts = [
        (x["subject"], x["predicate"], x["object"])
        for row in parse_rows(DISHES.read_text("utf-8"))
        for x in row["spo_list"]
    ]
    rows = [make_row(template.format(*fact), fact) for fact in facts for template in templates]
    return [row for index, row in enumerate(rows) if index % 5], rows[::5]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    return path


def parse_rows(output):
    return [json.loads(line) for line in output.split("\n") if line]


def get_triple_strings(triples):
    return [(triple.subject, triple.predicate, triple.object) for triple in triples]


def run_command(*arguments, stdin=None, env=None, python=("-m", "kg2019"), cwd=None):
    command = [sys.executable, *map(str, (*python, *arguments))]
    env = os.environ | (env or {})
    return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", env=env, cwd=cwd, check=False)


@contextmanager
def start_server(program=(sys.executable, "-m", "kg2019"), **options):
    """Yield the process and the port of `kg2019 serve`."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([*program, "serve", "--port", "0"], **pipes, **options) as process:
        try:
            message, _, port = process.stderr.readline().rpartition(":")
            assert message == "Listening on http://127.0.0.1"
            yield process, int(port)
        finally:
            process.kill()


class StubScorer:
    """Scores 0.9 for each mention of its triples' entities, and, like a network, for truncated mentions."""

    bucket_width = 4

    def __init__(self, *triples):
        self.triples = triples or [SAMPLE_TRIPLE]
        self.batch_shapes = []

    def encode(self, batch, min_probability=0):
        texts, length = batch.texts, batch.length
        self.batch_shapes.append((len(texts), length))
        pointers = np.zeros((2, len(texts), length, 1), np.float32)
        for index, text in enumerate(texts):
            for subject, _, _ in self.triples:
                self._mark(pointers[:, index, :, 0], text, subject)
        return tuple(pointers), (texts, length)

    def score_objects(self, state, rows, first, last):
        texts, length = state
        pointers = np.zeros((2, len(rows), length, len(SCHEMA)), np.float32)
        for index, text in enumerate(texts[row] for row in rows):
            for subject, predicate, object_ in self.triples:
                if text[first[index] : last[index] + 1] in subject:
                    self._mark(pointers[:, index, :, list(SCHEMA).index(predicate)], text, object_)
        return tuple(pointers)

    @staticmethod
    def _mark(pointers, text, name):
        for start in range(1 - len(name), len(text)):
            first, end = max(start, 0), min(start + len(name), len(text))
            if text[first:end] == name[first - start : end - start]:
                pointers[0, first] = pointers[1, end - 1] = 0.9


def predict_with_stub(texts, scorer=None, threads=2, **settings):
    return predict_triples(make_text_chunks(texts), [scorer or StubScorer()], SCHEMA, Settings(**settings), threads)
