"""Minimal edits of SKE sentences, as listed in edits.txt."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from random import Random

from tools.contrastive.data import LabelledText, SkeRow, Triple, read_lines

PARAPHRASE_RATE = 0.2
MAX_TEXT_LENGTH = 120
CLAUSE = re.compile(r"[^，,。；;！!？?]+")
KINSHIP_PREDICATES = {"妻子", "丈夫", "父亲", "母亲"}


@dataclass(frozen=True)
class Edit:
    predicates: list[str]
    cue: re.Pattern[str]
    replacements: list[str]
    paraphrases: list[str]


@cache
def load_cues() -> dict[str, re.Pattern[str]]:
    """Return, by predicate, the expression that a sentence must match to state that predicate."""
    fields = (line.split("\t") for line in read_lines("cues.txt"))
    return {predicate: re.compile(expression) for predicate, expression in fields}


@cache
def load_edits() -> list[Edit]:
    """Parse edits.txt."""
    edits = []
    for line in read_lines("edits.txt"):
        predicates, cue, replacements, *paraphrases = line.split("\t")
        edits.append(Edit(predicates.split(), re.compile(cue), replacements.split(), "".join(paraphrases).split()))
    return edits


def depends_on_cue(triple: Triple, text: str, clause: re.Match[str]) -> bool:
    """Return whether `clause` is the only part of `text` that states `triple`."""
    predicate = triple["predicate"]
    entities = [triple["object"], triple["subject"]] if predicate in KINSHIP_PREDICATES else [triple["object"]]
    if not any(entity in clause[0] and text.count(entity) == 1 for entity in entities):
        return False
    # The cue of 出生日期 matches any date that follows a name, so it cannot show a second statement.
    cue = None if predicate == "出生日期" else load_cues().get(predicate)
    context = text[: clause.start()] + text[clause.end() :]
    return not (cue and cue.search(context.replace(triple["subject"], "")))


def apply_edit(edit: Edit, row: SkeRow, rng: Random) -> LabelledText | None:
    """Replace the cue of `edit` in `row`. Return None if the labels of the result would be uncertain."""
    text = row["text"]
    matches = list(edit.cue.finditer(text))
    if len(matches) != 1:
        return None
    start, end = matches[0].span()
    triples = [
        Triple(subject=triple["subject"], predicate=triple["predicate"], object=triple["object"])
        for triple in row["spo_list"]
    ]
    kept = [triple for triple in triples if triple["predicate"] not in edit.predicates]
    clause = next(clause for clause in CLAUSE.finditer(text) if clause.end() > start)
    if not all(depends_on_cue(triple, text, clause) for triple in triples if triple not in kept):
        return None
    # One kinship triple is often inferred from another.
    if KINSHIP_PREDICATES & set(edit.predicates) and any(triple["predicate"] in KINSHIP_PREDICATES for triple in kept):
        return None
    context = text[:start] + "\n" + text[end:]
    if not all(triple["subject"] in context and triple["object"] in context for triple in triples):
        return None
    if edit.paraphrases and rng.random() < PARAPHRASE_RATE:
        return text[:start] + rng.choice(edit.paraphrases) + text[end:], triples
    return text[:start] + rng.choice(edit.replacements) + text[end:], kept


def has_unlabelled_cue(row: SkeRow) -> bool:
    """Return whether the text of `row` has the cue of an edit but none of its predicates: a label may be missing."""
    predicates = {triple["predicate"] for triple in row["spo_list"]}
    return any(predicates.isdisjoint(edit.predicates) and edit.cue.search(row["text"]) for edit in load_edits())


def edit_rows(edit: Edit, rows: list[SkeRow], rng: Random) -> Iterator[LabelledText]:
    """Yield the result of `edit` on each of `rows` that it applies to, in random order."""
    for row in rng.sample(rows, len(rows)):
        if (result := apply_edit(edit, row, rng)) and not has_unlabelled_cue(row):
            yield result


def generate_edited_sentences(ske_rows: Sequence[SkeRow], rng: Random) -> Iterator[LabelledText]:
    """Yield edited sentences, round-robin over the edits, until each has been tried on every row."""
    row_indexes: defaultdict[str, set[int]] = defaultdict(set)
    for index, row in enumerate(ske_rows):
        if len(row["text"]) <= MAX_TEXT_LENGTH:
            for triple in row["spo_list"]:
                row_indexes[triple["predicate"]].add(index)
    iterators: deque[Iterator[LabelledText]] = deque()
    for edit in load_edits():
        indexes = sorted({index for predicate in edit.predicates for index in row_indexes[predicate]})
        iterators.append(edit_rows(edit, [ske_rows[index] for index in indexes], rng))
    while iterators:
        iterator = iterators.popleft()
        if result := next(iterator, None):
            yield result
            iterators.append(iterator)
