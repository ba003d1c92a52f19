"""`kg2019 vectors`."""

import logging
from argparse import Namespace
from typing import Any, get_args

import kg2019
from kg2019.cli.arguments import add_command, parse_positive_int, select_options
from kg2019.text.segmenters import SegmenterName

log = logging.getLogger(__name__)


def register_command(group: Any) -> None:
    option = add_command(group, "vectors", run_vectors)
    option("corpus", nargs="+", metavar="CORPUS", help="files or directories of text")
    option("--out", required=True, metavar="FILE", help="word2vec format: binary if FILE ends in .bin, else text")
    option("--segmenter", choices=get_args(SegmenterName), default="jieba")
    option("--width", type=parse_positive_int, default=128, metavar="N", help="default: %(default)s")
    option("--epochs", type=parse_positive_int, default=5, metavar="N", help="default: %(default)s")
    option(
        "--min-count",
        type=parse_positive_int,
        default=5,
        metavar="N",
        help="minimum word frequency; default: %(default)s",
    )
    option("--max-words", type=parse_positive_int, metavar="N", help="write only the N most frequent words")


def run_vectors(options: Namespace) -> None:
    """Train word vectors with gensim."""
    keywords = select_options(options, "segmenter", "width", "epochs", "min_count", "max_words")
    log.info("Wrote %d words to %s.", kg2019.train_vectors(options.corpus, options.out, **keywords), options.out)
