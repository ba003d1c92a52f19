"""The nearest-end rule, shared by the decoder and the label diagnostics."""

import numpy as np
from numpy.typing import NDArray


def find_nearest_ends(starts: NDArray[np.intp], sorted_ends: NDArray[np.intp], default: int) -> NDArray[np.intp]:
    """For each start index, return the smallest inclusive end index at or after it, or `default` if there is none."""
    return np.concatenate([sorted_ends, [default]])[sorted_ends.searchsorted(starts)]
