"""Merges gold labels and the teacher's into the files that the bundled models train on.

python -m tools.make_distillation_set SETS

SETS has the files of tools.make_training_sets, and optionally their labels from tools.bert_teacher. This adds
core.jsonl, for `kg2019 core train`, and extractor.jsonl, for `kg2019 train --pseudo-labels`.
"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, islice
from pathlib import Path

from kg2019.text.topic_marks import OWN_SUBJECT, TOPIC_PREDICATES
from tools.contrastive import load_cues
from tools.line_files import (
    Row,
    format_json_line,
    read_json_lines,
    read_lines,
    read_texts,
    write_json_lines,
    write_lines,
)
from tools.teacher.labels import MIN_SCORE, SCORE_SCALE, Labels
from tools.teacher.targets import Span, find_mentions, get_gold_triples, is_labelled_for

# SKE's and DuIE 2.0's labels are noisy, so the teacher's score has half the weight. Other labels are taken as exact.
NOISY_SOURCES = {"ske", "ske_revised", "duie2"}
CUE_FILTERED_SOURCES = {"wikipedia", "news", "reviews"}
MIN_CORE_ENTITY_SCORE = 0.8
_CHUNK_ROW_COUNT = 10_000
_GOLD_AUGMENTED_STRIDE = 4
# SKE also labels couples that a sentence only names, or that it divorces. Those teach a model to marry any two people.
_MARRIAGE = re.compile(
    "妻|夫|婚|嫁|娶|老婆|老公|太太|配偶|[皇王太]后|妃|爱人|伉俪|[继正侧]室|[伴侣妾媳婿氏]|驸马|先生|遗孀|领证|两口|父|母"
)
_DIVORCE = re.compile("离婚|离异|前妻|前夫")

type Scores = dict[tuple[str, str, str], float]
type Entry = tuple[Span, str, Span, float]  # a mention pair that the teacher scored


def is_stated(predicate: str, row: Row) -> bool:
    """Whether the text of `row` has the wording that a triple of `predicate` needs."""
    text = row["text"]
    if predicate in ("妻子", "丈夫") and row["source"] != "generated":
        return bool(_MARRIAGE.search(text)) and not _DIVORCE.search(text)
    cue = load_cues().get(predicate) if row["source"] in CUE_FILTERED_SOURCES else None
    return not cue or bool(cue.search(text))


def blend_scores(row: Row, teacher_scores: Scores) -> Scores:
    """Blend gold and teacher where `row` labels the predicate, and keep the teacher's score elsewhere."""
    gold_weight, gold_keys = 0.5 if row["source"] in NOISY_SOURCES else 1.0, get_gold_triples(row)
    scores = {}
    for key in (*gold_keys, *teacher_scores):
        score = teacher_scores.get(key, 0.0)
        if key in gold_keys or is_labelled_for(row, key[1]):
            score = gold_weight * (key in gold_keys) + (1 - gold_weight) * score
        if score >= MIN_SCORE and is_stated(key[1], row):
            scores[key] = score
    return scores


def merge_labels(row: Row, entries: list[Entry]) -> list[Row]:
    """Return the soft labels of `row`, given the teacher's `entries`, best first.

    All triples of an entity get one mention: the first likely one after the topics, or else the last among them.
    """
    text, teacher_scores = row["text"], dict[tuple[str, str, str], float]()
    body_start, mentions = text.rfind("|") + 1, defaultdict[str, list[tuple[float, Span]]](list)
    for subject_span, predicate, object_span, score in entries:
        if predicate not in TOPIC_PREDICATES or (subject_span == object_span and subject_span[0] >= body_start):
            subject, object_ = text[slice(*subject_span)], text[slice(*object_span)]
            teacher_scores.setdefault((subject, predicate, object_), score)
            mentions[subject].append((score, subject_span))
            mentions[object_].append((score, object_span))
    scores = blend_scores(row, teacher_scores)
    names = {name for key in scores for name in key[::2]}
    found = find_mentions(text, list(names)) if not names <= mentions.keys() else {}
    spans = {}
    for name in names:
        likely = [span for score, span in mentions[name] if 2 * score >= mentions[name][0][0]] or found[name]
        if likely:
            spans[name] = min((span for span in likely if span[0] >= body_start), default=max(likely))
    return [
        {"subject": subject, "predicate": predicate, "object": object_, "score": round(score, 2)}
        | {"subject_span": spans[subject], "object_span": spans[object_]}
        for (subject, predicate, object_), score in scores.items()
        if subject in spans and object_ in spans
    ]


def merge_chunk(chunk: tuple[list[str], Labels]) -> str:
    lines, labels = chunk
    offsets, output_lines = labels.offsets.tolist(), []
    entries = [((a, b), labels.predicates[p], (c, d), x / SCORE_SCALE) for a, b, c, d, p, x in labels.triples.tolist()]
    for index, row in enumerate(map(json.loads, lines)):
        if row["source"] != "core":
            spo_list = merge_labels(row, entries[offsets[index] : offsets[index + 1]])
            output_lines.append(format_json_line({"text": row["text"], "spo_list": spo_list}))
    return "\n".join(output_lines)


def read_chunks(directory: Path) -> Iterator[tuple[list[str], Labels]]:
    for path in (directory / f"{name}.jsonl" for name in ("labelled", "augmented", "corpus")):
        lines, labels = list(read_lines(path)), Labels.read(path.with_suffix(".labels"))
        if len(lines) != len(labels):
            raise SystemExit(f"{path} has {len(lines)} rows, but its labels have {len(labels)}. Label it again.")
        for start in range(0, len(lines), _CHUNK_ROW_COUNT):
            yield lines[start : start + _CHUNK_ROW_COUNT], labels.slice_rows(start, start + _CHUNK_ROW_COUNT)


def read_gold_lines(directory: Path) -> Iterator[str]:
    """Without a teacher: yield the rows that are labelled for SKE, and some of the additional generated rows."""
    augmented_rows = islice(read_json_lines(directory / "augmented.jsonl"), 0, None, _GOLD_AUGMENTED_STRIDE)
    for row in chain(read_json_lines(directory / "labelled.jsonl"), augmented_rows):
        if row.get("predicates") != []:
            spo_list = [spo | {"score": 1} for spo in merge_labels(row, [])]
            yield format_json_line({"text": row["text"], "spo_list": spo_list})


def select_core_entities(path: Path) -> Iterator[Row]:
    """Yield the texts of `path` whose core entity the teacher is sure of."""
    for row in Labels.read(path.with_suffix(".labels")).iterate_rows(list(read_texts(path))):
        best = next((x for x in row["spo_list"] if x["predicate"] == OWN_SUBJECT and x["subject"] == x["object"]), None)
        if best and best["score"] >= MIN_CORE_ENTITY_SCORE:
            yield {"content": row["text"], "core_entity": [best["subject"]]}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, metavar="SETS")
    directory = parser.parse_args(argv).directory
    has_teacher = (directory / "labelled.labels").exists()
    core_rows = select_core_entities(directory / "core-corpus.jsonl") if has_teacher else ()
    write_json_lines(directory / "core.jsonl", chain(read_json_lines(directory / "core-train.jsonl"), core_rows))
    with ProcessPoolExecutor() as executor:
        lines = executor.map(merge_chunk, read_chunks(directory)) if has_teacher else read_gold_lines(directory)
        write_lines(directory / "extractor.jsonl", filter(None, lines))


if __name__ == "__main__":
    main()
