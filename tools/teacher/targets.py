"""Converts labelled rows to the fixed-size arrays that training keeps on the device. Needs no PyTorch."""

import json
import os
import re
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kg2019.text.topic_marks import TOPIC_PREDICATES
from tools.line_files import Row

CONVENTIONS = "revised", "first_release", "duie2", "core"
MAX_TEXT_LENGTH = 500
MAX_SPAN_LENGTH = 40
CANDIDATE_COUNT = 32
MAX_TRIPLE_COUNT = 64
_CHUNK_ROW_COUNT = 4_000
# After the repairs, SKE's two releases differ mainly in the casts of films.
_FILM_CUE = re.compile("[演剧影片饰]")

type Span = tuple[int, int]
type Targets = dict[str, NDArray[Any]]


def choose_convention(row: Row) -> str:
    """Half of the first release's rows on other topics than films count as revised, which has few rows of its own."""
    if row.get("source") == "ske":
        is_shared = not _FILM_CUE.search(row["text"]) and zlib.crc32(row["text"].encode()) % 2
        return "revised" if is_shared else "first_release"
    return str(row["source"]) if row.get("source") in CONVENTIONS else "revised"


def get_gold_triples(row: Row) -> list[tuple[str, str, str]]:
    triples = [(spo["subject"], spo["predicate"], spo["object"]) for spo in row.get("spo_list", ())]
    return triples + [(name, predicate, name) for predicate, name in row.get("topics", ())]


def is_labelled_for(row: Row, predicate: str) -> bool:
    """Whether the absence of `predicate` from the labels of `row` is a negative."""
    if predicate in TOPIC_PREDICATES:
        return "topics" in row
    return predicate in row["predicates"] if "predicates" in row else "spo_list" in row


def find_mentions(text: str, entities: list[str]) -> dict[str, list[Span]]:
    """Map each entity to its spans in `text`. A span inside a longer entity counts only if there is no other."""
    mentions: dict[str, list[Span]] = {entity: [] for entity in entities}
    for entity, spans in mentions.items():
        start = text.find(entity)
        while start >= 0:
            spans.append((start, start + len(entity)))
            start = text.find(entity, start + len(entity))
    all_spans = [span for spans in mentions.values() for span in spans]

    def is_outermost(span: Span) -> bool:
        return not any(other != span and other[0] <= span[0] and span[1] <= other[1] for other in all_spans)

    return {
        entity: (list(filter(is_outermost, spans)) or spans) if len(spans) > 1 else spans
        for entity, spans in mentions.items()
    }


def encode_lines(lines: list[str], predicates: list[str]) -> tuple[list[str], Targets]:
    """Return the texts of JSON `lines` without a final 。, and their targets, padded with zeros.

    "mentions" has (first token, last token, entity number), and "triples" has (subject number, object number,
    predicate index). Token 0 is [CLS], and entity numbers start at 1.
    """
    predicate_indices = {predicate: index for index, predicate in enumerate(predicates)}
    texts = []
    targets: Targets = {
        "mentions": np.zeros((len(lines), CANDIDATE_COUNT, 3), np.int16),
        "triples": np.zeros((len(lines), MAX_TRIPLE_COUNT, 3), np.int8),
        "predicate_mask": np.ones((len(lines), len(predicates)), bool),
        "convention": np.zeros(len(lines), np.int64),
        "has_span_negatives": np.ones(len(lines), bool),
        "accepts_period": np.zeros(len(lines), bool),
    }
    for index, line in enumerate(lines):
        row = json.loads(line)
        texts.append(text := row["text"].removesuffix("。")[:MAX_TEXT_LENGTH])
        gold_triples = get_gold_triples(row)
        entities = [name for triple in gold_triples for name in triple[::2]]
        mentions = find_mentions(text, [entity for entity in entities if 0 < len(entity) <= MAX_SPAN_LENGTH])
        present_entities = [entity for entity, spans in mentions.items() if spans][:CANDIDATE_COUNT]
        numbers = {entity: number for number, entity in enumerate(present_entities, 1)}
        # Sorted by rank, so that truncation keeps every entity's first mention.
        ranked_mentions = sorted(
            (rank, start + 1, end, number)
            for entity, number in numbers.items()
            for rank, (start, end) in enumerate(mentions[entity])
        )[:CANDIDATE_COUNT]
        triples = [
            (numbers[subject], numbers[object_], predicate_indices[predicate])
            for subject, predicate, object_ in gold_triples
            if subject in numbers and object_ in numbers
        ][:MAX_TRIPLE_COUNT]
        if triples:
            targets["mentions"][index, : len(ranked_mentions)] = [mention[1:] for mention in ranked_mentions]
            targets["triples"][index, : len(triples)] = triples
        convention = choose_convention(row)
        targets["convention"][index] = CONVENTIONS.index(convention)
        targets["accepts_period"][index] = not text.endswith(tuple("。！？!?，,；;：:…"))
        targets["predicate_mask"][index] = [is_labelled_for(row, predicate) for predicate in predicates]
        # An unlabelled span may be an entity of an unlabelled predicate. A convention's embedding absorbs that.
        targets["has_span_negatives"][index] = "predicates" not in row or convention in ("duie2", "core")
    return texts, targets


def encode_lines_in_parallel(lines: list[str], predicates: list[str]) -> tuple[list[str], Targets]:
    line_chunks = (lines[start : start + _CHUNK_ROW_COUNT] for start in range(0, len(lines), _CHUNK_ROW_COUNT))
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 16)) as executor:
        chunks = list(executor.map(partial(encode_lines, predicates=predicates), line_chunks))
    texts = [text for chunk_texts, _ in chunks for text in chunk_texts]
    return texts, {name: np.concatenate([targets[name] for _, targets in chunks]) for name in chunks[0][1]}
