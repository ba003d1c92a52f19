"""Trains skip-gram word vectors. This is the only module that imports gensim."""

import logging
import tempfile
from collections.abc import Iterable
from itertools import batched
from pathlib import Path

from kg2019.errors import UserError
from kg2019.io.atomic import open_atomic
from kg2019.io.sources import expand_sources, read_rows
from kg2019.text.normalization import fold_case
from kg2019.text.segmenters import SegmenterName, load_segmenter
from kg2019.types import PathLike, Paths
from kg2019.utils.resources import get_core_count

log = logging.getLogger(__name__)
_MAX_SENTENCE_WORDS = 10_000  # gensim truncates longer sentences


def train_vectors(
    corpus: Paths,
    out: PathLike,
    *,
    segmenter: SegmenterName = "jieba",
    width: int = 128,
    epochs: int = 5,
    min_count: int = 5,
    max_words: int | None = None,
) -> int:
    """Train skip-gram word vectors and write them in word2vec format.

    Args:
        corpus: Files or directories of text.
        out: The output file: binary if its suffix is `.bin`, otherwise text.
        segmenter: The word segmenter. Train the extractor with the same one.
        width: The vector dimension.
        epochs: The number of passes over the corpus.
        min_count: The minimum frequency of a word in the vocabulary.
        max_words: Write only this many of the most frequent words; None writes all.

    Returns:
        The number of words written.
    """
    paths, segment_text = expand_sources(corpus, out), load_segmenter(segmenter)
    sentences = (segment_text(fold_case(row.text)) for row in read_rows(paths))
    return write_skip_gram(sentences, out, max_words, vector_size=width, epochs=epochs, min_count=min_count)


def write_skip_gram(sentences: Iterable[list[str]], out: PathLike, max_words: int | None = None, **options: int) -> int:
    """Train on segmented `sentences`, passing `options` to gensim's Word2Vec, and return the word count."""
    try:
        from gensim.models import Word2Vec
    except ImportError:
        raise UserError(
            "Training word vectors needs gensim, which has no wheel for Python 3.14. With a C compiler, run: "
            "pip install git+https://github.com/piskvorky/gensim@4.4.0"
        ) from None

    with open_atomic(out) as stream, tempfile.TemporaryDirectory(dir=Path(stream.name).parent) as directory:
        # Segment once into a file, which gensim's threads read without holding the GIL.
        log.info("Segmenting the corpus.")
        corpus_path = Path(directory, "words.txt")
        with corpus_path.open("w", encoding="utf-8") as lines:
            for sentence in sentences:
                lines.writelines(" ".join(part) + "\n" for part in batched(sentence, _MAX_SENTENCE_WORDS, strict=False))
        model = Word2Vec(**{"sg": 1, "negative": 5, "window": 5, "workers": get_core_count()} | options)
        model.build_vocab(corpus_file=str(corpus_path))
        if not len(model.wv):
            raise UserError(f"No word occurs {model.min_count} times in the corpus. Add text, or lower --min-count.")
        log.info("Training vectors for %s words, for %d epochs.", f"{len(model.wv):,}", model.epochs)
        model.train(corpus_file=str(corpus_path), total_words=model.corpus_total_words, epochs=model.epochs)

        # gensim's save_word2vec_format can neither limit the word count nor write to an open stream.
        words = model.wv.index_to_key[:max_words]
        stream.write(f"{len(words)} {model.vector_size}\n".encode())
        is_binary = Path(out).suffix.lower() == ".bin"
        for word, vector in zip(words, model.wv.vectors, strict=False):
            vector_bytes = vector.astype("<f4").tobytes() if is_binary else " ".join(map(str, vector)).encode()
            stream.write(word.encode() + b" " + vector_bytes + b"\n")
    return len(words)
