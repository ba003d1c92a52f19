"""The triple prediction pipeline: windowing, decoding, rules and conversion to text offsets."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import starmap

from kg2019.config.base import MAX_WINDOW
from kg2019.inference.streaming import Chunks, map_windows
from kg2019.text.bucketing import Batch
from kg2019.text.offsets import MappedText
from kg2019.text.windows import split_into_windows
from kg2019.triples.default_rules import apply_default_rules
from kg2019.triples.inference.context import WindowTriples, map_documents
from kg2019.triples.inference.decoding import Scorer, decode_triples
from kg2019.triples.rendering import Extraction
from kg2019.triples.rules import apply_ske_rules, deduplicate_triples
from kg2019.triples.settings import Settings
from kg2019.triples.types import Schema, SpanTriple, Triple


def predict_triples(
    chunks: Chunks, scorers: Sequence[Scorer], schema: Schema, settings: Settings, threads: int
) -> Iterator[Extraction]:
    """Yield, for each text, the union of the triples decoded from each of `scorers`."""
    predicates = list(schema)

    def run_batch(batch: Batch) -> list[list[SpanTriple]]:
        groups = [decode_triples(scorer, batch, predicates, settings) for scorer in scorers]
        decoded = [
            [triple for triples in window_groups for triple in triples if triple.score >= settings.min_score]
            for window_groups in zip(*groups, strict=True)
        ]
        if not settings.ske_rules or settings.rule_set != "original":
            return decoded
        return [
            triples and filter_by_schema(apply_ske_rules(window_text, triples))
            for window_text, triples in zip(batch.texts, decoded, strict=True)
        ]

    def filter_by_schema(triples: list[SpanTriple]) -> list[SpanTriple]:
        """A rule may add a predicate that `schema` lacks."""
        return [triple for triple in triples if triple.predicate in schema]

    def create_extraction(
        text: MappedText, window_triples: WindowTriples, resolved_triples: Sequence[SpanTriple] = ()
    ) -> Extraction:
        triples = [
            shifted
            for window, decoded in window_triples
            for triple in decoded
            if (shifted := triple.shift(window.start)).is_within(window.safe_start, window.safe_end)
        ]
        triples += resolved_triples
        if triples and settings.ske_rules and settings.rule_set == "safe":
            triples = filter_by_schema(apply_default_rules(text.text, triples))
        return Extraction(_convert_triples(text, deduplicate_triples(text.text, triples), schema), text.original)

    split = partial(
        split_into_windows, size=settings.window or MAX_WINDOW, across_sentences=bool(settings.across_sentences)
    )
    bucket_width = min(scorer.bucket_width for scorer in scorers)
    if settings.context == "document" and not settings.across_sentences:
        return starmap(
            create_extraction,
            map_documents(chunks, split, run_batch, threads, settings.normalize, bucket_width, schema),
        )
    return starmap(create_extraction, map_windows(chunks, split, run_batch, threads, settings.normalize, bucket_width))


def _convert_triples(text: MappedText, triples: list[SpanTriple], schema: Schema) -> Iterator[Triple]:
    """Yield `triples` as slices of the original text, sorted by span."""
    if text.passes:
        triples = [x._replace(subject=text.to_original(x.subject), object=text.to_original(x.object)) for x in triples]
    for x in sorted(triples, key=lambda triple: (triple.subject, triple.object)):
        yield Triple(*x.get_strings(text.original), *schema[x.predicate], x.subject, x.object, x.score)
