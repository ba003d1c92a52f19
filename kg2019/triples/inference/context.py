"""Reads the sentences of a document in two passes, so that the first can supply the subjects of the second."""

from collections.abc import Iterator

from kg2019.documents.openings import EntityKind, Mention
from kg2019.documents.topics import ResolvedSentence, Sentence, analyze_sentences, resolve_sentences
from kg2019.inference.streaming import Chunks, Request, RunBatch, WindowSplitter, map_requests, open_thread_pool
from kg2019.text.normalization import prepare_text
from kg2019.text.offsets import MappedText
from kg2019.text.windows import Window
from kg2019.triples.types import Schema, SpanTriple

type WindowTriples = list[tuple[Window, list[SpanTriple]]]  # spans are relative to each window
type _FirstPass = tuple[MappedText, list[Window], list[Sentence]]
type _SecondPass = tuple[MappedText, WindowTriples, list[ResolvedSentence]]

_KINDS = {
    **dict.fromkeys(("人物", "历史人物"), EntityKind.PERSON),
    **dict.fromkeys(
        ("影视作品", "图书作品", "书籍", "网络小说", "歌曲", "音乐专辑", "电视综艺", "作品"), EntityKind.WORK
    ),
    **dict.fromkeys(
        ("企业", "机构", "学校", "出版社", "行政区", "国家", "城市", "地点", "景点", "生物"), EntityKind.OTHER
    ),
}


def map_documents(
    chunks: Chunks,
    split: WindowSplitter,
    run_batch: RunBatch[list[SpanTriple]],
    threads: int,
    normalize: bool,
    bucket_width: int,
    schema: Schema,
) -> Iterator[tuple[MappedText, WindowTriples, list[SpanTriple]]]:
    """Yield each text, the triples of its self-contained sentences, and the triples of its other sentences.

    A sentence is read twice only if its subject may be implicit and the first pass finds no triple in it.
    """
    kinds = {predicate: [_KINDS.get(name, EntityKind.UNKNOWN) for name in types] for predicate, types in schema.items()}

    def create_first_request(original: str) -> Request[_FirstPass]:
        text = prepare_text(original, normalize)
        windows, sentences = list(split(text.text)), []
        if len(windows) > 1:
            sentences = list(analyze_sentences(text.text, windows))
            windows = [sentence.window for sentence in sentences if not sentence.is_deferred]
        return (text, windows, sentences), [text.text[window.start : window.end] for window in windows]

    def create_second_request(state: _FirstPass, results: list[list[SpanTriple]]) -> Request[_SecondPass]:
        text, windows, sentences = state
        resolved = []
        if any(sentence.slot for sentence in sentences):
            subjects = ([Mention(x.subject, kinds[x.predicate][0]) for x in triples] for triples in results)
            resolved = list(resolve_sentences(text.text, sentences, subjects))
        return (text, list(zip(windows, results, strict=True)), resolved), [sentence.text for sentence in resolved]

    def map_triples(sentence: ResolvedSentence, triples: list[SpanTriple]) -> Iterator[SpanTriple]:
        topic, window = sentence.topic, sentence.window
        for triple in triples:
            subject, object_ = sentence.to_document(triple.subject), sentence.to_document(triple.object)
            if not subject or not object_ or (topic and subject == object_ == topic.span):
                continue
            for span, kind in zip((subject, object_), kinds[triple.predicate], strict=True):
                if topic and span == topic.span:
                    if not kind.is_compatible(topic.kind):
                        break
                elif span[0] < window.safe_start or span[1] > window.safe_end:
                    break
            else:
                yield SpanTriple(subject, triple.predicate, object_, triple.score)

    with open_thread_pool(threads) as pool:
        first_pass = map_requests(
            (list(map(create_first_request, chunk)) for chunk in chunks), run_batch, pool, bucket_width
        )
        requests = ([create_second_request(*response) for response in responses] for responses in first_pass)
        for responses in map_requests(requests, run_batch, pool, bucket_width):
            for (text, window_triples, resolved), results in responses:
                yield (
                    text,
                    window_triples,
                    [x for pair in zip(resolved, results, strict=True) for x in map_triples(*pair)],
                )
