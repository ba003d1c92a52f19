"""Measures each post-processing rule alone: python -m benchmarks.rules LABELLED_FILE [MODEL].

The model runs once, without rules, and each rule is applied to the recorded triples.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from kg2019 import Extractor
from kg2019.text.normalization import fold_case
from kg2019.triples import default_rules, rules
from kg2019.triples.data.formats import read_records
from kg2019.triples.types import Label, SpanTriple, TripleKey, get_triple_key

type Rule = Callable[[str, list[SpanTriple]], list[SpanTriple]]


def restrict_rule(rule: rules.PredicateRule, predicates: list[str]) -> Rule:
    def apply_rule(text: str, triples: list[SpanTriple]) -> list[SpanTriple]:
        results = []
        for triple in triples:
            replacements = rule(text, triple) if triple.predicate in predicates else None
            results += [triple] if replacements is None else replacements
        return results or rules.restore_taxon(text, triples)

    return apply_rule


def list_rules() -> dict[str, Rule]:
    predicates_by_rule = defaultdict(list)
    for predicate, rule in rules.PREDICATE_RULES.items():
        predicates_by_rule[rule].append(predicate)
    company_predicates = [
        x for rule in (rules.extend_company_subject, rules.extend_company_object) for x in predicates_by_rule[rule]
    ]
    predicates_by_rule[rules.split_list] = list(rules.SKE_PREDICATES.difference(company_predicates))
    sentence_rules: list[Rule] = [rules.drop_albums_as_songs, rules.merge_pairs, rules.complete_families]
    return {
        "no rule": lambda _, triples: triples,
        "add_spouses": lambda _, triples: rules.add_spouses(triples),
        "drop_overlong_objects": lambda _, triples: default_rules.drop_overlong_objects(triples),
        "drop_contradictory_marriages": default_rules.drop_contradictory_marriages,
        **{rule.__name__: restrict_rule(rule, predicates) for rule, predicates in predicates_by_rule.items()},
        **{rule.__name__: rule for rule in sentence_rules},
        "rule_set=original": rules.apply_ske_rules,
        "rule_set=safe": default_rules.apply_default_rules,
    }


def main(labelled_file: Path, model: Path | None) -> None:
    records = list(read_records(labelled_file))
    extractor = Extractor.load(model, context="sentence")
    extractor.settings = replace(extractor.settings, normalize=False, rule_set="original", ske_rules=False)
    decoded = [
        (fold_case(triples.text), [SpanTriple(x.subject_span, x.predicate, x.object_span, x.score) for x in triples])
        for triples in extractor.extract_many(record.text for record in records)
    ]
    gold = {(index, get_triple_key(label)) for index, record in enumerate(records) for label in record.labels}

    def predict_keys(rule: Rule) -> set[tuple[int, TripleKey]]:
        return {
            (index, get_triple_key(Label(*triple.get_strings(text))))
            for index, (text, triples) in enumerate(decoded)
            for triple in rule(text, triples)
        }

    rules_by_name = list_rules()
    baseline = predict_keys(rules_by_name["no rule"])
    print("| rule | correct added | correct removed | wrong added | wrong removed | F1 |\n|---|--:|--:|--:|--:|--:|")
    for name, rule in rules_by_name.items():
        predicted = predict_keys(rule)
        added, removed = predicted - baseline, baseline - predicted
        counts = " | ".join(str(len(keys)) for keys in (added & gold, removed & gold, added - gold, removed - gold))
        print(f"| `{name}` | {counts} | {2 * len(predicted & gold) / (len(predicted) + len(gold)):.4f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled_file", type=Path)
    parser.add_argument("model", type=Path, nargs="?")
    main(**vars(parser.parse_args()))
