"""One reader per file format. Each yields entries, and imports its parser lazily."""

from typing import Any

from kg2019.errors import RowError, SourceLocation

type Entry = tuple[SourceLocation, Any] | RowError  # a parsed value, or the error of one row
type Paragraph = tuple[SourceLocation, str]
