"""The post-processing rules of `rule_set=safe`: the two of the original's that remove no correct triple."""

from kg2019.triples.rules import KINSHIP_PREDICATES, add_spouses, drop_reflexive_kinship
from kg2019.triples.types import SpanTriple


def apply_default_rules(text: str, triples: list[SpanTriple]) -> list[SpanTriple]:
    """Drop a person's kinship with themselves, and add the inverse of each marriage. `text` is case-folded."""
    return add_spouses(
        [x for x in triples if x.predicate not in KINSHIP_PREDICATES or drop_reflexive_kinship(text, x) is None]
    )
