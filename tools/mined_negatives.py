"""Mines hard negatives from real text, and reads the model-labelled result.

    python -m tools.mined_negatives DATA MODEL OUT

runs MODEL on sentences of DATA/corpus and writes the candidates for labelling to OUT, as JSON Lines.
The labels in mined_negatives.jsonl identify each sentence by its hash, so any copy of the corpora supplies the text.
"""

import argparse
import gzip
import hashlib
import json
import logging
import random
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from kg2019 import Extractor, Triple
from tools.contrastive import load_cues
from tools.training_sets.held_out import is_scoring_news, is_scoring_paragraph

LABEL_PATH = Path(__file__).with_suffix(".jsonl")
IS_HELD_OUT = {"news": is_scoring_news, "zhwiki": is_scoring_paragraph}  # by corpus
SENTENCE_PATTERN = re.compile(r"[^。！？\s][^。！？]*[。！？]*[”」]?")
MIN_SENTENCE_LENGTH, MAX_SENTENCE_LENGTH = 8, 110
MAX_SENTENCES_PER_CORPUS = 50_000
MAX_TRIPLES_PER_SENTENCE = 4
MAX_CANDIDATES = {"news": 1500, "zhwiki": 2200}
MAX_CANDIDATES_PER_PREDICATE = {"news": 350, "zhwiki": 150}
MISSING_CUE_BONUS = 0.25  # added to a triple's score when ranking candidates


@dataclass(frozen=True)
class Sentence:
    """`text` is `[start:end]` of line number `line` (1-based) of `corpus`."""

    corpus: str
    line: int
    start: int
    end: int
    text: str


type Candidate = tuple[Sentence, Sequence[Triple]]


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def read_corpus_lines(data_directory: Path, corpus: str) -> list[str]:
    with gzip.open(data_directory / "corpus" / f"{corpus}.txt.gz", "rt", encoding="utf-8") as file:
        return [line.removesuffix("\n") for line in file]


def read_labelled_rows(data_directory: Path, label_path: Path = LABEL_PATH) -> list[dict[str, Any]]:
    """Returns training rows. `spo_list` is complete for a row's `predicates`; other predicates are unlabelled.

    `rejected` has the false positives for which the row was mined.

    A sentence that the corpora lack is skipped, with a warning.
    """
    _header, *labels = map(json.loads, label_path.read_text(encoding="utf-8").splitlines())
    texts = dict.fromkeys(((label["hash"], label["length"]) for label in labels), "")
    for corpus in {label["corpus"] for label in labels}:
        for line in read_corpus_lines(data_directory, corpus):
            texts |= {key: x for x in SENTENCE_PATTERN.findall(line) if (key := (hash_text(x), len(x))) in texts}
    if missing_count := sum(not text for text in texts.values()):
        logging.warning("%d of %d mined sentences are not in %s.", missing_count, len(labels), data_directory)
    rows = []
    for label in labels:
        if not (text := texts[label["hash"], label["length"]]):
            continue
        row: dict[str, Any] = {"text": text, "source": "mined", "predicates": label["predicates"]}
        for field, name in ("spo_list", "triples"), ("rejected", "rejected"):
            row[field] = [
                {"subject": text[slice(*subject_span)], "predicate": predicate, "object": text[slice(*object_span)]}
                for subject_span, predicate, object_span in label[name]
            ]
        rows.append(row)
    return rows


def sample_sentences(corpus: str, lines: Iterable[str]) -> list[Sentence]:
    """Returns a seeded sample of distinct sentences, none of which is also a sentence of a held-out line."""
    sentences: dict[str, Sentence] = {}
    held_out_texts = set()
    for line_number, line in enumerate(lines, 1):
        is_held_out = IS_HELD_OUT[corpus](line)
        for match in SENTENCE_PATTERN.finditer(line):
            text = match.group()
            if is_held_out:
                held_out_texts.add(text)
            elif MIN_SENTENCE_LENGTH <= len(text) <= MAX_SENTENCE_LENGTH:
                sentences.setdefault(text, Sentence(corpus, line_number, *match.span(), text))
    eligible = [sentence for text, sentence in sentences.items() if text not in held_out_texts]
    return random.Random(0).sample(eligible, min(len(eligible), MAX_SENTENCES_PER_CORPUS))


def select_candidates(
    candidates: Iterable[Candidate], cues: Mapping[str, str | re.Pattern[str]], limit: int, predicate_limit: int
) -> list[Candidate]:
    """Returns at most `limit` candidates, ranked by score and missing cue.

    A candidate is skipped once each of its predicates occurs in `predicate_limit` selected candidates.
    """

    def compute_priority(candidate: Candidate) -> float:
        sentence, triples = candidate
        return max(
            triple.score
            + MISSING_CUE_BONUS * (not re.search(cues.get(triple.predicate, triple.predicate), sentence.text))
            for triple in triples
        )

    eligible = (candidate for candidate in candidates if 0 < len(candidate[1]) <= MAX_TRIPLES_PER_SENTENCE)
    sentence_counts: Counter[str] = Counter()
    selected = []
    for sentence, triples in sorted(eligible, key=compute_priority, reverse=True):
        predicates = {triple.predicate for triple in triples}
        if any(sentence_counts[predicate] < predicate_limit for predicate in predicates):
            sentence_counts.update(predicates)
            selected.append((sentence, triples))
    return selected[:limit]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Mine sentences on which a model predicts triples, for labelling.")
    parser.add_argument("data", type=Path, help="directory with corpus/news.txt.gz and corpus/zhwiki.txt.gz")
    parser.add_argument("model", type=Path, help="model directory")
    parser.add_argument("out", type=Path, help="JSON Lines file to write")
    options = parser.parse_args(arguments)
    cues = load_cues()
    extractor = Extractor.load(options.model)
    selected: list[Candidate] = []
    for corpus in IS_HELD_OUT:
        sentences = sample_sentences(corpus, read_corpus_lines(options.data, corpus))
        predictions = extractor.extract_many(sentence.text for sentence in sentences)
        candidates = zip(sentences, predictions, strict=True)
        selected += select_candidates(candidates, cues, MAX_CANDIDATES[corpus], MAX_CANDIDATES_PER_PREDICATE[corpus])
    with options.out.open("w", encoding="utf-8") as file:
        for sentence, triples in selected:
            row = asdict(sentence) | {"hash": hash_text(sentence.text), "spo_list": list(map(asdict, triples))}
            print(json.dumps(row, ensure_ascii=False), file=file)


if __name__ == "__main__":
    main()
