"""Rows for the parts of documents: headings, fields, list items, table rows and prose."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from kg2019.text.topic_marks import OWN_SUBJECT
from tools.contrastive.data import Triple, read_lines
from tools.contrastive.entities import EntityPools, SlotFiller
from tools.contrastive.grammar import expand_rule
from tools.contrastive.templates import Template, fill_template, parse_template
from tools.line_files import Row
from tools.training_sets.topic_prefixes import WORK_NOUNS, Entity, PrefixSampler
from tools.training_sets.topic_rows import make_topic_labels

# By the first slot of a record: its kind of topic, and its relative frequency.
_RECORD_KINDS = {
    "P": ("person", 28),
    "I": ("person", 5),
    "C": ("organization", 18),
    "U": ("organization", 4),
    "F": ("film", 14),
    "B": ("book", 10),
    "S": ("song", 7),
    "A": ("album", 1),
    "V": ("show", 2),
    "R": ("place", 6),
    "N": ("place", 2),
    "G": ("place", 3),
    "species": ("species", 1),
    "major": ("organization", 1),
}


class RecordType(NamedTuple):
    slots: list[str]
    name_keys: list[str]
    fields: list[Template]


@cache
def load_record_types() -> list[RecordType]:
    types = []
    for line in read_lines("fields.txt"):
        if header := re.fullmatch(r"\[([\w ]+)\] (.+)", line):
            types.append(RecordType(header[1].split(), header[2].split("/"), []))
        else:
            types[-1].fields.append(parse_template(line))
    return types


class DocumentRowGenerator:
    def __init__(self, pools: EntityPools, prefixes: PrefixSampler) -> None:
        self.pools, self.prefixes, self.random = pools, prefixes, prefixes.random
        self.structure, self.prose = (list(map(parse_template, read_lines(x))) for x in ("documents.txt", "prose.txt"))

    def generate_rows(self) -> Iterator[Row]:
        """Yield rows without end."""
        while True:
            (templates,) = self.random.choices([self.structure, self.prose, []], (20, 35, 45))
            prefix, body, triples = self.fill_template(templates) if templates else self.fill_record()
            subject = next((x["subject"] for x in triples if x["predicate"] == OWN_SUBJECT), "")
            triples = [triple for triple in triples if triple["predicate"] != OWN_SUBJECT]
            if self.random.random() < 0.04:  # keys that are padded to one width
                body = re.sub("(?<![^；：])([一-鿿])([一-鿿]：)", r"\1 \2", body)
            if all(x[role] in prefix + body for x in triples for role in ("subject", "object")) and subject in body:
                topics = make_topic_labels(body, subject, triples)
                yield {"text": prefix + body, "spo_list": triples, "source": "generated", "topics": topics}

    def fill_template(self, templates: list[Template]) -> tuple[str, str, list[Triple]]:
        text, triples = fill_template(self.random.choice(templates), SlotFiller(self.pools, self.random, []))
        topic, _, body = text.rpartition("｜")
        if topic and "；" in body and self.random.random() < 0.4:
            first, *cells = body.split("；")
            label, _, _ = first.partition("：") if first.count("：") > 1 else ("", "", "")
            cells.append(first.removeprefix(f"{label}："))
            body = f"{label}：" * bool(label) + "；".join(self.random.sample(cells, len(cells)))
        if not topic:
            return self.prefixes.sample_unrelated_prefix() * (self.random.random() < 0.3), body, triples
        has_outer_topic = "｜" not in topic and self.random.random() < 0.1
        return f"{self.prefixes.sample_topic()}|" * has_outer_topic + f"{topic}|".replace("｜", "|"), body, triples

    def fill_record(self) -> tuple[str, str, list[Triple]]:
        """Return fields of the topic, a name field, or a table row that has its name in a cell."""
        random, types = self.random, load_record_types()
        (record,) = random.choices(types, [_RECORD_KINDS[x.slots[0]][1] for x in types])
        slot = random.choice(record.slots)
        entity = Entity(SlotFiller(self.pools, random, []).fill_slot(slot), _RECORD_KINDS[record.slots[0]][0])
        ((has_name, count),) = random.choices(
            [(False, 1), (False, random.randint(2, 4)), (True, 0), (True, random.randint(1, 7))], (52, 10, 7, 31)
        )
        cells, triples, used_values = {}, list[Triple](), [entity.name]
        for template in random.choices(record.fields, k=count):
            filler = SlotFiller(self.pools, random, used_values)
            filler.values["E"] = entity.name
            text, field_triples = fill_template(template, filler)
            if (key := tuple(label[1] for label in template.labels) or text[:2]) not in cells:
                cells[key] = text
                triples += field_triples
        texts = list(cells.values())
        if not has_name:
            body = random.choice(("；", "；", " ", "  ", "，")).join(texts)
            prefix, is_named = self.prefixes.sample_prefix(entity)
            if is_named and random.random() < 0.1:  # the key as a heading that was taken for a name, or under one
                key, _, value = body.partition("：")
                is_heading = len(key) > 3 and prefix.count("|") == 1
                prefix, body = (f"{prefix}{key}|", value) if is_heading else (prefix, f"{self.sample_label()}{body}")
            body = body.replace("：", random.choice((":", ": "))) if random.random() < 0.08 else body
            return prefix, body, [x for x in triples if is_named or entity.name not in (x["subject"], x["object"])]
        name = f"《{entity.name}》" if entity.kind in WORK_NOUNS and random.random() < 0.5 else entity.name
        texts.insert(random.choice((0, 0, 0, 0, 0, 1, 1, 2)), f"{random.choice(record.name_keys)}：{name}")
        number = f"{random.choice(('序号', '编号', '排名'))}：{random.randint(1, 60)}；" * (random.random() < 0.3)
        body = (self.sample_label() * (random.random() < 0.5) + number) * bool(count)
        body += random.choice(("；", "；", "；", "；", " ", "  ")).join(texts)
        triples.append(Triple(subject=entity.name, predicate=OWN_SUBJECT, object=entity.name))
        return self.prefixes.sample_unrelated_prefix() * (random.random() < 0.4), body, triples

    def sample_label(self) -> str:
        return expand_rule(self.random.choice(("table_heading", "general_heading")), self.random) + "："
