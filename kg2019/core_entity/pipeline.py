"""The core-entity prediction pipeline: windowing, span scoring and aggregation over mentions."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from kg2019.config.base import MAX_WINDOW
from kg2019.core_entity.methods.pointers import Pointers
from kg2019.core_entity.methods.ranker import Ranker
from kg2019.core_entity.methods.tagger import Tagger
from kg2019.core_entity.settings import CoreSettings
from kg2019.core_entity.types import CoreEntity, ScoredSpan
from kg2019.inference.streaming import Chunks, map_windows
from kg2019.text.offsets import MappedText
from kg2019.text.patterns import compile_lazily
from kg2019.text.vocabulary import Vocabulary
from kg2019.text.windows import Window
from kg2019.types import Runner

# From the first to the last character that is no whitespace, emoji or private-use character.
_WITHOUT_EDGE_EMOJI = compile_lazily(r"(?s){0}(?:.*{0})?".format(r"[^\s\ue000-\uf8ff\ufe0f\U0001f000-\U0001faff]"))
type Method = Pointers | Tagger | Ranker


def create_method(settings: CoreSettings, vocabulary: Vocabulary) -> Method:
    if settings.method == "pointers":
        return Pointers(vocabulary, settings.window or MAX_WINDOW)
    return (Tagger if settings.method == "tagger" else Ranker)(vocabulary, settings.unit)


def predict_entities(
    chunks: Chunks, method: Method, run: Runner, threads: int, normalize: bool = True
) -> Iterator[CoreEntity | None]:
    run_batch = partial(method.predict_spans, run=run)
    for text, results in map_windows(chunks, method.split_text, run_batch, threads, normalize):
        yield _select_entity(text, results, normalize)


def _select_entity(
    text: MappedText, results: list[tuple[Window, list[ScoredSpan]]], trim_emoji: bool
) -> CoreEntity | None:
    """Select the name with the highest summed score. Its span is its best mention's, its score that window's sum."""
    mentions: dict[str, list[tuple[Window, ScoredSpan]]] = defaultdict(list)
    for window, candidates in results:
        for (first, end), score in candidates:
            name = text.text[window.start + first : window.start + end]
            start = window.start + end - len(name.lstrip())
            end = start + len(name := name.strip())
            if trim_emoji and (trimmed := _WITHOUT_EDGE_EMOJI.search(text.text, start, end)):
                name, (start, end) = trimmed[0], trimmed.span()
            is_complete = window.safe_start <= start and end <= window.safe_end
            if name:  # a possibly truncated span scores 0, so it is only a fallback
                mentions[name].append((window, ScoredSpan((start, end), score if is_complete else 0)))
    if not mentions:
        return None
    selected = max(mentions.values(), key=lambda group: sum(candidate.score for _, candidate in group))
    window, (span, _) = max(selected, key=lambda mention: mention[1].score)
    score = min(sum(candidate.score for other, candidate in selected if other is window), 1)
    start, end = text.to_original(span)
    return CoreEntity(text.original[start:end], (start, end), round(score, 6))
