"""The mixture of filled templates and edited SKE sentences."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

from tools.contrastive.data import SkeRow
from tools.contrastive.edits import generate_edited_sentences
from tools.contrastive.entities import collect_entities
from tools.contrastive.templates import generate_sentence

EDIT_RATE = 0.25


def generate_rows(ske_rows: Sequence[SkeRow], count: int, seed: int) -> Iterator[dict[str, Any]]:
    """Yield `count` labelled rows, which depend only on the arguments.

    A fraction `EDIT_RATE` are edits of `ske_rows` until those are exhausted; the rest are templates. An edited row
    inherits its other labels, so `ske_rows` should be repaired training rows, and must hold no evaluation text.
    """
    rng = Random(seed)
    pools = collect_entities(ske_rows)
    edited_sentences = generate_edited_sentences(ske_rows, rng)
    for _ in range(count):
        edited = next(edited_sentences, None) if rng.random() < EDIT_RATE else None
        text, triples = edited or generate_sentence(pools, rng)
        yield {"text": text, "spo_list": triples, "source": "generated"}
