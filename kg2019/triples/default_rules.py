"""The post-processing rules of `rule_set=safe`."""

from operator import attrgetter

from kg2019.triples.rules import KINSHIP_PREDICATES, SPOUSE_PREDICATES, add_spouses, drop_reflexive_kinship
from kg2019.triples.types import SpanTriple


def apply_default_rules(text: str, triples: list[SpanTriple]) -> list[SpanTriple]:
    """Drop overlong objects and impossible kinship, and add the inverse of each marriage. `text` is case-folded."""
    triples = drop_overlong_objects(triples)
    triples = [x for x in triples if x.predicate not in KINSHIP_PREDICATES or drop_reflexive_kinship(text, x) is None]
    return drop_contradictory_marriages(text, add_spouses(triples))


def drop_contradictory_marriages(text: str, triples: list[SpanTriple]) -> list[SpanTriple]:
    """Where one person is both the wife and the husband of another, keep the triple with the higher score."""
    marriages = sorted((x for x in triples if x.predicate in SPOUSE_PREDICATES), key=attrgetter("score"))
    scores = {x.get_strings(text): x.score for x in marriages}

    def is_contradicted(subject: str, predicate: str, object_: str) -> bool:
        return scores.get((subject, SPOUSE_PREDICATES[predicate], object_), 0) > scores[subject, predicate, object_]

    return [x for x in triples if x.predicate not in SPOUSE_PREDICATES or not is_contradicted(*x.get_strings(text))]


def drop_overlong_objects(triples: list[SpanTriple]) -> list[SpanTriple]:
    """Keep the shortest of the objects that share an end: a start whose own end was missed pairs with the next one."""
    return list({(x.subject, x.predicate, x.object[1]): x for x in sorted(triples, key=attrgetter("object"))}.values())
