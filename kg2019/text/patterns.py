"""Regular expressions that compile on first use. A large Chinese character class takes milliseconds to compile."""

import re
from typing import cast


class _LazyPattern:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern

    def __getattr__(self, name: str) -> object:
        setattr(self, name, attribute := getattr(re.compile(self._pattern), name))
        return attribute


def compile_lazily(pattern: str) -> re.Pattern[str]:
    return cast(re.Pattern[str], _LazyPattern(pattern))
