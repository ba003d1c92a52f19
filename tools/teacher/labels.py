"""A teacher's scored triples, stored by row index without the texts. Needs no PyTorch."""

import io
import lzma
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kg2019.text.topic_marks import TOPIC_PREDICATES
from tools.line_files import Row

MIN_SCORE = 0.08
SCORE_SCALE = 200
COLUMN_COUNT = 6


@dataclass(frozen=True)
class Labels:
    """`triples[offsets[i]:offsets[i + 1]]` are the triples of row i, best first, with one entry for each mention pair.

    The columns are subject start and end, object start and end, predicate index, and score times SCORE_SCALE.
    """

    predicates: list[str]
    offsets: NDArray[np.int64]
    triples: NDArray[np.int16]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def slice_rows(self, start: int, end: int) -> Self:
        offsets = self.offsets[start : end + 1]
        return type(self)(self.predicates, offsets - offsets[0], self.triples[offsets[0] : offsets[-1]])

    def iterate_rows(self, texts: Sequence[str]) -> Iterator[Row]:
        """Yield rows in the output format of `predict`: each triple once, with its best-scoring mentions."""
        if len(texts) != len(self):
            raise SystemExit(f"The labels have {len(self)} rows, but there are {len(texts)} texts.")
        offsets, triples = self.offsets.tolist(), self.triples.tolist()
        for index, text in enumerate(texts):
            spo_by_key: dict[tuple[str, int, str], Row] = {}
            for *spans, predicate_index, score in triples[offsets[index] : offsets[index + 1]]:
                key = text[spans[0] : spans[1]], predicate_index, text[spans[2] : spans[3]]
                if key not in spo_by_key:
                    spo_by_key[key] = {
                        "subject": key[0],
                        "predicate": self.predicates[predicate_index],
                        "object": key[2],
                        "subject_span": spans[:2],
                        "object_span": spans[2:],
                        "score": score / SCORE_SCALE,
                    }
            yield {"text": text, "spo_list": list(spo_by_key.values())}

    def write(self, path: Path) -> None:
        """Write an xz-compressed .npz file. Lengths compress better than ends, and columns better than rows."""
        columns = self.triples.T.copy()
        columns[[1, 3]] -= columns[[0, 2]]
        buffer = io.BytesIO()
        counts = np.diff(self.offsets).astype(np.uint16)
        np.savez(buffer, predicates=np.array(self.predicates), counts=counts, columns=columns)
        filters = [{"id": lzma.FILTER_LZMA2, "preset": 1, "lp": 1, "pb": 1}]
        path.write_bytes(lzma.compress(buffer.getvalue(), filters=filters))

    @classmethod
    def read(cls, path: Path) -> Self:
        arrays = np.load(io.BytesIO(lzma.decompress(path.read_bytes())))
        columns = arrays["columns"]
        columns[[1, 3]] += columns[[0, 2]]
        return cls(arrays["predicates"].tolist(), make_offsets(arrays["counts"]), columns.T)


def make_offsets(counts: NDArray[np.integer]) -> NDArray[np.int64]:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(counts, dtype=np.int64)])


def make_triple_key(spo: Row) -> tuple[str, str, str]:
    return spo["subject"].lower(), spo["predicate"], spo["object"].lower()


def compute_scores(
    expected_rows: Iterable[Row], predicted_rows: Iterable[Row], threshold: float
) -> tuple[float, float, float]:
    """Return the micro F1, precision and recall of the predicted triples that score at least `threshold`."""
    correct_count = expected_count = predicted_count = 0
    for expected_row, predicted_row in zip(expected_rows, predicted_rows, strict=True):
        expected = set(map(make_triple_key, expected_row["spo_list"]))
        predicted = {make_triple_key(spo) for spo in predicted_row["spo_list"] if spo["score"] >= threshold}
        predicted = {key for key in predicted if key[1] not in TOPIC_PREDICATES}
        correct_count += len(expected & predicted)
        expected_count += len(expected)
        predicted_count += len(predicted)
    return (
        2 * correct_count / max(expected_count + predicted_count, 1),
        correct_count / max(predicted_count, 1),
        correct_count / max(expected_count, 1),
    )
