"""Merges gold labels and a teacher's into a file for `kg2019 train --pseudo-labels`.

python -m tools.make_distillation_set DIRECTORY pseudo.jsonl

DIRECTORY has labelled.jsonl, corpus.txt and corpus-sources.txt from tools.make_training_sets, and swapped.txt from
tools.make_swapped_texts. Each is merged if it has a .labels file, from tools.extractor_teacher or tools.bert_teacher.
Each output row has "text", "source" and "spo_list", where "score" is a triple's probability.
"""

import argparse
import json
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tools.contrastive import load_cues
from tools.line_files import Row, format_json_line, read_lines, write_lines
from tools.teacher.labels import MIN_SCORE, Labels
from tools.teacher.targets import find_mentions

# SKE's and DuIE 2.0's labels are noisy, so the teacher's score has half the weight. Other labels are taken as exact.
NOISY_SOURCES = {"ske", "ske_revised", "duie2"}
CUE_FILTERED_SOURCES = {"wikipedia", "news", "reviews"}
_CHUNK_ROW_COUNT = 10_000
# SKE also labels couples that a sentence only names, or that it divorces. Those teach a model to marry any two people.
_MARRIAGE = re.compile(
    "妻|夫|婚|嫁|娶|老婆|老公|太太|配偶|[皇王太]后|妃|爱人|伉俪|[继正侧]室|[伴侣妾媳婿氏]|驸马|先生|遗孀|领证|两口|父|母"
)
_DIVORCE = re.compile("离婚|离异|前妻|前夫")


def remove_unstated_marriages(text: str, spo_list: list[Row]) -> list[Row]:
    is_stated = _MARRIAGE.search(text) and not _DIVORCE.search(text)
    return [spo for spo in spo_list if is_stated or spo["predicate"] not in ("妻子", "丈夫")]


def remove_triples_without_cue(text: str, spo_list: list[Row], cues: Mapping[str, re.Pattern[str]]) -> list[Row]:
    return [spo for spo in spo_list if spo["predicate"] not in cues or cues[spo["predicate"]].search(text)]


def locate_triple(text: str, subject: str, predicate: str, object_: str) -> Row | None:
    """Return the triple with its closest pair of mentions, preferring two distinct ones, or None if `text` has none."""
    mentions = find_mentions(text, [subject, object_])
    pairs = [(subject_span, object_span) for subject_span in mentions[subject] for object_span in mentions[object_]]
    if not pairs:
        return None
    subject_span, object_span = min(pairs, key=lambda pair: abs(pair[0][0] - pair[1][0]) or len(text))
    spans = {"subject_span": list(subject_span), "object_span": list(object_span)}
    return {"subject": subject, "predicate": predicate, "object": object_, **spans, "score": 0.0}


def merge_gold_labels(gold_row: Row, teacher_spo_list: list[Row]) -> list[Row]:
    """Blend gold and teacher where `gold_row` covers the predicate, and keep the teacher's score elsewhere."""
    gold_weight = 0.5 if gold_row["source"] in NOISY_SOURCES else 1.0
    covered_predicates = gold_row.get("predicates")
    gold_keys = dict.fromkeys((spo["subject"], spo["predicate"], spo["object"]) for spo in gold_row["spo_list"])
    spo_by_key = {(spo["subject"], spo["predicate"], spo["object"]): spo for spo in teacher_spo_list}
    for key in gold_keys:
        if key not in spo_by_key and (located := locate_triple(gold_row["text"], *key)):
            spo_by_key[key] = located
    spo_list = []
    for key, spo in spo_by_key.items():
        score = spo["score"]
        if key in gold_keys or covered_predicates is None or spo["predicate"] in covered_predicates:
            score = gold_weight * (key in gold_keys) + (1 - gold_weight) * score
        if score >= MIN_SCORE:
            spo_list.append(spo | {"score": round(score, 3)})
    return spo_list


def merge_chunk(chunk: tuple[list[str], list[str] | None, Labels]) -> str:
    """Return JSON lines for (lines, sources, labels). Where sources is None, the lines are labelled JSON rows."""
    lines, sources, labels = chunk
    if sources is None:
        gold_rows = list(map(json.loads, lines))
        rows = list(labels.iterate_rows([row["text"] for row in gold_rows]))
        for row, gold_row in zip(rows, gold_rows, strict=True):
            row.update(spo_list=merge_gold_labels(gold_row, row["spo_list"]), source=gold_row["source"])
    else:
        rows, cues = list(labels.iterate_rows(lines)), load_cues()
        for row, source in zip(rows, sources, strict=True):
            row["source"] = source
            if source in CUE_FILTERED_SOURCES:
                row["spo_list"] = remove_triples_without_cue(row["text"], row["spo_list"], cues)
    for row in rows:
        if row["source"] != "generated":
            row["spo_list"] = remove_unstated_marriages(row["text"], row["spo_list"])
    return "\n".join(map(format_json_line, rows))


def read_chunks(directory: Path) -> Iterator[tuple[list[str], list[str] | None, Labels]]:
    paths = [directory / name for name in ("labelled.jsonl", "corpus.txt", "swapped.txt")]
    if not (paths := [path for path in paths if path.with_suffix(".labels").exists()]):
        raise SystemExit(f"{directory} has no .labels file. Run a teacher first.")
    for path in paths:
        lines, labels = list(read_lines(path)), Labels.read(path.with_suffix(".labels"))
        if len(lines) != len(labels):
            raise SystemExit(f"{path} has {len(lines)} rows, but its labels have {len(labels)}. Label it again.")
        sources = None
        if path.name == "corpus.txt":
            sources = list(read_lines(directory / "corpus-sources.txt"))
        elif path.name == "swapped.txt":
            sources = ["swapped"] * len(lines)
        for start in range(0, len(lines), _CHUNK_ROW_COUNT):
            end = start + _CHUNK_ROW_COUNT
            yield lines[start:end], sources and sources[start:end], labels.slice_rows(start, end)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args(argv)
    with ProcessPoolExecutor() as executor:
        write_lines(arguments.output, executor.map(merge_chunk, read_chunks(arguments.directory)))


if __name__ == "__main__":
    main()
