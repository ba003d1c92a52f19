"""Entity-swapped and clause-spliced copies of labelled rows. The teacher decides which triples still hold."""

import re
from collections import defaultdict
from collections.abc import Iterable
from random import Random

from tools.line_files import Row

MAX_TEXT_LENGTH = 200
SWAP_PROBABILITY, SPLICE_PROBABILITY = 0.7, 0.35
_ROLES = "subject", "object"
_CLAUSE_END = re.compile("(?<=[，；。])")


def replace_entities(text: str, replacements: dict[str, str]) -> str:
    """Replace all keys in one pass, longest first. A key that maps to itself protects its substrings."""
    pieces = [text]
    for entity in sorted(replacements, key=len, reverse=True):
        # Pieces at odd indices are replacements, which are never searched again.
        for index in range(len(pieces) - 1, -1, -2):
            parts = pieces[index].split(entity)
            pieces[index : index + 1] = [piece for part in parts for piece in (replacements[entity], part)][1:]
    return "".join(pieces)


class TextMutator:
    def __init__(self, rows: Iterable[Row], seed: int) -> None:
        self.random = Random(seed)
        self.rows = [row for row in rows if row["spo_list"]]
        self.entities_by_role: dict[tuple[str, str], list[str]] = defaultdict(list)
        self.rows_by_subject_type: dict[str | None, list[Row]] = defaultdict(list)
        for row in self.rows:
            self.rows_by_subject_type[row["spo_list"][0].get("subject_type")].append(row)
            for spo in row["spo_list"]:
                for role in _ROLES:
                    self.entities_by_role[spo["predicate"], role].append(spo[role])

    def choose_replacements(self, row: Row, probability: float) -> dict[str, str]:
        """Map each entity of `row`, with `probability`, to another that has the same role in the same predicate."""
        roles = {spo[role]: (spo["predicate"], role) for spo in row["spo_list"] for role in _ROLES}
        return {
            entity: self.random.choice(self.entities_by_role[role])
            if len(entity) > 1 and self.random.random() < probability
            else entity
            for entity, role in roles.items()
        }

    def swap_entities(self, row: Row) -> str:
        return replace_entities(row["text"], self.choose_replacements(row, SWAP_PROBABILITY))

    def splice_clauses(self, row: Row) -> str:
        """Join the first clauses of `row` to the last of another row, which mostly has the same type of subject."""
        subject_type = row["spo_list"][0].get("subject_type")
        donor = self.random.choice(self.rows_by_subject_type[subject_type] if self.random.random() < 0.7 else self.rows)
        clauses, donor_clauses = (
            _CLAUSE_END.split(text.removesuffix("。")) for text in (self.swap_entities(row), donor["text"])
        )
        head = "".join(clauses[: self.random.randint(1, len(clauses))]).rstrip("，；。")
        return f"{head}，{''.join(donor_clauses[self.random.randrange(len(donor_clauses)) :])}"

    def generate_texts(self, count: int) -> list[str]:
        """Return `count` distinct new texts, or fewer if 2 * `count` attempts do not produce that many."""
        original_texts = {row["text"].removesuffix("。") for row in self.rows}
        texts: dict[str, None] = {}
        for _ in range(2 * count if self.rows else 0):
            mutate = self.splice_clauses if self.random.random() < SPLICE_PROBABILITY else self.swap_entities
            text = mutate(self.random.choice(self.rows)).strip().removesuffix("。")
            if text not in original_texts and len(text) < MAX_TEXT_LENGTH and len(text.splitlines()) == 1:
                texts[text + "。" if text[-1] not in "！？，；" and self.random.random() < 0.5 else text] = None
                if len(texts) == count:
                    break
        return list(texts)
