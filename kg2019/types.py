"""Type aliases that several packages share."""

import os
from collections.abc import Callable, Iterable
from typing import Any, Literal

from numpy.typing import NDArray

type PathLike = str | os.PathLike[str]
type Paths = PathLike | Iterable[PathLike]
type Span = tuple[int, int]  # code points, end excluded
SplitMode = Literal["lines", "paragraphs", "files"]  # what one row of plain text is
type Arrays = dict[str, NDArray[Any]]
type Runner = Callable[[Arrays], Arrays]  # a network, or part of one, in Keras or in ONNX Runtime
