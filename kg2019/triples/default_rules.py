"""The post-processing rules of `rule_set=safe`."""

from operator import attrgetter

from kg2019.triples.rules import KINSHIP_PREDICATES, add_spouses, drop_reflexive_kinship
from kg2019.triples.types import SpanTriple


def apply_default_rules(text: str, triples: list[SpanTriple]) -> list[SpanTriple]:
    """Drop overlong objects and reflexive kinship, and add the inverse of each marriage. `text` is case-folded."""
    triples = drop_overlong_objects(triples)
    return add_spouses(
        [x for x in triples if x.predicate not in KINSHIP_PREDICATES or drop_reflexive_kinship(text, x) is None]
    )


def drop_overlong_objects(triples: list[SpanTriple]) -> list[SpanTriple]:
    """Keep the shortest of the objects that share an end: a start whose own end was missed pairs with the next one."""
    return list({(x.subject, x.predicate, x.object[1]): x for x in sorted(triples, key=attrgetter("object"))}.values())
