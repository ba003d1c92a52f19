"""Word segmenters. Each splits a case-folded text into words whose concatenation equals the text."""

import contextlib
import io
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Literal

from kg2019.errors import UserError

type Segmenter = Callable[[str], list[str]]
SegmenterName = Literal["jieba", "hanlp"]


@cache
def load_segmenter(name: SegmenterName) -> Segmenter:
    if name == "jieba":
        import rjieba

        return rjieba.cut
    if name == "hanlp":
        return _load_hanlp()
    raise UserError(f"segmenter must be jieba or hanlp; got {name!r}.")


def _load_hanlp() -> Segmenter:
    import ssl
    from unittest.mock import patch

    try:
        import jpype

        # These contain the side effects of importing pyhanlp, and are undone afterwards.
        with (
            contextlib.redirect_stdout(sys.stderr),  # download progress
            patch("builtins.input", return_value="n"),  # on failure it asks whether to open a browser
            patch("sys.stdin", io.StringIO()),  # and then calls exit(1), which closes stdin
            patch("ssl._create_default_https_context", ssl._create_default_https_context),  # it disables TLS checks
            patch("jpype.startJVM", partial(jpype.startJVM, interrupt=False)),  # else SIGINT bypasses Python
        ):
            from pyhanlp import HanLP
    except (Exception, SystemExit) as error:
        reason = "pyhanlp's message is above" if isinstance(error, SystemExit) else error
        raise UserError(
            f"HanLP could not start ({reason}). It requires the `hanlp` extra, Java, and either network access on "
            "first use or both HANLP_JAR_PATH and HANLP_STATIC_ROOT. To train without it, pass --segmenter jieba."
        ) from None

    def segment_text(text: str) -> list[str]:
        words = [str(term.word) for term in HanLP.segment(text)]
        if sum(map(len, words)) != len(text):
            raise UserError(f"HanLP changed the length of {text[:40]!r}. Disable its Normalization option.")
        return words

    return segment_text
