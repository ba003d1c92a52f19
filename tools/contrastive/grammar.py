"""A random text grammar. The header of rules.txt describes its syntax."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from random import Random

from tools.contrastive.data import read_lines

TOKEN = re.compile(r"\{\w+\}|<[\w-]+>|\[[^\]]+\]|[()/]|[^(){}<>\[\]/]+")


@dataclass(frozen=True)
class Slot:
    name: str


@dataclass(frozen=True)
class RuleReference:
    name: str


# A pattern is a list of alternatives, and an alternative is a list of nodes.
type Pattern = list[list[str | range | Slot | RuleReference | Pattern]]


def parse_pattern(source: str) -> Pattern:
    """Parse `source`, and raise ValueError if its brackets are unbalanced."""
    tokens = TOKEN.findall(source)
    stack: list[Pattern] = [[[]]]
    for token in tokens:
        nodes = stack[-1][-1]
        if token == "(":
            group: Pattern = [[]]
            nodes.append(group)
            stack.append(group)
        elif token == ")":
            stack.pop()
            if not stack:
                break
        elif token == "/":
            stack[-1].append([])
        elif token[0] == "{":
            nodes.append(Slot(token[1:-1]))
        elif token[0] == "[":
            characters: Pattern = [[character] for character in token[1:-1]]
            nodes.append(characters)
        elif bounds := re.fullmatch(r"<(\d+)-(\d+)>", token):
            nodes.append(range(int(bounds[1]), int(bounds[2]) + 1))
        else:
            nodes.append(RuleReference(token[1:-1]) if token[0] == "<" else token)
    if len(stack) != 1 or "".join(tokens) != source:
        raise ValueError(f"unbalanced brackets in pattern {source!r}")
    return stack[0]


@cache
def load_rules() -> dict[str, Pattern]:
    """Return the patterns of rules.txt by rule name."""
    definitions = (line.split(" = ") for line in read_lines("rules.txt"))
    return {name: parse_pattern(source) for name, source in definitions}


def expand_pattern(pattern: Pattern, rng: Random, fill_slot: Callable[[str], str]) -> str:
    """Return a random expansion of `pattern`. `fill_slot` maps a slot name to its text."""
    text = ""
    for node in rng.choice(pattern):
        if isinstance(node, str):
            text += node
        elif isinstance(node, list):
            text += expand_pattern(node, rng, fill_slot)
        elif isinstance(node, Slot):
            text += fill_slot(node.name)
        elif isinstance(node, RuleReference):
            text += expand_rule(node.name, rng)
        else:
            text += str(rng.choice(node))
    return text


def expand_rule(name: str, rng: Random) -> str:
    """Return a random expansion of the rule `name`. Rules contain no slots."""
    return expand_pattern(load_rules()[name], rng, str)
