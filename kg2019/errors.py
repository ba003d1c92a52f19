"""Exceptions for invalid user input, and the source locations that they report."""

from typing import Literal, NamedTuple


class UserError(ValueError):
    """An invalid file or argument. The message gives the location, the cause and the remedy."""


class SourceLocation(NamedTuple):
    """The position of a row in its input."""

    file: str  # empty for in-memory rows
    line: int = 0
    item: int = 0  # 1-based index in a JSON array, which may occupy a single line
    unit: Literal["line", "page", "paragraph"] = "line"  # what `line` counts

    def __str__(self) -> str:
        if not self.file:
            return f"row {self.line}"
        return self.file + f", {self.unit} {self.line}" * bool(self.line) + f", item {self.item}" * bool(self.item)


class RowError(UserError):
    """An error confined to one row: the reader can continue with the next row."""

    def __init__(self, location: SourceLocation, problem: str) -> None:
        super().__init__(location, problem)
        self.location, self.problem = location, problem

    def __str__(self) -> str:
        return f"{self.location}: {self.problem}"
