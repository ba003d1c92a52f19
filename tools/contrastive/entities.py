"""Values for template slots: invented by rules.txt, or sampled from SKE's labels."""

import re
from collections import defaultdict
from collections.abc import Iterable
from random import Random

from tools.contrastive.data import SkeRow
from tools.contrastive.grammar import expand_rule

SKE_ENTITY_RATE = 0.55
MAX_SAMPLING_ATTEMPTS = 20

# Any other slot name is itself an entity type.
SLOT_TYPES = {
    "A": "album",
    "B": "book",
    "C": "company",
    "F": "film",
    "G": "sight",
    "H": "publisher",
    "I": "historical_person",
    "K": "place",
    "L": "place",
    "M": "man",
    "N": "country",
    "O": "country",
    "P": "person",
    "Q": "person",
    "R": "region",
    "S": "song",
    "T": "language",
    "U": "school",
    "V": "show",
    "W": "woman",
    "X": "number",
    "Y": "dynasty",
    "Z": "postcode",
}

NAME = r"[一-鿿]{2,3}|[一-鿿]{2,5}·[一-鿿]{2,6}"
TITLE = r"[一-鿿][一-鿿0-9]{1,9}"
# Entity type: (predicates, the triple's field, an expression that a clean entity matches in full).
SKE_SOURCES = {
    "person": ("主演 导演 作曲", "object", NAME),
    "man": ("父亲 丈夫", "object", NAME),
    "woman": ("母亲 妻子", "object", NAME),
    "historical_person": ("字 号", "subject", r"[一-鿿]{2,3}"),
    "school": ("毕业院校", "object", r"[一-鿿]{2,8}(大学|学院)"),
    "company": ("总部地点 创始人 董事长 注册资本", "subject", r"[一-鿿（）]{2,16}(公司|集团|科技|银行|电器)"),
    "studio": ("出品公司", "object", r"[一-鿿]{2,12}(公司|影业|影视|传媒|制片厂)"),
    # A birthplace that starts with a country would imply an unlabelled nationality.
    "place": ("祖籍", "object", r"(?!.*[国本])[一-鿿]{2,7}"),
    "region": ("气候 面积 人口数量", "subject", r"[一-鿿]{2,4}[县镇乡村市]"),
    "sight": ("所在城市", "subject", r"[一-鿿]{1,6}[园寺馆宫塔湖陵楼]"),
    "mountain": ("海拔", "subject", r"[一-鿿]{1,4}[山峰岭]"),
    "film": ("导演", "subject", TITLE),
    "book": ("出版社", "subject", r"[一-鿿][一-鿿0-9a-zA-Z：]{1,15}"),
    "novel": ("连载网站", "subject", TITLE),
    "song": ("歌手", "subject", TITLE),
    "album": ("所属专辑", "object", TITLE),
    "show": ("主持人 嘉宾", "subject", TITLE),
    "publisher": ("出版社", "object", r"[一-鿿]{2,10}出版社"),
    "species": ("目", "subject", r"[一-鿿]{2,6}(?<![科属目])"),
    "order": ("目", "object", r"[一-鿿]{1,4}目"),
    "courtesy_name": ("字", "object", r"[一-鿿]{2}"),
    "art_name": ("号", "object", r"[一-鿿]{2,4}"),
}

type EntityPools = dict[str, list[str]]


def collect_entities(ske_rows: Iterable[SkeRow]) -> EntityPools:
    """Return the distinct clean entities of `ske_rows` by entity type, sorted."""
    entities: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for row in ske_rows:
        for triple in row["spo_list"]:
            for field in ("subject", "object"):
                entities[triple["predicate"], field].add(triple[field])
    pools = {}
    for entity_type, (predicates, field, expression) in SKE_SOURCES.items():
        candidates = {entity for predicate in predicates.split() for entity in entities[predicate, field]}
        pools[entity_type] = sorted(filter(re.compile(expression).fullmatch, candidates))
    # A slot that is named after a predicate takes that predicate's objects, in their real variety.
    for predicate in {predicate for predicate, _ in entities}:
        pools[predicate] = sorted(filter(re.compile(r"[\w·.]{2,16}").fullmatch, entities[predicate, "object"]))
    return pools


class SlotFiller:
    """Binds the slots of one filled template to values, each on first use."""

    def __init__(self, pools: EntityPools, rng: Random, used_values: list[str]) -> None:
        """`used_values` holds the values of the whole row, and is extended in place."""
        self.pools = pools
        self.rng = rng
        self.used_values = used_values
        self.values: dict[str, str] = {}
        self.base_year = rng.randint(1935, 2012)

    def fill_slot(self, slot: str) -> str:
        """Return the value of `slot`. A new value neither contains nor is part of a used one, if possible."""
        if slot not in self.values:
            for _ in range(MAX_SAMPLING_ATTEMPTS):
                value = self.sample_value(slot)
                if not any(value in used or used in value for used in self.used_values):
                    break
            self.values[slot] = value
            self.used_values.append(value)
        return self.values[slot]

    def sample_value(self, slot: str) -> str:
        """Return a random value of the type of `slot`. Date E is later than date D."""
        if slot == "D":
            return self.sample_date(self.base_year + self.rng.choice((0, 0, 12)))
        if slot in ("E", "later_date"):
            return self.sample_date(self.rng.randint(self.base_year + 13, min(self.base_year + 70, 2026)))
        if slot == "abbreviation":
            name = self.fill_slot("organization")
            indexes = self.rng.sample(range(2, len(name)), min(self.rng.randint(1, 3), len(name) - 3))
            return name[0] + "".join(name[index] for index in sorted(indexes))
        if slot == "short_name":
            return self.shorten_name(next(iter(self.values.values())))
        base_name = slot.rstrip("23")
        entity_type = SLOT_TYPES.get(base_name, base_name)
        pool = self.pools.get(entity_type)
        if pool and (not slot.isascii() or self.rng.random() < SKE_ENTITY_RATE):
            return self.rng.choice(pool)
        return expand_rule(entity_type if slot.isascii() else "toponym", self.rng)  # a predicate with no object in SKE

    def shorten_name(self, name: str) -> str:
        """Return `name` without its legal form and perhaps its city, or else some of its characters."""
        stem = re.sub("(股份|有限|责任|公司|集团)+$", "", name)
        if stem != name and len(stem) > 1:
            return stem[-4:] if self.rng.random() < 0.7 else stem[-4:][:2]
        return name[0] + name[len(name) // 2] + name[-1] * (len(name) > 6)

    def sample_date(self, year: int) -> str:
        """Return a date in `year`, in a random format."""
        month, day = self.rng.randint(1, 12), self.rng.randint(1, 28)
        formats = (
            f"{year}年",
            f"{year}年{month}月",
            f"{year}年{month}月{day}日",
            f"{year}年{month:02}月{day:02}日",
            f"{year}-{month:02}-{day:02}",
            f"{year}.{month}.{day}",
        )
        return self.rng.choices(formats, weights=(32, 24, 36, 5, 2, 1))[0]
