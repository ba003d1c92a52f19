"""Reads each sentence as `TOPIC|sentence`, so that the network decides whether it is about the topic.

The network also marks each sentence's own subject, which is a topic of the sentences after it. Texts are read in three
batched passes: the sentences that open a paragraph, then the others, then those whose topics turned out to differ.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from kg2019.config.base import MAX_WINDOW
from kg2019.inference.streaming import Request, Responses
from kg2019.text.offsets import MappedText
from kg2019.text.topic_marks import MAX_TOPIC_LENGTH, MENTION, OWN_SUBJECT, TOPIC_PREDICATES
from kg2019.text.windows import Window
from kg2019.triples.types import SpanTriple
from kg2019.types import Span

PASS_COUNT = 3
_MIN_TOPIC_SCORE = 0.5
_PREFIX_PATTERN = re.compile(rf"([^|]{{1,{MAX_TOPIC_LENGTH}}})\|(?:([^|]{{1,{MAX_TOPIC_LENGTH}}})\|)?")
# The name that a sentence defines.
_HEADWORD_PATTERN = re.compile(r"《[^《》]{1,48}》|(?![他她它其该本这此])[^，。是的（]{2,20}(?=是[一中]|（)")

type Topics = tuple[Span, ...]


@dataclass(slots=True)
class Sentence:
    """Spans are offsets into the whole text."""

    window: Window
    topics: Topics | None = None  # those that it was last read with
    triples: list[SpanTriple] = field(default_factory=list)
    subject: Span | None = None
    mention: Span | None = None


class Document:
    """One text, whose sentences are read with their topics if `has_context`.

    A network that does not mark subjects (`marks_topics`) reads each sentence alone first. The first subject that it
    extracts, or else a headword, is then the topic of the later sentences that have neither.
    """

    __slots__ = "_given", "_has_context", "_marks_topics", "_pending", "sentences", "text"

    def __init__(self, text: MappedText, windows: Iterable[Window], has_context: bool, marks_topics: bool) -> None:
        self.text, self.sentences, self._marks_topics = text, list(map(Sentence, windows)), marks_topics
        self._has_context = has_context and len(self.sentences) > 1
        self._pending = self.sentences
        self._given: Topics = ()  # the topics that the text itself starts with
        if self._has_context and (prefix := _PREFIX_PATTERN.match(text.text, *self.sentences[0].window[:2])):
            self._given = tuple(prefix.span(group) for group in (1, 2) if prefix[group])
        if has_context and not marks_topics and "|" in text.text:  # it would read the bar as a part of the name
            self.text = text._replace(text=text.text.replace("|", "，"))

    def create_request(self, is_first_pass: bool) -> Request[Document]:
        """Request the sentences that are unread, or that lack a subject and were read with other topics."""
        text = self.text.text
        if not self._has_context:
            return self, [text[x.window.start : x.window.end] for x in self._pending]
        self._pending, texts = [], []
        for sentence, topics, is_opening in self._assign_topics():
            if is_first_pass and not self._marks_topics:
                topics = ()
            elif is_first_pass and not (is_opening or self._given):
                continue
            if sentence.topics is None or (topics != sentence.topics and not sentence.subject):
                prefix = "".join(text[start:end] + "，|"[self._marks_topics] for start, end in topics)
                body = text[sentence.window.start : sentence.window.end]
                sentence.topics = topics if len(prefix + body) <= MAX_WINDOW else ()
                texts.append(prefix + body if sentence.topics else body)
                self._pending.append(sentence)
        return self, texts

    def store_results(self, results: Iterable[list[SpanTriple]]) -> Document:
        for sentence, triples in zip(self._pending, results, strict=True):
            if sentence.topics or sentence.window != (0, len(self.text.text)) * 2:
                triples = list(_map_to_text(triples, sentence.topics or (), sentence.window))
            sentence.triples = triples
            if self._has_context:
                sentence.subject = self.find_subject(sentence)
                if self._marks_topics:
                    sentence.mention = self._find_mark(sentence, MENTION)
                    if not (sentence.subject or sentence.topics):  # an unmarked subject displaces no topic
                        sentence.subject = self._infer_subject(sentence)
        self._pending = []
        return self

    def get_triples(self) -> list[SpanTriple]:
        return [x for sentence in self.sentences for x in sentence.triples if x.predicate not in TOPIC_PREDICATES]

    def find_subject(self, sentence: Sentence) -> Span | None:
        return self._find_mark(sentence, OWN_SUBJECT) if self._marks_topics else self._infer_subject(sentence)

    def _infer_subject(self, sentence: Sentence) -> Span | None:
        """Return the first extracted subject, or else the headword."""
        if triples := [x for x in self._list_candidates(sentence) if x.predicate not in TOPIC_PREDICATES]:
            return self._include_brackets(min(triples, key=lambda x: x.subject[0]).subject)
        headword = _HEADWORD_PATTERN.match(self.text.text, *sentence.window[:2])
        return headword.span() if headword else None

    def _find_mark(self, sentence: Sentence, predicate: str) -> Span | None:
        """Return the likeliest subject of `predicate` in `sentence`."""
        marks = [x for x in self._list_candidates(sentence) if x.predicate == predicate and x.score >= _MIN_TOPIC_SCORE]
        return self._include_brackets(max(marks, key=lambda x: x.score).subject) if marks else None

    def _list_candidates(self, sentence: Sentence) -> list[SpanTriple]:
        """Return the triples whose subject is in `sentence` itself, and is short enough for a topic with brackets."""
        start = self._given[-1][1] if self._given and sentence is self.sentences[0] else sentence.window.start
        max_length = MAX_TOPIC_LENGTH - len("《》")
        return [x for x in sentence.triples if x.subject[0] >= start and x.subject[1] - x.subject[0] <= max_length]

    def _include_brackets(self, span: Span) -> Span:
        (start, end), text = span, self.text.text
        is_title = text[end : end + 1] == "》"  # the brackets tell the network that it is a work
        return start - (is_title and text[start - 1 : start] == "《"), end + is_title

    def _assign_topics(self) -> Iterator[tuple[Sentence, Topics, bool]]:
        """Yield each sentence, its topics according to the results so far, and whether it opens a paragraph.

        They are the last two of: the given topics, the paragraph's subject, the latest other subject, and the previous
        sentence's mention.
        """
        text, main, previous_end = self.text.text, self._given, 0
        recent: Topics = ()
        mention: Topics = ()
        for index, sentence in enumerate(self.sentences):
            is_opening = not index or "\n" in text[previous_end : sentence.window.start]
            yield sentence, (main + recent + mention)[-1 - self._marks_topics :] if index else (), is_opening
            if subject := sentence.subject:
                if not main or (is_opening and not self._given):
                    main = (subject,)
                is_main = text[slice(*subject)].strip("《》") == text[slice(*main[-1])].strip("《》")
                recent = () if is_main else (subject,)
            mention = (sentence.mention,) if sentence.mention else ()
            previous_end = sentence.window.end


def request_next_pass(responses: Responses[Document, list[SpanTriple]]) -> list[Request[Document]]:
    """A document that was not read in this pass has no new topics, and so needs no further pass."""
    return [
        document.store_results(results).create_request(is_first_pass=False) if results else (document, [])
        for document, results in responses
    ]


def _map_to_text(triples: Iterable[SpanTriple], topics: Topics, window: Window) -> Iterator[SpanTriple]:
    """Convert offsets into `TOPIC|sentence`. A triple needs an entity in the sentence, and no truncated one."""
    parts, offset = [], 0  # the range of each part that a span may cover, and its shift into the text
    for start, end in topics:
        parts.append((offset, offset + end - start, start - offset))
        offset += end - start + 1
    shift = window.start - offset
    parts.append((window.safe_start - shift, window.safe_end - shift, shift))
    for triple in triples:
        spans = [
            (start + shift, end + shift)
            for start, end in (triple.subject, triple.object)
            for low, high, shift in parts
            if low <= start and end <= high
        ]
        if len(spans) == 2 and max(triple.subject[0], triple.object[0]) >= offset:
            yield SpanTriple(spans[0], triple.predicate, spans[1], triple.score)
