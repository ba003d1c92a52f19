"""The row types, and the reader of this package's data files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

type SkeRow = Mapping[str, Any]


class Triple(TypedDict):
    subject: str
    predicate: str
    object: str


type LabelledText = tuple[str, list[Triple]]


def read_lines(file_name: str) -> list[str]:
    """Return the lines of the data file `file_name`, without comments and empty lines."""
    lines = Path(__file__).with_name(file_name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]
