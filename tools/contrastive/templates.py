"""Labelled sentences from templates.txt."""

import re
from dataclasses import dataclass
from functools import cache
from random import Random

from tools.contrastive.data import LabelledText, Triple, read_lines
from tools.contrastive.entities import EntityPools, SlotFiller
from tools.contrastive.grammar import Pattern, expand_pattern, expand_rule, parse_pattern

JOIN_RATE = 0.25
ROLE_PREFIX_RATE = 0.2
LEADING_CLAUSE_RATE = 0.12
TRAILING_CLAUSE_RATE = 0.1
# A role prefix fits before a sentence-initial person, unless the sentence goes on to state a role itself.
ROLE_PREFIX_POSITION = re.compile(r"\{[PQMW]\}(?!\(?[是，（])")
FINAL_PUNCTUATION = ("？", "！")


@dataclass(frozen=True)
class Template:
    pattern: Pattern
    labels: list[list[str]]  # [subject slot, predicate, object slot]
    accepts_role_prefix: bool


def parse_template(line: str, accepts_role_prefix: bool = False) -> Template:
    """A 妻子 label implies the reverse 丈夫 label."""
    source, *fields = line.split("|")
    labels = [field.split() for field in fields]
    labels += [[wife, "丈夫", husband] for husband, predicate, wife in labels if predicate == "妻子"]
    return Template(parse_pattern(source), labels, accepts_role_prefix)


@cache
def load_templates() -> list[Template]:
    return [parse_template(line, bool(ROLE_PREFIX_POSITION.match(line))) for line in read_lines("templates.txt")]


def fill_template(template: Template, filler: SlotFiller) -> LabelledText:
    """Expand `template`, and keep the labels whose two slots occur in the expansion."""
    text = expand_pattern(template.pattern, filler.rng, filler.fill_slot)
    if template.accepts_role_prefix and filler.rng.random() < ROLE_PREFIX_RATE:
        text = expand_rule("role", filler.rng) + text
    values = filler.values
    return text, [
        Triple(subject=values[subject_slot], predicate=predicate, object=values[object_slot])
        for subject_slot, predicate, object_slot in template.labels
        if subject_slot in values and object_slot in values
    ]


def generate_sentence(pools: EntityPools, rng: Random) -> LabelledText:
    """Return one filled template or two joined ones, with optional neutral clauses and final punctuation."""
    used_values: list[str] = []
    text, triples = fill_template(rng.choice(load_templates()), SlotFiller(pools, rng, used_values))
    if rng.random() < JOIN_RATE:
        second_text, second_triples = fill_template(rng.choice(load_templates()), SlotFiller(pools, rng, used_values))
        separator = "" if text.endswith(FINAL_PUNCTUATION) else expand_rule("separator", rng)
        text += separator + second_text
        triples += second_triples
    if rng.random() < LEADING_CLAUSE_RATE:
        text = expand_rule("leading_clause", rng) + text
    if not text.endswith(FINAL_PUNCTUATION):
        if rng.random() < TRAILING_CLAUSE_RATE:
            text += expand_rule("trailing_clause", rng)
        text += expand_rule("final_punctuation", rng)
    return text, triples
