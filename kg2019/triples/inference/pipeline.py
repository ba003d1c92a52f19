"""The triple prediction pipeline: windowing, decoding, rules and conversion to text offsets."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter

from kg2019.config.base import MAX_WINDOW
from kg2019.inference.streaming import Chunks, Request, map_requests, open_thread_pool
from kg2019.text.bucketing import Batch
from kg2019.text.normalization import prepare_text
from kg2019.text.offsets import MappedText
from kg2019.text.topic_marks import OWN_SUBJECT, TOPIC_PREDICATES
from kg2019.text.windows import split_into_windows
from kg2019.triples.default_rules import apply_default_rules
from kg2019.triples.inference.context import PASS_COUNT, Document, request_next_pass
from kg2019.triples.inference.decoding import Scorer, decode_triples
from kg2019.triples.rendering import Extraction
from kg2019.triples.rules import apply_ske_rules, deduplicate_triples
from kg2019.triples.settings import Settings
from kg2019.triples.types import Schema, SpanTriple, Triple


def predict_triples(
    chunks: Chunks, scorers: Sequence[Scorer], schema: Schema, settings: Settings, threads: int
) -> Iterator[Extraction]:
    """Yield, for each text, the union of the triples decoded from each of `scorers`, whose columns are `schema`."""
    for document in read_documents(chunks, scorers, schema, settings, threads):
        text, triples = document.text, document.get_triples()
        if triples and settings.ske_rules and settings.rule_set == "safe":
            triples = _filter_by_schema(apply_default_rules(text.text, triples), schema)
        yield Extraction(_convert_triples(text, deduplicate_triples(text.text, triples), schema), text.original)


def read_documents(
    chunks: Chunks, scorers: Sequence[Scorer], schema: Schema, settings: Settings, threads: int
) -> Iterator[Document]:
    """Yield each text with the decoded triples of its sentences."""
    predicates, is_whole = list(schema), bool(settings.across_sentences)
    has_context = settings.context == "document" and not is_whole

    def create_request(original: str) -> Request[Document]:
        text = prepare_text(original, settings.normalize)
        windows = split_into_windows(text.text, settings.window or MAX_WINDOW, is_whole)
        return Document(text, windows, has_context, OWN_SUBJECT in schema).create_request(is_first_pass=True)

    def run_batch(batch: Batch) -> list[list[SpanTriple]]:
        groups, limit = [decode_triples(scorer, batch, predicates, settings) for scorer in scorers], settings.min_score
        decoded = [
            [x for triples in group for x in triples if x.score >= limit or x.predicate in TOPIC_PREDICATES]
            for group in zip(*groups, strict=True)
        ]
        if not settings.ske_rules or settings.rule_set != "original":
            return decoded
        return [
            triples and _filter_by_schema(apply_ske_rules(window_text, triples), schema)
            for window_text, triples in zip(batch.texts, decoded, strict=True)
        ]

    with open_thread_pool(threads) as pool:
        bucket_width = min(scorer.bucket_width for scorer in scorers)
        run_pass = partial(map_requests, run_batch=run_batch, pool=pool, bucket_width=bucket_width)
        responses = run_pass(list(map(create_request, chunk)) for chunk in chunks)
        for _ in range(1, PASS_COUNT if has_context else 1):
            responses = run_pass(map(request_next_pass, responses))
        for chunk_responses in responses:
            yield from (
                document.store_results(results) if results else document for document, results in chunk_responses
            )


def _filter_by_schema(triples: Iterable[SpanTriple], schema: Schema) -> list[SpanTriple]:
    """A rule may add a predicate that `schema` lacks."""
    return [triple for triple in triples if triple.predicate in schema]


def _convert_triples(text: MappedText, triples: list[SpanTriple], schema: Schema) -> Iterator[Triple]:
    """Yield `triples` as slices of the original text, sorted by span."""
    if text.passes:
        triples = [x._replace(subject=text.to_original(x.subject), object=text.to_original(x.object)) for x in triples]
    for x in sorted(triples, key=attrgetter("subject", "object")):
        yield Triple(*x.get_strings(text.original), *schema[x.predicate], x.subject, x.object, x.score)
