"""Entity-swapped copies of mined rows. They put related pairs into sentences that state no relation between them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from random import Random

from kg2019.text.replacement import replace_names
from tools.line_files import Row

_ROLES = "subject", "object"


def generate_counterfactuals(mined_rows: Iterable[Row], ske_rows: Iterable[Row], copy_count: int) -> Iterator[Row]:
    """Yield up to `copy_count` copies of each row, with entities replaced by SKE's pairs of the same predicate."""
    triples_by_predicate: dict[str, list[Row]] = defaultdict(list)
    typed_entities = set()
    for spo in (spo for row in ske_rows for spo in row["spo_list"]):
        triples_by_predicate[spo["predicate"]].append(spo)
        typed_entities |= {(spo[role], spo[f"{role}_type"]) for role in _ROLES}
    random = Random(0)
    for row in mined_rows:
        entities = {spo[role] for spo in row["spo_list"] for role in _ROLES}
        # Replacing a span that contains or is part of a labelled entity would change the label's boundaries.
        overlapping = {
            name
            for spo in row["spo_list"] + row["rejected"]
            for name in map(spo.get, _ROLES)
            if any(name != other and (name in other or other in name) for other in entities)
        }
        for _ in range(copy_count):
            replacements = {name: name for name in overlapping & entities}
            for spo in row["spo_list"] + row["rejected"]:
                donor = random.choice(triples_by_predicate[spo["predicate"]] or [spo])
                for role in _ROLES:
                    # A rejected span may be no entity at all, and a name in its position could make the triple true.
                    is_entity = spo[role] in entities or (spo[role], donor.get(f"{role}_type")) in typed_entities
                    if is_entity and len(spo[role]) > 1 and spo[role] not in overlapping:
                        replacements.setdefault(spo[role], donor[role])
            text, _ = replace_names(row["text"], replacements)
            spo_list = [
                spo | {role: replacements.get(spo[role], spo[role]) for role in _ROLES} for spo in row["spo_list"]
            ]
            if text != row["text"] and all(spo[role] in text for spo in spo_list for role in _ROLES):
                yield {"text": text, "spo_list": spo_list, "source": row["source"]}
