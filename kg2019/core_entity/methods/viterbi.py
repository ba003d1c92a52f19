"""Viterbi decoding over the five tags."""

import numpy as np
from numpy.typing import NDArray

OUTSIDE, SINGLE, FIRST, MIDDLE, LAST = range(5)
TRANSITIONS = {
    (OUTSIDE, OUTSIDE): 0.15,
    (OUTSIDE, SINGLE): 0.15,
    (OUTSIDE, FIRST): 0.7,
    (SINGLE, OUTSIDE): 1.0,
    (FIRST, MIDDLE): 0.5,
    (FIRST, LAST): 0.5,
    (MIDDLE, MIDDLE): 0.5,
    (MIDDLE, LAST): 0.5,
    (LAST, OUTSIDE): 1.0,
}
# A sixth state is "outside, with no entity yet". A path may start there and may not end there, so it has an entity.
_BEFORE = 5
_TAG_OF_STATE = np.array([OUTSIDE, SINGLE, FIRST, MIDDLE, LAST, OUTSIDE])
_STARTS, _ENDS = (
    np.where(np.isin(range(6), states), 0, -np.inf) for states in ((_BEFORE, SINGLE, FIRST), (OUTSIDE, SINGLE, LAST))
)
_LOG_TRANSITIONS = np.full((6, 6), -np.inf)
for (_before, _after), _probability in TRANSITIONS.items():
    _LOG_TRANSITIONS[_before, _after] = np.log(_probability)
_LOG_TRANSITIONS[_BEFORE, [_BEFORE, SINGLE, FIRST]] = _LOG_TRANSITIONS[OUTSIDE, [OUTSIDE, SINGLE, FIRST]]


def find_best_paths(log_probabilities: NDArray[np.floating], lengths: NDArray[np.intp]) -> list[list[int]]:
    """`log_probabilities` is (rows, words, 5). A path has at least one entity, and only complete ones."""
    emissions = log_probabilities[..., _TAG_OF_STATE]
    totals = _STARTS + emissions[:, 0]
    backpointers = np.zeros(emissions.shape, np.intp)
    for token_index in range(1, emissions.shape[1]):
        candidates = totals[:, :, None] + _LOG_TRANSITIONS
        backpointers[:, token_index] = candidates.argmax(axis=1)
        totals = np.where((token_index < lengths)[:, None], candidates.max(axis=1) + emissions[:, token_index], totals)
    paths = []
    for row_backpointers, length, state in zip(
        backpointers.tolist(), lengths, (totals + _ENDS).argmax(axis=1).tolist(), strict=True
    ):
        states = [state]
        for token_index in range(length - 1, 0, -1):
            states.append(row_backpointers[token_index][states[-1]])
        paths.append(_TAG_OF_STATE[states[::-1]].tolist())
    return paths
